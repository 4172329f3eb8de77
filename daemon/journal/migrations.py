"""The journal's format, and the steps from each older format to the next.

Any change to a table or a record, other than a new field with a default, needs a new step here.
"""

import sqlite3
from collections.abc import Callable

from daemon.journal import sql

APPLICATION_ID = 0x5E771ED

# STEPS[n] turns format n + 1 into format n + 2.
STEPS: list[Callable[[sqlite3.Connection], None]] = []


def newest_format() -> int:
    return len(STEPS) + 1


def create(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        for statement in sql.CREATE:
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {newest_format()}")


def upgrade(db: sqlite3.Connection, found: int) -> None:
    """All the steps or none: a power cut leaves the old format whole."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in STEPS[found - 1 :]:
            step(db)
        db.execute(f"PRAGMA user_version = {newest_format()}")
