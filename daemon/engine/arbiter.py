"""Keeps a device's claims in order: who is permitted, who has run out, who has been superseded."""

from math import nextafter

from msgspec.structs import replace

from daemon.config.house import Managed
from daemon.core import goals, kinds
from daemon.core.records import Evidence, Goal
from daemon.core.status import CARRIED_OUT, Status
from daemon.core.time import NEVER, Instant
from daemon.engine.claims import Claims
from daemon.engine.context import Context
from daemon.engine.ends import Ends
from daemon.engine.queue import AGAIN


class Arbiter:
    def __init__(self, ctx: Context, claims: Claims) -> None:
        self.ends = Ends(ctx, claims)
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
            review = self._watch_strays if not goal.active else self.ends.review if goal.is_owed else self._review_start
            wake = min(wake, review(goal, now))
        return wake

    def displace_others(self, top: Goal, now: Instant) -> None:
        for goal in self._claims.on(top.device):
            if goal.id == top.id:
                continue
            if not goal.active:
                self._ctx.ledger.write(replace(goal, watchful=False))  # `top` answers for them now
            elif top.role == "cap" and goals.is_claiming(goal) and not goal.safe and self._is_capped(goal, top):
                self._end(goal, now, "superseded", "the device reached its `max_on`")
                if goal.role == "standing":
                    text = f"{goal.device} reached its `max_on`, and stays off although a `while` holds ({goal.id})."
                    self._ctx.alerts.tell(f"capped {goal.device}", text)
            elif goal.status in CARRIED_OUT and not goal.displaced:
                self._ctx.ledger.write(replace(goal, displaced=True))

    def regain(self, top: Goal, watchful: bool, now: Instant) -> None:
        if top.role != "hand":
            self.ends.retire(top, now)
        self._ctx.ledger.write(replace(top, displaced=False, watchful=watchful, active=top.active and not top.is_bare))

    def credit_outranked(self, managed: Managed, top: Goal, now: Instant) -> None:
        """A set whose state a better goal keeps already need not hold up its run. It still gets its turn."""
        ctx, sight = self._ctx, self._ctx.readings.sights[top.device]
        if not (sight.is_evidence and kinds.agrees(top.state, sight.state or {})):
            return
        for goal in self._claims.on(top.device):
            is_waiting = goal.role == "set" and goal.status == "pending" and goals.is_claiming(goal)
            if not is_waiting or goal.state != top.state or goal.once or goal.attempts:
                continue
            is_fresh = sight.read_at >= goal.at or bool(sight.online and not managed.device.answers)
            if not is_fresh and sight.asked_at < goal.at:
                sight.asked_at = now
                ctx.readings.refresh([managed.device])
            if is_fresh:
                seen = Evidence(kind="observed", at=now, detail=f"{top.id} keeps it so")
                goal = replace(goal, status="done", evidence=seen)
            elif now < (answer_by := sight.asked_at + managed.how.answer_s):
                ctx.queue.also_at(answer_by)
                continue
            else:
                goal = replace(goal, status="unverified", note=f"{top.id} keeps it so, but it did not answer")
            ctx.ledger.write(replace(goal, displaced=True))

    def overridden(self, device: str, besides: Goal | None = None) -> Goal | None:
        """The goal that a change by hand would win over."""
        claims = [goal for goal in self._claims.on(device) if goals.is_claiming(goal) and goal.role != "hand"]
        claims = [goal for goal in claims if not (besides and goal.id == besides.id)]
        return max((goal for goal in claims if goal.priority <= 0), key=goals.rank, default=None)

    def _is_capped(self, goal: Goal, cap: Goal) -> bool:
        """A cap that is due only across an unknown gap interrupts a standing goal, and does not end it."""
        return goal.role != "standing" or self._ctx.clock.time.is_known(cap.at)

    def _still_overrides(self, hand: Goal, now: Instant) -> bool:
        """A `while` rule writes all its goals anew when one of them changes. For the others that is no change."""
        ledger, beneath = self._ctx.ledger, self.overridden(hand.device)
        if beneath is None or beneath.id == hand.over:
            return beneath is not None
        old = ledger.intent(hand.over or "")
        if not (isinstance(old, Goal) and (old.role, old.state) == ("standing", beneath.state)):
            return False
        old_run, new_run = ledger.entry(old.run), ledger.entries[beneath.run].run
        if is_renewal := bool(old_run and new_run.standing and old_run.run.rule == new_run.rule):
            until = self._ctx.clock.time.latest(hand.until or now, hand.since)
            ledger.write(replace(hand, over=beneath.id, since=nextafter(now, NEVER), until=until))
        return is_renewal

    def _supersede(self, live: list[Goal], now: Instant) -> None:
        sets = sorted((goal for goal in live if goal.role == "set" and goals.is_claiming(goal)), key=goals.rank)
        newest = {goal.priority: goal for goal in sets}.values()
        for older in live:
            if newer := next((newer for newer in newest if goals.supersedes(newer, older)), None):
                self._end(older, now, "superseded", f"{newer.id} took its place")

    def _review_start(self, goal: Goal, now: Instant) -> Instant:
        ctx, time = self._ctx, self._ctx.clock.time
        if goal.since is None and goal.status == "pending":
            ctx.ledger.write(replace(goal, status="held"))
        if goal.doubt:
            if goal.until is None and self._has_come_true(goal):
                self._end(goal, now, "expired", "")
            return NEVER
        if goal.role == "hand":
            ends_at = time.latest(goal.until or now, goal.since)
            if now < ends_at and not self._still_overrides(goal, now):
                ends_at = now
        else:
            ends_at = NEVER if goal.until is None else time.earliest(goal.until)
        if now >= ends_at or self._has_come_true(goal):
            over = goal if now >= ends_at else replace(goal, until=now)
            self._end(over, now, "expired", "its time ran out before it was confirmed")
            return AGAIN if goal.watchful else NEVER
        has_had_its_turn = (goal.evidence or goal.status in CARRIED_OUT) and (goal.attempts or not goal.is_bare)
        if goal.expires is None or has_had_its_turn or goal.status == "held":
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

    def _watch_strays(self, goal: Goal, now: Instant) -> Instant:
        ctx = self._ctx
        pending = ctx.readings.sights[goal.device].contrary_strays(goal.state, now)
        if pending and (goal.device in ctx.house.devices or None in ctx.house.inventories.values()):
            return max(stray.until for stray in pending)
        ctx.ledger.write(replace(goal, watchful=False))
        return NEVER

    def _end(self, goal: Goal, now: Instant, status: Status, note: str) -> None:
        self._ctx.ledger.write(goals.ended(goal, now, status, note))


def _hangs_on_others(goal: Goal) -> int:
    return 2 if goal.is_owed else int(goal.role == "hand")
