"""A device's own timer, which ends a timed "on" even if the server never returns."""

from daemon.core.device import axes, cap
from daemon.core.device.state import Axis, Claim, To, Want
from daemon.core.device.turn import Turn
from daemon.core.device.want import claim_behind
from daemon.core.time import NEVER


def off_after(axis: Axis, wanted: Want, turn: Turn) -> float | None:
    """The time that is left until the device is to be off."""
    how, claim = turn.how, claim_behind(axis, wanted)
    if axis.name != axes.MAIN or not (how.max_on_s or (claim and claim.lease)):
        return None
    if how.safe not in (axes.OFF, {"state": "closed"}) or how.is_safe(wanted.value):
        return None
    ends = [cap.due(turn.device.cap, turn) if turn.device.cap else turn.now + (how.max_on_s or NEVER)]
    if claim and claim.until is not None and _ends_safe(axis, claim, turn):
        ends.append(claim.until)
    left = min(map(turn.time.earliest, ends)) - turn.now
    return round(max(left, 1), 3) if left < NEVER else None


def would_be_set(axis: Axis, wanted: Want, turn: Turn) -> bool:
    return off_after(axis, wanted, turn) is not None and turn.outside.has_timer(wanted.value)


def _ends_safe(axis: Axis, claim: Claim, turn: Turn) -> bool:
    for other in axis.claims:
        outlasts = other.lease and turn.time.earliest(other.until or NEVER) > turn.time.earliest(claim.until or 0)
        if outlasts and not turn.how.is_safe(other.value):
            return False
    if any(debt.goal == claim.goal + 1 and debt.value == turn.how.safe for debt in axis.debts):
        return True
    return isinstance(claim.then, To) and claim.then.is_safe
