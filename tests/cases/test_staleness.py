"""What is stale, or only found to be so, must not do what a fresh event may."""

import pytest

from tests.cases.props import standing
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE

UNLOCK = {"set": "door", "to": "unlocked", "confirm": False}
LOCKED_FOR_A_WHILE = {"set": "door", "to": "locked", "for": "5m", "then": "unlocked", "confirm": False}


def rule(sim, when, *steps, **keys):
    return sim.configure({"rules": {"r": {"when": when, "steps": steps, **keys}}})


def trigger_during_an_outage(sim, length):
    sim.start().kill()
    sim.broker.publish("go", "", qos=1)
    sim.down(length, settle=10 * MINUTE)


@pytest.mark.parametrize(("outage", "words"), [(5, ["LOCK", "UNLOCK"]), (45, ["LOCK"])])
@pytest.mark.parametrize("was", ["LOCKED", "UNLOCKED"])
def test_a_late_trigger_locks_and_does_not_unlock_by_its_end(sim, was, outage, words):
    door = sim.gadget("door", "lock", was)
    trigger_during_an_outage(rule(sim, {"mqtt": "go"}, LOCKED_FOR_A_WHILE), outage)
    assert door.words == words


@pytest.mark.parametrize("was", ["ON", "OFF"])
def test_a_late_off_for_a_while_ends_in_what_was_there(sim, was):
    plug = sim.gadget("plug", state=was)
    trigger_during_an_outage(rule(sim, {"mqtt": "go"}, {"set": "plug", "to": "off", "for": "3s", "then": "on"}), HOUR)
    assert (plug.words[0], plug.word) == ("OFF", was)


@pytest.mark.parametrize(("outage", "words"), [(310, ["LOCK", "UNLOCK"]), (HOUR, ["LOCK"])])
def test_a_waived_unlock_that_fell_due_long_before_the_start_asks_first(sim, outage, words):
    door = sim.gadget("door", "lock")
    rule(sim, {"mqtt": "go"}, LOCKED_FOR_A_WHILE).start().broker.publish("go", "")
    sim.run(1)
    sim.down(outage, settle=5)
    assert (door.words, len(sim.questions)) == (words, 2 - len(words))


@pytest.mark.parametrize("when", [{"state": "button"}, {"mqtt": "house/button"}])
def test_the_answer_to_our_own_query_is_not_a_press(sim, when):
    button, door = sim.gadget("button", "sensor", {"action": "single"}, retains=False), sim.gadget("door", "lock")
    rule(sim, when, UNLOCK).start(MINUTE).down(1, settle=MINUTE)
    assert (door.sent, sim.questions) == ([], [])
    button.report()
    sim.run(1)
    assert door.words == ["UNLOCK"]


def test_the_answer_to_our_first_query_is_not_a_change(sim):
    sim.gadget("guest", "sensor", "yes", retains=False)
    lamp = sim.gadget("lamp")
    rule(sim, {"state": "guest", "to": "yes"}, {"set": "lamp", "to": "on"}).start(MINUTE)
    assert lamp.sent == []


@pytest.mark.parametrize("when", [{"state": "guest", "to": "yes"}, {"is": "state('guest') == 'yes'"}])
def test_what_changed_while_a_device_was_away_is_not_covered_by_a_waiver(sim, when):
    guest, door = sim.gadget("guest", "sensor", "no", has_will=True), sim.gadget("door", "lock")
    rule(sim, when, UNLOCK).start(MINUTE)
    guest.go_offline()
    sim.run(45)
    guest.come_back("yes")
    sim.run(5)
    assert (door.sent, len(sim.questions)) == ([], 1)


@pytest.mark.parametrize(("at_first", "words"), [("yes", []), ("no", ["UNLOCK"])])
def test_a_waiver_covers_a_held_condition_only_if_it_was_seen_to_begin(sim, at_first, words):
    guest, door = sim.gadget("guest", "sensor", at_first), sim.gadget("door", "lock")
    rule(sim, {"is": "state('guest') == 'yes'", "for": "1m"}, UNLOCK).start(10)
    guest.become("yes")
    sim.run(10)
    sim.down(1, settle=MINUTE)
    assert (door.words, len(sim.questions)) == (words, 1 - len(words))


def queue_up(sim, *steps, **keys):
    rule(sim, {"mqtt": "go"}, *steps, {"wait": "20s"}, **keys).start()
    for _ in range(4):
        sim.broker.publish("go", "")
    sim.run(2)


def test_a_pause_stops_the_runs_that_are_queued(sim):
    lamp = sim.gadget("lamp")
    queue_up(sim, {"set": "lamp", "to": "on", "for": "3s"})
    sim.control("pause", "r", None)
    sim.run(HOUR)
    assert (lamp.words, [run.status for run in sim.runs()]) == (["ON", "OFF"], ["done"] + ["cancelled"] * 3)


def test_an_unlock_that_has_queued_for_long_asks_first_and_an_order_does_not(sim):
    door = sim.gadget("door", "lock")
    sim.configure({"actions": {"order": shop.action("shop")}})
    queue_up(sim, {"do": "order", "with": {"item": "salt"}}, UNLOCK | {"for": "3s"})
    sim.run(MINUTE)
    assert (door.words.count("UNLOCK"), len(sim.questions), len(sim.shop.orders)) == (2, 2, 4)


@pytest.mark.parametrize(("keys", "count"), [({}, 4), ({"skip_after": "30s"}, 2)])
def test_time_in_the_queue_counts_against_a_stated_skip_after(sim, keys, count):
    lamp = sim.gadget("lamp")
    queue_up(sim, {"set": "lamp", "to": "on", "for": "3s"}, **keys)
    sim.run(HOUR)
    assert lamp.words.count("ON") == count


def test_a_stale_online_does_not_stand_in_for_a_device_that_can_be_asked(sim):
    lamp = sim.gadget("lamp", has_will=True)
    sim.start().faults.script("report", "lost")
    sim.ask({"set": "lamp", "to": "on", "for": "1m"}, wait=0.5)
    lamp.online = False  # its last will is lost too
    sim.run(HOUR)
    lamp.come_back()
    sim.run(1)
    assert lamp.word == "OFF"


def test_a_start_does_not_unlock_on_the_answer_to_its_own_query(sim):
    sim.gadget("guest", "sensor", "yes", retains=False)
    door = sim.gadget("door", "lock", confirm=False)
    standing(sim, "state('guest') == 'yes'", {"set": "door", "to": "unlocked"}).start(MINUTE)
    assert (door.sent, len(sim.questions)) == ([], 1)


def test_a_reboot_does_not_unlock_early_by_a_waived_end(sim):
    door = sim.gadget("door", "lock", confirm=False)
    sim.start().ask({"set": "door", "to": "locked", "for": "8h", "then": "unlocked"})
    sim.down(MINUTE, sync_after=MINUTE, settle=10 * MINUTE)
    assert door.words == ["LOCK"]


@pytest.mark.parametrize(("outage", "words"), [(0, ["LOCK", "UNLOCK"]), (15 * HOUR, ["LOCK"])])
def test_a_while_that_ended_in_an_outage_does_not_unlock_at_the_start(sim, outage, words):
    door = sim.gadget("door", "lock")
    step = {"set": "door", "to": "locked", "then": "unlocked", "confirm": False}
    standing(sim, "between('09:30', '12:00')", step).start(2 * HOUR).down(outage, settle=2 * HOUR)
    assert door.words == words


def test_a_held_condition_that_fell_due_in_an_outage_does_not_unlock_at_the_start(sim):
    guest, door = sim.gadget("guest", "sensor", "no"), sim.gadget("door", "lock")
    rule(sim, {"is": "state('guest') == 'yes'", "for": "2m"}, UNLOCK).start(MINUTE)
    guest.become("yes")
    sim.run(MINUTE)
    sim.down(14 * HOUR, settle=5)
    assert (door.sent, len(sim.questions)) == ([], 1)
