"""A read can be repeated until its result will do."""

from itertools import pairwise

import pytest

from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE

COUNT = {
    "driver": "http",
    "method": "GET",
    "url": "http://shop/orders?reference=x",
    "contract": "read",
    "result": "response.json.orders | length",
}


def start(sim, **step):
    steps = [
        {"do": "count", "until": "result > 0", "wait": "20m", "as": "n", **step},
        {"notify": "ana", "text": "{{ n }}!"},
    ]
    sim.configure({"actions": {"count": COUNT, "order": shop.action("shop")}, "rules": {"r": {"steps": steps}}})
    return sim.start().request({"rule": "r"})


@pytest.mark.parametrize("step", [{}, {"optional": True}, {"until": "n > 0"}])
def test_the_run_goes_on_with_the_first_result_that_will_do(sim, step):
    run = start(sim, **step)
    sim.run(5 * MINUTE)
    sim.down(MINUTE, settle=10 * MINUTE)
    assert (sim.status(run), sim.phones.texts()) == ("running", [])
    sim.shop.orders.append(shop.Order("o0", "shop", "other", "x", sim.now, 0))
    sim.run(31)
    assert (sim.status(run), sim.phones.texts()) == ("done", ["1!"])


def test_it_is_read_at_the_stated_pace_and_given_up_in_time(sim):
    run = start(sim, every="10s", wait="1m")
    sim.run(HOUR)
    [step, _] = sim.view(run).steps
    assert [round((b.at - a.at).total_seconds()) for a, b in pairwise(step.attempts)] == [10] * 5
    assert (step.status, "result > 0 was false" in step.note) == ("expired", True)


def test_nothing_but_a_read_is_repeated(sim):
    with pytest.raises(Exception, match='only an action with contract = "read"'):
        start(sim, **{"do": "order", "with": {"item": "salt"}})
