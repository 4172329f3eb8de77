"""When each end falls due, whether it is still owed, and whether its waiver still covers it."""

from msgspec.structs import replace

from daemon.core import goals, kinds
from daemon.core.records import RISKY_PATIENCE_S, Goal
from daemon.core.status import CARRIED_OUT, Status
from daemon.core.time import NEVER, Instant
from daemon.engine.claims import Claims
from daemon.engine.context import STARTING_S, Context
from daemon.engine.permits import unwaived


class Ends:
    def __init__(self, ctx: Context, claims: Claims) -> None:
        self._ctx, self._claims = ctx, claims

    def review(self, end: Goal, now: Instant) -> Instant:
        """Returns when it falls due."""
        time = self._ctx.clock.time
        if end.start is not None:
            start = self._start_of(end)
            if end.presumed and start.may_have_happened:
                self._ctx.ledger.write(end := replace(end, presumed=False))
            if start.since is None or end.presumed:
                if not start.active:
                    self._end(end, now, "cancelled", "what it was to end never began")
                elif end.presumed and kinds.agrees(start.state, self._ctx.readings.known(end.device) or {}):
                    self._end(end, now, "cancelled", f"it was {kinds.describe(start.state)} already")
                elif end.presumed and self._ctx.readings.sights[end.device].sent_at > end.at:
                    self._end(end, now, "cancelled", "another goal had the device before it was read")
                return NEVER
            due = start.until or (None if start.active else end.not_before or now)
            if end.not_before is None and due and end.at < self._ctx.clock.started and self._is_just_back(now):
                end = self._unwaived(end)  # what it hung on may have ended at any time in the outage
            if due != end.not_before:
                self._ctx.ledger.write(end := replace(end, not_before=due))
        if end.permit and now > time.earliest(end.not_before or now) + self._ctx.ledger.entries[end.run].run.patience:
            end = self._unwaived(end)
        if end.expires is not None and not (end.may_have_happened or end.status == "held"):
            if now >= time.earliest(end.expires):
                self._end(end, now, "expired", "its permission ran out before it could be sent")
                return NEVER
            return time.earliest(end.expires)
        return NEVER if end.not_before is None or goals.is_due(end, now, time) else time.earliest(end.not_before)

    def retire(self, top: Goal, now: Instant) -> None:
        """An end is let go only once the goal that takes its place has been carried out."""
        for end in self._claims.on(top.device):
            is_own = end.run == top.run and end.start == top.index
            is_waiting = end.role == "end" and end.active and not end.doubt
            if not is_waiting or end.id == top.id or is_own or goals.complements(end, top):
                continue
            is_over = end.start is None or not self._start_of(end).active
            replaces_start = top.role == "set" and top.priority >= end.priority and is_over
            if end.status not in CARRIED_OUT and (replaces_start or goals.is_due(end, now, self._ctx.clock.time)):
                self._end(end, now, "superseded", f"{top.id} took its place")

    def _is_just_back(self, now: Instant) -> bool:
        clock, downtime = self._ctx.clock, self._ctx.clock.downtime()
        was_long_away = downtime is None or downtime > RISKY_PATIENCE_S
        return was_long_away and now <= max(clock.started, clock.patience_ends) + STARTING_S

    def _unwaived(self, end: Goal) -> Goal:
        """To be overdue, perhaps by hours, is reason enough to close a valve, but not to unlock."""
        if end.permit and end.permit.waived_by and not end.attempts:
            self._ctx.ledger.write(end := replace(end, permit=unwaived(self._ctx, end)))
        return end

    def _start_of(self, end: Goal) -> Goal:
        start = self._ctx.ledger.live(end.run, end.start or 0)
        assert isinstance(start, Goal)
        return start

    def _end(self, end: Goal, now: Instant, status: Status, note: str) -> None:
        self._ctx.ledger.write(goals.ended(end, now, status, note))
