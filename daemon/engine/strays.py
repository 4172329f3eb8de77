"""Remembers, through restarts, the commands that could undo an end by landing late."""

from daemon.core.marks import Unaccounted
from daemon.core.sight import Stray
from daemon.core.time import NEVER, Instant
from daemon.engine.context import Context
from devices.contract import Device

LAST_LOOK_S = 5.0
ASK_AGAIN_S = 60.0
MOST_ASKINGS = 60


class Strays:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._askings: dict[str, int] = {}
        self.marks = ctx.ledger.marks(Unaccounted)
        for name, mark in self.marks.items():
            sight = ctx.readings.sights[name]
            sight.strays = tuple(Stray(state=state, until=NEVER, strict=True) for state in mark.states)
            sight.outdated = True

    def keep(self, device: Device, now: Instant) -> Instant:
        """Returns when to look again."""
        ctx, sight, mark = self._ctx, self._ctx.readings.sights[device.name], self.marks.get(device.name)
        strict = [stray for stray in sight.strays if stray.strict]
        wake = self._watch(device, max(stray.until for stray in strict), now) if strict else NEVER
        states = tuple(stray.state for stray in sight.strays if stray.strict)
        if states and (mark is None or mark.states != states):
            ctx.ledger.write(Unaccounted(key=device.name, states=states))
        elif mark and not states:
            self._askings.pop(device.name, None)
            ctx.ledger.erase(mark)
        return wake

    def _watch(self, device: Device, ends: Instant, now: Instant) -> Instant:
        """The watch ends with one last reading, in case a stray has landed and its report was lost."""
        ctx, sight, last_look = self._ctx, self._ctx.readings.sights[device.name], ends - LAST_LOOK_S
        if now < last_look:
            return last_look
        if sight.asked_at < last_look:
            sight.asked_at = now
            ctx.readings.refresh([device])
        if now < ends:
            return ends
        askings = self._askings[device.name] = self._askings.get(device.name, 0) + 1
        may_be_away = sight.online is None and device.answers and (sight.heard or 0) < last_look
        is_over = not may_be_away or askings > MOST_ASKINGS
        sight.prolong(None if is_over else now + ASK_AGAIN_S)
        return NEVER if is_over else now + ASK_AGAIN_S - LAST_LOOK_S
