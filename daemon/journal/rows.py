"""Records to rows and back, and the queries over history."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from typing import Any, get_args

import msgspec
from msgspec import Struct

from daemon.core.marks import Mark
from daemon.core.records import Entry, Intent, Question, Run
from daemon.core.time import Instant
from daemon.journal import sql, terms

INTENTS_PER_RUN = 2**20
INDEXED = "indexed"  # the term of the last run of each slice that has been indexed
RUNS_A_SLICE, INTENTS_A_SLICE = 128, 256

_MARKS = {kind.__name__: kind for kind in get_args(Mark)}
_encode = msgspec.json.Encoder().encode
_RUN, _INTENT, _QUESTION = (msgspec.json.Decoder(kind) for kind in (Run, Intent, Question))


class Batch(Struct):
    """What one commit changes. A mark of None is erased."""

    runs: dict[int, Run] = msgspec.field(default_factory=dict)
    intents: dict[int, Intent] = msgspec.field(default_factory=dict)
    questions: dict[str, Question] = msgspec.field(default_factory=dict)
    marks: dict[tuple[str, str], Mark | None] = msgspec.field(default_factory=dict)
    pruned: list[int] = msgspec.field(default_factory=list)
    postings: terms.Postings | None = None  # to add to the index

    def post(self, more: terms.Postings) -> int:
        if self.postings is None:
            self.postings = {}
        for key, runs in more.items():
            self.postings[key] = self.postings.get(key, "") + runs
        return len(self.postings)

    def __len__(self) -> int:
        return len(self.runs) + len(self.intents) + len(self.questions) + len(self.marks) + len(self.pruned)

    def then(self, later: "Batch") -> "Batch":
        both = Batch(
            self.runs | later.runs,
            self.intents | later.intents,
            self.questions | later.questions,
            self.marks | later.marks,
            self.pruned + later.pruned,
        )
        both.post(self.postings or {})
        both.post(later.postings or {})
        return both


def apply(db: sqlite3.Connection, batch: Batch) -> None:
    if batch.pruned:
        db.executemany(sql.DROP_RUN, zip(batch.pruned))
        db.executemany(sql.DROP_KEYS, zip(batch.pruned))
        db.executemany(sql.DROP_INTENTS, map(_places, batch.pruned))
        db.executemany(sql.DROP_QUESTIONS, zip(batch.pruned))
        db.execute(sql.DROP_BLOCKS, (max(batch.pruned) // terms.BLOCK,))
    if batch.postings:
        db.executemany(sql.POST, [(*key, runs) for key, runs in batch.postings.items()])
    if batch.runs:
        db.executemany(sql.PUT_RUN, map(_run_row, batch.runs.values()))
        db.executemany(sql.PUT_KEY, [(key, run.number) for run in batch.runs.values() for key in run.keys])
    if batch.intents:
        db.executemany(sql.PUT_INTENT, zip(batch.intents, map(_encode, batch.intents.values()), strict=True))
    for question in batch.questions.values():
        db.execute(sql.PUT_QUESTION, (question.run, question.id, _encode(question)))
    for key, mark in batch.marks.items():
        db.execute(*((sql.PUT_MARK, (*key, _encode(mark))) if mark else (sql.DROP_MARK, key)))


def _run_row(run: Run) -> tuple[Any, ...]:
    by = run.by
    client = by.name if by.role == "client" else None
    return run.number, run.at, int(run.open), int(run.is_listed), client, run.delivery, _encode(run)


def _places(number: int) -> tuple[int, int]:
    return number * INTENTS_PER_RUN, (number + 1) * INTENTS_PER_RUN - 1


class History:
    """Reads what has been committed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def marks(self) -> list[Mark]:
        return [msgspec.json.decode(body, type=_MARKS[kind]) for kind, body in self._db.execute(sql.ALL_MARKS)]

    def last_number(self) -> int:
        return self._column(sql.LAST_NUMBER)[0] or 0

    def open_entries(self) -> Iterable[Entry]:
        return map(self._entry, self._column(sql.OPEN_RUNS))

    def entry(self, number: int) -> Entry | None:
        return next(map(self._entry, self._column(sql.ONE_RUN, number)), None)

    def number_by_key(self, key: str) -> int | None:
        return next(iter(self._column(sql.BY_KEY, key)), None)

    def page(self, before: int, limit: int, client: str | None = None, unlisted: bool = False) -> Iterator[Entry]:
        query = (sql.CLIENT_PAGE, before, client) if client else (sql.PAGE, before, not unlisted)
        return map(self._entry, self._column(*query, limit))

    def deliveries(self, limit: int) -> list[tuple[Instant, str | None]]:
        return self._db.execute(sql.DELIVERIES, (limit,)).fetchall()

    def oldest_closed(self, limit: int) -> list[tuple[int, Instant]]:
        return self._db.execute(sql.OLDEST, (limit,)).fetchall()

    def recent(self, before: int, limit: int) -> list[tuple[int, Instant, bool]]:
        """Each run's number, its start and whether it is listed, newest first."""
        return self._db.execute(sql.RECENT, (before, limit)).fetchall()

    def contents(self, first: int, last: int) -> tuple[list[Intent], list[Question]]:
        """Of all the runs from one number to another."""
        intents = self._column(sql.INTENTS, _places(first)[0], _places(last)[1])
        questions = self._column(sql.QUESTIONS, first, last)
        return [*map(_INTENT.decode, intents)], [*map(_QUESTION.decode, questions)]

    def indexed_until(self) -> int:
        block = self._column(sql.LAST_BLOCK)[0] or 0
        return max((terms.number(block, letter) for letter in self.posted(block, [INDEXED])), default=0)

    def posted(self, block: int, any_of: Collection[str]) -> str:
        return "".join(self._column(sql.POSTED, block, _encode([*any_of]).decode()))

    def slice_after(self, number: int) -> list[Entry]:
        """The next few runs, all of one block. It ends early after large ones."""
        runs = [*map(_RUN.decode, self._column(sql.RUNS_AFTER, number, RUNS_A_SLICE))]
        if not runs:
            return []
        block = runs[0].number // terms.BLOCK
        found = {run.number: Entry(run, [], []) for run in runs if run.number // terms.BLOCK == block}
        first, last, entry = min(found), max(found), None
        with closing(self._db.execute(sql.INTENTS, (_places(first)[0], _places(last)[1]))) as rows:
            for count, (body,) in enumerate(rows):
                intent = _INTENT.decode(body)
                if count >= INTENTS_A_SLICE and entry and intent.run != entry.run.number:
                    last = entry.run.number
                    break
                (entry := found[intent.run]).intents.append(intent)
        for question in map(_QUESTION.decode, self._column(sql.QUESTIONS, first, last)):
            found[question.run].questions.append(question)
        return [entry for number, entry in found.items() if number <= last]

    def _entry(self, body: bytes) -> Entry:
        run = _RUN.decode(body)
        intents = [_INTENT.decode(row) for row in self._column(sql.INTENTS, *_places(run.number))]
        questions = [_QUESTION.decode(row) for row in self._column(sql.QUESTIONS, run.number, run.number)]
        return Entry(run, intents, sorted(questions, key=lambda question: question.at))

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]
