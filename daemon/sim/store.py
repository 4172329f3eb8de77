"""The journal's real tables in memory, behind commits that lag, fail or vanish in a crash."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import cache

from daemon.core.marks import Restored
from daemon.journal import migrations, rows
from daemon.journal.ledger import Done, WriteFailed
from daemon.sim.world import World


@cache
def _empty_journal() -> bytes:
    db = sqlite3.connect(":memory:", isolation_level=None)
    migrations.create(db)
    return db.serialize()


class Store:
    def __init__(self, world: World) -> None:
        self.lag, self.full = 0.002, False
        self.commits = self.rows = 0
        self.on_commit: Callable[[rows.Batch], None] | None = None
        self._faults = world.faults
        self._db = sqlite3.connect(":memory:", isolation_level=None)
        self._db.deserialize(_empty_journal())
        self.history = rows.History(self._db)

    def commit(self, batch: rows.Batch, done: Done) -> None:
        lag = self._faults.dice("lag").uniform(0.5, 8) if self._faults.draw("disk") else self.lag
        asyncio.get_running_loop().call_later(lag, self._finish, batch, done)

    def backup(self) -> bytes:
        return self._db.serialize()

    def load(self, journal: bytes) -> None:
        self._db.deserialize(journal)

    def restore(self, backup: bytes) -> None:
        """With the mark that every real backup bears."""
        self.load(backup)
        self.apply(rows.Batch(marks={(Restored.__name__, Restored().key): Restored()}))

    def apply(self, batch: rows.Batch) -> None:
        rows.apply(self._db, batch)

    def _finish(self, batch: rows.Batch, done: Done) -> None:
        if self.full:
            done(WriteFailed("database or disk is full", fatal=False))
            return
        self._faults.crash_point("before_commit")
        self.apply(batch)
        self.commits += 1
        self.rows += len(batch)
        if self.on_commit:
            self.on_commit(batch)
        self._faults.crash_point("after_commit")
        done(None)
