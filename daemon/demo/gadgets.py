"""Simulated devices that speak the generic `mqtt` driver's default payloads. Each keeps its own ledger."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from daemon.demo.broker import LOOPBACK, DemoError
from daemon.sim.states import changed
from devices.contract import Kind, State

CONNECTED_WITHIN_S = 30.0

_ON_OFF = {"ON": "on", "OFF": "off"}
_BECOMES = {
    "valve": {"ON": "open", "OFF": "closed"},
    "lock": {"LOCK": "locked", "UNLOCK": "unlocked"},
    "cover": {"OPEN": "open", "CLOSE": "closed"},
}


@dataclass(frozen=True)
class Command:
    at: float  # time.time()
    payload: State


@dataclass
class Gadget:
    name: str
    kind: Kind
    state: State  # the truth, in settled's words
    cover_class: str | None = None
    commands: list[Command] = field(default_factory=list)
    is_stuck: bool = False  # it notes commands, and does nothing about them

    @property
    def topic(self) -> str:
        return f"house/{self.name}"

    @property
    def toml(self) -> str:
        keys = {"driver": "mqtt", "kind": self.kind, "class": self.cover_class, "state_topic": self.topic}
        keys["query_topic"] = f"{self.topic}/get"
        keys["command_topic"] = None if self.kind == "sensor" else f"{self.topic}/set"
        return f'[devices."{self.name}"]\n' + "".join(f'{key} = "{value}"\n' for key, value in keys.items() if value)

    def obey(self, payload: State) -> None:
        if not self.is_stuck:
            self._become(payload)
        self.commands.append(Command(time.time(), payload))  # last, for another thread may be waiting for it

    def _become(self, payload: State) -> None:
        change = dict(payload)
        if "state" in change:
            change["state"] = _BECOMES.get(self.kind, _ON_OFF).get(change["state"], str(change["state"]).lower())
        self.state = changed(self.state, change) or {}


def furnish() -> dict[str, Gadget]:
    gadgets = (
        Gadget("light.kitchen", "light", {"state": "on", "brightness": 80}),
        Gadget("light.living_room", "light", {"state": "off", "brightness": 100}),
        Gadget("light.bedroom", "light", {"state": "off", "brightness": 40}),
        Gadget("light.porch", "light", {"state": "off", "brightness": 100}),
        Gadget("valve.garden", "valve", {"state": "closed"}),
        Gadget("switch.heater", "switch", {"state": "off"}),
        Gadget("climate.thermostat", "climate", {"state": "heat", "temperature": 20}),
        Gadget("lock.front_door", "lock", {"state": "locked"}),
        Gadget("cover.garage", "cover", {"state": "closed"}, "garage"),
        Gadget("cover.blind", "cover", {"state": "open", "position": 100}, "blind"),
        Gadget("sensor.outside", "sensor", {"temperature": 4.5, "humidity": 81}),
        Gadget("sensor.pellets", "sensor", {"percent": 18}),
    )
    return {gadget.name: gadget for gadget in gadgets}


class Wiring:
    """One connection to the broker, which all the gadgets share."""

    def __init__(self, gadgets: dict[str, Gadget]) -> None:
        self._gadgets = gadgets
        self._client = Client(CallbackAPIVersion.VERSION2)

    @contextmanager
    def connected(self, port: int) -> Iterator[None]:
        client, subscribed = self._client, threading.Event()
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: self._hear(message)
        client.connect(LOOPBACK, port)
        client.subscribe([("house/+/set", 0), ("house/+/get", 0)])
        client.loop_start()
        try:
            if not subscribed.wait(CONNECTED_WITHIN_S):
                raise DemoError("the simulated devices could not reach their broker; try again")
            yield
        finally:
            client.disconnect()
            client.loop_stop()

    def report(self, gadget: Gadget) -> None:
        self._client.publish(gadget.topic, json.dumps(gadget.state))

    def _hear(self, message: MQTTMessage) -> None:
        _, name, verb = message.topic.split("/")
        if gadget := self._gadgets.get(name):
            if verb == "set":
                gadget.obey(json.loads(message.payload))
            self.report(gadget)
