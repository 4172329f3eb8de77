"""What keeps a goal from its device: says so on the goal, holds it for a person, or raises an alert in time."""

from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.device.events import Hindered
from daemon.core.device.handling import CARRIED_GUARD, NEEDS_A_YES, UNREAD_ENTRANCE
from daemon.core.device.state import DeviceState, Proven, Ref
from daemon.core.marks import Alert
from daemon.core.records import Goal, Permit
from daemon.core.status import UNFINISHED
from daemon.core.time import NEVER, Instant
from daemon.engine.context import Context
from daemon.engine.devices.gate import Gate
from daemon.engine.devices.results import Results
from daemon.engine.permits import BRIEF_WINDOW_S, LONG_WINDOW_S


def alert_key(address: str) -> str:
    return f"device {address}"


class Hindrances:
    def __init__(self, ctx: Context, gate: Gate, results: Results) -> None:
        self._ctx, self._gate, self._results = ctx, gate, results
        self._alerts = ctx.ledger.marks(Alert)
        self._since: dict[str, dict[str, Instant]] = {}  # by device and obstacle

    def take(self, state: DeviceState, hindrances: list[Hindered], now: Instant) -> Instant:
        """Returns when the next becomes a problem."""
        earlier = self._since.pop(state.key, None)
        if not hindrances:
            if self._alerts and alert_key(state.key) in self._alerts:
                self._clear(state)
            return NEVER
        whys = [it.obstacle.why for it in hindrances]
        since = self._since[state.key] = {why: earlier.get(why, now) if earlier else now for why in whys}
        return min([self._hindered(state, it, since[it.obstacle.why], now) for it in hindrances])

    def _hindered(self, state: DeviceState, hindered: Hindered, since: Instant, now: Instant) -> Instant:
        ref, obstacle = hindered.want.goal, hindered.obstacle
        goal = changed = self._results.goal(ref)
        is_problem = now >= (problem_at := since + obstacle.problem_after_s)
        if is_problem and not (goal and goal.status == "held"):
            wanted = kinds.describe(goal.state if goal else hindered.want.value)
            text = f"{state.name} should be {wanted} by now, but {obstacle.why}" + (f" ({goal.id})." if goal else ".")
            self._ctx.alerts.warn(alert_key(state.key), text)
        managed = self._gate.managed if obstacle == NEEDS_A_YES else None
        if (
            goal
            and ref is not None
            and managed
            and goal.status != "held"
            and (held := self._gate.newly_held(managed, goal))
        ):
            self._hold_afresh(ref, goal, held)
        elif goal and ref is not None and goal.status in UNFINISHED - {"held"}:
            if obstacle in (NEEDS_A_YES, UNREAD_ENTRANCE) or (obstacle == CARRIED_GUARD and goal.status == "pending"):
                changed = self._held(goal, hindered)
            elif is_problem and not goal.overdue:
                status = "in_doubt" if goal.status == "sent" and not goal.once else goal.status
                changed = replace(goal, status=status, overdue=True, note=obstacle.why)
            elif not goal.attempts:
                changed = replace(goal, note=obstacle.why)
            if changed and changed != goal:
                self._results.put(ref, changed)
        return NEVER if is_problem else problem_at

    def _hold_afresh(self, ref: Ref, goal: Goal, held: Goal) -> None:
        """A goal that was sent or carried out is held only by way of `pending`."""
        self._results.write()
        self._results.put(ref, replace(goal, status="pending", active=True))
        self._results.write()
        self._results.put(ref, replace(held, active=True))

    def _held(self, goal: Goal, hindered: Hindered) -> Goal:
        if hindered.obstacle == NEEDS_A_YES:
            return replace(goal, status="held", permit=self._gate.permit_needed(goal))
        house, window = self._ctx.house, LONG_WINDOW_S if goal.is_owed and not goal.risk else BRIEF_WINDOW_S
        confirm = house.policy(goal.device).confirm
        permit = Permit(reason=hindered.obstacle.why, people=(confirm and confirm.by) or house.alerts, window=window)
        return replace(goal, status="held", permit=permit)

    def _clear(self, state: DeviceState) -> None:
        efforts = [axis.effort for axis in state.axes if axis.effort]
        if all(isinstance(effort, Proven) for effort in efforts):
            proven = {name: value for effort in efforts for name, value in effort.want.value.items()}
            ending = f"is {kinds.describe(proven)} now" if proven else "never confirmed, and is no longer being tried"
            self._ctx.alerts.clear(alert_key(state.key), f"{state.name} {ending}.")
