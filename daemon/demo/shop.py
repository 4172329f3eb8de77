"""A small shop. It has no idempotency keys: asked twice, it delivers twice."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from daemon.demo.broker import LOOPBACK

STOPS_WITHIN_S = 0.05

_ACTIONS = """
[actions.order]
driver = "http"
description = "Order something from the shop"
url = "SHOP/orders"
params = { item = "str", quantity = { type = "int", default = 1, min = 1, max = 20 } }
json = { item = "{{ params.item }}", quantity = "{{ params.quantity }}", reference = "{{ id }}" }
success = "response.json.ok"
reference = "response.json.id"
undo = "cancel_order"

[actions.order.lookup]
url = "SHOP/orders?reference={{ id }}"
found = "response.json.orders"
reference = "response.json.orders[0].id"
visible_within = "30s"

[actions.cancel_order]
driver = "http"
description = "Cancel an order, by the shop's id for it"
url = "SHOP/cancellations"
params = { reference = "str" }
json = { id = "{{ params.reference }}" }
success = "response.json.ok"
"""


@dataclass
class Order:
    id: str
    item: str
    quantity: int
    reference: str
    cancelled: bool = False


class Shop:
    def __init__(self) -> None:
        self.orders: list[Order] = []
        self.replies_to_lose = 0  # this many orders are taken, and then the line goes dead
        self.url = ""
        self._till = threading.Lock()

    @property
    def toml(self) -> str:
        return _ACTIONS.replace("SHOP", self.url)

    @contextmanager
    def open(self) -> Iterator[None]:
        with _Server((LOOPBACK, 0), _Counter) as server:
            server.shop, self.url = self, f"http://{LOOPBACK}:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[STOPS_WITHIN_S], daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def take(self, item: str, quantity: int, reference: str) -> Order | None:
        """None if the reply is lost."""
        with self._till:
            self.orders.append(Order(f"A{1001 + len(self.orders)}", item, quantity, reference))
            if not self.replies_to_lose:
                return self.orders[-1]
            self.replies_to_lose -= 1
            return None

    def cancel(self, id: str) -> bool:
        for order in self.orders:
            if order.id == id:
                order.cancelled = True
                return True
        return False


class _Server(ThreadingHTTPServer):
    shop: Shop


class _Counter(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        references = parse_qs(urlsplit(self.path).query).get("reference", [])
        self._reply({"orders": [asdict(order) for order in self.server.shop.orders if order.reference in references]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/cancellations":
            self._reply({"ok": self.server.shop.cancel(**body)})
        elif order := self.server.shop.take(**body):
            self._reply({"ok": True, "id": order.id})

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _reply(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
