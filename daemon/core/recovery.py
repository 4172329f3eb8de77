"""What to do next about an action, from its record alone.

A first send, a timeout, a reconnect and a boot all come here. The decision is taken over all the
attempts that are not cleared: a refusal of the second says nothing about the first.
"""

from typing import Literal

from msgspec import Struct

from daemon.core.records import Action, Attempt
from daemon.core.status import Status
from daemon.core.time import NEVER, Instant, Timeline, backoff

FIRST_PAUSE_S = 0.5
LONGEST_RECONNECT_S = 30.0
LONGEST_PAUSE_S = 900.0
RECEIPT_PATIENCE_S = 300.0  # for a look-up to bear out a receipt, where no bound is stated
MESSAGE_PATIENCE_S = 30.0
BLIND_LOOKS = 8  # failures of a look-up in a row, before a person is asked instead
KEY_MARGIN = 0.01  # of the window, so that a request in flight cannot outlive the key
MOST_SENDS = {"one_shot": 4, "keyed": 20, "idempotent": 20, "read": 20}
MOST_DUPLICATES = 3
URGENT_TRIES = 6  # at each length of pause, so that an urgent message gets the first request that is granted
INTERRUPTED = "settled stopped before it had a reply"


class Send(Struct, frozen=True):
    reason: str


class LookUp(Struct, frozen=True):
    pass


class Clear(Struct, frozen=True):
    """The attempts so far are proven to have done nothing."""

    note: str


class Ask(Struct, frozen=True):
    doubt: str
    status: Literal["in_doubt", "partial"] = "in_doubt"


class Conclude(Struct, frozen=True):
    status: Status
    note: str = ""
    evidence: Literal["observed", "receipt"] | None = None


class Sleep(Struct, frozen=True):
    until: Instant


Decision = Send | LookUp | Clear | Ask | Conclude | Sleep


def decide(action: Action, now: Instant, time: Timeline, permitted: bool = True) -> Decision:
    """`permitted` is false if the config no longer allows what it allowed when the intent was written."""
    standing = [attempt for attempt in action.attempts[action.cleared :] if attempt.outcome != "not_executed"]
    if not standing:
        return _nothing_executed(action, now, time)
    if action.look and action.look.saw == "found":
        return Conclude("done", evidence="observed")
    visible_at = time.latest(_end(standing[-1])) + (action.visible_within or 0)
    if action.look and action.look.saw in ("partial", "several"):
        return _muddled(action, now, time, visible_at)
    if standing[-1].outcome == "executed":
        return _accepted(action, standing[-1], now, time, visible_at)
    return _in_doubt(action, standing[0], now, time, visible_at, permitted)


def last_chance(action: Action, time: Timeline) -> Instant:
    """From then on it may not be sent."""
    deadline = _harmless_repeat(action, time)[1] if action.may_have_happened else _expiry(action, time)
    return min(deadline, permit_ends(action, time))


def _nothing_executed(action: Action, now: Instant, time: Timeline) -> Decision:
    last = action.attempts[-1] if action.tries else None
    if action.cancelled:
        return Conclude("cancelled", "cancelled before it took effect")
    if last and last.lasting:
        return Conclude("failed", last.detail)
    if last and _sends(action) >= MOST_SENDS[action.contract]:
        return Conclude("failed", f"sent {_sends(action)} times, and the look-up shows that none took effect")
    deadline = last_chance(action, time)
    if now >= deadline:
        cause = last.detail if last and last.outcome == "not_executed" else action.note
        return Conclude("expired", f"it could not be done in time: {cause}".removesuffix(": "))
    due = _retry_at(action, time) if last else time.earliest(action.not_before or now)
    if now < due:
        return Sleep(min(due, deadline))
    if last and last.outcome == "not_executed":
        return Send(f"the last attempt was not executed ({last.detail})")
    return Send(action.note if action.attempts else "first attempt")


def _accepted(action: Action, reply: Attempt, now: Instant, time: Timeline, visible_at: Instant) -> Decision:
    """The receiver said yes. It is never sent again by itself, whatever the look-up says."""
    look = action.look
    if action.doubt and not action.can_look:
        return Sleep(NEVER)
    if not action.can_look or (look and look.saw == "no_record"):
        if reply.receipt or action.contract == "read":  # what was read is its own receipt
            return Conclude("done", evidence="receipt")
        return Conclude("unverified", "it was accepted, and nothing can show whether it took effect")
    if action.visible_within is None:
        visible_at += MESSAGE_PATIENCE_S if action.letter else RECEIPT_PATIENCE_S
    if _has_looked_enough(action, time, visible_at):
        if action.duplicates_ok:
            return Conclude("unverified", "it was accepted, but could not be read back")
        if not action.doubt:
            return Ask("it was accepted, but the look-up does not bear that out")
    return _keep_looking(action, now, time, visible_at)


def _muddled(action: Action, now: Instant, time: Timeline, visible_at: Instant) -> Decision:
    assert action.look
    if action.look.saw == "several" and action.duplicates_ok:
        return Conclude("done", "it arrived more than once", "observed")
    if action.look.saw == "several" and not action.doubt:
        return Ask(f"the look-up finds it {action.look.detail} times")
    if action.look.saw == "partial" and action.status != "partial" and time.earliest(action.look.at) >= visible_at:
        return Ask("the look-up shows that only part of it took effect", "partial")
    return _keep_looking(action, now, time, visible_at)


def _in_doubt(
    action: Action, first: Attempt, now: Instant, time: Timeline, visible_at: Instant, permitted: bool
) -> Decision:
    look = action.look
    if action.can_look and look is None:
        return LookUp()
    bounded = action.can_look and action.visible_within is not None and action.status != "partial"
    if bounded and look and look.saw == "absent" and time.earliest(look.at) >= visible_at:
        return Clear("the look-up found nothing, after the time within which it would have shown")

    most = MOST_DUPLICATES if action.duplicates_ok else MOST_SENDS[action.contract]
    allowed = permitted and not (action.cancelled or action.doubt or action.attempts[-1].lasting)
    due = _retry_at(action, time)
    if allowed and _sends(action) < most and max(now, due) < last_chance(action, time):
        return Send(_harmless_repeat(action, time)[0]) if now >= due else Sleep(due)

    if action.contract == "read":
        return Conclude("cancelled" if action.cancelled else "failed", action.attempts[-1].detail)
    if action.duplicates_ok:
        return Conclude(
            "cancelled" if action.cancelled else "failed", f"no sign that it arrived: {action.attempts[-1].detail}"
        )
    hopeful = bounded and look and look.saw != "no_record"
    if not action.doubt and (not hopeful or _has_looked_enough(action, time, visible_at)):
        return Ask(first.detail or "there was no reply")
    return _keep_looking(action, now, time, visible_at)


def _harmless_repeat(action: Action, time: Timeline) -> tuple[str, Instant]:
    """Why an attempt in doubt may be repeated, and until when."""
    expiry = _expiry(action, time)
    if action.contract == "keyed":
        closes = _key_first_seen(action, time) + action.key_window * (1 - KEY_MARGIN)
        reason = "in doubt, and the receiver drops a repeat of the same key inside its window"
        return reason, min(closes, expiry) if action.request.brief else closes
    if action.contract != "one_shot":
        return f"in doubt, and the contract is {action.contract}, so a repeat does no harm", expiry
    if action.duplicates_ok:
        return "in doubt, and a duplicate of this message is allowed", expiry
    return "", -NEVER


def _key_first_seen(action: Action, time: Timeline) -> Instant:
    """The receiver counts from the first send, cleared or not. Only one past the window starts it anew."""
    seen = -NEVER
    for at in (time.earliest(attempt.at) for attempt in action.attempts if attempt.outcome != "not_executed"):
        if at > seen + action.key_window:
            seen = at
    return seen


def _keep_looking(action: Action, now: Instant, time: Timeline, visible_at: Instant) -> Decision:
    look = action.look
    if not action.can_look or (look and look.saw == "no_record"):
        return Sleep(NEVER)
    if look is None:
        return LookUp()
    looked_at = time.earliest(look.at)
    age = time.latest(look.at) - time.latest(action.attempts[-1].at)
    due = looked_at + backoff(look.count, max(FIRST_PAUSE_S, min(age / 20, LONGEST_RECONNECT_S)), LONGEST_PAUSE_S)
    if looked_at < visible_at:
        due = min(due, visible_at)
    return LookUp() if now >= due else Sleep(due)


def _has_looked_enough(action: Action, time: Timeline, visible_at: Instant) -> bool:
    """A look-up that fails gets longer than one that answers."""
    if (look := action.look) is None:
        return False
    if look.saw == "nothing" and not action.duplicates_ok:
        return look.count >= BLIND_LOOKS and time.earliest(look.at) >= visible_at
    return time.earliest(look.at) >= visible_at


def _retry_at(action: Action, time: Timeline) -> Instant:
    last = action.attempts[-1]
    if last.outcome == "not_executed":
        is_paced = action.until_true and last.retry_after
        tries = action.tries // URGENT_TRIES if action.request.urgent else action.tries
        pause = FIRST_PAUSE_S if is_paced else backoff(tries, FIRST_PAUSE_S, LONGEST_RECONNECT_S)
    else:
        pause = backoff(_sends(action), FIRST_PAUSE_S, LONGEST_PAUSE_S)
    return time.latest(_end(last)) + max(pause, last.retry_after or 0)


def _sends(action: Action) -> int:
    """The attempts of the present effort that the receiver has failed to answer."""
    recent = action.attempts[-action.tries :] if action.tries else ()
    return sum(attempt.outcome != "not_executed" and attempt.detail != INTERRUPTED for attempt in recent)


def _expiry(action: Action, time: Timeline) -> Instant:
    if action.expires is None:
        return NEVER
    # A message is still worth having after a gap of unknown length.
    return time.latest(action.expires, action.at) if action.letter else time.earliest(action.expires)


def permit_ends(action: Action, time: Timeline) -> Instant:
    return time.earliest(action.permit.until) if action.permit and action.permit.until else NEVER


def _end(attempt: Attempt) -> Instant:
    return attempt.ended or attempt.at
