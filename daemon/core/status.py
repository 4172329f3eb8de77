"""The statuses of an intent, and the only moves between them.

Nothing leaves `failed`, `expired`, `denied`, `cancelled`, `superseded` or `undone`: to try again is to
write a new intent. `done` is left only when a device falls out of the state, or by an undo.
"""

from typing import Literal

Status = Literal[
    "pending", "held", "sent", "in_doubt", "partial",
    "done", "unverified", "failed", "expired", "denied", "cancelled", "superseded", "undone",
]  # fmt: skip

_GIVEN_UP: tuple[Status, ...] = ("failed", "expired", "cancelled", "superseded")

TRANSITIONS: dict[Status, tuple[Status, ...]] = {
    "pending": ("held", "sent", "in_doubt", "partial", "done", "unverified", "denied", *_GIVEN_UP),
    "held": ("pending", "in_doubt", "denied", *_GIVEN_UP),
    "sent": ("pending", "in_doubt", "partial", "done", "unverified", *_GIVEN_UP),
    "in_doubt": ("pending", "partial", "done", "unverified", *_GIVEN_UP),
    "partial": ("pending", "done", "failed"),
    "done": ("pending", "undone"),
    "unverified": ("pending", "undone"),
}

UNFINISHED = frozenset({"pending", "held", "sent", "in_doubt", "partial"})
DOUBTFUL = frozenset({"in_doubt", "partial"})
STUCK = DOUBTFUL | {"held"}
CARRIED_OUT = frozenset({"done", "unverified"})


def check_move(old: Status, new: Status) -> None:
    if new != old and new not in TRANSITIONS.get(old, ()):
        raise AssertionError(f"an intent cannot go from {old} to {new}")
