"""What each event does to the machine."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from daemon.core.device import axes, cap, changes, claims, debts, pursuit, strays
from daemon.core.device.belief import Report
from daemon.core.device.events import (
    Claimed,
    Dispatched,
    Dropped,
    Gap,
    LeaseOver,
    NotSent,
    Opened,
    Permitted,
    PowerCut,
    Released,
)
from daemon.core.device.state import Asked, Proven, Sent
from daemon.core.device.turn import Turn


def _lease_over(turn: Turn, event: LeaseOver) -> None:
    goal = event.goal
    if event.is_final or not any(claim.goal == goal for axis in turn.device.axes for claim in axis.claims):
        pursuit.drop(Released(goal, event.status, event.note), turn)
    claims.end_all(turn, goal, event.status, event.note)
    debts.call_in(turn, goal + 1)


def _permitted(turn: Turn, event: Permitted) -> None:
    for axis in turn.device.axes:
        debts.change(axis, event.goal, doubted=None, give_up=event.give_up)
        if axis.effort and axis.effort.want.goal == event.goal:
            axis.effort = None


def _dropped(turn: Turn, event: Dropped) -> None:
    pursuit.drop(Released(event.goal, "cancelled"), turn)


def _opened(turn: Turn, event: Opened) -> None:
    if event.asked.by == "cap":
        cap.enforce(turn, event.asked.state, event.goal)
    else:
        [name] = axes.split(event.asked.state)
        turn.axis(name).errand = event.goal


def _dispatched(turn: Turn, event: Dispatched) -> None:
    for axis in turn.device.axes:
        effort = axis.effort
        if isinstance(effort, Sent) and effort.want.goal == event.goal and effort.phase == "written":
            axis.effort = replace(effort, phase="out", at=event.at)


def _not_sent(turn: Turn, event: NotSent) -> None:
    goal, is_final = event.command.goal, False
    strays.recall(turn, strays.state_of(turn, event.command.state))
    if event.is_untouched:
        claims.unbegin(turn, goal)
    for axis in turn.device.axes:
        effort = axis.effort
        if isinstance(effort, Sent) and effort.want.goal == goal:
            axis.effort = replace(effort, phase="unsent")
            is_final = event.lasting and effort.want.by == "claim" and not turn.how.is_safe(effort.want.value)
        if not event.is_only_one:
            continue
        for claim in [it for it in axis.claims if it.goal == goal]:
            if claim.stage == "doubted":
                claims.remove(axis, claim, turn, Released(goal, "cancelled", event.cause))
            elif claim.stage == "open":
                claims.change(axis, claim, began=None)
        debts.change(axis, goal, doubted=None)
        axis.outdated = axis.outdated and any(axes.part(it.state, axis.name) for it in turn.device.strays)
    if is_final and event.is_untouched:
        pursuit.drop(Released(goal, "failed", event.cause), turn)


def _gap(turn: Turn, event: Gap) -> None:
    """A command may land unseen, and a reboot clears the device's own timer."""
    device = turn.device
    device.query, device.strays = None, tuple(replace(it, until=None, looks=0) for it in device.strays)
    for axis in device.axes:
        effort = axis.effort
        if isinstance(effort, Sent) and effort.may_have_left:
            axis.effort = replace(effort, phase="lapsed")
        elif isinstance(effort, Asked) or (isinstance(effort, Proven) and axis.timer and event.may_have_rebooted):
            axis.effort = None


def _power_cut(turn: Turn, event: PowerCut) -> None:
    for axis in turn.device.axes:
        if axis.hand and axis.hand.since >= event.since:
            axis.hand = axis.effort = None


EVENTS: dict[type, Callable[[Turn, Any], None]] = {
    Claimed: claims.arrive,
    Report: changes.take,
    LeaseOver: _lease_over,
    Permitted: _permitted,
    Dropped: _dropped,
    Opened: _opened,
    Dispatched: _dispatched,
    NotSent: _not_sent,
    Gap: _gap,
    PowerCut: _power_cut,
}
