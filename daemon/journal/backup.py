"""Copies of the journal: taken while the daemon runs, and put back only while it does not."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from sqlmodel import col, func, select

from daemon.core.marks import Restored
from daemon.core.time import Boot
from daemon.journal import formats, migrations
from daemon.journal.disk import FILE_NAME, JournalError, install, lock
from daemon.journal.schema import MarkRow, RunRow


class Contents(Struct, frozen=True):
    last_run: int
    open_runs: int
    last_alive: float | None  # wall time


def back_up(folder: Path, target: Path) -> Contents:
    if target.resolve().is_relative_to(folder.resolve()):
        raise JournalError(f"{target} is inside the state folder; keep a backup elsewhere, best on another disk")
    return snapshot(folder, target)


def snapshot(folder: Path, target: Path) -> Contents:
    with _explained(f"cannot back up to {target}"):
        return _write_copy(folder / FILE_NAME, target)


def verify(backup: Path) -> Contents:
    with _explained(f"cannot restore {backup}"), closing(sqlite3.connect("", isolation_level=None)) as scratch:
        return _copy(backup, scratch)


def restore(folder: Path, backup: Path) -> tuple[Contents, Path | None]:
    """Also returns where the old journal now is. That is never opened, so it may be damaged."""
    journal, ready = folder / FILE_NAME, folder / f"{FILE_NAME}.restored"
    try:
        descriptor = lock(folder)
    except JournalError as error:
        raise JournalError(f"nothing was restored: {error}") from None
    try:
        with _explained(f"cannot restore {backup}"):
            contents = _write_copy(backup, ready)
            owner = os.fstat(descriptor)
            if ready.stat().st_uid != owner.st_uid:
                os.chown(ready, owner.st_uid, owner.st_gid, follow_symlinks=False)
            kept = _set_aside(journal)
            os.fsync(descriptor)
            ready.replace(journal)
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
    return contents, kept


def _set_aside(journal: Path) -> Path | None:
    """The daemon refuses an empty file, so after a power cut here it starts neither afresh nor from a mixture."""
    name = f"{journal}.before-{time.strftime('%Y%m%d-%H%M%S')}"
    while any(os.path.lexists(name + suffix) for suffix in ("", "-wal")):
        name += "+"
    parts = [suffix for suffix in ("", "-wal") if os.path.exists(f"{journal}{suffix}")]
    for suffix in parts:
        os.link(f"{journal}{suffix}", name + suffix)
    install(journal, lambda _: None)
    for suffix in ("-wal", "-shm"):
        Path(f"{journal}{suffix}").unlink(missing_ok=True)
    return Path(name + parts[0]) if parts else None


def _write_copy(source: Path, target: Path) -> Contents:
    found: list[Contents] = []
    install(target, lambda db: found.append(_copy(source, db)))
    return found[0]


def _copy(source: Path, db: sqlite3.Connection) -> Contents:
    """One snapshot, checked. Each copy bears the mark, so it is distrusted even if it is put back by hand."""
    with source.open("rb") as file:  # SQLite would not say why it cannot be read
        if not file.read(1):
            raise sqlite3.DatabaseError(f"{source} is empty")
    # Read-only, so that this never checkpoints. As root, SQLite gives its side files to the journal's owner.
    with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as original:
        original.backup(db)
    db.execute("PRAGMA journal_mode = DELETE")  # a single file
    if db.execute("PRAGMA application_id").fetchone()[0] != formats.APPLICATION_ID:
        raise sqlite3.DatabaseError(f"{source} is not a settled journal")
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(" ".join(verdict.split()))
    if (found := db.execute("PRAGMA user_version").fetchone()[0]) > formats.NEWEST:
        raise JournalError(f"{source} was written by a newer settled (format {found}); install that one first")
    migrations.upgrade(db, found)
    mark = Restored()
    with migrations.transaction(db) as session:
        session.merge(MarkRow(kind=Restored.__name__, key=mark.key, body=msgspec.json.encode(mark)))
        last_run = session.exec(select(func.max(RunRow.number))).one() or 0
        open_runs = session.exec(select(func.count()).where(col(RunRow.open))).one()
        boots = session.exec(select(MarkRow.body).where(MarkRow.kind == Boot.__name__)).all()
    newest = max((msgspec.json.decode(it, type=Boot) for it in boots), key=lambda boot: boot.number, default=None)
    return Contents(last_run, open_runs, newest.alive + newest.offset if newest else None)


@contextmanager
def _explained(task: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "use sudo" if isinstance(error, PermissionError) else "check the path"
        raise JournalError(f"{task}: {error.filename}: {error.strerror}; {advice}") from None
    except sqlite3.OperationalError as error:
        raise JournalError(f"{task}: {error}; check that the disk is writable and has room") from None
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise JournalError(f"{task}: the source is not a sound journal ({error}); use an earlier backup") from None
