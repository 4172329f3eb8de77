"""The journal's format, and the steps from each older format to the next.

A change to a table or to a record's fields needs a new step here, and a sample journal of the old
format under tests/journals/.
"""

import sqlite3
from collections.abc import Callable

from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from daemon.journal.tables import RunRow

APPLICATION_ID = 0x5E771ED

# STEPS[n] turns format n + 1 into format n + 2.
STEPS: list[Callable[[sqlite3.Connection], None]] = []


def newest_format() -> int:
    return len(STEPS) + 1


def create(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        for table in RunRow.metadata.sorted_tables:
            db.execute(str(CreateTable(table).compile(dialect=sqlite.dialect())))
            for index in table.indexes:
                db.execute(str(CreateIndex(index).compile(dialect=sqlite.dialect())))
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {newest_format()}")


def upgrade(db: sqlite3.Connection, found: int) -> None:
    """All the steps or none: a power cut leaves the old format whole."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in STEPS[found - 1 :]:
            step(db)
        db.execute(f"PRAGMA user_version = {newest_format()}")
