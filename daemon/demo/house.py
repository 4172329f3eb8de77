"""A simulated house: a broker, a dozen devices and a shop, all on loopback.

with SimulatedHouse() as house, house.daemon() as settled:
    run = settled.post("/v1/runs", {"steps": [{"set": "valve.garden", "to": "open"}]})
    settled.get(f"/v1/runs/{run['id']}", wait=10)
    assert house.gadgets["valve.garden"].state == {"state": "open"}
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from daemon.demo.broker import LOOPBACK, broker
from daemon.demo.child import Child, wait_for
from daemon.demo.gadgets import Wiring, furnish
from daemon.demo.shop import Shop
from devices.contract import Json


class SimulatedHouse:
    """The gadgets and the shop know what really happened, whatever settled believes."""

    def __init__(self) -> None:
        self.gadgets = furnish()
        self.shop = Shop()
        self._wiring = Wiring(self.gadgets)

    def __enter__(self) -> Self:
        with ExitStack() as parts:
            self._port = parts.enter_context(broker())
            parts.enter_context(self._wiring.connected(self._port))
            parts.enter_context(self.shop.open())
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    @property
    def toml(self) -> str:
        """The broker, the devices, and the actions `order` and `cancel_order`."""
        mqtt = f'[mqtt]\nurl = "mqtt://{LOOPBACK}:{self._port}"\nprotocol = "3.1.1"\n'
        return "\n".join([mqtt, *(gadget.toml for gadget in self.gadgets.values()), self.shop.toml])

    def by_hand(self, name: str, **state: Json) -> None:
        """Somebody at the switch, or a change in the weather."""
        self.gadgets[name].state = self.gadgets[name].state | state
        self._wiring.report(self.gadgets[name])

    @contextmanager
    def daemon(self, more_toml: str = "") -> Iterator[Child]:
        """The real daemon, in a temporary folder, once it has heard from every gadget."""
        with TemporaryDirectory(prefix="settled-") as folder:
            child = Child(Path(folder), f"{self.toml}\n{more_toml}")
            with closing(child.http):
                try:
                    child.start()
                    wait_for(lambda: self._is_known_to(child), "the devices to report")
                    yield child
                finally:
                    child.kill()

    def _is_known_to(self, child: Child) -> bool:
        return all(device["observed"] for device in child.get("/v1/devices") if device["name"] in self.gadgets)
