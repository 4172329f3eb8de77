"""How far a run's cause can be trusted, and what that allows. A run stores only what has happened to it."""

from typing import Literal

from daemon.core.records import FoundSo, Run, Unmeasured, Waited
from daemon.core.time import Timeline

Misgiving = Literal["unwitnessed", "overdue", "slow", "awaits clock", "interrupted", "expired"]
Trust = tuple[Misgiving, ...]  # empty if it is fresh

Effect = Literal["safe", "order", "entry", "movement", "waived movement"]
"""A safe state or a message; an action; a calendar entry or a wait; any other state or a brief action; a risky one."""

Verdict = Literal["go", "ask", "skip"]

_EFFECTS: tuple[Effect, ...] = ("safe", "order", "entry", "movement", "waived movement")
_TABLE: dict[Misgiving, tuple[Verdict, ...]] = {
    "unwitnessed":  ("go", "ask",  "go",   "go",   "ask"),
    "overdue":      ("go", "ask",  "go",   "go",   "ask"),   # held up past a `skip_after` that the rule states
    "slow":         ("go", "go",   "go",   "go",   "ask"),   # past the default one
    "awaits clock": ("go", "go",   "go",   "skip", "skip"),  # an outage whose length is not known
    "interrupted":  ("go", "go",   "go",   "skip", "skip"),
    "expired":      ("go", "skip", "skip", "skip", "skip"),
}  # fmt: skip


def trust(run: Run, time: Timeline, held_up: float = 0) -> Trust:
    """`held_up` is how long the step at hand has been due."""
    if not (run.setbacks or held_up):
        return ()
    found: list[Misgiving] = []
    for setback in run.setbacks:
        match setback:
            case FoundSo():
                found.append("unwitnessed")
            case Waited("outage", length) if length > run.patience:
                found.append("interrupted")
            case Unmeasured(began, ended) if not (time.is_known(began) and time.is_known(ended)):
                found.append("awaits clock")
            case Unmeasured(began, ended) if time.wall(ended) - time.wall(began) > run.patience:
                found.append("interrupted")
    # Waiting its turn is what a queued run is for, so that expires it only where `skip_after` is stated.
    is_stated, queued = run.skip_after is not None, run.waited("queue")
    if run.age + (queued if is_stated else 0) > run.patience:
        found.append("expired")
    if run.age + queued + run.waited("step") + held_up > run.patience:
        found.append("overdue" if is_stated else "slow")
    return tuple(found)


def allows(trust: Trust, effect: Effect) -> Verdict:
    """The strictest cell."""
    cells = [_TABLE[misgiving][_EFFECTS.index(effect)] for misgiving in trust]
    return "skip" if "skip" in cells else "ask" if "ask" in cells else "go"
