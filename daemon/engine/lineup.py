"""The unfinished runs of each rule, for its `mode`."""

from collections import OrderedDict, defaultdict

from daemon.core import progress
from daemon.core.records import Run
from daemon.journal.ledger import Ledger
from devices.contract import Refused

MAX_QUEUED = 10_000


class Lineup:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._going: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._working: defaultdict[str, dict[int, None]] = defaultdict(dict)  # going, and not stuck
        self._queued: defaultdict[str, OrderedDict[int, None]] = defaultdict(OrderedDict)
        ledger.listen(Run, self.note)
        for entry in ledger.entries.values():
            self.note(entry.run)

    def note(self, run: Run) -> None:
        if run.rule is None or run.mode == "parallel":
            return
        for index in (self._going, self._working, self._queued):
            if run.stage != "queued" or index is not self._queued:
                index[run.rule].pop(run.number, None)
        if run.stage == "queued":
            self._queued[run.rule][run.number] = None
        elif run.stage == "going":
            self._going[run.rule][run.number] = run.id
            if not any(map(progress.is_stuck, progress.current(self._ledger.entries[run.number], run.first_intent))):
                self._working[run.rule][run.number] = None

    def under_way(self, rule: str) -> str | None:
        return next(iter(self._going[rule].values()), None)

    def must_queue(self, rule: str) -> bool:
        if len(self._queued[rule]) >= MAX_QUEUED:
            raise Refused(f'{MAX_QUEUED} runs of {rule} are queued already; give it mode = "parallel" or "ignore"')
        return bool(self._working[rule] or self._queued[rule])

    def next_up(self, rule: str) -> int | None:
        """A run that waits for a person or an absent device keeps nobody waiting."""
        return None if self._working[rule] else next(iter(self._queued[rule]), None)

    def take_going(self, rule: str) -> list[int]:
        return list(self._going.pop(rule, ()))
