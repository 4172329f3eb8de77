"""Creates a journal, and takes an older one to the newest format. The daemon leaves both to a child process.

Any change to a table or a record, other than a new field with a default, needs a new format and a step here.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool
from sqlmodel import Session, SQLModel, create_engine

from daemon.journal import format2, formats, open_work, rows

# By the format that each one leads to.
STEPS: dict[int, Callable[[Session], None]] = {2: format2.step}


def create(db: sqlite3.Connection) -> None:
    with transaction(db) as session:
        SQLModel.metadata.create_all(session.connection())
        db.execute(f"PRAGMA application_id = {formats.APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {formats.NEWEST}")


def upgrade(db: sqlite3.Connection, found: int) -> None:
    """All the steps or none: a power cut leaves the old format whole, and so does work that cannot be read."""
    with transaction(db) as session:
        for format in range(found + 1, formats.NEWEST + 1):
            STEPS[format](session)
            session.flush()
        history = rows.History(db)
        history.marks()
        list(history.open_entries())
        db.execute(f"PRAGMA user_version = {formats.NEWEST}")


def upgrade_apart(db: sqlite3.Connection, found: int, target: sqlite3.Connection) -> None:
    """For a journal that cannot be written: make `target` a journal of just its open work, upgraded."""
    with transaction(db, "BEGIN") as session:
        copies = [type(row)(**row.model_dump()) for row in chain[SQLModel](*open_work.read(session))]
    create(target)
    with transaction(target) as session:
        session.add_all(copies)
    upgrade(target, found)


@contextmanager
def transaction(db: sqlite3.Connection, begin: str = "BEGIN IMMEDIATE") -> Iterator[Session]:
    """Raises sqlite3's own errors, since SQLAlchemy's would quote the records."""
    engine = create_engine("sqlite://", creator=lambda: db, poolclass=StaticPool)
    try:
        with Session(engine) as session, session.begin():
            session.connection().exec_driver_sql(begin)
            yield session
    except DBAPIError as error:
        raise error.orig or error from None
