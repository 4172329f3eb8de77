"""When a person's value stands over a claim."""

from daemon.core.device.events import ByHand
from daemon.core.device.state import Axis, Claim, Hand, Proven, Value, Want
from daemon.core.device.turn import Turn
from daemon.core.device.want import best_claim


def override(axis: Axis, value: Value, turn: Turn, once: bool = False) -> bool:
    """Returns whether the best claim yields."""
    claim = best_claim(axis)
    if claim is None or claim.priority > 0 or turn.how.enforce:
        return False
    agrees = turn.is_same(value, claim.value)
    axis.hand = None if agrees else Hand(value, claim.key, turn.now, turn.now + turn.how.manual_s, once)
    return True


def take_over(axis: Axis, value: Value, turn: Turn) -> bool:
    """A person has set it so. Returns whether the best claim yields."""
    had_hand = axis.hand is not None
    if yields := override(axis, value, turn):
        axis.effort = Proven(Want("hand", value, None), turn.now) if axis.hand else None
        if axis.hand and not had_hand:
            turn.outcomes.append(ByHand(value))
    return yields


def keep_time(axis: Axis, hand: Hand, turn: Turn) -> None:
    """A hand goes once its claim is not the best of priority 0 or less, or its time has passed."""
    beneath = _best_that_yields(axis)
    if beneath is None or beneath.key != hand.over or turn.has_come(turn.time.latest(hand.until, hand.since)):
        axis.hand = None


def _best_that_yields(axis: Axis) -> Claim | None:
    return next((it for it in reversed(axis.claims) if it.priority <= 0 and it.stage != "doubted"), None)
