"""Where promises meet: pauses, doubts and a full disk against waivers, questions and alerts."""

import pytest

from devices.contract import Refused
from tests.cases.props import ORDER, PLAIN, standing
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE


def test_until_a_time_is_refused_while_the_clock_is_awaited(sim):
    sim.gadget("heater")
    sim.start().down(MINUTE, error=-6 * HOUR, sync_after=2 * MINUTE, settle=5)
    with pytest.raises(Refused, match="not synchronised"):
        sim.ask({"set": "heater", "to": "on", "until": "10:00"})


def test_a_while_that_has_ended_cannot_be_resumed(sim):
    cold, _ = sim.gadget("cold", "sensor", "yes"), sim.gadget("heater")
    ask = {"notify": "ana", "text": "Heat?", "choices": ["OK"]}
    standing(sim, "state('cold') == 'yes'", ask, {"set": "heater", "to": "on"}).start(MINUTE)
    cold.become("no")
    sim.run(1)
    with pytest.raises(Refused, match="no step to resume"):
        sim.control("resume", sim.runs()[0].id)


def test_an_approval_that_could_not_be_written_does_not_buy_later(sim):
    sim.configure({"actions": {"order": shop.action("shop", confirm=True)}}).start().ask(ORDER)
    sim.store.full = True
    with pytest.raises(Refused, match="journal"):
        sim.answer("approve")
    sim.store.full = False
    sim.run(HOUR)
    assert sim.shop.orders == []


@pytest.mark.parametrize(("answer", "word"), [("approve", "ON"), ("deny", "OFF")])
def test_any_step_can_ask_for_a_yes(sim, answer, word):
    lamp = sim.gadget("lamp")
    sim.start().ask({"wait": "1m", "confirm": True}, {"set": "lamp", "to": "on"}, wait=HOUR)
    sim.answer(answer, wait=50)
    assert lamp.sent == []
    sim.run(MINUTE)
    assert lamp.word == word


def test_one_unreachable_person_does_not_hold_back_the_alerts_of_the_rest(sim):
    valve = sim.gadget("valve", has_will=True)
    sim.configure('home.alerts = ["ana", "second"]\nchannels.other.driver = "ntfy"\npeople.second.reach.other = "x"')
    sim.start().ask({"set": "valve", "to": "on", "for": "3h"})
    sim.phones.broken["other"] = "unreachable"
    valve.go_offline()
    sim.run(4 * HOUR)
    assert len(sim.phones.texts("“Valve” should be off")) == 1


def test_an_alert_is_kept_until_it_has_reached_somebody(sim):
    door = sim.gadget("door", "lock", "UNLOCKED")
    door.react = lambda _: door.become("JAMMED")
    sim.start().phones.broken["phones"] = "revoked"
    sim.ask({"set": "door", "to": "locked"}, wait=HOUR)
    sim.phones.broken.clear()
    sim.run(HOUR)
    assert len(sim.phones.texts("jammed")) == 1


def test_a_cancelled_message_is_not_handed_on(sim):
    sim.configure('channels.other.driver = "ntfy"\npeople.ana.reach.other = "x"').start()
    sim.faults.script("message", "timeout_before")
    sim.control("cancel", sim.ask({"notify": "ana", "text": "hello", "duplicates_ok": True}))
    sim.run(HOUR)
    assert sim.phones.inbox == []


def test_the_first_report_after_a_restart_can_be_a_person(sim):
    lamp = sim.gadget("lamp", "light", **PLAIN)
    standing(sim, "true", {"set": "lamp", "to": 60}).start(MINUTE).down(1, settle=8)
    lamp.become({"brightness": 20})
    sim.run(HOUR)
    assert len(lamp.sent) == 1


def test_a_silent_device_last_seen_off_is_not_told_so_for_ever(sim):
    plug = sim.gadget("plug", silent_when_same=True, answers_queries=False)
    run = sim.start().ask({"set": "plug", "to": "off"}, wait=HOUR)
    assert (sim.status(run), len(plug.sent), sim.phones.inbox) == ("unverified", 3, [])


def test_an_increment_is_refused_rather_than_taken_for_a_value(sim):
    thermostat = sim.gadget("heat", "climate")
    with pytest.raises(Refused, match="increment"):
        sim.start().ask({"set": "heat", "to": "+2"})
    sim.ask({"set": "heat", "to": "21,5"})
    assert [command.fields for command in thermostat.sent] == [{"temperature": 21.5}]


def test_an_empty_key_is_no_key_and_each_press_of_a_button_counts(sim):
    button = sim.gadget("button", "sensor", {}, **PLAIN)
    rule = {"when": {"state": "button"}, "key": "{{ payload.id }}", "steps": [{"wait": "1s"}]}
    sim.configure({"rules": {"r": rule}}).start()
    for id in (None, None, "", ""):
        button.become({"action": "single", "id": id})
        sim.run(5)
    assert len(sim.runs()) == 4


def test_a_run_whose_device_is_yet_to_be_discovered_waits_and_says_so(sim):
    sim.configure(
        '[zigbee2mqtt]\n[rules.leak]\nwhen = { mqtt = "leak" }\nsteps = [{ set = "main", to = "off" }]'
    ).start()
    sim.broker.publish("leak", "wet")
    sim.run(2 * MINUTE)
    assert ([run.status for run in sim.runs()], len(sim.phones.texts("cannot go on yet"))) == (["running"], 1)


def test_news_while_a_command_waits_for_the_disk_does_not_stop_its_retries(sim):
    plug = sim.gadget("plug", **PLAIN)
    sim.start().store.lag = 0.05
    sim.faults.script("command", "lost")
    sim.world.later(0.02, plug.report)
    sim.ask({"set": "plug", "to": "on"}, wait=5)
    assert plug.word == "ON"


def test_an_answer_that_could_not_be_written_does_not_lift_the_safe_state_before_it(sim):
    leak, main = sim.gadget("leak", "sensor", "dry"), sim.gadget("main", state="ON")
    steps = {"set": "main", "to": "off"}, {"notify": "ana", "text": "A leak", "remind": "1h"}
    standing(sim, "state('leak') == 'wet'", *steps).start()
    leak.become("wet")
    sim.run(MINUTE)
    sim.store.full = True
    with pytest.raises(Refused, match="journal"):
        sim.answer("OK")
    sim.store.full = False
    sim.run(HOUR)
    assert main.words == ["OFF"]
