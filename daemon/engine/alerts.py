"""What the household has to be told. Everything here is logged at once; `notices` delivers it."""

import logging

from msgspec.structs import replace

from daemon.core.marks import Alert
from daemon.core.time import Instant
from daemon.engine.clock import Clock
from daemon.journal.ledger import Ledger

log = logging.getLogger(__name__)

REPEAT_AFTER_S = 3600.0
MAX_WAITING = 200


class Alerts:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self.faults: dict[str, str] = {}  # what is broken now, by part; health is made of these
        self._ledger, self._clock = ledger, clock
        self._all = ledger.marks(Alert)
        self._recent: dict[str, Instant] = {}

    def tell(self, key: str, text: str) -> None:
        """Something has happened. Under one key, that is said at most once an hour, with a count."""
        now = self._clock.now()
        log.warning("%s", text)
        if len(self._all) >= MAX_WAITING:
            key, text = "overflow", "There is more than can be listed here; see the log."
        if waiting := self._all.get(key):
            self._ledger.jot(replace(waiting, repeats=waiting.repeats + 1))
            return
        if len(self._recent) > 10 * MAX_WAITING:
            self._recent.clear()
        due = self._recent[key] = max(now, self._recent.get(key, -REPEAT_AFTER_S) + REPEAT_AFTER_S)
        self._ledger.write(Alert(key=key, text=text if due == now else f"Within the last hour: {text}", at=due))

    def warn(self, key: str, text: str) -> None:
        """Something is wrong, and stays so until `clear`."""
        if key not in self._all:
            log.warning("%s", text)
            self._ledger.write(Alert(key=key, text=text, at=self._clock.now(), lasting=True))

    def stands(self, key: str) -> bool:
        return key in self._all

    def clear(self, key: str, ending: str) -> None:
        """Whoever heard the warning hears how it ended."""
        if alert := self._all.get(key):
            log.info("%s", ending)
            self._ledger.erase(alert)
            if alert.told_at is not None or alert.carrier:
                self._ledger.write(Alert(key=f"over {key}", text=ending, at=self._clock.now()))

    def forget(self, key: str) -> None:
        if alert := self._all.get(key):
            self._ledger.erase(alert)

    def forget_past_faults(self) -> None:
        """Of an earlier process, about parts that have not complained to this one."""
        for key in [key for key in self._all if key.startswith("part ")]:
            if key.removeprefix("part ") not in self.faults:
                self.forget(key)

    def broken(self, part: str, cause: str, tell: bool = True) -> None:
        if part not in self.faults and not tell:
            log.warning("%s: %s", part, cause)
        self.faults[part] = cause
        if tell:
            self.warn(f"part {part}", f"{part} is not working: {cause}")

    def mended(self, part: str) -> None:
        self.faults.pop(part, None)
        self.clear(f"part {part}", f"{part} is working again.")
