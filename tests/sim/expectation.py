"""What the manual lets one field of a device be, after everyday moves with nothing lost or late.

It knows nothing of the engine. Where the manual allows two outcomes, it keeps both, until the device shows which it is.
"""

import math
from itertools import count
from typing import NamedTuple

_order = count()


class Lease(NamedTuple):
    priority: int
    order: int
    value: object
    until: float  # infinite for a `while` and for a bare set
    rule: str | None
    ends_safe: bool

    @property
    def is_bare(self):
        return self.rule is None and self.until == math.inf


class Outcome(NamedTuple):
    value: object
    leases: frozenset = frozenset()
    begun: frozenset = frozenset()
    owed: tuple = ()  # a lease, and the value that is to follow it
    hand: tuple | None = None  # the lease that a person has overridden, and their value


class Field:
    def __init__(self, value, safe=None, risky=None, is_forgotten_in_the_dark=False):
        self.outcomes = {Outcome(value)}
        self._safe, self._risky, self._is_forgotten = safe, risky, is_forgotten_in_the_dark
        self._newest = None

    def claim(self, value, until=math.inf, rule=None, priority=0):
        lease = Lease(priority, next(_order), value, until, rule, self._safe not in (None, value))
        owed = ((lease, self._safe),) if lease.ends_safe and not lease.is_bare else ()
        self._newest = lease
        self.outcomes = {
            it._replace(
                leases=frozenset(old for old in it.leases if rule or old.rule or old.priority > priority) | {lease},
                owed=it.owed + owed,
            )
            for it in self.outcomes
        }

    def release(self, is_over):
        self.outcomes = {
            it._replace(leases=frozenset(lease for lease in it.leases if not is_over(lease))) for it in self.outcomes
        }

    def by_hand(self, value):
        self.outcomes = {left for it in self.outcomes for left in self._changed(it._replace(value=value))}

    def values(self, now, may_wait):
        """All that it may be by now. With `may_wait`, the device is off and this is a level."""
        outcomes = {settled for it in self.outcomes for settled in self._settled(it, now)}
        if may_wait:
            outcomes |= self.outcomes
            outcomes |= {it._replace(owed=()) for it in outcomes if self._is_forgotten}
        self.outcomes, self._newest = {left for it in outcomes for left in _given_up(it, self._risky)}, None
        return {it.value for it in self.outcomes}

    def shows(self, value):
        self.outcomes = {it for it in self.outcomes if it.value == value}

    def _changed(self, it):
        yield _by_a_person(it)
        best = _best(it)
        if best and best not in it.begun:  # it has yet to have its turn
            yield it
        elif best and best.rule is None and it.value == self._safe:  # a timed goal is cut short
            yield _by_a_person(it._replace(leases=it.leases - {best}))

    def _settled(self, it, now):
        best = _best(it)
        due = [debt for debt in it.owed if debt[0] not in it.leases and (debt[0].rule or debt[0].until <= now)]
        yielding = max((lease for lease in it.leases if lease.priority <= 0), default=None)
        if it.hand and (it.hand[0] is not yielding or it.hand[1] == yielding.value):
            it = it._replace(hand=None)
        if best is None:
            paid = it._replace(owed=tuple(debt for debt in it.owed if debt not in due))
            yield paid._replace(value=due[-1][1]) if due else it
            return
        if best.value == self._risky and best is not self._newest:  # its one yes is spent, or has run out
            yield from self._settled(it._replace(leases=it.leases - {best}), now)
        if it.hand and it.hand[0] is best:
            it = it if it.hand[1] == self._risky else it._replace(value=it.hand[1])
            yield it
            yield it._replace(owed=tuple(debt for debt in it.owed if debt not in due))
            return
        if best in it.begun and it.value == best.value:
            yield it  # nothing is proven anew
        kept = tuple(debt for debt in it.owed if debt[0] in it.leases or (best.rule and debt not in due))
        proven = it._replace(value=best.value, begun=it.begun | {best}, owed=kept)
        if best.is_bare:
            yield _by_a_person(proven._replace(leases=it.leases - {best}))
        elif best in it.begun or best.ends_safe:
            yield proven
        else:
            previous = it.owed[-1][1] if it.owed else it.value
            yield proven._replace(owed=(*kept, (best, previous)))
            if previous == best.value or self._is_forgotten:
                yield proven


def _best(outcome):
    return max(outcome.leases, default=None)


def _by_a_person(outcome):
    best = _best(outcome)
    return outcome._replace(hand=(best, outcome.value)) if best and best.priority <= 0 else outcome


def _given_up(outcome, risky):
    """A `set` that has had to wait may have expired, and so may a yes."""
    yield outcome
    for lease in outcome.leases - outcome.begun:
        if lease.rule is None or lease.value == risky:
            left = outcome._replace(leases=outcome.leases - {lease})
            yield left
            yield left._replace(
                owed=tuple((debt[0]._replace(until=0), debt[1]) if debt[0] is lease else debt for debt in left.owed)
            )
