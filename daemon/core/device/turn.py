"""One turn of the machine: a copy of a device's state to work on, and all that is gathered meanwhile."""

from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.device import axes
from daemon.core.device.belief import Belief
from daemon.core.device.events import Done, Hindered, Outcome, Query, Released
from daemon.core.device.handling import Handling, Outside
from daemon.core.device.state import Axis, DeviceState, Ref, Stray, Value, Word
from daemon.core.time import NEVER, Instant, Timeline

LONGEST_PAUSE_S = 120.0
ANSWER_MARGIN = 3


class Turn:
    __slots__ = (
        "belief",
        "device",
        "done",
        "how",
        "leaving",
        "now",
        "outcomes",
        "outside",
        "owing",
        "paid",
        "time",
        "wake",
    )

    def __init__(
        self, device: DeviceState, belief: Belief, how: Handling, outside: Outside, now: Instant, time: Timeline
    ) -> None:
        self.device = replace(device)
        self.device.axes = tuple(map(replace, device.axes))
        self.belief, self.how, self.outside, self.now, self.time = belief, how, outside, now, time
        self.outcomes: list[Outcome] = []
        self.wake = NEVER
        # A goal may lie on several axes, so what becomes of it is said only at the end of the turn.
        self.done: dict[Ref, Done] = {}
        self.leaving: dict[Ref, Released] = {}
        self.owing: dict[Ref, None] = {}  # the ends that have changed
        self.paid: dict[Ref, Value] = {}

    def axis(self, name: str) -> Axis:
        device = self.device
        for axis in device.axes:
            if axis.name == name:
                return axis
        if not device.axes and name != axes.MAIN:
            self.axis(axes.MAIN)
        found = axes.shown(name, self.belief.state) if self.belief.is_evidence else None
        device.axes += (Axis(name, word=Word(found) if found else None),)
        return device.axes[-1]

    def has_come(self, deadline: Instant | None) -> bool:
        """If it has not, the machine is woken when it does."""
        if deadline is None:
            return False
        deadline = self.time.earliest(deadline)
        if self.now < deadline < self.wake:
            self.wake = deadline
        return deadline <= self.now

    def reads_as(self, value: Value) -> bool:
        belief = self.belief
        return kinds.agrees(value, belief.state or {}, self.how.tolerance) and belief.is_evidence

    def agrees(self, value: Value) -> bool:
        """With what was last heard, whatever that is worth."""
        return kinds.agrees(value, self.belief.state or {}, self.how.tolerance)

    def is_same(self, one: Value, other: Value) -> bool:
        tolerance = self.how.tolerance
        return one == other or (kinds.agrees(one, other, tolerance) and kinds.agrees(other, one, tolerance))

    def contrary_strays(self, axis: Axis, value: Value) -> list[Stray]:
        return [it for it in self.device.strays if axes.part(it.state, axis.name) not in ({}, value)]

    @property
    def patience(self) -> float:
        """How long an answer may take: the first pause between two sends."""
        usual, recent = self.how.answer_s, ANSWER_MARGIN * self.device.answer_s
        return usual if recent <= usual else max(usual, min(recent, LONGEST_PAUSE_S))

    def ask(self) -> None:
        """One query at a time: a slow device works through all that it is sent."""
        asked = self.device.query
        if asked is None or self.now >= asked + self.patience:
            self.device.query = self.now
            self.outcomes.append(Query())

    def forget_hindrances(self) -> None:
        """Each round names them afresh."""
        self.outcomes = [it for it in self.outcomes if not isinstance(it, Hindered)]

    def let_go(self, released: Released) -> None:
        self.leaving[released.goal] = released
