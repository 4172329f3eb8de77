"""What a run's status claims, and who may take a run further."""

import pytest

from daemon.core.records import Caller
from daemon.views.house import catalog
from devices.contract import Refused
from tests.cases.props import ORDER
from tests.sim import shop
from tests.sim.sim import ANA, HOUR, MINUTE

CLIENT = Caller(role="client", name="assistant")


@pytest.fixture(autouse=True)
def house(sim):
    order = shop.action("shop", undo="cancel")
    sim.configure({"actions": {"order": order, "cancel": shop.CANCEL | {"confirm": False}}}).configure("""
        clients.assistant = { token = "0123456789abcdef", allow = ["order", "later"] }
        rules.later.steps = [{ wait = "5m" }, { set = "door", to = "unlocked", confirm = false }]
    """)
    sim.gadget("door", "lock")


def test_a_run_is_not_done_because_another_message_of_its_step_found_a_way(sim):
    sim.configure("""
        channels.other.driver = "ntfy"
        people.second.reach = { phones = "second", other = "second" }
    """).start().phones.broken["phones"] = "revoked"
    run = sim.ask({"notify": ["ana", "second"], "text": "hello"}, ORDER, wait=MINUTE)
    assert (sim.status(run), sim.shop.orders) == ("failed", [])


@pytest.mark.parametrize(("fault", "status"), [(None, "undone"), ("401", "partial"), ("did_nothing", "partial")])
def test_a_run_is_undone_only_once_its_order_is(sim, fault, status):
    sim.gadget("lamp")
    if fault == "did_nothing":
        del sim.tables["actions"]["cancel"]["success"]
    run = sim.start().ask(ORDER, {"set": "lamp", "to": "on"})
    sim.faults.script("cancel", fault)
    sim.control("undo", run)
    sim.answer("approve", wait=MINUTE)
    assert (sim.status(run), sim.shop.orders[0].cancelled) == (status, status == "undone")


def test_a_client_cannot_resume_what_a_person_denied(sim):
    sim.start().faults.script("order", "timeout_after")
    sim.ask(ORDER, by=CLIENT, wait=MINUTE)
    twin = sim.ask(ORDER, by=CLIENT)
    sim.answer("deny", question=sim.questions[1])
    sim.answer("happened")
    with pytest.raises(Refused, match="only a person"):
        sim.control("resume", twin, by=CLIENT)
    assert len(sim.shop.orders) == 1


@pytest.mark.parametrize(
    ("meanwhile", "refusal"),
    [("nothing", None), ("a person", "only a person"), ("a pause", "paused"), ("an edit", "may not")],
)
def test_a_client_resumes_only_what_it_stopped_and_may_still_ask_for(sim, meanwhile, refusal):
    run = sim.start().request({"rule": "later"}, CLIENT)
    sim.control("cancel", run, by=ANA if meanwhile == "a person" else CLIENT)
    if meanwhile == "a pause":
        sim.control("pause", "later", None)
    elif meanwhile == "an edit":
        sim.configure("clients.assistant.allow = []").down(1, settle=1)
    if refusal:
        with pytest.raises(Refused, match=refusal):
            sim.control("resume", run, by=CLIENT)
    else:
        sim.control("resume", run, by=CLIENT)
    sim.run(HOUR)
    assert sim.gadgets["door"].words == ["UNLOCK"] * (refusal is None)


def test_a_client_that_has_lost_its_leave_does_not_unlock_by_a_run_under_way(sim):
    sim.start().request({"rule": "later"}, CLIENT)
    sim.configure("clients.assistant.allow = []").down(1, settle=HOUR)
    assert sim.gadgets["door"].sent == []


def test_a_run_that_a_restore_stopped_asks_before_it_buys_again(sim):
    run = sim.start().ask({"wait": "5m"}, ORDER)
    backup = sim.store.backup()
    sim.run(HOUR)
    sim.kill()
    sim.store.restore(backup)
    sim.down(MINUTE, settle=1)
    sim.control("resume", run)
    sim.run(HOUR)
    assert (len(sim.shop.orders), len(sim.questions)) == (1, 1)


def test_one_caller_cannot_use_up_the_questions_of_the_others(sim):
    sim.start()
    with pytest.raises(Refused, match="waiting for a person"):
        for _ in range(101):
            sim.request({"steps": [{"wait": "1s", "confirm": True}]}, CLIENT)
    assert sim.status(sim.ask({"set": "door", "to": "unlocked"})) == "held"


def test_a_request_that_was_turned_away_once_is_still_held_for_its_twin(sim):
    sim.start().faults.script("order", "429")
    sim.ask(ORDER, wait=0.1)
    sim.faults.script("order", "500_after")
    sim.ask(ORDER, wait=MINUTE)
    assert len(sim.shop.orders) == 1


def test_a_calendar_that_can_only_be_read_is_not_offered(sim):
    sim.configure({"calendars": {"bins": {"driver": "ics", "url": "http://127.0.0.1:9/bins.ics"}}}).start()
    assert catalog(sim.app, ANA).calendars == ["family"]
