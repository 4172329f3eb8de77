"""How far a run has got, derived from its intents."""

from typing import Literal

from daemon.core.net import leaves_a_change
from daemon.core.records import Action, Choice, Entry, Goal, Intent, Marker, Run, Wait
from daemon.core.status import CARRIED_OUT, STUCK, UNFINISHED, Status
from daemon.core.time import NEVER, Instant, Timeline
from devices.contract import Json

OPTIONAL_WAITS_S = 2.0  # for an optional step to get under way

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


def waits_until(entry: Entry, intent: Intent, time: Timeline) -> Instant:
    """How long an optional step holds up its run: while it is under way, or its time or a yes is awaited."""
    if verdict([intent]) != "wait" or intent.doubt:
        return -NEVER
    if isinstance(intent, Wait) and intent.status == "pending" and is_stuck(intent):
        return -NEVER
    if (
        intent.status == "held"
        or not isinstance(intent, Goal | Action)
        or (isinstance(intent, Action) and intent.until_true)
    ):
        return NEVER
    if isinstance(intent, Goal) and intent.start is not None:
        return NEVER if entry.intents[intent.start].status in CARRIED_OUT and not intent.overdue else -NEVER
    if _is_hindered(intent):
        return -NEVER
    if intent.status != "pending":
        return NEVER
    due = max(intent.at, intent.not_before or 0, *(it.closed_at or 0 for it in entry.questions))
    return time.earliest(due) + OPTIONAL_WAITS_S


def _is_hindered(intent: Goal | Action) -> bool:
    if intent.status not in UNFINISHED:
        return False
    if not intent.attempts:
        return bool(intent.note)  # it says what it waits for
    if isinstance(intent, Goal):
        return intent.overdue or intent.tries > 1
    last = intent.attempts[-1]
    return intent.tries > 1 and last.ended is not None and last.outcome == "in_doubt"


def is_moot(intent: Intent) -> bool:
    """Its `until` has come true, which ends the run even if the step is optional."""
    return isinstance(intent, Choice) and intent.status == "cancelled"


def failure(entry: Entry, intents: list[Intent]) -> Intent | None:
    """What a step that has stopped its run failed at. A person's no is no failure, nor is a false `if`."""
    refused = {question.intent for question in entry.questions if question.answer == "deny"}
    for intent in intents:
        is_denied = intent.status == "denied" and not (intent.index in refused or isinstance(intent, Marker))
        if is_denied or (intent.status in ("failed", "expired") and not lets_run_go_on(intent)):
            return intent
    return None


def would_double(intents: list[Intent]) -> bool:
    """Whether doing their step again would."""
    return any(isinstance(intent, Action) and intent.copies for intent in intents)


def standing(entry: Entry) -> list[Intent]:
    return [*filter(_still_stands, entry.intents)]


def is_permitted(goal: Goal) -> bool:
    return goal.permit is None or bool(goal.permit.granted_by or goal.permit.waived_by)


def lets_run_go_on(intent: Intent) -> bool:
    return intent.status in CARRIED_OUT or (isinstance(intent, Marker) and intent.status not in ("failed", "denied"))


def is_stuck(intent: Intent) -> bool:
    """It waits for a person, or an absent device, channel or calendar, so other runs should not queue behind it."""
    if intent.status in STUCK:
        return True
    if isinstance(intent, Wait):
        return intent.is_open and intent.subrun is not None and intent.subrun.is_stuck
    if isinstance(intent, Action):
        return intent.via != "actions" and is_turned_away(intent)
    return intent.status in UNFINISHED and (isinstance(intent, Choice) or (isinstance(intent, Goal) and intent.overdue))


def is_turned_away(intent: Intent) -> bool:
    return isinstance(intent, Action) and intent.is_open and any(it.outcome == "not_executed" for it in intent.attempts)


def result(intent: Intent) -> Json:
    """What `as` names."""
    match intent:
        case Action(result=None):
            return {"id": intent.id} | ({"reference": intent.reference} if intent.reference else {})
        case Action():
            return intent.result
        case Choice():
            return intent.answer
        case Wait():
            return {"met": intent.evidence is not None, "interrupted": intent.interrupted}
        case Goal():
            return intent.state
    return None


def status_of(intent: Intent) -> Status:
    """As it is shown. Whatever became of an action, that is in doubt while a copy stands that nobody has accepted."""
    return "in_doubt" if isinstance(intent, Action) and intent.extras else intent.status


def run_status(entry: Entry) -> Status | Literal["running"]:
    run = entry.run
    latest = {intent.step: intent.at for intent in entry.intents if counts(intent)}
    statuses = {
        status_of(intent)
        for intent in entry.intents
        if counts(intent)
        and not _is_passed_over(
            intent, run, resumed=intent.at < latest[intent.step] and intent.index < run.first_intent
        )
    }
    if stuck := [status for status in _WORST_FIRST if status in statuses & STUCK]:
        return stuck[0]
    if run.stage in ("queued", "going") or not statuses.isdisjoint(UNFINISHED):
        return "running"
    if "undone" in statuses and (any(map(_still_stands, entry.intents)) or leaves_a_change(entry)):
        return "partial"
    return next((status for status in _WORST_FIRST if status in statuses or status == run.halted), "done")


def _still_stands(intent: Intent) -> bool:
    """Nobody expects a message or a read to be taken back."""
    is_lasting = isinstance(intent, Action) and intent.via != "channels" and intent.contract != "read"
    return isinstance(intent, Action) and is_lasting and (intent.status in CARRIED_OUT or bool(intent.copies))


def _is_passed_over(intent: Intent, run: Run, resumed: bool) -> bool:
    if isinstance(intent, Marker) and intent.status == "cancelled":
        return True  # its `if` was false
    went_on = intent.step < run.step <= len(run.steps) and run.steps[intent.step].optional and intent.status != "undone"
    return (resumed or went_on) and status_of(intent) not in UNFINISHED | CARRIED_OUT
