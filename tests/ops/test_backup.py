import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from daemon.journal import backup
from daemon.journal.disk import Disk, JournalError
from tests.support.daemon import Daemon
from tests.support.ntfy import ANA, NtfyServer, Phone
from tests.support.servers import wait_for

WAIT = {"wait": "1h"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def state(tmp_path):
    Disk(tmp_path / "state").close()
    backup.back_up(tmp_path / "state", tmp_path / "copy.db")
    return tmp_path / "state"


@pytest.mark.parametrize("by_hand", [False, True])
def test_case_9_a_restored_backup_repeats_nothing(tmp_path, house, peer, shop, order, by_hand):
    with NtfyServer(tmp_path) as ntfy:
        config = house + order() + f'[channels.phones]\ndriver = "ntfy"\nurl = "{ntfy.url}"\n'
        with Daemon(tmp_path, config, ana=f'reach = {{ phones = "{ANA}" }}') as daemon:
            phone, copy = Phone(ntfy.url), tmp_path / "copy.db"
            unlock = daemon.ask({"set": "door", "to": "unlocked"})
            asked = wait_for(phone.messages)[0]
            ordering = daemon.ask({"do": "order"})
            watering = daemon.until(daemon.ask({"set": "valve", "to": "on", "for": "1h"}), "done")
            assert daemon.cli("backup", copy).returncode == 0

            phone.tap("Yes, unlock it", asked)  # ntfy keeps this tap, and the restored daemon reads it again
            daemon.until(unlock, "done")
            daemon.answer(ordering, "approve").raise_for_status()
            daemon.until(ordering, "done")
            daemon.until(daemon.ask({"set": "door", "to": "locked"}), "done")
            daemon.stop()
            if by_hand:
                shutil.rmtree(daemon.state_dir)
                daemon.state_dir.mkdir()
                shutil.copy(copy, daemon.state_dir / "journal.db")
            else:
                assert daemon.cli("restore", copy).returncode == 0
            daemon.start()

            question = daemon.question()
            assert (question["kind"], question["run"]) == ("outcome", ordering["id"])
            assert daemon.get(f"/v1/runs/{ordering['id']}")["status"] == "in_doubt"
            assert daemon.answer(unlock, "approve").status_code in (404, 409)
            wait_for(lambda: any("lost its latest records" in each["message"] for each in phone.messages()))
            wait_for(lambda: daemon.get(f"/v1/runs/{watering['id']}")["steps"][0]["end"]["status"] == "done")
            assert peer.payloads("house/valve/set") == [{"state": "ON"}, {"state": "OFF"}]
            assert peer.payloads("house/door/set") == [{"state": "UNLOCK"}, {"state": "LOCK"}]
            assert len(shop.posts) == 1


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 3], lambda _: b"", lambda _: b"junk" * 5000])
def test_case_8_a_damaged_journal_is_kept_until_a_backup_replaces_it(tmp_path, damage):
    with Daemon(tmp_path) as daemon:
        run, copy, journal = daemon.ask(WAIT), tmp_path / "copy.db", daemon.state_dir / "journal.db"
        daemon.cli("backup", copy)
        daemon.stop()
        journal.write_bytes(damaged := damage(journal.read_bytes()))

        daemon.launch()
        wait_for(lambda: daemon.health() == 503 and "settled restore" in daemon.log)
        assert daemon.stop() == 0
        assert daemon.cli("backup", copy, "--replace").returncode == 1  # the good copy stays
        assert daemon.cli("restore", copy).returncode == 0
        assert [path.read_bytes() for path in daemon.state_dir.glob("journal.db.before-*[0-9]")] == [damaged]
        assert daemon.start().get(f"/v1/runs/{run['id']}")["id"] == run["id"]


def test_a_backup_under_load_holds_every_acknowledged_run_whole(tmp_path):
    with Daemon(tmp_path) as daemon:
        runs, enough = [], threading.Event()

        def load():
            while not enough.is_set():
                runs.append(daemon.ask(WAIT))

        (thread := threading.Thread(target=load)).start()
        try:
            for round in range(1, 6):
                wait_for(lambda round=round: len(runs) > 10 * round)
                acknowledged, copy = len(runs), tmp_path / f"copy{round}.db"
                assert backup.back_up(daemon.state_dir, copy).open_runs >= acknowledged
                with closing(sqlite3.connect(copy)) as db:
                    assert db.execute("SELECT (SELECT count(*) FROM run) = count(*) FROM intent").fetchone() == (1,)
        finally:
            enough.set()
            thread.join()
        assert daemon.get("/health")["status"] == "ok"
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.glob("copy5*")] == [("copy5.db", 0o600)]


def test_after_a_crash_the_write_ahead_log_is_backed_up_and_then_kept_apart(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.cli("backup", tmp_path / "early.db")
        daemon.ask(WAIT)
        daemon.kill()
        assert backup.back_up(daemon.state_dir, tmp_path / "late.db").open_runs == 1
        _, kept = backup.restore(daemon.state_dir, tmp_path / "early.db")
        assert backup.verify(kept).open_runs == 1
        assert daemon.start().get("/v1/runs") == []


def test_the_commands_overwrite_nothing_unasked(tmp_path):
    with Daemon(tmp_path) as daemon:
        copy = tmp_path / "copy.db"
        assert daemon.cli("backup", copy, "--dry-run").returncode == 0 and not copy.exists()
        copy.write_text("mine")
        assert "--replace" in daemon.cli("backup", copy).stderr and copy.read_text() == "mine"
        assert "inside the state folder" in daemon.cli("backup", daemon.state_dir / "journal.db", "--replace").stderr
        assert daemon.cli("backup", copy, "--replace").returncode == 0
        assert "is sound" in daemon.cli("restore", copy, "--dry-run").stdout
        refused = daemon.cli("restore", copy)
        assert refused.returncode == 1 and "settled is running" in refused.stderr
        assert not list(daemon.state_dir.glob("journal.db.*"))


def edit(statement):
    def spoil(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "No such file"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("some notes\n" * 100), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "not a sound journal"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "not a sound journal"),
        (edit("PRAGMA application_id = 7"), "not a settled journal"),
        (edit("PRAGMA user_version = 999"), "newer settled"),
        (edit("INSERT INTO mark VALUES ('Pause', 'valve', x'7b')"), "not a sound journal"),
    ],
)
def test_a_bad_backup_changes_nothing(tmp_path, state, spoil, message):
    spoil(tmp_path / "copy.db")
    before = contents(state)
    with pytest.raises(JournalError, match=message):
        backup.restore(state, tmp_path / "copy.db")
    assert contents(state) == before


def test_a_restore_that_is_cut_short_leaves_a_journal_that_is_refused(tmp_path, state, monkeypatch):
    replace = Path.replace

    def cut_at_the_last_step(path, target):
        if path.suffix == ".restored":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut_at_the_last_step)
        backup.restore(state, tmp_path / "copy.db")
    with pytest.raises(JournalError, match="settled restore"):
        Disk(state)
    backup.restore(state, tmp_path / "copy.db")
    Disk(state).close()
    assert len(list(state.glob("*.before-*[0-9+]"))) == 2


def test_a_new_machine_needs_no_old_journal(tmp_path, state):
    _, kept = backup.restore(tmp_path / "new", tmp_path / "copy.db")
    assert kept is None and list(contents(tmp_path / "new")) == ["journal.db"]
