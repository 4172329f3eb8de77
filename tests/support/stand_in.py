"""What the stand-ins for cloud APIs share: a threaded server, a ledger of calls and scripted faults."""

import json
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Answer:
    status: int = 200
    body: object = None  # bytes as they are, anything else as JSON
    headers: dict = field(default_factory=dict)


HANG_UP = Answer(status=0)


class StandIn:
    """A subclass has `answer(method, arguments, path, headers)`, which runs holding `changed`."""

    def __init__(self):
        self.calls = []  # (method, arguments), failed ones too
        self.changed = threading.Condition()
        self.closed = False
        self._faults = defaultdict(deque)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def fail(self, method, answer=HANG_UP, *, after_effect=False, times=1):
        """Give the next calls of `method` this answer, with or without carrying them out."""
        self._faults[method].extend([(answer, after_effect)] * times)

    def called(self, method):
        return [arguments for name, arguments in self.calls if name == method]

    def serve(self, path, arguments, headers):
        method = path.rpartition("/")[2]
        with self.changed:
            self.calls.append((method, arguments))
            fault, takes_effect = self._faults[method].popleft() if self._faults[method] else (None, True)
            answer = takes_effect and self.answer(method, arguments, path, headers)
            return fault or answer

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        with self.changed:
            self.closed = True
            self.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        arguments = dict(parse_qsl(url.query)) | json.loads(sent or "{}")
        answer = self.server.stand_in.serve(url.path, arguments, self.headers)
        if answer is HANG_UP:
            return
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (answer.headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
