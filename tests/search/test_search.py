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
