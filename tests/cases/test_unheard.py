"""What a device did while nobody could hear it: no older reading stands in for it."""

from contextlib import suppress

import pytest

from devices.contract import Refused
from tests.cases.props import holding, mute, turn
from tests.sim.sim import DAY, HOUR, MINUTE

HEATING = {"state": "heat", "temperature": 21}


def restart(sim, _gadget):
    sim.down(10 * MINUTE)


def two_restarts(sim, _gadget):
    sim.down(40, settle=0.001)
    sim.down(0.5)


def reboot_with_no_clock(sim, _gadget):
    sim.down(40, error=-7 * DAY, sync_after=HOUR)


def broker_outage(sim, _gadget):
    sim.broker.stop()
    sim.world.later(400, sim.broker.start)


def absence(sim, gadget):
    sim.broker.stop()  # so not even its will is heard
    gadget.go_offline()
    sim.world.later(1, sim.broker.start)
    sim.world.later(400, gadget.come_back)


@pytest.mark.parametrize("gap", [restart, two_restarts, broker_outage, absence])
@pytest.mark.parametrize("has_will", [False, True])
@pytest.mark.parametrize("length", [{"for": "1m"}, {}], ids=["for", "max_on"])
def test_an_off_from_before_an_unheard_start_does_not_pay_its_end(sim, gap, has_will, length):
    heater = sim.gadget("heater", has_will=has_will, silent_when_same=has_will, max_on="20m")
    sim.start().faults.script("report", "lost")
    sim.ask({"set": "heater", "to": "on", **length}, wait=0.1)
    sim.faults.script("command", "lost")
    gap(sim, heater)
    sim.run(5 * MINUTE + (10 * MINUTE if length else 30 * MINUTE))
    assert [state["state"] for _, state in heater.past] == ["OFF", "ON", "OFF"]


@pytest.mark.parametrize("gap", [lambda sim, _: sim.down(40), two_restarts, reboot_with_no_clock])
@pytest.mark.parametrize("report", [None, "lost"])
@pytest.mark.parametrize("retains", [False, True])
def test_a_start_that_lands_after_its_end_and_a_restart_is_taken_back(sim, gap, report, retains):
    valve = sim.gadget("valve", retains=retains)
    sim.faults.script("command", 160)
    sim.start().ask({"set": "valve", "to": "on", "for": "30s"}, wait=20)
    gap(sim, valve)
    sim.run(20)
    assert valve.word == "OFF"
    sim.down(5, settle=10)
    sim.faults.script("report", report)
    sim.run(10 * MINUTE)
    assert [state["state"] for _, state in valve.past] == ["OFF", "ON", "OFF", "ON", "OFF"]


@pytest.mark.parametrize("outage", [0.5, DAY])
def test_an_on_from_before_an_unheard_end_does_not_prove_the_next_start(sim, outage):
    heater = sim.gadget("heater", has_will=True, silent_when_same=True)
    sim.start().ask({"set": "heater", "to": "on", "for": "1m"}, wait=59)
    sim.faults.script("report", "lost")
    sim.run(1.2)
    sim.faults.script("command", *["lost"] * 9)
    sim.down(outage, settle=0.001)
    run = sim.ask({"set": "heater", "to": "on", "for": "1h"}, wait=2)
    assert (heater.word, sim.view(run).steps[0].evidence) == ("OFF", None)


@pytest.mark.parametrize(("was", "became"), [("ON", "OFF"), ("OFF", "ON")])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_retained_state_that_missed_a_change_proves_nothing(sim, was, became, restarts):
    valve = sim.gadget("valve", state=was, has_will=True)
    sim.start().broker.stop()
    turn(sim, valve, became)
    run = sim.ask({"set": "valve", "to": was.lower(), "for": "1h", "then": "keep"})
    sim.faults.script("command", "lost")
    sim.broker.start()
    if restarts:
        sim.down(1)
    sim.run(2 * MINUTE)
    assert valve.word == was
    assert sim.view(run).steps[0].evidence.at.timestamp() >= valve.changes[-1].at - 0.001


def test_an_unlock_is_not_proven_by_the_one_before_it(sim):
    door = sim.gadget("door", "lock", relocks_after=20)
    sim.start().ask({"set": "door", "to": "unlocked"})
    sim.answer("approve")
    door.go_offline()
    sim.run(25)
    sim.down(5, settle=MINUTE)
    run = sim.ask({"set": "door", "to": "unlocked"})
    sim.answer("approve", wait=2 * MINUTE)
    assert (door.word, sim.status(run)) == ("LOCKED", "in_doubt")


@pytest.mark.parametrize("held", [17, "off"])
def test_both_fields_go_back_although_one_was_owed_and_the_other_yet_to_be_read(sim, held):
    thermostat = sim.gadget("thermostat", "climate", HEATING, has_will=True)
    dark = holding(sim, "setback", {"set": "thermostat", "to": held})
    turn(sim.start(), dark, "yes")
    sim.down(10 * MINUTE)
    with suppress(Refused):  # for want of a reading
        sim.ask({"set": "thermostat", "to": {"state": "cool", "temperature": 19}, "for": "30s"})
    sim.run(HOUR)
    turn(sim, dark, "no")
    assert thermostat.state == HEATING


def test_an_off_that_waited_unread_behind_a_higher_goal_is_no_reason_to_switch_on(sim):
    valve = sim.gadget("valve", has_will=True, retains=False)
    dry = holding(sim, "soak", {"set": "valve", "to": "on"}, priority=1)
    sim.start().kill()
    dry.become("yes")
    sim.down(10 * MINUTE)
    sim.ask({"set": "valve", "to": "off", "for": "5m"}, wait=200)
    sim.ask({"set": "valve", "to": "off", "for": "5m"})
    turn(sim, dry, "no", wait=HOUR)
    assert valve.word == "OFF"


def test_a_device_that_never_reports_its_start_still_comes_to_rest(sim):
    valve = sim.gadget("valve", has_will=True, silent_when_same=True)
    sim.start()
    unmute = mute(valve)
    run = sim.ask({"set": "valve", "to": "on", "for": "30s"}, wait=MINUTE)
    unmute()
    sim.run(HOUR)
    assert (valve.word, sim.view(run).steps[0].end.status) == ("OFF", "done")
