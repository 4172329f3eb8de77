"""Ends of one run that fell due during an outage go in the order of their deadlines: the pump before its valve."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from daemon.config.managed import Managed
from daemon.core.records import Goal
from daemon.core.time import Instant
from daemon.engine.context import Context

SAMPLE = 20  # of the ends that share a deadline, to judge how long they travel


class EndOrder:
    def __init__(self, ctx: Context, wake: Callable[[Goal], None]) -> None:
        self._ctx, self._wake = ctx, wake
        self._open: defaultdict[int, dict[Instant, dict[int, Goal]]] = defaultdict(dict)  # by run, deadline and index
        self._waiting: defaultdict[int, dict[int, Goal]] = defaultdict(dict)
        ctx.ledger.follow((Goal,), self._index)

    def must_wait(self, end: Goal, managed: Managed) -> bool:
        """Each waits for those before it for their `travel` at most."""
        ctx, back = self._ctx, self._ctx.readings.beliefs[managed.device.name].since
        if end.not_before is None or end.attempts or ctx.clock.time.earliest(end.not_before) >= back:
            return False
        earlier = [ends for due, ends in self._open.get(end.run, {}).items() if due < end.not_before]
        until = back + sum(max(self._travel_s(it, end) for it in islice(ends.values(), SAMPLE)) for ends in earlier)
        if must_wait := ctx.clock.now() < until:
            ctx.queue.also_at(until)
            self._waiting[end.run][end.index] = end
        return must_wait

    def _travel_s(self, earlier: Goal, end: Goal) -> float:
        if earlier.address == end.address:
            return 0  # the machine orders those
        house = self._ctx.house
        return (house.at(earlier.address) or house.at(end.address) or house.managed(end.device)).how.travel_s

    def _index(self, goal: Goal) -> None:
        if goal.start is None:
            return
        by_deadline = self._open[goal.run]
        for due in [due for due, ends in by_deadline.items() if ends.pop(goal.index, None) and not ends]:
            del by_deadline[due]
        if goal.active and goal.not_before is not None:
            by_deadline.setdefault(goal.not_before, {})[goal.index] = goal
        elif goal.not_before not in by_deadline:
            for waiting in self._waiting.pop(goal.run, {}).values():
                self._wake(waiting)
        if not by_deadline:
            del self._open[goal.run]
