"""An older journal that cannot be written, read as if it had been upgraded."""

import sqlite3
from collections.abc import Collection, Iterable

import msgspec

from daemon.core.marks import Mark
from daemon.core.records import Entry, Intent, Question
from daemon.journal.rows import History


class Overlaid(History):
    """Its open work comes from an upgraded copy in memory. An upgrade leaves the rest as it is."""

    def __init__(self, db: sqlite3.Connection, open_work: sqlite3.Connection) -> None:
        super().__init__(db)
        self._upgraded = History(open_work)

    def marks(self) -> list[Mark]:
        return self._upgraded.marks()

    def indexed_until(self) -> int:
        return 0

    def posted(self, block: int, any_of: Collection[str]) -> str:
        return ""

    def open_entries(self) -> Iterable[Entry]:
        return self._upgraded.open_entries()

    def contents(self, first: int, last: int) -> tuple[list[Intent], list[Question]]:
        intents, questions = super().contents(first, last)
        newest = {(it.run, it.index): it for it in (*intents, *self._upgraded.contents(first, last)[0])}
        return [newest[place] for place in sorted(newest)], questions

    def _entry(self, body: bytes) -> Entry:
        return self._upgraded.entry(msgspec.json.decode(body)["number"]) or super()._entry(body)
