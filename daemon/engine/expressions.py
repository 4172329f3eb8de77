"""The functions that expressions may call.

Each one tells the queue what it has read and when its answer may change by itself, so a reconciler that
watches an expression is woken exactly then, and never polls.
"""

import operator
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal

from daemon import almanac
from daemon.config.house import House
from daemon.core import kinds
from daemon.core.device.belief import Belief
from daemon.core.time import Instant
from daemon.core.watch import Look
from daemon.engine.clock import Clock
from daemon.engine.queue import Queue
from daemon.engine.readings import ANY_DEVICE, Readings
from devices import templates
from devices.contract import Json, Kind, Refused, State
from devices.sandbox import unread
from devices.spelling import seconds

JUST_AFTER_S = 0.002

Sight = Literal["usual", "current", "backlog"]
"""Which readings count: those of devices within reach; only the current ones among them; or also those of a backlog."""


class Word(str):
    """A state's name, equal to any spelling of it."""

    kind: Kind = "sensor"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return NotImplemented
        theirs = other.lower()
        return self.lower() in (theirs, kinds.KINDS[self.kind].words.get(theirs))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _comparison(compare: Callable[[float, float], bool]) -> Callable[["Age", Any], bool]:
    def method(age: "Age", other: Any) -> bool:
        limit = seconds(other) if isinstance(other, str) else float(other)
        if limit >= float(age):
            age.look_again_in(limit - float(age))
        return compare(float(age), limit)

    return method


class Age(float):
    """Seconds since something. It also compares with a duration, as in `changed('door') > '10m'`."""

    look_again_in: Callable[[float], None]

    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)


class Expressions:
    def __init__(self, house: House, clock: Clock, queue: Queue, readings: Readings) -> None:
        self.why_unknown = ""
        self.words_read: dict[str, Json] = {}  # by the latest `watch`: the readings that are not numbers
        self.functions: dict[str, Any] = {
            "state": self._state,
            "which": self._which,
            "changed": self._changed,
            "heard": self._heard,
            "between": self._between,
            "now": self._now,
        }
        self._house, self._clock, self._queue, self._readings = house, clock, queue, readings
        self._watching = False
        self._sight: Sight = "usual"
        self._beliefs_read: dict[str, Belief] = {}

    def scope(self, variables: Mapping[str, Json] | None = None) -> dict[str, Any]:
        return {**self.functions, **variables} if variables else self.functions

    def truth(self, expression: str, variables: Mapping[str, Json] | None = None) -> bool | None:
        """None if it is unknown, or cannot be worked out; `why_unknown` then says why."""
        try:
            return bool(templates.evaluate(expression, self.scope(variables)))
        except Refused as refusal:
            self.why_unknown = str(refusal)
            return None

    def watch(
        self, expression: str, variables: Mapping[str, Json] | None = None, sight: Sight = "usual"
    ) -> bool | None:
        """Its truth now. The running reconciler is woken when that may have changed."""
        with self:
            self._sight = sight
            return self.truth(expression, variables)

    def look(self, truth: bool | None) -> Look:
        """At what has just been watched."""
        return Look(truth, self._beliefs_read, self._clock.now(), self._clock.awake_since)

    def __enter__(self) -> None:
        """Watch whatever is evaluated inside the block."""
        self._watching, self.words_read, self._beliefs_read = True, {}, {}

    def __exit__(self, *_: object) -> None:
        self._watching, self._sight = False, "usual"

    def before(self, states: Mapping[str, State]) -> Callable[..., Any]:
        """The `before` function of a look-up, over the states that were noted ahead of the send."""
        return lambda name, attr="state": self._field(name, states.get(name), attr)

    def _state(self, name: str, attr: str = "state", max_age: object = None) -> Any:
        state = self._read(name)
        if state is not None and max_age is not None and self._age(self._readings.beliefs[name].heard) > max_age:
            return unread(f"the last reading of {name} is older than {max_age}")
        return self._field(name, state, attr)

    def _field(self, name: str, state: State | None, attr: str) -> Any:
        if state is None or (value := state.get(attr)) is None:
            return unread(f"there is no reading of {name}" if state is None else f"{name} has no {attr}")
        if self._watching and isinstance(value, str | bool):
            self.words_read[f"{name}\n{attr}"] = value
        if not isinstance(value, str):
            return value
        word = Word(value)
        if attr == "state" and name in self._house.devices:
            word.kind = self._house.devices[name].kind
        return word

    def _which(self, pattern: str, wanted: Json, attr: str = "state") -> Any:
        """Unknown if none is in that state and one of them cannot be read."""
        self._read(ANY_DEVICE)
        states = {name: self._read(name) for name in self._house.matching(pattern)}
        known = {name: state for name, state in states.items() if state and state.get(attr) is not None}
        found = [name for name, state in known.items() if self._field(name, state, attr) == wanted]
        if found or (states and len(known) == len(states)):
            return found
        return unread(f"there is no reading of {next((name for name in states if name not in known), pattern)}")

    def _changed(self, name: str) -> Any:
        if self._read(name) is None:
            return unread(f"there is no reading of {name}")
        return self._age(self._readings.beliefs[name].changed)

    def _heard(self, name: str) -> Age:
        """Silence is known even of a device that is out of reach."""
        self._read(name)
        belief = self._readings.beliefs.get(name)
        return self._age(belief.heard if belief else None)

    def _between(self, start: str, end: str, days: object = None) -> Any:
        if self._waits_for_clock():
            return unread("the clock is not synchronised yet")
        wall = self._clock.wall()
        inside, edge = self._house.almanac.between(start, end, days, wall)
        self._look_again_in(edge - wall)
        return inside

    def _now(self, offset: str = "0s") -> datetime | Any:
        if self._waits_for_clock():
            return unread("the clock is not synchronised yet")
        wall = self._clock.wall()
        self._look_again_in(60 - wall % 60)
        return self._house.almanac.local(wall + almanac.signed_seconds(offset)).replace(microsecond=0)

    def _waits_for_clock(self) -> bool:
        if waiting := self._clock.is_waiting:
            self._look_again_in(self._clock.patience_ends - self._clock.now())
        return waiting

    def _read(self, name: str) -> State | None:
        readings = self._readings
        if self._watching:
            readings.watch(name)
        if name not in self._house.devices:
            return None
        belief = readings.beliefs[name]
        if self._watching:
            self._beliefs_read[name] = belief
        if not readings.is_carried(name):
            return belief.state if self._sight == "backlog" and belief.is_evidence else readings.known(name)
        if (coming_for := readings.confirmed_by(name) - self._clock.now()) > 0:
            self._look_again_in(coming_for)
            return None
        return None if self._sight == "current" else readings.known(name)

    def _age(self, since: Instant | None) -> Age:
        age = Age(self._clock.now() - (since or self._clock.started))
        age.look_again_in = self._look_again_in
        return age

    def _look_again_in(self, length: float) -> None:
        if self._watching:
            self._queue.also_at(self._clock.now() + length + JUST_AFTER_S)
