"""What the machine asks of the world outside it, above all the one gate before every send."""

from contextlib import suppress

from daemon.config.house import Managed
from daemon.core.device.handling import NEEDS_A_YES, UNREAD_ENTRANCE, Obstacle
from daemon.core.device.state import Ref, Value, Want
from daemon.core.records import Goal, Permit
from daemon.engine.attempt import Sender
from daemon.engine.context import Context
from daemon.engine.devices.end_order import EndOrder
from daemon.engine.devices.machines import goal_at
from daemon.engine.permits import Permits, unwaived
from daemon.engine.planning.sets import guard_for, is_sent_once, risk_of
from devices.contract import Refused, State

PRESSING_GUARDED_S = 30.0
GUARDED_S = 600.0
PAUSED = Obstacle("the device is paused")
NO_JOURNAL = Obstacle("the journal cannot be written")
AFTER_ANOTHER_END = Obstacle("an earlier end of its run goes first")


class Gate:
    """Set `managed` before each turn."""

    managed: Managed | None = None

    def __init__(self, ctx: Context, permits: Permits, sender: Sender, order: EndOrder) -> None:
        self._ctx, self._permits, self._sender, self._order = ctx, permits, sender, order

    def obstacle(self, want: Want) -> Obstacle | None:
        ctx, managed, goal = self._ctx, self.managed, goal_at(self._ctx, want.goal)
        if managed is None:
            return None
        is_end, is_safe = want.by in ("cap", "debt"), managed.how.is_safe(want.value)
        if goal and self.permit_needed(goal):
            return NEEDS_A_YES
        if ctx.ledger.failure and (want.once or not (is_end or is_safe)):
            return NO_JOURNAL
        is_pressing = is_end or (is_safe and (want.priority > 0 or want.by == "word"))
        if not is_pressing and (
            until := ctx.paused_until(managed.device.name) or (goal and ctx.paused_until(goal.device))
        ):
            ctx.queue.also_at(until)
            return PAUSED
        if objection := self.failing_guard(managed, goal, want.value):
            return Obstacle(objection, PRESSING_GUARDED_S if is_pressing else GUARDED_S)
        return AFTER_ANOTHER_END if goal and is_end and self._order.must_wait(goal, managed) else None

    def permit_needed(self, goal: Goal) -> Permit | None:
        """To be overdue, perhaps by hours, is reason enough to close a valve, but not to unlock."""
        permit = goal.permit
        if (goal.attempts and goal.may_have_happened) or goal.evidence:
            return None
        if permit and permit.reason == UNREAD_ENTRANCE.why and not permit.granted_by:
            return None  # the machine says whether that is still so
        if permit and permit.waived_by and goal.not_before is not None:
            ctx = self._ctx
            if ctx.clock.now() > ctx.clock.time.earliest(goal.not_before) + ctx.ledger.entries[goal.run].run.patience:
                return unwaived(ctx, goal)
        return self._permits.unmet(goal)

    def failing_guard(self, managed: Managed, goal: Goal | None, value: State) -> str | None:
        """A start is guarded as a whole. Each axis of an end may go by itself."""
        if not (managed.policy.guard or (goal and goal.guard)):
            return None
        is_whole = goal is not None and (not goal.is_owed or "state" in value or "position" in value)
        whole = (goal.guard, guard_for(managed, goal.state)) if goal and is_whole else ()
        for guard in dict.fromkeys(whole or (guard_for(managed, value),)):
            if guard and not self._ctx.expressions.watch(guard, {"device": managed.device.name}):
                return f"its guard does not hold: {guard}"
        return None

    def is_approved(self, goal: Ref) -> bool:
        found = goal_at(self._ctx, goal)
        return bool(found and found.permit and found.permit.granted_by)

    def is_held(self, goal: Ref) -> bool:
        found = goal_at(self._ctx, goal)
        return found is not None and found.status == "held"

    def is_sending(self, goal: Ref) -> bool:
        flights = self._sender.flights
        return bool(flights) and (found := goal_at(self._ctx, goal)) is not None and found.id in flights

    def is_repeatable(self, value: Value) -> bool:
        if self.managed is None:
            return True
        with suppress(Refused):
            return not is_sent_once(self.managed, value, risk_of(self.managed, value))
        return False

    def has_timer(self, value: Value) -> bool:
        with suppress(Refused):
            if self.managed:
                return self.managed.device.prepare("", value, 60) != self.managed.device.prepare("", value, None)
        return False

    def proof(self) -> bool | None:
        managed = self.managed
        assert managed and managed.policy.proof
        return self._ctx.expressions.watch(managed.policy.proof, {"device": managed.device.name})

    def is_behind(self) -> bool:
        return self._ctx.clock.now() < self._ctx.readings.behind_until
