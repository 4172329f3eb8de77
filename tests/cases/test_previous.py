"""What a goal goes back to is worked out when it first goes out, from ends that really exist."""

import pytest

from tests.cases.props import holding, turn
from tests.sim.sim import HOUR, MINUTE

HEATING = {"state": "heat", "temperature": 21}
ASKS = {"confirm": {"expires": "30m"}}


def guarded(sim, name, kind, state):
    """Nothing but its safe state is sent until the sensor "free" says yes."""
    sim.gadget("free", "sensor", "no")
    return sim.gadget(name, kind, state, guard="state('free') == 'yes'")


@pytest.mark.parametrize("fate", ["denied", "unanswered", "cancelled"])
@pytest.mark.parametrize("decided_after", [MINUTE, 20 * MINUTE])
def test_a_request_that_was_not_approved_lends_nothing_to_another(sim, fate, decided_after):
    thermostat = sim.gadget("thermostat", "climate", HEATING)
    run = sim.start().ask({"set": "thermostat", "to": 15, "for": "1h", "then": 30, **ASKS})
    sim.ask({"set": "thermostat", "to": 23, "for": "10m"}, wait=decided_after)
    if fate == "denied":
        sim.answer("deny")
    elif fate == "cancelled":
        sim.control("cancel", run)
    sim.run(2 * HOUR)
    assert [state["temperature"] for _, state in thermostat.past] == [21, 23, 21]


def test_a_denied_timed_on_does_not_switch_off_what_is_on(sim):
    pump = sim.gadget("pump", state="ON")
    sim.start().ask({"set": "pump", "to": "on", "for": "5m", **ASKS})
    sim.ask({"set": "pump", "to": "off", "for": "1m"})
    sim.answer("deny", wait=HOUR)
    assert pump.words == ["OFF", "ON"]


@pytest.mark.parametrize(("length", "then"), [("1h", "previous"), ("10m", "previous"), ("10m", "on")])
def test_no_end_switches_on_what_max_on_switched_off(sim, length, then):
    fan = sim.gadget("fan", "fan", {"state": "OFF", "percentage": 30}, max_on="20m")
    turn(sim.start(), fan, "ON", wait=15 * MINUTE)
    sim.ask({"set": "fan", "to": 100, "for": length, "then": then}, wait=6 * MINUTE)
    assert fan.word == "OFF"
    since = len(fan.changes)
    sim.run(2 * HOUR)
    assert [change.state for change in fan.changes[since:] if change.state["state"] == "ON"] == []


@pytest.mark.parametrize("then", [{}, {"then": 30}])
def test_a_start_that_never_went_out_has_no_end(sim, then):
    thermostat = guarded(sim, "thermostat", "climate", HEATING)
    sim.start().ask({"set": "thermostat", "to": 24, "for": "10m", **then})
    turn(sim, thermostat, {"temperature": 19}, wait=HOUR)
    turn(sim, sim.gadgets["free"], "yes")
    assert thermostat.sent == []


def test_a_start_that_never_went_out_still_ends_in_the_safe_state(sim):
    heater = guarded(sim, "heater", "switch", "ON")
    sim.start().ask({"set": "heater", "to": "on", "for": "10m"}, wait=2 * HOUR)
    assert heater.words == ["OFF"]


@pytest.mark.parametrize("asks", [{}, ASKS], ids=["guard", "question"])
def test_previous_is_as_of_the_first_command(sim, asks):
    thermostat = guarded(sim, "thermostat", "climate", HEATING)
    run = sim.start().ask({"set": "thermostat", "to": 24, "for": "10m", **asks})
    end = sim.view(run).steps[0].end
    assert end is None or "21" not in end.text
    turn(sim, thermostat, {"temperature": 19})
    sim.gadgets["free"].become("yes")
    if asks:
        sim.answer("approve")
    sim.run(HOUR)
    assert [state["temperature"] for _, state in thermostat.past] == [21, 19, 24, 19]


def test_a_while_goes_back_to_what_a_timed_goal_owed(sim):
    blind = sim.gadget("blind", "cover", {"state": "OPEN", "position": 80}, **{"class": "blind"})
    sunny = holding(sim, "shade", {"set": "blind", "to": 30})
    sim.start().ask({"set": "blind", "to": "closed", "for": "10m"}, wait=MINUTE)
    turn(sim, sunny, "yes", wait=HOUR)
    turn(sim, sunny, "no")
    assert [state["position"] for _, state in blind.past] == [80, 0, 30, 80]
