"""Devices for the generic MQTT driver, each with its true state and its own ledger."""

from typing import NamedTuple

_RESULTS = {"LOCK": "LOCKED", "UNLOCK": "UNLOCKED", "CLOSE": "CLOSED"}
_AT_REST = {"lock": "LOCKED", "cover": "CLOSED", "climate": "heat"}
LATEST_LANDING_S = 20  # for a lamp; other kinds may be later


class Command(NamedTuple):
    at: float
    fields: dict

    @property
    def word(self):
        return self.fields.get("state")


class Gadget:
    """`sent` is what reached the broker; `heard` what reached the device; `past` every state it has had."""

    def __init__(
        self, broker, name, kind="switch", state=None, *,
        retains=True, answers_queries=True, has_will=False, silent_when_same=False, relocks_after=None, **table,
    ):  # fmt: skip
        self._broker, self._world = broker, broker.world
        self.name, self.kind, self.topic = name, kind, f"house/{name}"
        self.retains, self.has_will, self.silent_when_same = retains, has_will, silent_when_same
        self.relocks_after = relocks_after
        self.online, self.react = True, self.obey
        self.state = {"state": _AT_REST.get(kind, "OFF")} if state is None else _fields(state)
        self.sent, self.heard, self.past = [], [], [(self._world.now, self.state)]
        self.table = {"driver": "mqtt", "kind": kind, "state_topic": self.topic, **table}
        if kind != "sensor":
            self.table["command_topic"] = f"{self.topic}/set"
            broker.handlers[f"{self.topic}/set"] = self._command_sent
        if answers_queries:
            self.table["query_topic"] = f"{self.topic}/get"
            broker.handlers[f"{self.topic}/get"] = lambda _: self._world.later(0.01, self.report)
        if has_will:
            self.table["availability_topic"] = f"{self.topic}/lwt"
        self.come_back()

    @property
    def word(self):
        return self.state.get("state")

    @property
    def words(self):
        return [command.word for command in self.sent]

    def become(self, state, reliably=True):
        """By hand, or by itself."""
        self.state = self.state | _fields(state)
        self.past.append((self._world.now, self.state))
        self.report(reliably)

    def report(self, reliably=True, state=None):
        fault = None if reliably else self._world.faults.draw("report", self.name)
        for _ in range({None: 1, "lost": 0, "doubled": 2}[fault] * self.online):
            self._broker.publish(self.topic, state or self.state, retain=self.retains)

    def go_offline(self):
        self.online = False
        if self.has_will:
            self._broker.publish(f"{self.topic}/lwt", "offline", retain=True)

    def come_back(self, state=None):
        self.online = True
        if self.has_will:
            self._broker.publish(f"{self.topic}/lwt", "online", retain=True)
        self.become(state or {})

    def obey(self, fields):
        new = self.state | fields | ({"state": _RESULTS[fields["state"]]} if fields.get("state") in _RESULTS else {})
        if new != self.state or not self.silent_when_same:
            self.become(new, reliably=False)
        if self.relocks_after and self.word == "UNLOCKED":
            self._world.later(self.relocks_after, self.become, "LOCKED")

    def _command_sent(self, fields):
        self.sent.append(Command(self._world.now, fields))
        fault, dice = self._world.faults.draw("command", self.name), self._world.faults.dice("delay", self.name)
        if isinstance(fault, int | float):
            delays = [fault]
        else:
            late = dice.uniform(1, LATEST_LANDING_S if self.kind == "light" else 240)
            delays = {None: [0.02], "lost": [], "late": [late], "doubled": [0.02, 0.021]}[fault]
        for delay in delays:
            self._world.later(delay, self._hear, fields)

    def _hear(self, fields):
        if self.online:
            self.heard.append(Command(self._world.now, fields))
            self.react(fields)


def _fields(state):
    return state if isinstance(state, dict) else {"state": state}
