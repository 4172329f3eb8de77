"""Whatever else claims a device, lands late or is unknown, the right end comes."""

import pytest

from tests.cases.props import PLAIN, mute, standing
from tests.sim.sim import HOUR, MINUTE


@pytest.mark.parametrize("obstacle", ["pause", "guard", "disk"])
def test_a_claim_that_cannot_be_sent_does_not_hold_back_an_end(sim, obstacle):
    tank, pump = sim.gadget("tank", "sensor", "ok"), sim.gadget("pump", guard={"on": "state('tank') == 'ok'"})
    standing(sim, "between('09:05', '18:00')", {"set": "pump", "to": "on"}).start()
    sim.ask({"set": "pump", "to": "on", "for": "10m"})
    if obstacle == "pause":
        sim.control("pause", "pump", None)
    tank.become("empty" if obstacle == "guard" else "ok")
    sim.store.full = obstacle == "disk"
    sim.run(11 * MINUTE)
    assert pump.words == ["ON", "OFF"]


def test_a_garage_is_closed_by_its_end_under_a_standing_goal(sim):
    garage = sim.gadget("garage", "cover")
    standing(sim, "true", {"set": "garage", "to": "closed"}).start(5)
    sim.ask({"set": "garage", "to": "open", "for": "5m", "then": "closed"})
    sim.answer("approve", wait=HOUR)
    assert garage.words == ["OPEN", "CLOSE"]


def test_a_reading_from_before_our_command_does_not_stand_in_for_an_end(sim):
    valve = sim.gadget("valve")
    standing(sim, "true", {"set": "valve", "to": "off"}).start(5)
    mute(valve)
    sim.ask({"set": "valve", "to": "on", "for": "2m"}, wait=3 * MINUTE)
    assert valve.word == "OFF"


@pytest.mark.parametrize("outage", [2, 30])
def test_after_cut_does_not_lift_an_end(sim, outage):
    gadgets = [sim.gadget(name, has_will=True, after_cut="true") for name in ("a", "b", "valve")]
    sim.start().ask({"set": "valve", "to": "on", "for": "10m"}, wait=MINUTE)
    for gadget in gadgets:
        gadget.go_offline()
    sim.run(outage * MINUTE)
    for gadget in gadgets:
        gadget.come_back("OFF")
    sim.run(HOUR)
    assert gadgets[-1].word == "OFF"


@pytest.mark.parametrize("then", ["silence", "a late report", "retry"])
def test_a_while_that_ends_with_its_unlock_in_doubt_still_locks(sim, then):
    guest, door = sim.gadget("guest", "sensor", "no"), sim.gadget("door", "lock")
    standing(sim, "state('guest') == 'yes'", {"set": "door", "to": "unlocked"}).start()
    guest.become("yes")
    sim.run(1)
    unmute = mute(door)
    sim.answer("approve", wait=MINUTE)
    guest.become("no")
    sim.run(MINUTE)
    unmute()
    {"silence": lambda: None, "a late report": door.report, "retry": lambda: sim.answer("retry")}[then]()
    sim.run(HOUR)
    assert (door.word, door.words.count("UNLOCK")) == ("LOCKED", 1)


def test_saying_retry_does_not_make_an_end_expire(sim):
    garage = sim.gadget("garage", "cover", has_will=True)
    sim.start().ask({"set": "garage", "to": "open", "for": "5m"})
    sim.answer("approve", wait=MINUTE)
    sim.faults.script("command", "lost")
    sim.run(7 * MINUTE)
    garage.go_offline()
    sim.run(1)
    sim.answer("retry", wait=HOUR)
    garage.come_back()
    sim.run(1)
    assert garage.word == "CLOSED"


def test_off_for_a_while_does_not_switch_on_what_was_last_seen_off(sim):
    valve = sim.gadget("valve", has_will=True)
    sim.start()
    valve.go_offline()
    sim.run(1)
    sim.ask({"set": "valve", "to": "off", "for": "1h"}, wait=MINUTE)
    valve.come_back()
    sim.run(2 * HOUR)
    assert "ON" not in valve.words


@pytest.mark.parametrize("restart", [False, True])
def test_the_first_command_to_a_device_is_accounted_for_by_its_answer(sim, restart):
    plug = sim.gadget("plug", max_on="20s", **PLAIN)
    sim.start().ask({"set": "plug", "to": "on", "for": "3s"})
    if restart:
        sim.down(0.5)
    sim.run(MINUTE)
    plug.become("ON")
    sim.run(15)
    assert plug.words == ["ON", "OFF"]


def test_an_overdue_end_goes_again_the_moment_its_device_turns_on(sim):
    valve = sim.gadget("valve", **PLAIN)
    sim.faults.script("command", 100, *["lost"] * 6)
    sim.start().ask({"set": "valve", "to": "on", "for": "1s"}, wait=100.5)
    assert [command.word for command in valve.heard] == ["ON", "OFF"]


@pytest.mark.parametrize("has_will", [False, True])
def test_an_end_is_not_paid_by_a_reading_from_before_its_start(sim, has_will):
    lamp = sim.gadget("lamp", "light", has_will=has_will, answers_queries=False)
    sim.start()
    lamp.report()
    sim.faults.script("report", *["lost"] * 6)
    sim.ask({"set": "lamp", "to": "on", "for": "1m"}, wait=59)
    sim.faults.script("command", "lost")
    sim.run(MINUTE)
    assert lamp.word == "OFF"


@pytest.mark.parametrize("on_for", ["1s", "1h"])
def test_a_late_command_is_taken_back_after_the_off_that_replaced_its_end_has_run_out(sim, on_for):
    valve = sim.gadget("valve")
    sim.faults.script("command", 100)
    sim.start().ask({"set": "valve", "to": "on", "for": on_for}, wait=2)
    sim.ask({"set": "valve", "to": "off", "for": "10s"}, wait=HOUR)
    assert [command.word for command in valve.heard][-2:] == ["ON", "OFF"]
    assert sim.app.ctx.ledger.entries == {}


@pytest.mark.parametrize("was", ["ON", "OFF"])
def test_off_for_a_while_asks_what_is_there_before_it_presumes_on(sim, was):
    valve = sim.gadget("valve", state=was, retains=False)
    sim.broker.stop()
    sim.start().ask({"set": "valve", "to": "off", "for": "1m"})
    sim.broker.start()
    sim.run(HOUR)
    assert (valve.words[0], valve.word) == ("OFF", was)


def test_an_off_that_was_never_sent_is_not_followed_by_a_presumed_on(sim):
    valve = sim.gadget("valve", has_will=True, retains=False)
    valve.go_offline()
    sim.start().ask({"set": "valve", "to": "off", "for": "1m"}, wait=HOUR)
    valve.come_back()
    sim.run(HOUR)
    assert valve.sent == []


def test_a_plug_that_never_reported_comes_back_on_after_two_offs_in_a_row(sim):
    router = sim.gadget("router", state="ON", **PLAIN)
    sim.start()
    for _ in range(2):
        sim.ask({"set": "router", "to": "off", "for": "10s"})
    sim.run(MINUTE)
    assert router.words == ["OFF", "OFF", "ON"]


def test_a_watch_for_a_late_command_does_not_outlast_the_next_goal(sim):
    valve = sim.gadget("valve")
    sim.faults.script("command", "lost")
    sim.start().ask({"set": "valve", "to": "on", "for": "1s"}, wait=2)
    sim.ask({"set": "valve", "to": "on", "for": "10s", "then": "keep"}, wait=HOUR)
    assert valve.word == "ON"


@pytest.mark.parametrize("length", [{"for": "1m"}, {}])
def test_a_guard_of_no_one_state_does_not_keep_a_heater_on(sim, length):
    room = sim.gadget("room", "sensor", 15)
    heater = sim.gadget("heater", guard="state('room') < 20", max_on="5m")
    sim.start().ask({"set": "heater", "to": "on", **length})
    room.become(25)
    sim.run(6 * MINUTE)
    assert heater.words == ["ON", "OFF"]


def test_an_end_that_its_guard_holds_back_raises_an_alert(sim):
    sim.gadget("frame", "sensor", "open")
    door = sim.gadget("door", "lock", guard={"locked": "state('frame') == 'shut'"}, confirm=False)
    sim.start().ask({"set": "door", "to": "unlocked", "for": "3s"}, wait=MINUTE)
    assert (door.words, len(sim.phones.texts("its guard does not hold"))) == (["UNLOCK"], 1)


def test_an_off_that_is_owed_again_can_be_overtaken(sim):
    valve = sim.gadget("valve")
    sim.faults.script("command", 100, None, "lost")
    sim.start().ask({"set": "valve", "to": "on", "for": "1h"})
    sim.ask({"wait": "1s"}, {"set": "valve", "to": "off", "for": "10s"}, wait=100)
    run = sim.ask({"set": "valve", "to": "on", "for": "5m"}, wait=HOUR)
    assert (sim.status(run), valve.word) == ("done", "OFF")
