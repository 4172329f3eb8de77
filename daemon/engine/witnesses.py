"""A device's state can show that an action happened, but not which. So it answers for one action at a time."""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from daemon.config.references import devices_read
from daemon.core.records import Action
from daemon.core.time import NEVER, Instant
from daemon.engine.context import Context
from devices import payloads

SHOWS_WITHIN_S = 30.0  # the longest that an action waits for the one before it to show

Witness = tuple[str, ...]


class Witnesses:
    def __init__(self, ctx: Context, wake: Callable[[Action], None]) -> None:
        self._ctx, self._wake = ctx, wake
        self._open: defaultdict[Witness, dict[str, Action]] = defaultdict(dict)
        ctx.ledger.follow((Action,), self._index)

    def free_at(self, action: Action) -> Instant:
        """When it may be sent."""
        ends = [other.attempts[-1].ended for other in self._unproven(action) if not other.doubt]
        latest = self._ctx.clock.time.latest
        return max((NEVER if end is None else latest(end) + SHOWS_WITHIN_S for end in ends), default=-NEVER)

    def take_over(self, action: Action) -> None:
        """Only a person can now say whether the earlier ones happened."""
        for other in self._unproven(action):
            doubt = other.doubt or f"the device had not shown it when {action.id} was sent"
            self._ctx.ledger.write(replace(other, status="in_doubt", doubt=doubt, proof=None))

    def _unproven(self, action: Action) -> list[Action]:
        others = self._open.get(witness, {}).values() if (witness := _witness(action)) else ()
        return [other for other in others if other.id != action.id and other.may_have_happened]

    def _index(self, action: Action) -> None:
        witness = _witness(action) if action.is_open else None
        if witness:
            self._open[witness][action.id] = action
        for each, actions in list(self._open.items()):
            if action.id not in actions:
                continue
            if each != witness:
                del actions[action.id]
            if not actions:
                del self._open[each]
            for other in actions.values() if action.attempts else ():
                if not other.may_have_happened:
                    self._wake(other)


def _witness(action: Action) -> Witness | None:
    if action.proof is None or action.contract not in ("one_shot", "keyed"):
        return None
    return tuple(sorted(devices_read(action.proof, "state"))) or (action.target, payloads.encode(action.params))
