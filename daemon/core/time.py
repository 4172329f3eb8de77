"""Instants that survive a reboot with a wrong clock.

An instant is the boot's number times `SPAN`, plus the seconds since that boot. Within a boot, instants
compare exactly whatever the wall clock does. Across boots they compare only through wall time, and only
if both boots had a synchronised clock; otherwise the gap is unknown, and the caller picks the safe side.
"""

from collections.abc import Mapping

from msgspec import Struct

Instant = float
SPAN = 1e9
NEVER = float("inf")


class Boot(Struct, frozen=True):
    key: str  # the kernel's id for this boot
    number: int
    offset: float  # wall time minus instant
    synchronised: bool
    alive: Instant  # when the daemon was last known to run


class Timeline:
    """Brings instants of any boot onto the scale of the present one."""

    def __init__(self, boots: Mapping[int, Boot], present: int) -> None:
        self._boots = boots
        self._present = boots[present]
        self._start = present * SPAN
        self._lowest = self._start - SPAN / 2

    def is_known(self, instant: Instant) -> bool:
        return instant > self._lowest or (self._present.synchronised and self._boot(instant).synchronised)

    def earliest(self, instant: Instant) -> Instant:
        """For ends, permissions and key windows: across an unknown gap, it is long past."""
        if instant > self._lowest or not self.is_known(instant):
            return instant
        return self.wall(instant) - self._present.offset

    def latest(self, instant: Instant, set_at: Instant | None = None) -> Instant:
        """For waits, limits and pruning: an unknown gap counts as none, so only the time that was seen has passed.

        Give `set_at` for an instant that lay in the future when it was written.
        """
        if self.is_known(instant):
            return self.earliest(instant)
        then = instant if set_at is None else set_at
        boot = self._boot(then)
        return self._latest_start(boot.number + 1) - max(boot.alive - then, 0) + (instant - then)

    def wall(self, instant: Instant) -> float:
        return instant + self._boot(instant).offset

    def is_this_boot(self, instant: Instant) -> bool:
        return instant > self._lowest

    def _latest_start(self, number: int) -> Instant:
        seen = 0.0
        while not self.is_known(number * SPAN):
            seen += self._boots[number].alive - number * SPAN
            number += 1
        return self.earliest(number * SPAN) - seen

    def _boot(self, instant: Instant) -> Boot:
        return self._boots[round(instant / SPAN)]


def backoff(tries: int, first_s: float, longest_s: float) -> float:
    return float(min(first_s * 2 ** min(max(tries - 1, 0), 30), longest_s))
