"""A stand-in for an order service, with its own ledger, Stripe-style keys and scripted faults.

    with Shop() as shop:
        shop.script("lost_after")        # the next order commits, and its reply is lost
        ...
        assert len(shop.orders) == 1

POST /orders, POST /orders/ID/cancel, GET /orders?reference= and GET /orders/ID.
"""

import json
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Answer:
    """A reply. As a scripted fault, it is given in place of carrying the request out."""

    status: int
    body: object = ""
    headers: tuple = ()


# These come before any work, and are not saved under the key.
TURNED_AWAY = {
    "401": Answer(401, {"ok": False, "error": "invalid_auth"}),
    "429": Answer(429, {"ok": False, "error": "rate_limited"}, (("Retry-After", "1"),)),
    "503": Answer(503, "<h1>Back soon</h1>"),
}
# These change nothing either, but a key replays them.
NO_EFFECT = {
    "500_before": Answer(500, {"error": "internal_error"}),
    "ok_false": Answer(200, {"ok": False, "error": "out_of_stock"}),
    "did_nothing": Answer(200, {"ok": True, "id": "ord_0"}),
}
OTHER_FAULTS = {
    None,  # no fault
    "lost_before",  # the connection closes, with no effect
    "lost_after",  # the effect, then the connection closes
    "hang_before",  # silence until release(), with no effect
    "hang_after",  # the effect, then silence until release()
    "late_commit",  # the connection closes; the effect follows at release(), or after `late_by` seconds
    "500_after",
    "garbled_after",  # the effect, then a 200 that is not JSON
    "half_batch",  # half of the quantity is ordered, then a 500
    "lagging",  # the order is hidden from look-ups until release(), and its reply is lost
}


@dataclass
class Received:
    method: str
    target: str
    headers: object
    body: bytes


class Shop:
    def __init__(self, token=None, port=0, key_window=24 * 3600, lag=0, late_by=None):
        """`lag`: how many seconds every order stays hidden from look-ups."""
        self.token, self.key_window, self.lag, self.late_by = token, key_window, lag, late_by
        self.orders, self.requests = [], []
        self._faults = defaultdict(deque)
        self._keys, self._visible_at = {}, {}
        self._lock, self._released, self._closed = threading.Lock(), threading.Event(), False
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.shop = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def script(self, *faults, on="order"):
        """One fault for each of the next requests of a kind: "order", "cancel" or "lookup"."""
        known = {*TURNED_AWAY, *NO_EFFECT, *OTHER_FAULTS}
        assert all(isinstance(fault, Answer) or fault in known for fault in faults), faults
        assert on in ("order", "cancel", "lookup")
        self._faults[on].extend(faults)

    def release(self):
        """End the hangs so far, let late orders commit and show hidden ones."""
        with self._lock:
            released, self._released = self._released, threading.Event()
            self._visible_at.clear()
        released.set()

    def expire_keys(self):
        self._keys.clear()

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST"]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, request):
        """The answer, or None to close the connection without one."""
        kind = "lookup" if request.method == "GET" else "cancel" if "/cancel" in request.target else "order"
        key = request.headers["Idempotency-Key"] if request.method == "POST" else None
        with self._lock:
            released = self._released
            self.requests.append(request)
            fault = self._faults[kind].popleft() if self._faults[kind] else None
            if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
                fault = "401"
            if isinstance(fault, Answer) or fault in TURNED_AWAY:
                return fault if isinstance(fault, Answer) else TURNED_AWAY[fault]
            answer = None
            if fault not in ("lost_before", "hang_before"):
                answer = self._replay(key, request) or self._begin(key, kind, request, fault, released)
        if fault in ("hang_before", "hang_after"):
            released.wait()
        return None if fault in ("lost_after", "hang_after", "late_commit", "lagging") else answer

    def _replay(self, key, request):
        saved = self._keys.get(key)
        if saved is None or time.monotonic() - saved["at"] > self.key_window:
            return None
        if saved["request"] != (request.target, request.body):
            return Answer(400, {"error": {"type": "idempotency_error", "message": "the parameters differ"}})
        if (answer := saved["answer"]) is None:
            return Answer(409, {"error": {"message": "a request with this key is in progress"}})
        return Answer(answer.status, answer.body, (("Idempotent-Replayed", "true"),))

    def _begin(self, key, kind, request, fault, released):
        saved = {"at": time.monotonic(), "request": (request.target, request.body), "answer": None}
        if key:
            self._keys[key] = saved

        def commit():
            answer = NO_EFFECT.get(fault) or getattr(self, f"_{kind}")(request, fault)
            if fault in ("500_after", "half_batch"):
                answer = NO_EFFECT["500_before"]
            saved["answer"] = answer
            return Answer(200, "<html>Thank you") if fault == "garbled_after" else answer

        def commit_late():
            released.wait(self.late_by)
            with self._lock:
                if not self._closed:
                    commit()

        if fault != "late_commit":
            return commit()
        threading.Thread(target=commit_late, daemon=True).start()
        return None

    def _order(self, request, fault):
        try:
            is_form = "form" in request.headers.get("Content-Type", "")
            fields = dict(parse_qsl(request.body.decode())) if is_form else json.loads(request.body or "{}")
            quantity = int(fields.get("quantity", 1))
        except (ValueError, TypeError, AttributeError):
            return Answer(400, {"ok": False, "error": "bad_request"})
        order = fields | {"id": f"ord_{len(self.orders) + 1}", "status": "placed", "filled": quantity}
        if fault == "half_batch":
            order |= {"status": "partial", "filled": quantity // 2}
        self.orders.append(order)
        self._visible_at[order["id"]] = time.monotonic() + (float("inf") if fault == "lagging" else self.lag)
        return Answer(200, {"ok": True, "id": order["id"]}, (("Location", f"/orders/{order['id']}"),))

    def _cancel(self, request, fault):
        for order in self.orders:
            if urlsplit(request.target).path == f"/orders/{order['id']}/cancel":
                order["status"] = "cancelled"
                return Answer(200, {"ok": True, "id": order["id"]})
        return Answer(404, {"ok": False, "error": "no_such_order"})

    def _lookup(self, request, fault):
        url = urlsplit(request.target)
        visible = [dict(o) for o in self.orders if self._visible_at.get(o["id"], 0) <= time.monotonic()]
        if url.path == "/orders":
            wanted = dict(parse_qsl(url.query)).get("reference")
            return Answer(200, {"orders": [o for o in visible if wanted in (None, o.get("reference"))]})
        found = [order for order in visible if url.path == f"/orders/{order['id']}"]
        return Answer(200, found[0]) if found else Answer(404, {"error": "no_such_order"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def respond(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return  # the client died in mid-request
        answer = self.server.shop.serve(Received(self.command, self.path, self.headers, body))
        if answer is None:
            return
        is_text = isinstance(answer.body, str)
        content = (answer.body if is_text else json.dumps(answer.body)).encode()
        with suppress(ConnectionError):  # the caller may have been killed meanwhile
            self.send_response(answer.status)
            self.send_header("Content-Type", "text/html" if is_text else "application/json")
            self.send_header("Content-Length", str(len(content)))
            for header in answer.headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
