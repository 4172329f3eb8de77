"""The machine as a whole: events go in, and a new state, outcomes and a time to wake come out."""

from collections.abc import Iterable

from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.device import axes, cap, changes, claims, debts, doubts, hands, pursuit, strays
from daemon.core.device import events as it_was
from daemon.core.device.belief import Belief, Report
from daemon.core.device.events import Done, Event, Open, Owed, Released, Send
from daemon.core.device.handling import Handling, Outside
from daemon.core.device.state import Asked, Axis, DeviceState, Proven, Ref, Sent
from daemon.core.device.turn import Turn
from daemon.core.device.want import claim_behind
from daemon.core.time import Instant, Timeline
from devices.contract import State

MOST_ROUNDS = 50


def advance(
    device: DeviceState,
    events: Iterable[Event],
    belief: Belief,
    is_reachable: bool,
    how: Handling,
    outside: Outside,
    now: Instant,
    time: Timeline,
) -> Turn:
    """`device` is left as it is. After an `Open` among the outcomes, call again at once with its `Opened`."""
    turn = Turn(device, belief, how, outside, now, time)
    if device.strays:
        strays.forget_past(turn)
    for event in events:
        _apply(turn, event)
    turn.belief = belief
    for _ in range(MOST_ROUNDS):
        turn.forget_hindrances()
        if _keep_time(turn, is_reachable) or not pursuit.pursue(turn, is_reachable):
            break
    else:
        raise AssertionError(f"the machine of {device.name} does not come to rest")
    if is_reachable and turn.device.strays:
        strays.keep_watch(turn)
    _sum_up(turn)
    return turn


def objection(device: DeviceState, command: Send, belief: Belief, how: Handling, now: Instant, time: Timeline) -> str:
    """Why a command that has waited for the disk should not leave after all."""
    for name in axes.split(command.state):
        axis = next(axis for axis in device.axes if axis.name == name)
        effort = axis.effort
        if not (isinstance(effort, Sent) and effort.want.goal == command.goal and effort.phase == "written"):
            return "another goal had taken over"
        if claim := claim_behind(axis, effort.want):
            deadlines = claim.until, claim.give_up
        else:
            deadlines = None, next((debt.give_up for debt in axis.debts if debt.goal == command.goal), None)
        for deadline in deadlines:
            if deadline is not None and now >= time.earliest(deadline):
                return "its time had run out"
        if how.entrance and belief.is_evidence and kinds.agrees(effort.want.value, belief.state or {}, how.tolerance):
            return "it had moved meanwhile"
    return ""


def _apply(turn: Turn, event: Event) -> None:
    match event:
        case Report():
            changes.take(turn, event)
        case it_was.Claimed():
            claims.arrive(turn, event)
        case it_was.Dispatched(goal, at):
            _dispatched(turn, goal, at)
        case it_was.LeaseOver(goal, status, note, is_final):
            if is_final or not any(claim.goal == goal for axis in turn.device.axes for claim in axis.claims):
                pursuit.drop(Released(goal, status, note), turn)
            claims.end_all(turn, goal, status, note)
            debts.call_in(turn, goal + 1)
        case it_was.Permitted(goal, give_up):
            for axis in turn.device.axes:
                debts.change(axis, goal, doubted=None, give_up=give_up)
                if axis.effort and axis.effort.want.goal == goal:
                    axis.effort = None
        case it_was.Dropped(goal):
            pursuit.drop(Released(goal, "cancelled"), turn)
        case it_was.Opened(Open("cap", safe), goal):
            cap.enforce(turn, safe, goal)
        case it_was.Opened(asked, goal):
            turn.axis(next(iter(axes.split(asked.state)))).errand = goal
        case it_was.NotSent():
            _not_sent(turn, event)
        case it_was.Gap(may_have_rebooted):
            _lost_sight(turn, may_have_rebooted)
        case it_was.PowerCut(since):
            for axis in turn.device.axes:
                if axis.hand and axis.hand.since >= since:
                    axis.hand = axis.effort = None


def _dispatched(turn: Turn, goal: Ref, at: Instant) -> None:
    for axis in turn.device.axes:
        effort = axis.effort
        if isinstance(effort, Sent) and effort.want.goal == goal and effort.phase == "written":
            axis.effort = replace(effort, phase="out", at=at)


def _not_sent(turn: Turn, event: it_was.NotSent) -> None:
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


def _lost_sight(turn: Turn, may_have_rebooted: bool) -> None:
    """A command may land unseen, and a reboot clears the device's own timer."""
    device = turn.device
    device.query, device.strays = None, tuple(replace(it, until=None, looks=0) for it in device.strays)
    for axis in device.axes:
        effort = axis.effort
        if isinstance(effort, Sent) and effort.may_have_left:
            axis.effort = replace(effort, phase="lapsed")
        elif isinstance(effort, Asked) or (isinstance(effort, Proven) and axis.timer and may_have_rebooted):
            axis.effort = None


def previous(device: DeviceState | None, belief: Belief, how: Handling, like: State) -> State | None:
    """What a change to `like` would go back to, if it began now."""
    known = {axis.name: axis for axis in device.axes} if device else {}
    found: State = {}
    for name, value in axes.split(like).items():
        found |= claims.previous(known.get(name) or Axis(name), value, belief, how.kind) or {}
    return found or None


def restarted(device: DeviceState) -> DeviceState:
    """As it was stored. What was written may have left since. Follow this with a `Gap`."""
    return replace(
        device,
        axes=tuple(
            replace(axis, effort=replace(axis.effort, phase="out"))
            if isinstance(axis.effort, Sent) and axis.effort.phase == "written"
            else axis
            for axis in device.axes
        ),
    )


def _keep_time(turn: Turn, is_reachable: bool) -> bool:
    """What follows from the time and from the rest, whatever has happened. Returns whether `max_on` has come."""
    device, how = turn.device, turn.how
    for axis in device.axes:
        if axis.claims:
            claims.keep_time(axis, turn)
    for axis in device.axes:
        if is_reachable and (axis.debts or (axis.claims and axis.claims[0].once) or len(axis.claims) > 1):
            doubts.settle(axis, turn)
        if axis.debts:
            debts.keep_time(axis, turn)
        if axis.hand:
            hands.keep_time(axis, axis.hand, turn)
        if axis.upset and turn.has_come(axis.upset.give_up):
            if axis.errand is not None:
                turn.let_go(Released(axis.errand, "expired"))
            axis.upset = axis.errand = axis.word = axis.hand = None
    if len(device.axes) > 1 and how.is_lamp:
        debts.drop_levels_in_the_dark(turn)
    return how.safe is not None and bool(how.max_on_s or device.cap) and cap.keep_time(turn, how.safe)


def _sum_up(turn: Turn) -> None:
    """A goal is done once all the axes that it still has are proven, and released once it has none."""
    device, outcomes = turn.device, turn.outcomes
    for goal in turn.owing:
        owed = [debt for axis in device.axes for debt in axis.debts if debt.goal == goal]
        if state := turn.paid.get(goal, {}) | {field: value for debt in owed for field, value in debt.value.items()}:
            outcomes.insert(0, Owed(goal, state, owed[0].due if owed else None))
    for goal, released in turn.leaving.items():
        if released.status == "superseded" and goal not in turn.done and _is_all_proven(device, goal, of_claims=True):
            turn.done[goal] = Done(goal, "done", "what is left of it was reported", turn.belief.state)
    for goal, done in turn.done.items():
        if _is_all_proven(device, goal):
            outcomes.append(done)
    for goal, released in turn.leaving.items():
        if not device.mentions(goal):
            outcomes.append(released)


def _is_all_proven(device: DeviceState, goal: Ref, of_claims: bool = False) -> bool:
    has_claim = False
    for axis in device.axes:
        is_open = axis.effort is not None and not isinstance(axis.effort, Proven) and axis.effort.want.goal == goal
        if is_open or axis.errand == goal or any(debt.goal == goal for debt in axis.debts):
            return False
        for claim in axis.claims:
            if claim.goal == goal:
                if claim.stage != "proven":
                    return False
                has_claim = True
    return has_claim or not of_claims
