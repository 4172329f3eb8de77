"""What is known of one device right now. It is current if it `is_evidence`, and otherwise carried over a gap."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.time import NEVER, SPAN, Instant
from devices.contract import Kind, Source, State

ANSWERING_S = 5.0
BOOTING_S = 300.0

_CONTROLS = {kind: ("state", "members_differ", *traits.fields) for kind, traits in kinds.KINDS.items()}


class Belief(Struct, frozen=True, gc=False):
    since: Instant = 0  # when it last came within reach, or left it
    state: State | None = None
    source: Source = "cached"
    is_firsthand: bool = False  # the device itself said so, however long ago
    heard: Instant | None = None
    read_at: Instant = 0  # of any reading, a replay too
    changed: Instant | None = None
    online: bool | None = None  # None if nothing says
    expected_until: Instant = NEVER  # until then, its first report tells how it came back
    was_away: bool = False  # it has just come back, and not reported yet
    is_unasked: bool = False  # its latest reading was live, and no answer to a query of ours

    @property
    def is_evidence(self) -> bool:
        return self.source in ("live", "retained") and self.online is not False

    @property
    def word(self) -> str | None:
        word = self.state.get("state") if self.state else None
        return word if isinstance(word, str) else None


class Report(Struct, frozen=True, gc=False):
    """A reading that is evidence of what can be set."""

    before: State | None  # None if it is the first since a gap
    after: Belief
    cause: Literal["person", "return", "found"]  # of a change that is not ours; "found" is after a gap of our own


def observe(
    belief: Belief,
    kind: Kind,
    fields: State,
    source: Source,
    now: Instant,
    age: float | None = None,
    asked: bool = False,
) -> tuple[Belief, Report | None]:
    old = belief.state or {}
    if source == "cached" and belief.is_firsthand:
        fields = _without_overruling(kind, old, fields)
    new, controls = old | fields, fields if kind == "sensor" else _CONTROLS[kind]
    moved = any(old.get(name) != new.get(name) for name in controls)
    is_heard = source == "live" or age is not None or belief.heard is None or (moved and source == "retained")
    is_changed = belief.changed is None or (old.get("state") != new["state"] if "state" in new else moved)
    heard, changed = now - (age or 0) if is_heard else belief.heard, now if is_changed else belief.changed
    was_evidence, is_copy = belief.is_evidence, source in ("cached", "echo")
    is_unasked = source == "live" and not asked
    if fields.keys().isdisjoint(controls) or (is_copy and was_evidence and not moved):
        # A battery level, or a copy of what we knew, neither adds nor takes away.
        return replace(belief, state=new, heard=heard, changed=changed, read_at=now, is_unasked=is_unasked), None
    after = Belief(
        belief.since, new, source, not is_copy or (belief.is_firsthand and not moved), heard, now, changed,
        belief.online, belief.expected_until, belief.was_away and is_copy, is_unasked,
    )  # fmt: skip
    if not after.is_evidence:
        return after, None
    is_seen = source == "live" and (was_evidence or now > belief.expected_until)
    # A lamp that has just got its power back is lit because somebody wants light.
    is_switched_on = belief.was_away and kinds.KINDS[kind].wall_switch and after.word == "on"
    cause: Literal["person", "return", "found"] = (
        "person" if is_seen or is_switched_on else "return" if belief.was_away else "found"
    )
    return after, Report(old if was_evidence else None, after, cause)


def is_witnessed(before: Belief, after: Belief) -> bool:
    """Whether the change from one to the other was seen to happen."""
    return before.is_evidence and after.is_evidence and after.is_unasked and before.since == after.since


def _without_overruling(kind: Kind, known: State, copy: State) -> State:
    """A copy may be older than what the device last told us. It may raise an alarm, but overrules nothing."""
    raises_alarm = kind == "sensor" and str(copy.get("state")).lower() == "on"
    return copy if raises_alarm else copy | {name: known[name] for name in copy if known.get(name) is not None}


def lost(belief: Belief, now: Instant, online: bool | None) -> Belief:
    """Out of reach: what it last said is no longer evidence."""
    return replace(belief, since=now, source="cached", online=online, expected_until=NEVER, is_unasked=False)


def regained(belief: Belief, now: Instant, was_away: bool) -> Belief:
    expected_until = now + (BOOTING_S if was_away or now % SPAN < BOOTING_S else ANSWERING_S)
    return replace(belief, since=now, expected_until=expected_until, was_away=was_away or belief.was_away)


def assumed(belief: Belief, state: State) -> Belief:
    """Of a device that does not report."""
    return replace(belief, state=(belief.state or {}) | state, source="echo")


def remembered(belief: Belief, earlier: Belief) -> Belief:
    return replace(
        belief, state=earlier.state, is_firsthand=earlier.is_firsthand, heard=earlier.heard, changed=earlier.changed
    )
