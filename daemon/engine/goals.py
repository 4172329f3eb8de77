"""Brings each device to the state of the goal that has it."""

from functools import partial

from msgspec.structs import replace

from daemon.config.house import Managed
from daemon.core import goals, kinds
from daemon.core.goals import Refresh, Regain, Reopen, Yield
from daemon.core.records import Evidence, Goal
from daemon.core.recovery import Ask, Conclude, Send, Sleep
from daemon.core.sight import Sight, Stray
from daemon.core.status import CARRIED_OUT
from daemon.core.time import NEVER, Instant
from daemon.engine.admit import Admission
from daemon.engine.arbiter import Arbiter
from daemon.engine.attempt import SEND_WITHIN_S, Flight, Sender, Urgency, attempted, with_outcome
from daemon.engine.caps import Caps
from daemon.engine.claims import Claims
from daemon.engine.context import Context
from daemon.engine.hands import Hands
from daemon.engine.obstacles import Obstacles
from daemon.engine.permits import Permits
from daemon.engine.queue import AGAIN
from daemon.engine.readings import ANY_DEVICE
from daemon.engine.strays import Strays
from daemon.journal.ledger import WriteFailed
from devices.contract import NotExecuted, Outcome, Presence, Reading

UNREAD_S = 60.0  # the longest that a flood of input excuses a missing answer
PROMPTLY_S = 0.5


class Goals:
    def __init__(self, ctx: Context, claims: Claims, sender: Sender, permits: Permits, admission: Admission) -> None:
        self._ctx, self._claims, self._sender, self._permits = ctx, claims, sender, permits
        self._arbiter, self._obstacles, self._strays = Arbiter(ctx, claims), Obstacles(ctx), Strays(ctx)
        self._caps, self._hands = Caps(ctx, claims, admission), Hands(ctx, self._arbiter, admission)
        self._latest: dict[str, Goal] = {}  # by device: over, but watched in case it does not hold
        ctx.ledger.listen(Goal, self._goal_written)
        ctx.ledger.listen(WriteFailed, lambda _: self._wake_all())
        ctx.readings.on_reading.append(self._reading_taken)
        ctx.readings.on_presence.append(self._presence_changed)
        ctx.readings.on_link.append(self._link_changed)
        for name in claims.devices():
            for goal in claims.on(name):
                ctx.readings.sights[name].outdated |= goal.status not in CARRIED_OUT and goal.may_have_happened
                self._goal_written(goal)

    def wake(self, name: str) -> None:
        self._ctx.queue.wake(self.reconcile, name)

    def reconcile(self, name: str) -> Instant:
        ctx, now = self._ctx, self._ctx.clock.now()
        managed = ctx.house.managed(name) if name in ctx.house.devices else None
        if managed and name in self._strays.marks:
            ctx.queue.also_at(self._strays.keep(managed.device, now))
        if managed and managed.policy.max_on:
            self._caps.keep(managed, now)
        wake = self._arbiter.review(name, now)
        live = self._claims.on(name)
        reachable = managed if managed and ctx.readings.within_reach(managed.device) else None
        for goal in live:
            if goal.doubt and reachable and self._pursue(reachable, goal, now) == AGAIN:
                return AGAIN
        top = goals.winner(live, now, ctx.clock.time)
        self._obstacles.keep_track(name, top)
        if (top := top or self._latest.get(name)) is None or top.status == "held":
            return wake
        if top.status in CARRIED_OUT and top.active and top.role != "hand" and not top.displaced:
            self._arbiter.ends.retire(top, now)
            if reachable and len(live) > 1:
                self._arbiter.credit_outranked(reachable, top, now)
        if managed is None:
            ctx.readings.watch(ANY_DEVICE)
        return min(wake, self._pursue(reachable, top, now) if reachable else self._obstacles.out_of_reach(top, now))

    def _pursue(self, managed: Managed, goal: Goal, now: Instant) -> Instant:
        ctx = self._ctx
        sight, sending = ctx.readings.sights[goal.device], goal.id in self._sender.flights
        if sending:
            ctx.queue.also_at(now + managed.how.answer_s / 2)  # a prompt landing counts on this timer
        if sending and self._sender.is_grounded(goal.id):
            waits_for_disk = ctx.ledger.failure and not (goal.safe or goal.is_owed)
            return self._obstacles.block(goal, "the journal cannot be written") if waits_for_disk else NEVER
        is_awaited = sight.sent == goal.id and sight.unanswered and now < sight.sent_at + UNREAD_S
        if is_awaited and now < ctx.readings.behind_until:
            return now + managed.how.answer_s / 2  # its answer may be among what is still to be read
        match goals.next_move(goal, sight, managed.how, self._proven(managed, goal), sending, now, ctx.clock.time):
            case Sleep(until):
                return until
            case Send(reason):
                return self._send(managed, goal, sight, reason, now)
            case Conclude() as conclusion:
                return self._conclude(managed, goal, sight, conclusion, now)
            case Refresh():
                sight.asked_at = now
                ctx.readings.refresh([managed.device])
            case Ask(doubt):
                ctx.ledger.write(replace(goal, status="in_doubt", doubt=doubt))
            case Reopen(reason, disproved):
                if not ctx.ledger.entry(goal.run):
                    return NEVER  # pruned
                ctx.ledger.write(goals.reopened(goal, reason, disproved))
            case Regain():
                self._arbiter.regain(goal, _is_watchful(goal, sight, now), now)
            case Yield():
                return AGAIN if self._hands.record(managed, goal, now) else NEVER
        return AGAIN

    def _proven(self, managed: Managed, goal: Goal) -> bool | None:
        """A `proof` is true while the device is out of its safe state."""
        if managed.policy.proof is None or goal.status in CARRIED_OUT:
            return None
        truth = self._ctx.expressions.watch(managed.policy.proof, {"device": goal.device})
        is_at_rest = goal.safe or goal.state.get("state") in ("off", "closed")
        return truth is not None and truth != is_at_rest

    def _send(self, managed: Managed, goal: Goal, sight: Sight, reason: str, now: Instant) -> Instant:
        ctx = self._ctx
        if not goal.may_have_happened and not goal.evidence and (permit := self._permits.unmet(goal)):
            ctx.ledger.write(replace(goal, status="held", permit=permit))
            return AGAIN
        if (blocked_until := self._obstacles.blocks(managed, goal, now)) is not None:
            return blocked_until
        if goals.is_overdue(goal, managed.how, now, ctx.clock.time):
            goal = self._obstacles.overdue(goal, f"{reason}, after {goal.tries} tries")
        strict = not (goal.safe or goal.is_owed) and (not goal.is_bare or managed.policy.max_on is not None)
        sight.expect(Stray(state=goal.state, until=now + kinds.KINDS[managed.device.kind].stray_s, strict=strict), now)
        goal = replace(
            goal,
            status="in_doubt" if goal.overdue and goal.may_have_happened else "sent",
            attempts=attempted(goal, reason, now),
            tries=goal.tries + 1,
            note=goal.note if goal.overdue else "",
            blocked=False,
        )
        ctx.ledger.write(goal)
        self._arbiter.displace_others(goal, now)
        self._latest.pop(goal.device, None)
        self._caps.keep(managed, now)
        if strict:
            ctx.queue.also_at(self._strays.keep(managed.device, now))
        urgency: Urgency = None if goal.once else "end" if goal.is_owed else "safety" if goal.safe else None
        objection, landed = partial(self._take_off, managed, goal), partial(self._landed, managed, goal)
        self._sender.launch(
            Flight(goal.id, goal.request, managed.device.send, SEND_WITHIN_S, objection, landed, urgency)
        )
        return now + managed.how.answer_s / 2

    def _take_off(self, managed: Managed, goal: Goal) -> str | None:
        """The last check before the send. The disk may have taken long enough for things to change."""
        ctx, now = self._ctx, self._ctx.clock.now()
        live = self._claims.on(goal.device)
        top = goals.winner(live, now, ctx.clock.time)
        if top is None or top.id != goal.id:
            return "another goal had taken over"
        if now >= goals.last_chance(top, ctx.clock.time):
            return "its time had run out"
        if not ctx.readings.within_reach(managed.device):
            return "the device was out of reach"
        if objection := self._obstacles.failing_guard(managed, goal):
            return objection
        ctx.readings.sights[goal.device].dispatch(goal.id, goal.state, now)
        return None

    def _landed(self, managed: Managed, sent: Goal, outcome: Outcome) -> None:
        """The attempt stays in doubt until a reading bears it out."""
        ctx, now, sight = self._ctx, self._ctx.clock.now(), self._ctx.readings.sights[sent.device]
        # As a rule there is only the answer to wait for, and the timer for that is running.
        is_usual = now < sent.attempts[-1].at + PROMPTLY_S and not (sight.online or managed.how.optimistic)
        if isinstance(outcome, NotExecuted) or managed.policy.proof or not is_usual:
            self.wake(sent.device)
        if not isinstance(outcome, NotExecuted):
            return
        sight.recall(sent.id, sent.state, now)
        goal = ctx.ledger.live(sent.run, sent.index)
        if isinstance(goal, Goal) and goal.status not in CARRIED_OUT:
            ctx.ledger.write(goals.not_sent(replace(goal, attempts=with_outcome(goal.attempts, outcome, now))))

    def _conclude(self, managed: Managed, goal: Goal, sight: Sight, conclusion: Conclude, now: Instant) -> Instant:
        ctx = self._ctx
        if conclusion.status == "failed":
            ctx.ledger.write(replace(goal, status="failed", note=conclusion.note, active=False, doubt=None))
            text = f"{goal.device} could not be set to {kinds.describe(goal.state)} ({goal.id}): {conclusion.note}"
            ctx.alerts.tell(f"failed {goal.device}", text)
            return AGAIN
        sight.accept(goal.state, managed.how.optimistic, now)
        if managed.how.optimistic:
            ctx.readings.wake_watchers_of(goal.device)
        seen = (
            conclusion.note
            or f"it reported {kinds.describe({key: (sight.state or {}).get(key) for key in goal.state})}"
        )
        goal = replace(
            goal,
            status=conclusion.status,
            note="" if conclusion.evidence else conclusion.note,
            evidence=Evidence(kind="observed", at=now, detail=seen) if conclusion.evidence else None,
            watchful=_is_watchful(goal, sight, now),
            doubt=None,
            overdue=False,
            blocked=False,
        )
        is_alone = len(self._claims.on(goal.device)) == 1
        if not is_alone and (conclusion.evidence or sight.source != "retained"):
            self._arbiter.ends.retire(goal, now)
        if goal.is_owed or (goal.is_bare and is_alone):
            goal = replace(goal, active=False)
        elif goal.is_bare:
            goal = self._hands.after_bare_set(managed, goal, now)
        ctx.ledger.write(goal)
        self._obstacles.overcome(goal)
        return NEVER if is_alone and not goal.is_open and not managed.policy.max_on else AGAIN

    def _goal_written(self, goal: Goal) -> None:
        if goals.is_last_word(goal):
            if goal.watchful or self._ctx.readings.sights[goal.device].sent == goal.id:
                self._latest[goal.device] = goal
        elif (latest := self._latest.get(goal.device)) and latest.id == goal.id:
            del self._latest[goal.device]
        self.wake(goal.device)

    def _reading_taken(self, reading: Reading) -> None:
        self._news_of(reading.device)

    def _presence_changed(self, presence: Presence, returned: bool) -> None:
        self._news_of(presence.device)

    def _link_changed(self, names: list[str], up: bool) -> None:
        self._wake_all()
        for name in names:
            self._news_of(name)

    def _wake_all(self) -> None:
        for name in self._claims.devices():
            self.wake(name)

    def _news_of(self, name: str) -> None:
        if (
            name in self._claims
            or name in self._latest
            or name in self._strays.marks
            or self._ctx.house.policy(name).max_on
        ):
            self.wake(name)


def _is_watchful(goal: Goal, sight: Sight, now: Instant) -> bool:
    return not goal.once and bool(sight.contrary_strays(goal.state, now))
