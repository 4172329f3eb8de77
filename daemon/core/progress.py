"""How far a run has got, derived from its intents."""

from typing import Literal

from daemon.core.records import Action, Choice, Entry, Goal, Intent, Marker, Wait
from daemon.core.status import CARRIED_OUT, STUCK, UNFINISHED, Status
from devices.contract import Json

_WORST_FIRST: tuple[Status, ...] = (
    "in_doubt", "partial", "held", "undone", "failed", "denied", "superseded", "cancelled", "expired", "unverified",
)  # fmt: skip


def counts(intent: Intent) -> bool:
    """Whether a run's progress hangs on it."""
    if isinstance(intent, Goal):
        return intent.start is None or intent.awaited
    return not (isinstance(intent, Action) and intent.handed_on)


def current(entry: Entry, first: int) -> list[Intent]:
    return [*filter(counts, entry.intents[first:])]


def verdict(intents: list[Intent]) -> Literal["wait", "go_on", "stop"]:
    stop = False
    for intent in intents:
        if isinstance(intent, Goal) and intent.awaited and intent.active:
            return "wait"
        if isinstance(intent, Goal) and (intent.role == "standing" or (intent.until_true and is_permitted(intent))):
            continue  # a claim with no set end does not hold up the rest
        if intent.status in UNFINISHED:
            return "wait"
        stop = stop or not lets_run_go_on(intent)
    return "stop" if stop else "go_on"


def is_permitted(goal: Goal) -> bool:
    return goal.permit is None or bool(goal.permit.granted_by or goal.permit.waived_by)


def lets_run_go_on(intent: Intent) -> bool:
    return intent.status in CARRIED_OUT or (isinstance(intent, Marker) and intent.status not in ("failed", "denied"))


def is_stuck(intent: Intent) -> bool:
    """It waits for a person, or an absent device, channel or calendar, so other runs should not queue behind it."""
    if intent.status in STUCK:
        return True
    if isinstance(intent, Action):
        return intent.via != "actions" and is_turned_away(intent)
    return intent.status in UNFINISHED and (isinstance(intent, Choice) or (isinstance(intent, Goal) and intent.overdue))


def is_turned_away(intent: Intent) -> bool:
    return isinstance(intent, Action) and intent.is_open and any(it.outcome == "not_executed" for it in intent.attempts)


def result(intent: Intent) -> Json:
    """What `as` names."""
    match intent:
        case Action(result=None):
            return {"id": intent.id, "reference": intent.reference}
        case Action():
            return intent.result
        case Choice():
            return intent.answer
        case Wait():
            return {"met": intent.evidence is not None, "interrupted": intent.interrupted}
        case Goal():
            return intent.state
    return None


def run_status(entry: Entry) -> Status | Literal["running"]:
    run = entry.run
    latest = {intent.step: intent.at for intent in entry.intents if counts(intent)}
    statuses = {
        intent.status
        for intent in entry.intents
        if counts(intent)
        and not _is_passed_over(intent, resumed=intent.at < latest[intent.step] and intent.index < run.first_intent)
    }
    if stuck := [status for status in _WORST_FIRST if status in statuses & STUCK]:
        return stuck[0]
    if run.stage in ("queued", "going") or not statuses.isdisjoint(UNFINISHED):
        return "running"
    if "undone" in statuses and any(map(_still_stands, entry.intents)):
        return "partial"
    return next((status for status in _WORST_FIRST if status in statuses or status == run.halted), "done")


def _still_stands(intent: Intent) -> bool:
    """Nobody expects a message or a read to be taken back."""
    is_lasting = isinstance(intent, Action) and intent.via != "channels" and intent.contract != "read"
    return is_lasting and intent.status in CARRIED_OUT


def _is_passed_over(intent: Intent, resumed: bool) -> bool:
    if isinstance(intent, Marker) and intent.status == "cancelled":
        return True  # its `if` was false
    return resumed and intent.status not in UNFINISHED | CARRIED_OUT
