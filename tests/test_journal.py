import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from daemon.core.records import Caller, Run
from daemon.journal import migrations, schema, sql
from daemon.journal.disk import Disk, JournalError
from daemon.journal.ledger import Ledger
from tests.support.daemon import Daemon
from tests.support.servers import wait_for


def run(number, **more):
    return Run(number=number, id=f"{number}-x", at=1e9, by=Caller(role="owner", name="o"), steps=(), **more)


async def fill(folder, count=300):
    with closing(Disk(folder)) as disk:
        ledger = Ledger(disk, asyncio.get_running_loop().call_soon)
        ledger.write(*(run(number + 1, cause="x" * 200) for number in range(count)))
        await ledger.committed()
    return folder / "journal.db"


async def test_what_is_written_between_two_awaits_shares_one_commit(tmp_path):
    with closing(Disk(tmp_path)) as disk:
        ledger = Ledger(disk, asyncio.get_running_loop().call_soon)
        for number in range(1, 101):
            ledger.write(run(number, open=number == 7))
        assert disk.history.last_number() == 0
        await ledger.committed()
        assert (ledger.commits, disk.history.last_number(), list(ledger.entries)) == (1, 100, [7])


@pytest.mark.parametrize(
    "damage", [lambda raw: b"", lambda raw: raw[: len(raw) // 2], lambda raw: b"not a database" * 99]
)
async def test_a_damaged_journal_is_named_and_left_as_it_is(tmp_path, damage):
    journal = await fill(tmp_path / "state")
    journal.write_bytes(damaged := damage(journal.read_bytes()))
    daemon = Daemon(tmp_path)
    daemon.launch()
    try:
        wait_for(lambda: daemon.health() == 503 and "settled restore" in daemon.log)
        assert daemon.call("POST", "/v1/runs", {"steps": [{"wait": "1s"}]}).status_code == 503
        assert (daemon.stop(), journal.read_bytes()) == (0, damaged)
    finally:
        daemon.__exit__()


async def test_a_newer_or_foreign_journal_is_refused(tmp_path):
    journal = await fill(tmp_path)
    for pragma, cause in (("user_version = 99", "format 99"), ("application_id = 1", "not a settled journal")):
        with closing(sqlite3.connect(journal)) as db:
            db.execute(f"PRAGMA {pragma}")
        with pytest.raises(JournalError, match=cause):
            Disk(tmp_path)


@pytest.mark.parametrize(
    "query", [sql.OPEN_RUNS, sql.BY_KEY, sql.CLIENT_PAGE, sql.INTENTS, sql.QUESTIONS, sql.DROP_KEYS]
)
def test_starting_and_looking_up_do_not_read_the_whole_history(query):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrations.create(db)
        [(*_, plan)] = db.execute(f"EXPLAIN QUERY PLAN {query}", [1] * query.count("?")).fetchall()
    assert "USING" in plan


def test_the_compiled_sql_is_that_of_the_schema():
    assert Path(sql.__file__).read_text() == schema.compiled(), "run `make sql`"
