"""`when = { is = ..., for = ... }` and `when = { silent = ..., for = ... }`."""

from msgspec.structs import replace

from daemon.config import params
from daemon.config.rules import IsTrigger, SilentTrigger
from daemon.core.marks import Edge
from daemon.core.time import NEVER, Instant
from daemon.engine.admit import Occasion
from daemon.engine.context import Context
from daemon.rules.firing import Firing
from devices.spelling import spoken


class ConditionTriggers:
    def __init__(self, ctx: Context, firing: Firing) -> None:
        self._ctx, self._firing = ctx, firing
        self._edges = ctx.ledger.marks(Edge)
        self._triggers: dict[str, tuple[str, IsTrigger | SilentTrigger]] = {}
        self._was_known: dict[str, None] = {}
        for name, rule in ctx.house.rules.items():
            for trigger in rule.when:
                if isinstance(trigger, IsTrigger | SilentTrigger):
                    subject = trigger.expression if isinstance(trigger, IsTrigger) else trigger.silent
                    self._triggers[f"{name}\n{subject}\n{trigger.steady_for}"] = name, trigger
        for key, (_, trigger) in self._triggers.items():
            ctx.queue.wake(self._check_silence if isinstance(trigger, SilentTrigger) else self._check, key)
        for edge in [edge for key, edge in self._edges.items() if key not in self._triggers]:
            ctx.ledger.erase(edge)

    def _check(self, key: str) -> Instant:
        ctx, (name, trigger), edge = self._ctx, self._triggers[key], self._edges.get(key)
        assert isinstance(trigger, IsTrigger)
        now, time = ctx.clock.now(), ctx.clock.time
        truth = ctx.expressions.watch(trigger.expression, {"params": params.bind(ctx.house.rules[name].params, {})})
        was_known = key in self._was_known
        if truth is None:
            self._was_known.pop(key, None)
            return self._report_if_due(name, trigger, edge)
        self._was_known[key] = None
        if not truth:
            if edge:
                ctx.ledger.erase(edge)
            return NEVER
        news, steady_for = ctx.readings.news, trigger.steady_for
        is_event = news.source == "live" if news else was_known
        if edge is None or not (edge.fired or was_known or trigger.gaps):
            # Found true by a replay, it has not just become so. With `for`, what counts is that it is so.
            found = not ctx.readings.has_just_happened(was_known)
            ctx.ledger.write(edge := Edge(key=key, since=now, fired=not is_event and steady_for is None, found=found))
        due = time.latest(edge.since) + (steady_for or 0)
        if edge.fired or now < due:
            return NEVER if edge.fired else due
        ctx.ledger.write(replace(edge, fired=True))
        occasion = Occasion(
            cause=trigger.expression + (f" for {spoken(steady_for)}" if steady_for else ""),
            variables={},
            depth=self._firing.depth_after(news.device) if news else 0,
            unprompted=edge.found,
        )
        self._firing.fire(name, occasion)
        return NEVER

    def _report_if_due(self, name: str, trigger: IsTrigger, edge: Edge | None) -> Instant:
        ctx = self._ctx
        if edge is None or edge.fired or ctx.is_starting():
            return NEVER
        if ctx.clock.now() < (due := ctx.clock.time.latest(edge.since) + (trigger.steady_for or 0)):
            return due
        ctx.alerts.tell(f"unsure {name}", f"Rule {name} is due, and waits for a reading: {ctx.expressions.why_unknown}")
        return NEVER

    def _check_silence(self, key: str) -> Instant:
        ctx, (name, trigger), edge = self._ctx, self._triggers[key], self._edges.get(key)
        assert isinstance(trigger, SilentTrigger)
        ctx.readings.watch(trigger.silent)
        sight, news = ctx.readings.sights[trigger.silent], ctx.readings.news
        due = (sight.heard or ctx.clock.started) + trigger.steady_for
        if ctx.clock.now() < due:
            if edge and news and (news.source == "live" or news.age is not None):
                ctx.ledger.erase(edge)
            return due
        if edge is None:
            ctx.ledger.write(Edge(key=key, since=ctx.clock.now(), fired=True))
            cause = f"{trigger.silent} was silent for {spoken(trigger.steady_for)}"
            self._firing.fire(name, Occasion(cause=cause, variables={"device": trigger.silent}))
        return NEVER
