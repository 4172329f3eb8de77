"""What has become of a condition since the last look. Triggers, `while`, `until` and waits all ask here."""

from collections.abc import Mapping

from msgspec import Struct

from daemon.core.device.belief import Belief, is_witnessed
from daemon.core.time import NEVER, Instant

GRACE_S = 30.0


class Look(Struct, frozen=True):
    """One evaluation of an expression."""

    truth: bool | None
    read: Mapping[str, Belief]
    at: Instant
    awake_since: Instant  # the process has not stood still since


class Watch(Struct, frozen=True):
    known: bool | None = None  # the last truth that was known, however long ago
    look: Look | None = None  # the latest
    unknown_for: float = 0
    is_counting: bool = False
    is_overdue: bool = False  # it has been unknown for longer than its grace
    true_since: Instant = NEVER  # it has been seen to hold all that time

    @property
    def is_in_sight(self) -> bool:
        return self.look is not None and self.look.truth is not None


class Became(Struct, frozen=True):
    truth: bool
    witnessed: bool  # it was seen to happen, rather than found so


class Unknown(Struct, frozen=True):
    waits_until: Instant | None  # None once its grace is over


def advance(
    watch: Watch, look: Look, grace: float = GRACE_S, paused: bool = False
) -> tuple[Watch, Became | Unknown | None]:
    """None if it is as it was last known. While `paused`, no grace is used up."""
    if look.truth is not None:
        became = None if look.truth == watch.known else Became(look.truth, witnessed(watch, look))
        return Watch(look.truth, look, true_since=min(watch.true_since, look.at) if look.truth else NEVER), became
    unknown_for = watch.unknown_for + (look.at - watch.look.at if watch.look and watch.is_counting else 0)
    left = grace - unknown_for
    waits_until = NEVER if paused else look.at + left if left > 1e-3 else None
    return Watch(watch.known, look, unknown_for, not paused, waits_until is None), Unknown(waits_until)


def causes(watch: Watch, look: Look) -> list[str]:
    """The devices of which there is news since the last look."""
    before = watch.look.read if watch.look else {}
    return [name for name, belief in look.read.items() if before.get(name, belief) is not belief]


def witnessed(watch: Watch, look: Look) -> bool:
    before = watch.look
    if before is None or before.awake_since != look.awake_since:
        return False
    if names := causes(watch, look):
        return all(is_witnessed(before.read[name], look.read[name]) for name in names)
    return watch.is_in_sight and all(it.is_evidence or it.source == "echo" for it in look.read.values())  # the clock
