"""What is known of one device right now. It lives in memory only."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.time import NEVER, SPAN, Instant
from devices.contract import Kind, Source, State

MAX_STRAYS = 32
ANSWERING_S = 5.0
BOOTING_S = 300.0


class Stray(Struct, frozen=True, gc=False):
    """A command of ours that no reading has accounted for. It may still land."""

    state: State
    until: Instant
    strict: bool = False  # an end hangs on it, so only a change into its state accounts for it


class Sight(Struct, gc=False):
    state: State | None = None
    source: Source = "cached"
    cause: Literal["hand", "ours", "return"] = "return"  # how it came to be in this state
    moved: Instant = 0  # and when
    heard: Instant | None = None
    read_at: Instant = 0  # of any reading, a replay too
    changed: Instant | None = None
    online: bool | None = None  # None if nothing says
    back: Instant = 0  # when it last came within reach
    expected_until: Instant = NEVER  # until then, its first report tells how it came back
    at_wall_switch: bool = False  # a lamp has just got its power back: if it is lit, somebody wants light

    sent: str | None = None  # the goal last sent since then
    sent_at: Instant = 0
    asked_at: Instant = 0
    unanswered: int = 0
    outdated: bool = False  # since its last report, we have sent it something else
    strays: tuple[Stray, ...] = ()

    @property
    def is_evidence(self) -> bool:
        return self.source in ("live", "retained") and self.online is not False

    @property
    def word(self) -> str | None:
        word = self.state.get("state") if self.state else None
        return word if isinstance(word, str) else None

    def take(self, kind: Kind, fields: State, source: Source, now: Instant, age: float | None = None) -> None:
        old, self.read_at = self.state or {}, now
        new = self.state = old | fields
        controls = fields if kind == "sensor" else ("state", "members_differ", *kinds.KINDS[kind].fields)
        moved = any(old.get(name) != new.get(name) for name in controls)
        if source == "live" or age is not None or self.heard is None or (moved and source == "retained"):
            self.heard = now - (age or 0)
        if self.changed is None or (old.get("state") != new["state"] if "state" in new else moved):
            self.changed = now
        if fields.keys().isdisjoint(controls) or (not moved and source in ("cached", "echo") and self.is_evidence):
            return  # a battery level, or a copy of what we knew, neither adds nor takes away

        live, continuous = source == "live", self.is_evidence
        self.source = source
        if not self.is_evidence:
            return
        ours = any(stray.until > now and kinds.agrees(stray.state, new) for stray in self.strays)
        is_answer = live and self.unanswered and self.strays and kinds.agrees(self.strays[-1].state, new)
        if live and moved and (continuous or is_answer):
            self._strike(lambda stray: kinds.agrees(stray.state, new), now)
        elif is_answer:
            self._answered(now)
        if moved or not continuous:
            self.moved = now
            by_hand = (live and (continuous or now > self.expected_until)) or (
                self.at_wall_switch and self.word == "on"
            )
            self.cause, self.at_wall_switch = "ours" if ours else "hand" if by_hand else "return", False
        self.outdated = self.outdated and not (live or (moved and old))
        if live:
            if self.unanswered > 1:
                self.back = now
            self.unanswered = 0

    def expect(self, stray: Stray, now: Instant) -> None:
        self.strays = (*(other for other in self.strays[-MAX_STRAYS:] if other.until > now), stray)

    def dispatch(self, goal: str, state: State, now: Instant) -> None:
        self.outdated = self.outdated or not kinds.agrees(state, self.state or {})
        self.sent, self.sent_at = goal, now
        self.unanswered += 1

    def recall(self, goal: str, state: State, now: Instant) -> None:
        """The command certainly did not reach it."""
        self._strike(lambda stray: stray.state == state, now)
        if self.sent == goal:
            self.sent, self.unanswered = None, max(self.unanswered - 1, 0)

    def accept(self, state: State, optimistic: bool, now: Instant) -> None:
        """A command is taken as carried out, perhaps without an answer."""
        if optimistic:
            self.state, self.source, self.strays = (self.state or {}) | state, "echo", ()
        elif self.unanswered and self.strays and self.strays[-1].state == state:
            self._answered(now)
        self.unanswered, self.outdated = 0, False

    def _answered(self, now: Instant) -> None:
        """The latest command found the device in its state already, unless it is yet to arrive."""
        latest = self.strays[-1]
        self._strike(lambda stray: stray is latest and not stray.strict, now)

    def _strike(self, fits: Callable[[Stray], bool], now: Instant) -> None:
        """Drop the oldest stray that fits: which one it was cannot be told, so the watch lasts the longest."""
        strays = [stray for stray in self.strays if stray.until > now]
        index = next((index for index, stray in enumerate(strays) if fits(stray)), None)
        self.strays = tuple(strays if index is None else strays[:index] + strays[index + 1 :])

    def prolong(self, until: Instant | None) -> None:
        """Watch for the strict strays until then, or with None, no longer."""
        others = tuple(stray for stray in self.strays if not stray.strict)
        strict = [replace(stray, until=until) for stray in self.strays if stray.strict] if until else []
        self.strays = (*strict, *others)

    def contrary_strays(self, state: State, now: Instant) -> tuple[Stray, ...]:
        return tuple(stray for stray in self.strays if stray.until > now and stray.state != state)

    def remember(self, earlier: "Sight") -> None:
        self.state, self.heard, self.changed = earlier.state, earlier.heard, earlier.changed

    def lose(self, now: Instant) -> None:
        """Out of reach: what it last said is no longer evidence, and a stray may land unseen."""
        self.source, self.sent, self.expected_until = "cached", None, NEVER
        self.strays = tuple(replace(stray, until=NEVER) for stray in self.strays if stray.until > now)

    def regain(self, kind: Kind, now: Instant, was_away: bool) -> None:
        may_be_booting = was_away or now % SPAN < BOOTING_S
        self.expected_until = now + (BOOTING_S if may_be_booting else ANSWERING_S)
        self.back, until = now, now + kinds.KINDS[kind].stray_s
        self.strays = tuple(replace(stray, until=min(stray.until, until)) for stray in self.strays)
