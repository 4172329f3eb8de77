"""A provider's reference that was lost with the reply."""

import pytest

from devices.contract import Refused
from tests.sim import shop
from tests.sim.sim import ANA, MINUTE

STEPS = [
    {"do": "order", "with": {"item": "salt"}, "as": "order"},
    {"notify": "ana", "text": "Your order is {{ order.reference }}"},
]


@pytest.fixture
def run(sim):
    actions = {"order": shop.action("shop", undo="cancel"), "cancel": shop.CANCEL}
    sim.configure({"actions": actions, "rules": {"buy": {"steps": STEPS}}}).start()
    sim.faults.script("order", "timeout_after")
    run = sim.request({"rule": "buy"})
    sim.run(MINUTE)
    return run


def answer(sim, word, reference):
    sim.call(lambda: sim.app.questions.answer(ANA, sim.questions[0].id, word, reference))
    sim.run(MINUTE)


def test_it_is_unknown_to_later_steps_and_to_an_undo(sim, run):
    sim.answer("happened", wait=MINUTE)
    assert (sim.phones.texts("None"), sim.view(run).steps[1].status) == ([], "failed")
    with pytest.raises(Refused, match="reference"):
        sim.control("undo", run)
    assert len(sim.shop.posts) == 1


def test_a_person_can_supply_it(sim, run):
    with pytest.raises(Refused, match="only with the answer `happened`"):
        answer(sim, "retry", "o1")
    answer(sim, "happened", "o1")
    sim.control("undo", run)
    sim.answer("approve")
    assert (sim.phones.texts("Your order"), sim.shop.orders[0].cancelled) == (["Your order is o1"], 1)
