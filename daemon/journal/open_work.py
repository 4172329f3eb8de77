"""The rows that a start depends on: the open runs with all that belongs to them, and the marks."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlmodel import Session, col, select, text

from daemon.journal.rows import INTENTS_PER_RUN
from daemon.journal.schema import IntentRow, MarkRow, QuestionRow, RunRow


class OpenWork(NamedTuple):
    runs: Sequence[RunRow]
    intents: Sequence[IntentRow]
    questions: Sequence[QuestionRow]
    marks: Sequence[MarkRow]


def read(session: Session) -> OpenWork:
    """All by index, so a long history costs nothing."""
    is_open, first = text("open"), col(RunRow.number) * INTENTS_PER_RUN  # worded as in the index `run_open`
    intents = select(IntentRow).join(RunRow, col(IntentRow.place).between(first, first + (INTENTS_PER_RUN - 1)))
    questions = select(QuestionRow).where(col(QuestionRow.run).in_(select(RunRow.number).where(is_open)))
    return OpenWork(
        session.exec(select(RunRow).where(is_open).order_by(col(RunRow.number))).all(),
        sorted(session.exec(intents.where(is_open)), key=lambda row: row.place),
        session.exec(questions).all(),
        session.exec(select(MarkRow)).all(),
    )
