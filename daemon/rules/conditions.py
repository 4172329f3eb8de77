"""`when = { is = ..., for = ... }` and `when = { silent = ..., for = ... }`."""

from msgspec.structs import replace

from daemon.config import params
from daemon.config.references import devices_read
from daemon.config.rules import IsTrigger, SilentTrigger
from daemon.core.marks import Edge
from daemon.core.records import RISKY_PATIENCE_S
from daemon.core.time import NEVER, Instant
from daemon.engine.admit import Occasion
from daemon.engine.context import Context
from daemon.rules.firing import Firing
from devices.contract import Json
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
            ctx.alerts.forget(f"unsure {edge.key}")

    def wake(self, rule: str) -> None:
        for key, (name, trigger) in self._triggers.items():
            if name == rule and isinstance(trigger, IsTrigger):
                self._ctx.queue.wake(self._check, key)

    def _check(self, key: str) -> Instant:
        ctx, (name, trigger) = self._ctx, self._triggers[key]
        assert isinstance(trigger, IsTrigger)
        truth = ctx.expressions.watch(trigger.expression, {"params": params.bind(ctx.house.rules[name].params, {})})
        was_known = key in self._was_known
        if truth is None:
            self._was_known.pop(key, None)
            return self._report_if_due(key, self._noted(self._edges.get(key)))
        self._was_known[key] = None
        ctx.alerts.forget(f"unsure {key}")
        if not truth:
            if edge := self._edges.get(key):
                ctx.ledger.erase(edge)
            return NEVER
        edge = self._edge(key, trigger, was_known)
        return self._fire_if_due(name, trigger, edge) if edge and not edge.fired else NEVER

    def _edge(self, key: str, trigger: IsTrigger, was_known: bool) -> Edge | None:
        """Since when the expression, which is true, has been so."""
        ctx, edge = self._ctx, self._edges.get(key)
        news, words = ctx.readings.news, ctx.expressions.words_read
        if edge and not was_known:
            # It was unknown meanwhile. If other words make it true now, such as another sensor's, that is news.
            is_same = not _has_other_words(edge, words, trigger) if edge.fired else trigger.gaps
            edge = edge if is_same else None
        if edge or (news and news.source == "echo"):  # the device's own word is yet to come
            return self._noted(edge)
        # Found true by a replay, it has not just become so. With `for`, what counts is that it is so.
        is_event = news.source == "live" if news else was_known
        fired, found = not is_event and trigger.steady_for is None, not ctx.readings.has_just_happened(was_known)
        ctx.ledger.write(edge := Edge(key=key, since=ctx.clock.now(), fired=fired, found=found, words=words))
        return edge

    def _noted(self, edge: Edge | None) -> Edge | None:
        if edge and (words := (edge.words or {}) | self._ctx.expressions.words_read) != edge.words:
            self._ctx.ledger.jot(edge := replace(edge, words=words))
        return edge

    def _fire_if_due(self, name: str, trigger: IsTrigger, edge: Edge) -> Instant:
        ctx, steady_for, news = self._ctx, trigger.steady_for, self._ctx.readings.news
        if (overdue := ctx.clock.now() - (due := self._due(trigger, edge))) < 0:
            return due
        if steady_for is not None and (paused_until := ctx.paused_until(name)):
            return paused_until
        ctx.ledger.write(replace(edge, fired=True))
        patience = ctx.house.rules[name].skip_after or RISKY_PATIENCE_S
        occasion = Occasion(
            cause=trigger.expression + (f" for {spoken(steady_for)}" if steady_for else ""),
            variables={},
            depth=self._firing.depth_after(news.device) if news else 0,
            unprompted=edge.found or overdue > patience or not ctx.clock.time.is_known(edge.since),
        )
        self._firing.fire(name, occasion)
        return NEVER

    def _report_if_due(self, key: str, edge: Edge | None) -> Instant:
        ctx, (name, trigger) = self._ctx, self._triggers[key]
        if edge is None or edge.fired or ctx.is_starting():
            return NEVER
        if ctx.clock.now() < (due := self._due(trigger, edge)):
            return due
        ctx.alerts.warn(f"unsure {key}", f"Rule {name} is due, and waits for a reading: {ctx.expressions.why_unknown}")
        return NEVER

    def _due(self, trigger: IsTrigger | SilentTrigger, edge: Edge) -> Instant:
        return self._ctx.clock.time.latest(edge.since) + (trigger.steady_for or 0)

    def _check_silence(self, key: str) -> Instant:
        ctx, (name, trigger), edge = self._ctx, self._triggers[key], self._edges.get(key)
        assert isinstance(trigger, SilentTrigger)
        ctx.readings.watch(trigger.silent)
        belief, news = ctx.readings.beliefs[trigger.silent], ctx.readings.news
        due = (belief.heard or ctx.clock.started) + trigger.steady_for
        if ctx.clock.now() < due:
            if edge and news and (news.source == "live" or news.age is not None):
                ctx.ledger.erase(edge)
            return due
        if edge is None:
            ctx.ledger.write(Edge(key=key, since=ctx.clock.now(), fired=True))
            cause = f"{trigger.silent} was silent for {spoken(trigger.steady_for)}"
            self._firing.fire(name, Occasion(cause=cause, variables={"device": trigger.silent}))
        return NEVER


def _has_other_words(edge: Edge, words: dict[str, Json], trigger: IsTrigger) -> bool:
    """A device that is named, but was not read before, may only have stood behind an `or`."""
    named, before = devices_read(trigger.expression, "state"), edge.words
    return before is not None and any(
        before[key] != word if key in before else key.partition("\n")[0] not in named for key, word in words.items()
    )
