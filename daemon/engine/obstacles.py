"""What keeps a goal from its device, and when somebody should hear of it."""

from msgspec.structs import replace

from daemon.config.house import Managed
from daemon.core import kinds
from daemon.core.records import Goal
from daemon.core.status import CARRIED_OUT
from daemon.core.time import NEVER, Instant
from daemon.engine.context import Context
from daemon.engine.planning.goals import guard_for
from daemon.engine.queue import AGAIN

ABSENT_FOR_S = 30.0
GUARDED_FOR_S = 600.0


class Obstacles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._waiting_since: dict[str, tuple[str, Instant]] = {}  # by device: the goal, and since when

    def out_of_reach(self, goal: Goal, now: Instant) -> Instant:
        if goal.status in CARRIED_OUT:
            return NEVER
        if goal.once and goal.may_have_happened:
            due = self._since(goal, now) + ABSENT_FOR_S
            if now >= due:
                doubt = "it was sent once, and the device has been out of reach since"
                self._ctx.ledger.write(replace(goal, status="in_doubt", doubt=doubt))
            return due
        return self._wait(goal, "the device is out of reach", ABSENT_FOR_S, now)

    def blocks(self, managed: Managed, goal: Goal, now: Instant) -> Instant | None:
        """When to look again, if a pause, a guard or a reading on its way stands before the send."""
        if goal.presumed and self._ctx.readings.await_first(managed.device, managed.how.answer_s):
            return NEVER
        is_pressing = goal.is_owed or (goal.safe and goal.priority > 0)
        if not is_pressing and (paused_until := self._ctx.paused_until(goal.device)):
            return min(self.block(goal, "the device is paused"), paused_until)
        if objection := self.failing_guard(managed, goal):
            patience = ABSENT_FOR_S if is_pressing else GUARDED_FOR_S
            return self._wait(goal, objection, patience, now) if goal.blocked else self.block(goal, objection)
        return None

    def block(self, goal: Goal, why: str) -> Instant:
        if goal.blocked:
            return NEVER
        self._ctx.ledger.write(replace(goal, blocked=True, note=goal.note if goal.attempts else why))
        return AGAIN

    def failing_guard(self, managed: Managed, goal: Goal) -> str | None:
        for guard in (goal.guard, guard_for(managed, goal.state)):
            if guard and not self._ctx.expressions.watch(guard, {"device": goal.device}):
                return f"its guard does not hold: {guard}"
        return None

    def overdue(self, goal: Goal, why: str) -> Goal:
        text = f"{goal.device} should be {kinds.describe(goal.state)} by now, but {why}. Still trying ({goal.id})."
        self._ctx.alerts.warn(f"device {goal.device}", text)
        return replace(goal, overdue=True, note=why)

    def overcome(self, goal: Goal) -> None:
        self._waiting_since.pop(goal.device, None)
        if self._ctx.alerts.stands(f"device {goal.device}"):
            self._ctx.alerts.clear(f"device {goal.device}", f"{goal.device} is {kinds.describe(goal.state)} now.")

    def keep_track(self, device: str, top: Goal | None) -> None:
        if (top is None or top.status in CARRIED_OUT) and self._ctx.alerts.stands(f"device {device}"):
            self._ctx.alerts.clear(f"device {device}", f"{device} never confirmed, and is no longer being tried.")

    def _wait(self, goal: Goal, why: str, patience: float, now: Instant) -> Instant:
        due = self._since(goal, now) + patience
        if now >= due and not goal.overdue:
            self._ctx.ledger.write(self.overdue(goal, why))
        else:
            self._note(goal, why)
        return due if now < due else NEVER

    def _note(self, goal: Goal, why: str) -> None:
        if goal.note != why and not goal.attempts:
            self._ctx.ledger.write(replace(goal, note=why))

    def _since(self, goal: Goal, now: Instant) -> Instant:
        if self._waiting_since.get(goal.device, ("",))[0] != goal.id:
            self._waiting_since[goal.device] = goal.id, now
        return self._waiting_since[goal.device][1]
