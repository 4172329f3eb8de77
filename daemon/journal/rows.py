"""Records to rows and back, through Core statements that are compiled once."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec
from msgspec import Struct
from sqlalchemy import ClauseElement, bindparam, delete, func, insert, select, text
from sqlalchemy.dialects import sqlite

from daemon.core.marks import Mark
from daemon.core.records import Entry, Intent, Question, Run
from daemon.core.time import Instant
from daemon.journal.tables import RunRow

INTENTS_PER_RUN = 2**20

_TABLES = [RunRow.metadata.tables[name] for name in ("run", "key", "intent", "question", "mark")]
_run, _key, _intent, _question, _mark = _TABLES
_MARKS = {kind.__name__: kind for kind in get_args(Mark)}
_encode = msgspec.json.Encoder().encode
_RUN, _INTENT, _QUESTION = (msgspec.json.Decoder(kind) for kind in (Run, Intent, Question))


def _sql(statement: ClauseElement) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))


def _newest(*conditions: Any, columns: tuple[Any, ...] = (_run.c.body,)) -> str:
    """Takes the conditions' values, then a limit."""
    return _sql(select(*columns).where(*conditions).order_by(_run.c.number.desc())) + " LIMIT ?"


_X: Any = bindparam("x")
_Y: Any = bindparam("y")
_PUT_RUN, _PUT_KEY, _PUT_INTENT, _PUT_QUESTION, _PUT_MARK = (
    _sql(insert(table).prefix_with("OR REPLACE")) for table in _TABLES
)
_DROP_MARK = _sql(delete(_mark).where(_mark.c.kind == _X, _mark.c.key == _Y))
_DROP_RUN = _sql(delete(_run).where(_run.c.number == _X))
_DROP_KEYS = _sql(delete(_key).where(_key.c.run == _X))
_DROP_INTENTS = _sql(delete(_intent).where(_intent.c.place.between(_X, _Y)))
_DROP_QUESTIONS = _sql(delete(_question).where(_question.c.run == _X))
_ALL_MARKS = _sql(select(_mark.c.kind, _mark.c.body))
_OPEN_RUNS = _sql(select(_run.c.body).where(text("open")).order_by(_run.c.number))
_LAST_NUMBER = _sql(select(func.max(_run.c.number)))
_ONE_RUN = _sql(select(_run.c.body).where(_run.c.number == _X))
_INTENTS = _sql(select(_intent.c.body).where(_intent.c.place.between(_X, _Y)).order_by(_intent.c.place))
_QUESTIONS = _sql(select(_question.c.body).where(_question.c.run == _X))
_BY_KEY = _sql(select(_key.c.run).where(_key.c.key == _X))
_PAGE = _newest(_run.c.number < _X, _run.c.listed >= _Y)
_CLIENT_PAGE = _newest(_run.c.number < _X, _run.c.client == _Y)
_DELIVERIES = _newest(columns=(_run.c.at, _run.c.delivery))
_OLDEST = _sql(select(_run.c.number, _run.c.at).where(text("NOT open")).order_by(_run.c.number)) + " LIMIT ?"
_RECENT = _newest(_run.c.number < _X, columns=(_run.c.number, _run.c.at, _run.c.listed))
_QUESTIONS_BETWEEN = _sql(select(_question.c.body).where(_question.c.run.between(_X, _Y)))


class Batch(Struct):
    """What one commit changes. A mark of None is erased."""

    runs: dict[int, Run] = msgspec.field(default_factory=dict)
    intents: dict[int, Intent] = msgspec.field(default_factory=dict)
    questions: dict[str, Question] = msgspec.field(default_factory=dict)
    marks: dict[tuple[str, str], Mark | None] = msgspec.field(default_factory=dict)
    pruned: list[int] = msgspec.field(default_factory=list)

    def __len__(self) -> int:
        return len(self.runs) + len(self.intents) + len(self.questions) + len(self.marks) + len(self.pruned)

    def then(self, later: "Batch") -> "Batch":
        return Batch(
            self.runs | later.runs,
            self.intents | later.intents,
            self.questions | later.questions,
            self.marks | later.marks,
            self.pruned + later.pruned,
        )


def apply(db: sqlite3.Connection, batch: Batch) -> None:
    if batch.pruned:
        db.executemany(_DROP_RUN, zip(batch.pruned))
        db.executemany(_DROP_KEYS, zip(batch.pruned))
        db.executemany(_DROP_INTENTS, map(_places, batch.pruned))
        db.executemany(_DROP_QUESTIONS, zip(batch.pruned))
    if batch.runs:
        db.executemany(_PUT_RUN, map(_run_row, batch.runs.values()))
        db.executemany(_PUT_KEY, [(key, run.number) for run in batch.runs.values() for key in run.keys])
    if batch.intents:
        db.executemany(_PUT_INTENT, zip(batch.intents, map(_encode, batch.intents.values()), strict=True))
    for question in batch.questions.values():
        db.execute(_PUT_QUESTION, (question.run, question.id, _encode(question)))
    for key, mark in batch.marks.items():
        db.execute(*((_PUT_MARK, (*key, _encode(mark))) if mark else (_DROP_MARK, key)))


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
        return [msgspec.json.decode(body, type=_MARKS[kind]) for kind, body in self._db.execute(_ALL_MARKS)]

    def last_number(self) -> int:
        return self._column(_LAST_NUMBER)[0] or 0

    def open_entries(self) -> Iterable[Entry]:
        return map(self._entry, self._column(_OPEN_RUNS))

    def entry(self, number: int) -> Entry | None:
        return next(map(self._entry, self._column(_ONE_RUN, number)), None)

    def number_by_key(self, key: str) -> int | None:
        return next(iter(self._column(_BY_KEY, key)), None)

    def page(self, before: int, limit: int, client: str | None = None, unlisted: bool = False) -> Iterator[Entry]:
        query = (_CLIENT_PAGE, before, client) if client else (_PAGE, before, not unlisted)
        return map(self._entry, self._column(*query, limit))

    def deliveries(self, limit: int) -> list[tuple[Instant, str | None]]:
        return self._db.execute(_DELIVERIES, (limit,)).fetchall()

    def oldest_closed(self, limit: int) -> list[tuple[int, Instant]]:
        return self._db.execute(_OLDEST, (limit,)).fetchall()

    def recent(self, before: int, limit: int) -> list[tuple[int, Instant, bool]]:
        """Each run's number, its start and whether it is listed, newest first."""
        return self._db.execute(_RECENT, (before, limit)).fetchall()

    def contents(self, first: int, last: int) -> tuple[list[Intent], list[Question]]:
        """Of all the runs from one number to another."""
        intents = self._column(_INTENTS, _places(first)[0], _places(last)[1])
        questions = self._column(_QUESTIONS_BETWEEN, first, last)
        return [*map(_INTENT.decode, intents)], [*map(_QUESTION.decode, questions)]

    def _entry(self, body: bytes) -> Entry:
        run = _RUN.decode(body)
        intents = [_INTENT.decode(row) for row in self._column(_INTENTS, *_places(run.number))]
        questions = [_QUESTION.decode(row) for row in self._column(_QUESTIONS, run.number)]
        return Entry(run, intents, sorted(questions, key=lambda question: question.at))

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]
