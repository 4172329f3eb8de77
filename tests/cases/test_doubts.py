"""When a person is asked about a doubt, and what they are told of it."""

import pytest

from daemon.core.records import Caller
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE

PAY = shop.action("shop") | {"params": {"item": "str", "amount": "float", "note": {"type": "str", "default": "-"}}}
PAY["json"] = PAY["json"] | {"amount": "{{ params.amount }}", "note": "{{ params.note }}"}
ACTIONS = {
    "lagging": shop.lagging(shop.action("unbounded", lookup=True)),
    "pay": PAY,
    "settle_up": PAY,
    "by_item": PAY | {"same": "item"},
    "by_amount": PAY | {"same": ["item", "amount"]},
    "asked": PAY | {"confirm": True},
    "busy": shop.action("shop") | shop.BUSY,
}


@pytest.fixture
def sim(sim):
    return sim.configure({"actions": ACTIONS, "clients": {"app": {"token": "0123456789abcdef", "allow": "*"}}})


def pay(action, amount, **more):
    return {"do": action, "with": {"item": "gas", "amount": amount} | more}


@pytest.mark.parametrize("looks", [(), ("500",) * 5])
@pytest.mark.parametrize("fault", ["lagging", "late_commit"])
def test_nobody_is_asked_what_shows_within_the_lag(sim, fault, looks):
    sim.start().faults.script("order", fault)
    sim.faults.script("lookup", *looks)
    run = sim.ask({"do": "lagging", "with": {"item": "salt"}}, wait=135)
    assert (sim.status(run), sim.phones.questions(), len(sim.shop.posts)) == ("done", [], 1)


def test_a_lag_is_no_proof_of_absence(sim):
    sim.start().faults.script("order", "timeout_before")
    sim.ask({"do": "lagging", "with": {"item": "salt"}}, wait=125)
    assert sim.questions == []
    sim.run(10)
    assert ([it.kind for it in sim.questions], len(sim.shop.posts)) == (["outcome"], 1)


@pytest.mark.parametrize(
    ("first", "second", "is_held"),
    [
        (pay("pay", 100), pay("pay", 99), True),
        (pay("pay", 100), pay("pay", 100, item=" Gas"), True),
        (pay("pay", 100), pay("settle_up", 99), True),
        (pay("pay", 100), pay("pay", 100, note="again"), False),
        (pay("pay", 100), pay("settle_up", 100, item="water"), False),
        (pay("by_item", 100), pay("by_item", 99, note="again"), True),
        (pay("by_amount", 100), pay("by_amount", 99), False),
    ],
)
def test_a_twin_of_a_doubt_is_held_and_its_question_names_the_doubt(sim, first, second, is_held):
    sim.start().faults.script("order", "timeout_after")
    doubted = sim.ask(first, wait=MINUTE)
    sim.down(1, settle=1)
    run = sim.ask(second)
    assert (sim.status(run), len(sim.shop.orders)) == (("held", 1) if is_held else ("done", 2))
    if is_held:
        assert "amount 100" in sim.questions[-1].text and doubted in sim.questions[-1].text


def test_a_schedules_next_occurrence_is_no_twin(sim):
    sim.configure({"rules": {"daily": {"when": {"every": "1h"}, "steps": [pay("pay", 100)]}}}).start()
    sim.faults.script("order", "timeout_after")
    sim.run(2 * HOUR + MINUTE)
    assert len(sim.shop.orders) >= 2


def test_a_question_that_is_open_already_is_told_of_a_new_doubt(sim):
    sim.start().faults.script("order", "timeout_after")
    sim.ask(pay("asked", 100))
    sim.ask(pay("asked", 5, item="water"))
    sim.answer("approve", wait=MINUTE)
    assert [it.text for it in sim.phones.questions() if "water" in it.text and "amount 100" in it.text]


def test_a_client_does_not_learn_what_others_have_asked_for(sim):
    sim.start().faults.script("order", "timeout_after")
    doubted = sim.ask(pay("asked", 100))
    sim.answer("approve", wait=MINUTE)
    sim.ask(pay("asked", 5, item="water"), by=Caller(role="client", name="app"))
    assert doubted in sim.questions[-1].text and "gas" not in sim.questions[-1].text


def test_a_body_that_says_busy_is_tried_again_when_it_says(sim):
    sim.start().faults.script("order", "ratelimited")
    run = sim.ask({"do": "busy", "with": {"item": "salt"}}, wait=MINUTE)
    first, second = (post[0] for post in sim.shop.posts)
    assert (sim.status(run), len(sim.shop.orders), int(second - first)) == ("done", 1, 7)


@pytest.mark.parametrize(("count_then", "feeds", "questions"), [(6, 2, []), (1, 1, ["outcome"])])
def test_only_a_count_that_has_stood_still_shows_that_nothing_happened(sim, count_then, feeds, questions):
    feeder = sim.gadget("feeder", "sensor", 6)
    lookup = {"found": "state('feeder') > before('feeder')", "visible_within": "20s"}
    sim.configure({"actions": {"feed": shop.action("shop") | {"lookup": lookup}}}).start()
    sim.faults.script("order", "timeout_after")
    sim.ask({"do": "feed", "with": {"item": "kibble"}}, wait=25)
    for _ in range(3):
        feeder.become(count_then)
        feeder.report()
        sim.run(4)
    assert (len(sim.shop.orders), [it.kind for it in sim.questions]) == (feeds, questions)
