"""A small shop. It has no idempotency keys: asked twice, it delivers twice."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from daemon.demo.serving import Quiet, serving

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
reference = "response.json.orders | map(attribute='id') | list"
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
        with serving(partial(_Counter, self)) as self.url:
            yield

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


class _Counter(Quiet):
    def __init__(self, shop: Shop, *connection: Any) -> None:
        self._shop = shop
        super().__init__(*connection)

    def do_GET(self) -> None:
        references = parse_qs(urlsplit(self.path).query).get("reference", [])
        self._answer({"orders": [asdict(order) for order in self._shop.orders if order.reference in references]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/cancellations":
            self._answer({"ok": self._shop.cancel(**body)})
        elif order := self._shop.take(**body):
            self._answer({"ok": True, "id": order.id})

    def _answer(self, body: object) -> None:
        self.reply(json.dumps(body).encode(), "application/json")
