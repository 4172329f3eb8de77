"""The whole of arbitration: what each axis should be now. It is derived each time, and never stored."""

from daemon.core.device.axes import OFF
from daemon.core.device.state import Axis, Claim, Debt, Proven, Want, While
from daemon.core.device.turn import Turn


def want(axis: Axis, turn: Turn) -> Want | None:
    debt = due_debt(axis, turn) if axis.debts else None
    if debt and debt.is_cap:
        return _by_debt(debt)
    give_up = axis.upset.give_up if axis.upset else None
    if claim := best_claim(axis):
        if axis.hand and axis.hand.over == claim.key:
            wanted = Want("hand", axis.hand.value, axis.errand, axis.hand.since, give_up=give_up)
        else:
            wanted = Want("claim", claim.value, claim.goal, claim.since, claim.priority, claim.once, claim.give_up)
        if not (debt and _is_blocked(axis, wanted, claim, turn)):
            return wanted
    if debt:
        return _by_debt(debt)
    return Want("word", axis.word.value, axis.errand, give_up=give_up) if axis.upset and axis.word else None


def best_claim(axis: Axis) -> Claim | None:
    for claim in reversed(axis.claims):
        if claim.stage != "doubted":
            return claim
    return None


def claim_behind(axis: Axis, wanted: Want) -> Claim | None:
    for claim in axis.claims if wanted.by == "claim" else ():
        if claim.goal == wanted.goal:
            return claim
    return None


def due_debt(axis: Axis, turn: Turn) -> Debt | None:
    due = [debt for debt in axis.debts if debt.doubted is None and turn.has_come(debt.due)]
    return next((debt for debt in due if debt.is_cap), due[-1]) if due else None


def is_spent(axis: Axis, wanted: Want, turn: Turn) -> bool:
    """Nothing more may be sent for it. What needs a person is never sent for a hand."""
    if wanted.by == "hand":
        return (axis.hand is not None and axis.hand.once) or not turn.outside.is_repeatable(wanted.value)
    return wanted.once and (claim := claim_behind(axis, wanted)) is not None and claim.began is not None


def keeps_level_waiting(main: Want | None, level: Want, axis: Axis, turn: Turn) -> bool:
    """A level given to a device that is off would switch it on: any lamp, and many thermostats."""
    if main is None or main.value != OFF:
        return turn.how.is_lamp and is_dark(turn) and (main is None or main.goal != level.goal)
    if turn.how.is_lamp or main.by == "cap":
        return main.goal != level.goal or turn.how.is_lamp
    if main.by in ("debt", "word") or main.goal == level.goal is not None:
        return False
    claim = claim_behind(axis, level)
    is_newer_set = claim is not None and not isinstance(claim.lease, While) and level.since >= main.since
    return main.priority > level.priority or (main.priority == level.priority and not is_newer_set)


def is_dark(turn: Turn) -> bool:
    word = turn.device.axes[0].word
    return turn.belief.word == "off" if turn.belief.word else bool(word and word.value == OFF)


def _is_blocked(axis: Axis, wanted: Want, claim: Claim, turn: Turn) -> bool:
    """What holds already needs no send, so nothing stands in its way."""
    effort = axis.effort
    if isinstance(effort, Proven) and effort.want.value == wanted.value and claim.stage == "proven":
        return False
    is_under_way = effort is not None and not isinstance(effort, Proven) and effort.want.goal == wanted.goal
    return (is_spent(axis, wanted, turn) and not is_under_way) or turn.outside.obstacle(wanted) is not None


def _by_debt(debt: Debt) -> Want:
    return Want("cap" if debt.is_cap else "debt", debt.value, debt.goal, debt.since, debt.priority, debt.once)
