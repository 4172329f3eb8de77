import pytest

from tests.search.explore import explore
from tests.search.faults import FAULTS
from tests.search.scenarios import SCENARIOS


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_interleaving_of_a_request_and_a_trouble_breaks_a_promise(name):
    found = explore(name, requests=1, troubles=1)
    assert (found.traces, found.states > 1000) == ({}, True)


@pytest.mark.parametrize("name", ["switch", "thermostat", "garage that only toggles"])
def test_no_interleaving_of_two_requests_breaks_a_promise(name):
    assert explore(name, requests=2, troubles=0).traces == {}


@pytest.mark.parametrize("name", FAULTS)
def test_the_search_finds_a_planted_fault(name):
    planted, bounds = FAULTS[name]
    with planted():
        assert explore(*bounds, stop_at_first=True).broken


_BOOST = "asks heat 24 (for, then previous, priority 0)"
_WINDOW = "asks off (while, then previous, priority 5)"
_COLD = "('state', 'off') ('temperature', 16)"
_END_BEFORE_ITS_START = (
    "lands ((('state', 'off'), ('temperature', 16)), False); lands ((('state', 'heat'), ('temperature', 24)), False)"
)
# Beginnings from which two requests and a trouble are within reach of a test.
SITUATIONS = {
    "a level lands on a lamp that is being put out": (
        "lamp",
        "('state', 'on') ('brightness', 30); asks on 70 (while, then {'state': 'off'}, priority 0); "
        "asks on 50 (bare, then None, priority 0); lands ((('state', 'on'), ('brightness', 70)), False); "
        "by hand {'state': 'off'}",
    ),
    "one axis is proven again while the other is upset": (
        "thermostat",
        f"{_COLD}; {_BOOST}; lease over 2; {_END_BEFORE_ITS_START}; {_BOOST}; "
        "lands ((('state', 'heat'), ('temperature', 24)), False); lands ((('temperature', 16),), False)",
    ),
    "a late setpoint may fall back": (
        "thermostat",
        f"('state', 'heat') ('temperature', 21); asks 17 (while, then previous, priority 0); {_WINDOW}; "
        "lands ((('state', 'off'),), False); lands ((('temperature', 17),), False)",
    ),
    "a correction that was set aside may fall back": (
        "thermostat",
        f"{_COLD}; {_BOOST}; lease over 2; {_END_BEFORE_ITS_START}; lands ((('state', 'off'),), False); {_WINDOW}",
    ),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_nothing_breaks_a_promise_after(situation):
    name, trace = SITUATIONS[situation]
    found = explore(name, requests=2, troubles=1, after=trace)
    assert (found.traces, found.states > 20) == ({}, True)
