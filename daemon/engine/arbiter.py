"""Keeps a device's claims in order: who is permitted, who has run out, who has been superseded."""

from msgspec.structs import replace

from daemon.core import goals, kinds
from daemon.core.records import RISKY_PATIENCE_S, Goal
from daemon.core.status import CARRIED_OUT, Status
from daemon.core.time import NEVER, Instant
from daemon.engine.claims import Claims
from daemon.engine.context import Context
from daemon.engine.permits import unwaived
from daemon.engine.queue import AGAIN


class Arbiter:
    def __init__(self, ctx: Context, claims: Claims) -> None:
        self._ctx, self._claims = ctx, claims

    def review(self, device: str, now: Instant) -> Instant:
        """Returns the next time at which a claim runs out or an end falls due."""
        live = self._claims.on(device)
        if len(live) > 1:
            self._supersede(live, now)
            live = self._claims.on(device)
        wake = NEVER
        # Starts first, and then the changes by hand and the ends that hang on them.
        for goal in sorted(live, key=_hangs_on_others) if len(live) > 1 else live:
            wake = min(wake, self._review_end(goal, now) if goal.is_owed else self._review_start(goal, now))
        return wake

    def retire_ends(self, top: Goal, now: Instant) -> None:
        """An end is let go only once the goal that takes its place has been carried out."""
        for end in self._claims.on(top.device):
            is_own = end.run == top.run and end.start == top.index
            if end.role != "end" or end.id == top.id or is_own or not end.active or end.doubt:
                continue
            start = self._start_of(end)
            replaces_start = top.role == "set" and top.priority >= end.priority and not start.active
            if end.status not in CARRIED_OUT and (replaces_start or goals.is_due(end, now, self._ctx.clock.time)):
                self._end(end, now, "superseded", f"{top.id} took its place")

    def displace_others(self, top: Goal, now: Instant) -> None:
        for goal in self._claims.on(top.device):
            if goal.id == top.id:
                continue
            if not goal.active:
                self._ctx.ledger.write(replace(goal, watchful=False))  # `top` answers for them now
            elif top.role == "cap" and goals.is_claiming(goal) and not goal.safe:
                self._end(goal, now, "superseded", "the device reached its `max_on`")
            elif goal.status in CARRIED_OUT and not goal.displaced:
                self._ctx.ledger.write(replace(goal, displaced=True))

    def overridden(self, device: str, besides: Goal | None = None) -> Goal | None:
        """The goal that a change by hand would win over."""
        claims = [goal for goal in self._claims.on(device) if goals.is_claiming(goal) and goal.role != "hand"]
        claims = [goal for goal in claims if not (besides and goal.id == besides.id)]
        return max((goal for goal in claims if goal.priority <= 0), key=goals.rank, default=None)

    def _supersede(self, live: list[Goal], now: Instant) -> None:
        sets = sorted((goal for goal in live if goal.role == "set" and goals.is_claiming(goal)), key=goals.rank)
        newest = {goal.priority: goal for goal in sets}.values()
        for older in live:
            if newer := next((newer for newer in newest if goals.supersedes(newer, older)), None):
                self._end(older, now, "superseded", f"{newer.id} took its place")

    def _review_start(self, goal: Goal, now: Instant) -> Instant:
        ctx, time = self._ctx, self._ctx.clock.time
        if not goal.active:
            return self._watch_strays(goal, now)
        if goal.since is None and goal.status == "pending":
            ctx.ledger.write(replace(goal, status="held"))
        if goal.doubt:
            if goal.until is None and self._has_come_true(goal):
                self._end(goal, now, "expired", "")
            return NEVER
        if goal.role == "hand":
            beneath = self.overridden(goal.device)
            ends_at = time.latest(goal.until or now, goal.since) if beneath and beneath.id == goal.over else now
        else:
            ends_at = NEVER if goal.until is None else time.earliest(goal.until)
        if now >= ends_at or self._has_come_true(goal):
            self._end(goal, now, "expired", "its time ran out before it was confirmed")
            return AGAIN if goal.watchful else NEVER
        if goal.expires is None or goal.evidence or goal.status in CARRIED_OUT or goal.status == "held":
            return ends_at
        if now >= time.earliest(goal.expires) and not (goal.once and goal.may_have_happened):
            unsent = f"it could not be sent in time: {goal.note}".removesuffix(": ")
            self._end(goal, now, "expired", "the device never confirmed it" if goal.may_have_happened else unsent)
            return NEVER
        return ends_at if goal.once and goal.may_have_happened else min(ends_at, time.earliest(goal.expires))

    def _has_come_true(self, goal: Goal) -> bool:
        """Where it cannot be told, a safe state stays and any other ends."""
        if goal.until_true is None:
            return False
        ctx = self._ctx
        truth = ctx.expressions.watch(goal.until_true, ctx.ledger.entries[goal.run].run.variables)
        return truth if truth is not None else not (goal.safe or ctx.is_starting())

    def _review_end(self, end: Goal, now: Instant) -> Instant:
        time = self._ctx.clock.time
        if not end.active:
            return self._watch_strays(end, now)
        if end.start is not None:
            start = self._start_of(end)
            if end.presumed and start.may_have_happened:
                self._ctx.ledger.write(end := replace(end, presumed=False))
            if start.since is None or end.presumed:
                if not start.active:
                    self._end(end, now, "cancelled", "what it was to end never began")
                elif end.presumed and kinds.agrees(start.state, self._ctx.readings.known(end.device) or {}):
                    self._end(end, now, "cancelled", f"it was {kinds.describe(start.state)} already")
                return NEVER
            due = start.until or (None if start.active else end.not_before or now)
            if due != end.not_before:
                self._ctx.ledger.write(end := replace(end, not_before=due))
        is_from_an_outage = time.earliest(end.not_before or now) < self._ctx.clock.started - RISKY_PATIENCE_S
        if end.permit and end.permit.waived_by and is_from_an_outage and not end.attempts:
            # It fell due some time ago, or may have. That is reason enough to close a valve, but not to unlock.
            self._ctx.ledger.write(end := replace(end, permit=unwaived(self._ctx, end)))
        if end.expires is not None and not (end.may_have_happened or end.status == "held"):
            if now >= time.earliest(end.expires):
                self._end(end, now, "expired", "its permission ran out before it could be sent")
                return NEVER
            return time.earliest(end.expires)
        return NEVER if end.not_before is None or goals.is_due(end, now, time) else time.earliest(end.not_before)

    def _watch_strays(self, goal: Goal, now: Instant) -> Instant:
        ctx = self._ctx
        pending = ctx.readings.sights[goal.device].contrary_strays(goal.state, now)
        if pending and (goal.device in ctx.house.devices or None in ctx.house.inventories.values()):
            return max(stray.until for stray in pending)
        ctx.ledger.write(replace(goal, watchful=False))
        return NEVER

    def _start_of(self, end: Goal) -> Goal:
        start = self._ctx.ledger.live(end.run, end.start or 0)
        assert isinstance(start, Goal)
        return start

    def _end(self, goal: Goal, now: Instant, status: Status, note: str) -> None:
        self._ctx.ledger.write(goals.ended(goal, now, status, note))


def _hangs_on_others(goal: Goal) -> int:
    return 2 if goal.is_owed else int(goal.role == "hand")
