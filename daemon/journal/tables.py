"""The schema. A row's `body` is its record as JSON; the other columns exist to find rows by."""

from sqlalchemy import Index, text
from sqlmodel import Field, SQLModel


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = (
        Index("run_open", "number", sqlite_where=text("open")),
        Index("run_client", "client", sqlite_where=text("client IS NOT NULL")),
    )

    number: int = Field(primary_key=True)
    at: float
    open: bool
    listed: bool  # false for the daemon's own messages and notes
    client: str | None
    delivery: str | None
    body: bytes


class KeyRow(SQLModel, table=True):
    __tablename__ = "key"

    key: str = Field(primary_key=True)
    run: int = Field(index=True)


class IntentRow(SQLModel, table=True):
    __tablename__ = "intent"

    place: int = Field(primary_key=True)  # the run's number and the intent's index, as one rowid
    body: bytes


class QuestionRow(SQLModel, table=True):
    __tablename__ = "question"

    run: int = Field(primary_key=True)
    id: str = Field(primary_key=True)
    body: bytes


class MarkRow(SQLModel, table=True):
    __tablename__ = "mark"

    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    body: bytes
