"""Automations as people first write them, on an ordinary bad day."""

import pytest

from devices.contract import Reading
from tests.cases.props import standing
from tests.sim import shop
from tests.sim.sim import DAY, HOUR, MINUTE

HEATING = {"state": "heat", "temperature": 21}


def rules(sim, **tables):
    return sim.configure({"rules": tables})


@pytest.mark.parametrize("wet", ["which('leak_*', 'wet')", "state('leak_a') == 'wet' or state('leak_b') == 'wet'"])
@pytest.mark.parametrize(("away", "again"), [("a", "b"), ("b", "a")])
def test_a_second_leak_is_noticed_while_another_sensor_is_away(sim, wet, away, again):
    leaks = {name: sim.gadget(f"leak_{name}", "sensor", "dry", has_will=True) for name in "ab"}
    main = sim.gadget("main", state="ON")
    rules(sim, leak={"when": {"is": wet, "for": "0s"}, "steps": [{"set": "main", "to": "off"}]}).start(MINUTE)
    for change in (lambda: leaks["a"].become("wet"), leaks[away].go_offline, lambda: leaks["a"].become("dry")):
        change()
        sim.run(MINUTE)
    main.become("ON")
    sim.down(1, settle=HOUR)
    assert main.word == "ON"
    leaks[again].become("wet")
    sim.run(1)
    assert main.word == "OFF"


def test_a_condition_that_came_true_during_a_pause_is_acted_on_after_it(sim):
    door = sim.gadget("door", "lock")
    when = {"is": "state('door') == 'unlocked'", "for": "10m"}
    rules(sim, lock={"when": when, "steps": [{"set": "door", "to": "locked"}]}).start().control("pause", "lock", None)
    door.become("UNLOCKED")
    sim.run(HOUR)
    assert door.sent == []
    sim.control("unpause", "lock")
    assert door.words == ["LOCK"]


def test_a_condition_that_waits_for_its_reading_says_so_once(sim):
    sensor = sim.gadget("sensor", "sensor", "low", has_will=True)
    rules(sim, r={"when": {"is": "state('sensor') == 'low'", "for": "10m"}, "steps": [{"wait": "1s"}]}).start(MINUTE)
    sensor.go_offline()
    sim.run(12 * HOUR)
    assert len(sim.phones.texts("lacks a reading")) == 1


@pytest.mark.parametrize("when", [{"state": "lamp", "to": "on"}, {"is": "state('lamp') == 'on'"}])
def test_an_echo_does_not_use_up_the_change_that_follows_it(sim, when):
    lamp, fan = sim.gadget("lamp"), sim.gadget("fan")
    rules(sim, r={"when": when, "steps": [{"set": "fan", "to": "on"}]}).start(MINUTE)
    sim.call(lambda: sim.app.ctx.readings.take(Reading("lamp", {"state": "ON"}, "echo")))
    sim.run(0.1)
    assert fan.sent == []
    lamp.become("ON")
    sim.run(1)
    assert fan.words == ["ON"]


def test_a_rule_follows_a_device_that_does_not_report(sim):
    sim.gadget("relay", optimistic=True)
    fan = sim.gadget("fan")
    standing(sim, "state('relay') == 'on'", {"set": "fan", "to": "on"}).start(MINUTE).ask({"set": "relay", "to": "on"})
    assert fan.words == ["ON"]


def test_whichever_of_for_and_until_comes_first_ends_a_goal(sim):
    level, pump = sim.gadget("level", "sensor", 10), sim.gadget("pump")
    rules(sim, fill={"steps": [{"set": "pump", "to": "on", "until": "state('level') > 90", "for": "1h"}]}).start()
    sim.request({"rule": "fill"})
    sim.run(10 * MINUTE)
    level.become(95)
    sim.run(1)
    assert pump.words == ["ON", "OFF"]


@pytest.mark.parametrize(("back", "words"), [("10:20", ["ON", "OFF"]), ("10:35", [])])
def test_a_late_start_keeps_the_until_of_its_own_day(sim, back, words):
    pump = sim.gadget("pump")
    rules(sim, r={"when": {"at": "10:00"}, "steps": [{"set": "pump", "to": "on", "until": "10:30"}]}).start()
    sim.down(sim.time(back) - sim.now, settle=HOUR)
    assert pump.words == words


@pytest.mark.parametrize("retains", [True, False])
@pytest.mark.parametrize("rule", [{"while": "between('10:00', '11:00')"}, {"when": {"at": "10:00"}}])
def test_a_goal_that_begins_at_a_start_returns_to_what_was_there(sim, rule, retains):
    heat = sim.gadget("heat", "climate", HEATING, retains=retains)
    step = {"set": "heat", "to": 15} | ({"for": "1h"} if "when" in rule else {})
    rules(sim, r=rule | {"steps": [step]}).start()
    sim.down(65 * MINUTE, settle=2 * HOUR)
    assert [command.fields for command in heat.sent] == [{"temperature": 15}, {"temperature": 21}]


def test_an_end_is_not_lifted_by_a_goal_for_another_field(sim):
    window, heat = sim.gadget("window", "sensor", "shut"), sim.gadget("heat", "climate", HEATING)
    airing = {"while": "state('window') == 'open'", "priority": 10, "steps": [{"set": "heat", "to": "off"}]}
    rules(standing(sim, "true", {"set": "heat", "to": 20}), airing=airing).start(MINUTE)
    for word in ("open", "shut"):
        window.become(word)
        sim.run(HOUR)
    assert (heat.state, heat.words.count("off")) == ({"state": "heat", "temperature": 20}, 1)


def test_a_boost_ends_although_the_mode_was_set_meanwhile(sim):
    heat = sim.gadget("heat", "climate", HEATING)
    sim.start().ask({"set": "heat", "to": 28, "for": "1h"})
    sim.ask({"set": "heat", "to": "heat"}, wait=2 * HOUR)
    assert heat.state == HEATING


def test_a_blind_that_is_a_little_open_is_not_open(sim):
    blind = sim.gadget("blind", "cover", {"state": "OPEN", "position": 10}, has_will=True, **{"class": "blind"})
    blind.react = lambda _: blind.become({"position": 100})
    sim.start().faults.script("command", "lost")
    sim.ask({"set": "blind", "to": "open"}, wait=5 * MINUTE)
    assert blind.state["position"] == 100


@pytest.mark.parametrize("reports_its_way", [True, False])
def test_a_slow_move_raises_no_alert(sim, reports_its_way):
    blind = sim.gadget("blind", "cover", {"state": "OPEN", "position": 100}, **{"class": "blind"})
    blind.react = lambda _: None
    for second in range(2, 60, 2) if reports_its_way else ():
        sim.world.later(second, blind.become, {"position": 100 - second})
    sim.world.later(60, blind.become, {"state": "CLOSED", "position": 0})
    run = sim.start().ask({"set": "blind", "to": "closed"}, wait=HOUR)
    assert (sim.status(run), sim.phones.inbox, len(blind.sent) == 1) == ("done", [], reports_its_way)


def test_a_state_that_a_higher_goal_keeps_already_does_not_stall_a_run(sim):
    window, heater = sim.gadget("window", "sensor", "open"), sim.gadget("heater", state="ON")
    door = sim.gadget("door", "lock", "UNLOCKED")
    airing = {"while": "state('window') == 'open'", "priority": 10, "steps": [{"set": "heater", "to": "off"}]}
    rules(sim, airing=airing).start(MINUTE).ask({"set": "heater", "to": "off"}, {"set": "door", "to": "locked"})
    assert door.word == "LOCKED"
    window.become("shut")
    sim.run(HOUR)
    assert (heater.word, sim.app.ctx.ledger.entries) == ("OFF", {})


def test_a_change_by_hand_outlasts_a_change_to_another_device_of_its_rule(sim):
    mine, _ = sim.gadget("mine", "climate", HEATING), sim.gadget("yours", "climate", HEATING)
    yours = {"set": "yours", "to": "{{ 17 if between('10:00', '12:00') else 20 }}"}
    standing(sim, "true", yours, {"set": "mine", "to": 20}).start(MINUTE)
    mine.become({"temperature": 23})
    sim.run(4 * HOUR)
    assert mine.state["temperature"] == 23
    sim.run(9 * HOUR)
    assert mine.state["temperature"] == 20


def test_a_standing_goal_outlives_a_cap_that_was_due_only_for_want_of_a_clock(sim):
    heater = sim.gadget("heater", max_on="4h")
    standing(sim, "true", {"set": "heater", "to": "on"}).start(10 * MINUTE).down(MINUTE, sync_after=20, settle=HOUR)
    assert heater.words == ["ON", "OFF", "ON"]
    sim.run(4 * HOUR)
    assert (heater.word, len(sim.phones.texts("max_on"))) == ("OFF", 1)


def test_max_on_goes_by_the_proof(sim):
    power = sim.gadget("power", "sensor", 0)
    plug = sim.gadget("plug", optimistic=True, max_on="1h", proof="state('power') > 5")
    plug.react = lambda _: power.become(0)
    sim.start(MINUTE)
    power.become(900)
    sim.run(2 * HOUR)
    assert plug.words == ["OFF"]


def test_after_cut_waits_for_the_sensor_that_it_reads(sim):
    smoke = sim.gadget("smoke", "sensor", "off", has_will=True)
    bulbs = [sim.gadget(name, "light", has_will=True, after_cut="state('smoke') == 'off'") for name in "abc"]
    sim.start(MINUTE)
    for gadget in (smoke, *bulbs):
        gadget.go_offline()
    sim.run(HOUR)
    for bulb in bulbs:
        bulb.come_back("ON")
    sim.run(3)
    smoke.come_back()
    sim.run(5)
    assert [bulb.word for bulb in bulbs] == ["OFF"] * 3


def ordering(sim, **rule):
    rule["steps"] = [{"do": "order", "with": {"item": "a meal"}}]
    return rules(sim.configure({"actions": {"order": shop.action("shop")}}), r={"skip_after": "1h"} | rule).start()


def test_a_skipped_occurrence_does_not_use_up_the_key_of_the_next(sim):
    ordering(sim, when={"at": ["07:00", "18:00"]}, key="{{ now().date() }} {{ now().hour < 13 }}")
    sim.down(21 * HOUR, settle=2 * HOUR)
    assert len(sim.shop.orders) == 1


def test_a_key_that_needs_the_clock_asks_while_that_is_awaited(sim):
    ordering(sim, when={"mqtt": "button"}, key="{{ now().date() }}").broker.publish("button", "")
    sim.run(MINUTE)
    sim.down(MINUTE, sync_after=5 * MINUTE, settle=MINUTE)
    sim.broker.publish("button", "")
    sim.run(HOUR)
    assert (len(sim.shop.orders), len(sim.questions)) == (1, 1)


def test_an_occurrence_that_a_fast_clock_skipped_still_runs_at_its_time(sim):
    ordering(sim, when={"at": "10:00"}).down(10 * MINUTE, error=3 * HOUR, sync_after=20 * MINUTE, settle=HOUR)
    assert len(sim.shop.orders) == 1


def test_a_clock_that_stays_behind_is_reported(sim):
    ordering(sim, when={"at": "10:00"}).down(MINUTE, error=-7 * DAY, sync_after=9 * DAY, settle=HOUR)
    assert len(sim.phones.texts("clock is behind")) == 1


def test_a_safe_state_does_not_switch_off_the_heating_between_two_setpoints(sim):
    heat = sim.gadget("heat", "climate", HEATING, safe="off")
    standing(sim, "true", {"set": "heat", "to": "{{ 17 if between('10:00', '12:00') else 20 }}"}).start(MINUTE)
    sim.ask({"set": "heat", "to": 24, "for": "10m"}, wait=5 * HOUR)
    assert (heat.state, "off" in heat.words) == ({"state": "heat", "temperature": 20}, False)


def test_an_end_that_its_guard_holds_back_lets_another_field_be_set(sim):
    window = sim.gadget("window", "sensor", "open")
    heat = sim.gadget("heat", "climate", HEATING, guard={"heat": "state('window') == 'shut'"})
    sim.start().ask({"set": "heat", "to": "off", "for": "1m"}, wait=5 * MINUTE)
    assert sim.status(sim.ask({"set": "heat", "to": 16})) == "done"
    window.become("shut")
    sim.run(1)
    assert heat.state == {"state": "heat", "temperature": 16}


@pytest.mark.parametrize(("length", "word"), [("2m", "ON"), ("1h", "OFF")])
def test_a_state_that_a_higher_goal_keeps_already_outlasts_it_unless_it_has_expired(sim, length, word):
    lamp = sim.gadget("lamp", "light")
    rules(sim, r={"priority": 1, "steps": [{"set": "lamp", "to": "on", "for": length}]}).start().request({"rule": "r"})
    sim.run(5)
    run = sim.ask({"set": "lamp", "to": "on"}, wait=2 * HOUR)
    assert (sim.status(run), lamp.word, sim.app.ctx.ledger.entries) == ("done", word, {})


def test_a_restart_does_not_fire_a_condition_again_by_its_other_half(sim):
    for name in "ab":
        sim.gadget(name, "sensor", "away", retains=False)
    when = {"is": "state('b') == 'home' or state('a') == 'home'"}
    rules(sim, r={"when": when, "steps": [{"wait": "1s"}]}).start(MINUTE)
    sim.gadgets["b"].become("home"), sim.run(1)
    sim.gadgets["a"].become("home")
    for _ in range(2):
        sim.down(1, settle=MINUTE)
    assert len(sim.runs()) == 1


def test_a_slow_device_still_triggers_on_its_topic(sim):
    relay, fan = sim.gadget("relay", answers_queries=False, query_topic="ignored"), sim.gadget("fan")
    rules(sim, r={"when": {"mqtt": "house/relay"}, "steps": [{"set": "fan", "to": "on"}]}).start(MINUTE)
    sim.faults.script("command", 2)
    sim.ask({"set": "relay", "to": "on"}, wait=2.5)
    assert (relay.word, fan.word) == ("ON", "ON")


def test_a_hand_on_the_switch_after_everything_has_ended_is_left_alone(sim):
    lamp = sim.gadget("lamp", "light")
    standing(sim, "between('09:00', '10:00')", {"set": "lamp", "to": "on", "then": "keep"}).start(MINUTE)
    sim.ask({"set": "lamp", "to": "off"}, wait=2 * HOUR)
    lamp.become("ON")
    sim.run(HOUR)
    assert lamp.words == ["ON", "OFF"]


def test_a_limit_that_keeps_denying_a_schedule_is_told_of_once(sim):
    ordering(sim.configure({"actions": {"order": {"limit": "1/14d"}}}), when={"every": "1h"}).run(DAY)
    assert (len(sim.shop.orders), len(sim.phones.texts("reached its limit"))) == (1, 1)
