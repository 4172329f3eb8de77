"""A replay is not an event, and one id is one effect."""

import pytest

from daemon.core.records import Caller
from devices.contract import Refused
from tests.sim import shop
from tests.sim.sim import HOUR, MINUTE

BUY = '[rules.buy]\nwhen = { mqtt = "button" }\nsteps = [{ do = "order", with = { item = "soap" } }]\n'


@pytest.fixture
def buyer(sim):
    return sim.configure({"actions": {"order": shop.action("shop", bound=True)}}).configure(BUY)


def test_a_retained_message_starts_nothing(buyer):
    buyer.broker.publish("button", {"action": "single"}, retain=True)
    buyer.start().down(5, settle=5)
    buyer.broker.stop()
    buyer.run(5)
    buyer.broker.start()
    buyer.run(MINUTE)
    assert (buyer.runs(), buyer.shop.orders) == ([], [])


@pytest.mark.parametrize("place", ["before_commit", "after_commit", "before_send", "after_send"])
def test_a_trigger_runs_once_wherever_the_daemon_dies(buyer, place):
    buyer.start().faults.script(place, "crash")
    buyer.broker.publish("button", "press", qos=1)
    buyer.run(5 * MINUTE)
    assert buyer.lives == 2
    assert ([run.status for run in buyer.runs()], len(buyer.shop.orders)) == (["done"], 1)


def test_a_packet_id_from_an_earlier_session_does_not_hide_a_new_press(buyer):
    buyer.start().broker.publish("button", "press", qos=1)
    buyer.run(5)
    buyer.broker.stop(forget=True)
    buyer.broker.start()
    buyer.run(5)
    buyer.faults.script("before_commit", "crash")
    buyer.broker.publish("button", "press", qos=1)
    buyer.run(MINUTE)
    assert (buyer.lives, len(buyer.shop.orders)) == (2, 2)


def test_two_real_presses_are_two_orders_and_a_rule_key_makes_them_one(buyer):
    buyer.start()
    for _ in range(2):
        buyer.broker.publish("button", {"id": 7}, qos=1)
    buyer.run(5)
    assert len(buyer.shop.orders) == 2
    buyer.configure({"rules": {"buy": {"key": "{{ payload.id }}"}}}).down(1, settle=1)
    for id in (8, 8, 9, 8):
        buyer.broker.publish("button", {"id": id}, qos=1)
        buyer.down(1, settle=2)
    assert len(buyer.shop.orders) == 4


def test_a_battery_report_is_not_a_second_opening(sim):
    door = sim.gadget("door", "sensor", {"contact": True, "battery": 91}, retains=False, answers_queries=False)
    sim.configure("""
        [rules.by_change]
        when = { state = "door", attr = "contact", to = false }
        steps = [{ notify = "ana", text = "opened" }]
        [rules.by_condition]
        when = { is = "state('door', 'contact') == false" }
        steps = [{ notify = "ana", text = "is open" }]
    """).start()
    door.become({"contact": False, "battery": 90})
    sim.run(5)
    door.become({"battery": 89})
    sim.down(5, settle=5)
    door.become({"battery": 88})
    sim.run(5)
    assert sorted(sim.phones.texts()) == ["is open", "opened"]


def test_a_change_that_is_over_within_one_turn_of_the_loop_still_fires(sim):
    bell = sim.gadget("bell", "sensor", "idle")
    sim.configure("[rules.ring]\nwhen = { is = \"state('bell') == 'ring'\" }\nsteps = [{ wait = \"1s\" }]").start()
    for state in ("ring", "idle", "ring", "idle"):
        bell.become(state)
    sim.run(5)
    assert len(sim.runs()) == 2


def test_a_retained_wet_sensor_shuts_the_valve_under_while_but_fires_no_trigger(sim):
    main = sim.gadget("main", "valve", "ON")
    sim.gadget("leak", "sensor", "wet", answers_queries=False)
    sim.configure("""
        [rules.shut]
        while = "state('leak') == 'wet'"
        steps = [{ set = "main", to = "closed", then = "keep" }]
        [rules.tell]
        when = [{ is = "state('leak') == 'wet'" }, { state = "leak" }]
        steps = [{ notify = "ana", text = "wet" }]
    """).start(5)
    assert (main.word, sim.phones.inbox) == ("OFF", [])


def test_starting_up_never_unlocks_even_with_a_waiver(sim):
    door = sim.gadget("door", "lock", confirm=False)
    smoke = sim.gadget("smoke", "sensor", "on", answers_queries=False)
    sim.configure('[rules.escape]\nwhile = "state(\'smoke\') == \'on\'"\nsteps = [{ set = "door", to = "unlocked" }]')
    sim.start(5)
    assert (door.sent, len(sim.questions)) == ([], 1)
    for state in ("off", "on"):
        smoke.become(state)
        sim.run(5)
    assert (door.words, sim.questions) == (["UNLOCK"], [])


def test_from_a_stale_backlog_only_safe_states_and_marked_messages_go_out(sim):
    lamp, heater = sim.gadget("lamp", "light"), sim.gadget("heater", state="ON")
    sim.configure("""
        [rules.relay]
        when = { mqtt = "in/+" }
        mode = "parallel"
        steps = [{ set = "{{ topic.split('/')[1] }}", to = "{{ payload }}" }, { notify = "ana", text = "{{ topic }}" }]
    """).start().kill()
    sim.run(HOUR)
    sim.broker.publish("in/lamp", "on", qos=1)
    sim.broker.publish("in/heater", "off", qos=1)
    sim.down(5 * HOUR, settle=MINUTE)
    assert (lamp.sent, heater.word) == ([], "OFF")
    assert [run.status for run in sim.runs()] == ["expired", "done"]
    assert len(sim.phones.texts("(Late")) == 2
    [summary] = sim.phones.texts("too late")
    assert "back after about 6 hours" in summary
    sim.broker.publish("in/lamp", "on", qos=1)
    sim.run(1)
    assert lamp.word == "ON"


@pytest.mark.parametrize(("outage", "orders"), [(10, 1), (45, 0)])
def test_a_risky_trigger_goes_stale_in_thirty_seconds(buyer, outage, orders):
    buyer.start().kill()
    buyer.broker.publish("button", "press", qos=1)
    buyer.down(outage, settle=MINUTE)
    assert len(buyer.shop.orders) == orders


def test_a_key_belongs_to_its_caller(buyer):
    first, second = (Caller(role="client", name=name) for name in ("first", "second"))
    buyer.configure(
        {"clients": {it.name: {"token": it.name * 4, "allow": ["order"]} for it in (first, second)}}
    ).start()
    step = {"do": "order", "with": {"item": "salt"}}
    ours, theirs = buyer.ask(step, by=first, key="k"), buyer.ask(step, by=second, key="k")
    buyer.down(HOUR, settle=1)
    assert buyer.ask(step, by=first, key="k") == ours != theirs
    assert len(buyer.shop.orders) == 2
    with pytest.raises(Refused, match="another request"):
        buyer.ask({"do": "order", "with": {"item": "sugar"}}, by=first, key="k")
    with pytest.raises(Refused, match="there is no run"):
        buyer.app.controls.find(second, ours)


@pytest.mark.parametrize(
    "junk", [b"", b"\xff\x00", b"toggle", b'{"state": "ON", "x": 1}', b"[" * 70 + b"]" * 70, b"null"]
)
def test_junk_moves_nothing(sim, junk):
    lamp = sim.gadget("lamp", "light", "ON")
    sim.configure("""
        [rules.relay]
        when = { mqtt = "in/+" }
        steps = [{ set = "{{ topic.split('/')[1] }}", to = "{{ payload }}" }]
    """).start()
    for topic, payload in (("in/lamp", junk), ("house/lamp", junk), ("in/*", "off"), ("in/nothing", "off")):
        sim.broker.publish(topic, payload, qos=1)
    sim.run(5)
    assert (lamp.sent, sim.runs()) == ([], [])
