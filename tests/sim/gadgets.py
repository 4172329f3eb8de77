"""Devices on the simulated broker, each with its true state and its own ledger."""

from functools import partial
from typing import NamedTuple

_RESULTS = {"LOCK": "LOCKED", "UNLOCK": "UNLOCKED", "CLOSE": "CLOSED"}
_AT_REST = {"lock": "LOCKED", "cover": "CLOSED", "climate": "heat", "alarm": "disarmed"}
LATEST_LANDING_S = 20  # for a lamp; other kinds may be later


class Command(NamedTuple):
    at: float
    fields: dict
    timer: float | None = None  # for a device that has one

    @property
    def word(self):
        return self.fields.get("state")

    @property
    def result(self):
        return result_of(self.fields)


class Change(NamedTuple):
    at: float
    before: dict
    state: dict
    cause: Command | str  # the command as it was sent, "person", "itself", "revert" or "power"

    @property
    def fields(self):
        return {name: value for name, value in self.state.items() if self.before.get(name) != value}


class Report(NamedTuple):
    at: float
    state: dict
    replayed: bool


class Gadget:
    """A well-behaved device for the generic driver, until it is given behaviours with `that`.

    Its ledger: `sent` and `queries` reached the broker, `heard` reached the device, `reports` reached the daemon;
    `changes` is what became of it and why, and `absences` when it was off the network.
    """

    def __init__(
        self, broker, name, kind="switch", state=None, *,
        retains=True, answers_queries=True, has_will=False, silent_when_same=False, relocks_after=None, qos=0, **table,
    ):  # fmt: skip
        self._broker, self.world = broker, broker.world
        self.name, self.kind, self.topic = name, kind, f"house/{name}"
        self.retains, self.answers_queries, self.has_will = retains, answers_queries, has_will
        self.silent_when_same, self.relocks_after = silent_when_same, relocks_after
        self.qos = qos
        self.online, self.react, self.behaviours = True, self.obey, []
        self.on_command = lambda command: None
        self.rest = _AT_REST.get(kind, "OFF")
        self.state = {"state": self.rest} if state is None else _fields(state)
        self.sent, self.heard, self.queries, self.reports, self.absences = [], [], [], [], []
        self.changes = [Change(self.world.now, {}, self.state, "power")]
        self._cause = "person"
        self.table = self._wire() | table
        self._announce()
        self.report()

    def that(self, *behaviours):
        """Each wraps those after it."""
        self.behaviours += behaviours
        return self

    @property
    def word(self):
        return self.state.get("state")

    @property
    def words(self):
        return [command.word for command in self.sent]

    @property
    def past(self):
        return [(change.at, change.state) for change in self.changes]

    def become(self, state, reliably=True, cause=None):
        """By hand, unless it is obeying a command or another cause is given."""
        before, self.state = self.state, self._whole(_fields(state))
        if self.state != before:
            self.changes.append(Change(self.world.now, before, self.state, cause or self._cause))
            for behaviour in self.behaviours:
                behaviour.changed(self, self.changes[-1])
        self.report(reliably)

    def unless_changed(self, delay, state, cause):
        """It becomes that after `delay`, if nothing else has moved it by then."""
        count = len(self.changes)
        self.world.later(delay, lambda: len(self.changes) == count and self.become(state, cause=cause))

    def report(self, reliably=True, state=None):
        def publish():
            fault = None if reliably else self.world.faults.draw("report", self.name)
            for _ in range({None: 1, "lost": 0, "doubled": 2}[fault] * self.online):
                self._publish(state or self.state)

        self._through("report", publish)

    def go_offline(self):
        self.online = False
        self.absences.append([self.world.now, float("inf")])
        self._announce()

    def come_back(self, state=None):
        self.absences.append([self.world.now, self.world.now])
        for absence in self.absences:
            absence[1] = min(absence[1], self.world.now)
        self.online = True
        self._announce()
        self.become(state or {}, cause="power")

    def lose_power(self):
        """Until `come_back`. It keeps its state, unless it `Reboots`."""
        self.go_offline()
        for behaviour in self.behaviours:
            behaviour.lost_power(self)

    def blip(self, length=2):
        self.lose_power()
        self.world.later(length, self.come_back)

    def obey(self, fields):
        if self._whole(result_of(fields)) != self.state or not self.silent_when_same:
            self.become(result_of(fields), reliably=False)
        if self.relocks_after and self.word == "UNLOCKED":
            self.world.later(self.relocks_after, self.become, "LOCKED", True, "itself")

    def _whole(self, fields):
        """A cover that has a word and a position keeps them in step."""
        if self.kind == "cover" and self.state.keys() >= {"state", "position"}:
            if "position" in fields:
                fields = {"state": "OPEN" if fields["position"] else "CLOSED"} | fields
            elif fields.get("state") in ("OPEN", "CLOSED"):
                fields = fields | {"position": 100 * (fields["state"] == "OPEN")}
        return self.state | fields

    def _through(self, hook, last, *arguments):
        for behaviour in reversed(self.behaviours):
            last = partial(getattr(behaviour, hook), self, last)
        last(*arguments)

    # The wire.

    def _wire(self):
        """Listens on its topics, and returns its table of the config."""
        table = {"driver": "mqtt", "kind": self.kind, "state_topic": self.topic}
        self._broker.arrivals[self.topic] = self._report_arrived
        if self.kind != "sensor":
            table["command_topic"] = f"{self.topic}/set"
            self._broker.handlers[f"{self.topic}/set"] = self._command_sent
        if self.answers_queries:
            table["query_topic"] = f"{self.topic}/get"
            self._broker.handlers[f"{self.topic}/get"] = self._query_sent
        if self.has_will:
            table["availability_topic"] = f"{self.topic}/lwt"
        return table

    def _publish(self, state):
        self._broker.publish(self.topic, state, self.qos, self.retains)

    def _announce(self):
        if self.has_will:
            self._broker.publish(f"{self.topic}/lwt", "online" if self.online else "offline", retain=True)

    def _report_arrived(self, state, replayed):
        self.reports.append(Report(self.world.now, state, replayed))

    def _query_sent(self, _payload):
        self.queries.append(self.world.now)
        self.world.later(0.01, self._frame, lambda: self.report())

    def _command_sent(self, fields, timer=None):
        self.sent.append(command := Command(self.world.now, fields, timer))
        self.on_command(command)
        fault, dice = self.world.faults.draw("command", self.name), self.world.faults.dice("delay", self.name)
        if isinstance(fault, int | float):
            delays = [fault]
        else:
            late = dice.uniform(1, LATEST_LANDING_S if self.kind == "light" else 240)
            delays = {None: [0.02], "lost": [], "late": [late], "doubled": [0.02, 0.021]}[fault]
        for delay in delays:
            self.world.later(delay, self._frame, partial(self._hear, command))

    def _frame(self, handle):
        self._through("frame", lambda: self.online and handle())

    def _hear(self, command):
        self.heard.append(command._replace(at=self.world.now))
        self._cause = command
        self._through("command", self.react, command.fields)
        self._cause = "person"


class TasmotaPlug(Gadget):
    """A relay with a timer of its own, for the real Tasmota driver. The timer does not outlive a loss of power."""

    def lose_power(self):
        self._timer, self._has_booted = None, True
        super().lose_power()

    def _wire(self):
        self._timer, self._has_booted, self._power = None, False, None
        self._broker.arrivals[f"stat/{self.name}/RESULT"] = self._result_arrived
        self._broker.handlers |= {
            f"cmnd/{self.name}/POWER1": partial(setattr, self, "_power"),
            f"cmnd/{self.name}/TimedPower1": self._timer_sent,
            f"cmnd/{self.name}/STATE": self._query_sent,
        }
        return {"driver": "tasmota", "topic": self.name, "kind": self.kind}

    def _timer_sent(self, milliseconds):
        """The driver follows each POWER with it, on one connection, so the two share their fate."""
        self._command_sent({"state": self._power}, milliseconds / 1000 if milliseconds else None)

    def _hear(self, command):
        super()._hear(command)
        self._timer = timer = object()
        if command.timer:
            self.world.later(command.timer, lambda: self._timer is timer and self.become("OFF", cause="itself"))

    def _publish(self, state):
        self._broker.publish(f"stat/{self.name}/RESULT", {"POWER": state["state"]})

    def _announce(self):
        self._broker.publish(f"tele/{self.name}/LWT", "Online" if self.online else "Offline", retain=True)
        if self.online and self._has_booted:
            self._has_booted = False
            self._broker.publish(f"tele/{self.name}/INFO3", {"Info3": {"RestartReason": "Power On"}})

    def _result_arrived(self, result, replayed):
        self._report_arrived({"state": result["POWER"]}, replayed)


def result_of(fields):
    """What a command asks for, in the words of a report."""
    return fields | ({"state": _RESULTS[fields["state"]]} if fields.get("state") in _RESULTS else {})


def _fields(state):
    return state if isinstance(state, dict) else {"state": state}
