"""Every released journal format opens whole, and its work is finished.

`python -m tests.test_old_journals` writes the sample of a new format. The samples of earlier ones never change.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from daemon.journal import formats, migrations
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE, Sim

SAMPLES = Path(__file__).parent / "journals"
RULES = """
    [rules.porch]
    while = "between('08:00', '23:00')"
    steps = [{ set = "lamp", to = 60 }]
    [rules.hourly]
    when = [{ every = "1h" }, { state = "lamp", attr = "brightness" }, { is = "state('valve') == 'on'", for = "9h" }]
    steps = [{ wait = "1s" }]
"""


def furnish(sim):
    sim.gadget("valve", max_on="2h"), sim.gadget("lamp", "light"), sim.gadget("door", "lock")
    return sim.configure({"actions": {"order": shop.action("shop", bound=True, limit="9/1d")}}).configure(RULES)


def write_sample():
    with Sim() as sim:
        furnish(sim).start(MINUTE).down(1, settle=MINUTE)
        sim.gadgets["lamp"].become({"brightness": 5})
        sim.ask({"add_event": "Pellets", "calendar": "family", "start": "2027-03-01"}, key="once")
        sim.ask({"set": "valve", "to": "on", "for": "30m"}, {"wait": "20m"}, {"notify": "ana", "text": "Watered"})
        sim.ask({"notify": "ana", "text": "More?", "choices": ["Yes", "No"]})
        sim.ask({"set": "door", "to": "unlocked"})
        sim.faults.script("order", "timeout_before")
        sim.ask({"do": "order", "with": {"item": "pellets"}}, wait=20)
        sim.control("pause", "hourly", 24 * HOUR)
        with closing(sqlite3.connect(":memory:")) as db:
            db.deserialize(sim.store.backup())
            (SAMPLES / f"{formats.NEWEST}.sql").write_text("\n".join(db.iterdump()) + "\n")


@pytest.mark.parametrize("format", range(1, formats.NEWEST + 1))
def test_a_journal_of_each_format_opens_and_its_work_is_finished(format):
    with Sim() as sim, closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript((SAMPLES / f"{format}.sql").read_text())
        migrations.upgrade(db, format)
        sim.store.load(db.serialize())
        furnish(sim).gadgets["valve"].become("ON")
        sim.gadgets["lamp"].become({"state": "ON", "brightness": 5})
        sim.run(3 * MINUTE)
        sim.start(30)
        assert sorted(question.kind for question in sim.questions) == ["choice", "permission"]
        sim.run(HOUR)
        first = sim.ask({"add_event": "Pellets", "calendar": "family", "start": "2027-03-01"}, key="once")
        assert (sim.status(first), sim.diary.writes) == ("done", [])
        assert (sim.gadgets["valve"].words, sim.gadgets["lamp"].sent) == (["OFF"], [])
        assert (len(sim.shop.orders), sim.phones.texts("Watered")) == (1, ["Watered"])


if __name__ == "__main__":
    write_sample()
