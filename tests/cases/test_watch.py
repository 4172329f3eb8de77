"""`watch = true`: the rule writes down what it would do, and nobody receives anything."""

from contextlib import suppress

import pytest

from daemon.views.why import why
from devices.contract import Refused
from tests.cases.props import ORDER, open_runs, turn
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE

LAMP_ON = {"set": "lamp", "to": "on"}


def watching(sim, *steps, **more):
    sim.gadget("lamp", "light"), sim.gadget("door", "lock")
    motion = sim.gadget("motion", "sensor", "off")
    head = {} if "while" in more else {"when": {"state": "motion", "to": "on"}}
    rules = {"r": head | {"watch": True, "steps": steps} | more, "other": {"steps": [LAMP_ON]}}
    sim.configure({"rules": rules, "actions": {"order": shop.action("shop")}}).start(MINUTE)
    return motion


def assert_nothing_was_sent(sim):
    sim.run(HOUR)
    assert [it.sent for it in sim.gadgets.values()] == [[]] * len(sim.gadgets)
    assert not (sim.shop.orders or sim.phones.inbox or sim.diary.writes or sim.questions or open_runs(sim))


def written(sim):
    return [step.text for run in sim.runs() for step in run.steps if step.text.startswith("would")]


def test_every_kind_of_step_is_only_written_down(sim):
    motion = watching(
        sim,
        LAMP_ON | {"for": "5m"},
        {"set": "door", "to": "unlocked"},
        ORDER,
        {"do": "other"},
        {"add_event": "Seen", "calendar": "family", "start": "2027-02-01"},
        {"notify": "ana", "text": "{{ device }} moved"},
        {"notify": "ana", "text": "Was it you?", "choices": ["Yes", "No"], "as": "answer"},
        {"wait": "1m", "confirm": True},
        LAMP_ON | {"if": "answer == 'No'"},
        {"notify": "ana", "text": "You said {{ answer }}"},
    )
    turn(sim, motion, "on")
    assert_nothing_was_sent(sim)
    timed, unlock, order, called, _, message, question = written(sim)
    assert timed == "would set lamp to on for 5m, then to off"
    assert unlock == "would set door to unlocked, once a person agreed"
    assert "pellets" in order and called == "would run other" and "motion moved" in message and "ask ana" in question
    assert why(sim.app, "r").triggers[0].text == "it only watched"


def test_its_waits_are_real_and_outlive_a_restart(sim):
    motion = watching(sim, LAMP_ON | {"for": "10m", "finish": True}, {"until": "state('motion') == 'off'"}, LAMP_ON)
    turn(sim, motion, "on")
    sim.down(MINUTE, reboot=True, settle=HOUR)
    assert len(written(sim)) == 1
    turn(sim, motion, "off")
    assert len(written(sim)) == 2
    assert_nothing_was_sent(sim)


@pytest.mark.parametrize("on_failure", ["ask", "undo", [LAMP_ON]])
def test_a_wait_that_times_out_troubles_nobody(sim, on_failure):
    motion = watching(sim, LAMP_ON, {"until": "state('motion') == 'off'", "wait": "1m"}, LAMP_ON, on_failure=on_failure)
    turn(sim, motion, "on", wait=HOUR)
    for verb in ("resume", "undo"):
        with suppress(Refused):
            sim.control(verb, sim.runs()[-1].id)
    assert_nothing_was_sent(sim)
    assert len(written(sim)) == (2 if isinstance(on_failure, list) else 1)


def test_an_if_that_is_unknown_troubles_nobody(sim):
    turn(sim, watching(sim, LAMP_ON, **{"if": "payload.lux < 3"}), "on")
    assert_nothing_was_sent(sim)
    assert why(sim.app, "r").triggers[0].fate == "unknown"


def test_by_hand_and_from_another_rule_it_still_only_watches(sim):
    watching(sim, LAMP_ON)
    sim.request({"rule": "r"})
    sim.ask({"do": "r"})
    assert_nothing_was_sent(sim)
    assert written(sim) == ["would set lamp to on"] * 2


def test_a_while_takes_over_when_watch_is_taken_out_and_lets_go_when_it_is_put_back(sim):
    turn(sim, watching(sim, LAMP_ON, **{"while": "state('motion') == 'on'"}), "on")
    lamp = sim.gadgets["lamp"]
    assert (lamp.words, written(sim)) == ([], ["would set lamp to on, then to off"])
    for watch, words in ((False, ["ON"]), (True, ["ON", "OFF"])):
        sim.configure({"rules": {"r": {"watch": watch}}}).down(1, settle=MINUTE)
        assert lamp.words == words
