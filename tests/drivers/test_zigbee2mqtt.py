import time

import pytest

from devices.contract import Identified, Inventory, Message, Presence, Reading, Refused
from devices.mqtt.zigbee2mqtt import exchange, network, node
from tests.support.firmware import Zigbee2Mqtt, quiet, zigbee
from tests.support.firmware.bench import EVIDENCE, MqttBench
from tests.support.firmware.zigbee import PUBLISHED, SET_ONLY, expose
from tests.support.hub import BareHub

ON, OFF = {"state": "on"}, {"state": "off"}
BULB = {"state": "OFF", "brightness": 254, "color_temp": 250, "color": {"x": 0.31, "y": 0.33}}


@pytest.fixture
def bridge(peer):
    with Zigbee2Mqtt(peer) as running:
        yield running


@pytest.fixture
def bench(broker, peer):
    bench = MqttBench(broker, peer)
    bench.hub.section("zigbee2mqtt")
    return bench


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The driver's time moves only by `clock(seconds)` and a tick per reading, however slow the machine."""
    now = [time.monotonic()]

    def advance(seconds=1e-6):
        now[0] += seconds
        return now[0]

    for module in (exchange, network, node):
        monkeypatch.setattr(module, "monotonic", advance)
    return advance


def seen(bench, name, field="state", *sources):
    return [(r.source, r.state[field]) for r in bench.readings(name, *sources) if field in r.state]


async def test_every_device_is_discovered_with_its_kind(bench, bridge):
    child_lock = {"type": "lock", "features": [expose("state", property="child_lock")]}
    bridge.add("Living room/floor lamp", zigbee.light(), **BULB)
    bridge.add("Wall", zigbee.switch("l1"), zigbee.switch("l2"), state_l1="OFF", state_l2="OFF")
    bridge.add("Radiator", child_lock, zigbee.thermostat(), system_mode="heat", occupied_heating_setpoint=18)
    bridge.add("Gate", zigbee.cover(), state="CLOSE", position=0)
    bridge.add("Door", expose("contact", PUBLISHED), contact=True)
    async with bench.running():
        assert {name: device.kind for name, device in bench.devices.items()} == {
            "Living room/floor lamp": "light", "Wall": "sensor", "Wall/l1": "switch", "Wall/l2": "switch",
            "Radiator": "climate", "Gate": "cover", "Door": "sensor",
        }  # fmt: skip
        assert bench.devices["Gate"].entrance
        await bench.set("Wall/l2", ON)
        await bench.set("Radiator", {"temperature": 21})
    assert bench.hub.expected == ["zigbee2mqtt"]
    assert bridge.devices["Wall"].truth == {"state_l1": "OFF", "state_l2": "ON"}
    assert [bench.evidence(name)["state"] for name in ("Wall/l1", "Wall/l2")] == ["off", "on"]
    assert {"state": "heat", "temperature": 21}.items() <= bench.evidence("Radiator").items()


async def test_a_large_list_is_read_and_a_bad_entry_costs_one_line(bench, bridge, caplog):
    padded = zigbee.switch() | {"description": "x" * 1000}
    bridge.other_entries = [{"friendly_name": "odd", "definition": {"exposes": 5}}]
    bridge.other_entries += [
        {"friendly_name": f"p{n}", "ieee_address": f"0x{n:x}0", "definition": {"exposes": [padded]}} for n in range(400)
    ]
    bridge.list_devices()
    async with bench.running():
        bridge.list_devices()
        await bench.settle()
    assert len(bench.devices) == 400
    assert len(bench.hub.emitted(Inventory)) == 1
    assert ["'odd'" in message for message in caplog.messages] == [True]


async def test_what_arrives_before_the_list_is_kept_for_it(bench, peer):
    bridge = Zigbee2Mqtt(peer)
    bridge.add("Cellar/leak", expose("water_leak", PUBLISHED))
    bridge.say("Cellar/leak", {"water_leak": True, "action": "test"})
    bridge.say("Cellar/leak/availability", {"state": "offline"})
    async with bench.running():
        bridge.list_devices()
        await bench.settle()
    assert bench.readings("Cellar/leak") == [Reading("Cellar/leak", {"water_leak": True, "state": "on"}, "retained")]
    assert bench.presences("Cellar/leak") == [Presence("Cellar/leak", False)]


async def test_a_renamed_device_keeps_its_first_address(bench, bridge):
    plug = bridge.add("old", zigbee.switch(), state="OFF")
    async with bench.running():
        before = bench.devices["old"].addresses
        await bench.forget()
        bridge.rename("old", "new")
        await bench.settle()
        await bench.set("new", ON)
    assert plug.on and list(bench.devices) == ["new"] and bench.readings("old") == []
    assert [old == new for old, new in zip(before, bench.devices["new"].addresses, strict=True)] == [True, False]


@pytest.mark.parametrize("naming", [{"friendly_name": "old"}, {"topic": "zigbee2mqtt/old"}])
async def test_a_named_device_and_its_pin_follow_a_rename(bench, bridge, caplog, naming):
    plug, other = (bridge.add(name, zigbee.switch(), state="OFF") for name in ("old", "other"))
    table = {"driver": "zigbee2mqtt", "kind": "valve"} | naming
    tap = bench.add("tap", table)
    [by_topic] = tap.addresses
    async with bench.running():
        (address, second), pin = tap.addresses, tap.pin
        assert second == by_topic
        bridge.rename("old", "new")
        bridge.rename("other", "another")
        await bench.settle()
        await bench.set("tap", {"state": "open"})
        assert plug.on and tap.addresses[0] == address and len(caplog.messages) == 1
        bridge.rename("another", "old")
        await bench.settle()
        assert other.ieee in tap.addresses[0]
        assert bench.hub.emitted(Identified) == [Identified("tap")] * 3
        assert bench.add("left", table | pin).addresses[0] == address
        await bench.set("left", {"state": "closed"})
    assert (plug.on, bench.evidence("left")["state"], other.ledger) == (False, "closed", [])


async def test_a_silent_device_is_asked_once_however_often_it_is_refreshed(bench, bridge, peer, clock):
    bridge.add("plug", zigbee.switch(), state="OFF").online = False
    async with bench.running():
        for _ in range(4):
            clock(2)
            await bench.refresh()
        assert len(peer.payloads("zigbee2mqtt/plug/get")) == 1
        clock(3)
        await bench.refresh()
    assert len(peer.payloads("zigbee2mqtt/plug/get")) == 2


async def test_an_echo_is_followed_by_the_devices_own_answer(bench, bridge, peer):
    bridge.add("plug", zigbee.switch(), state="OFF")
    async with bench.running():
        await bench.forget()
        await bench.set("plug", ON)
    assert seen(bench, "plug") == [("echo", "on"), ("live", "on")]
    assert len(peer.payloads("zigbee2mqtt/plug/get")) == 2  # one on connecting


async def test_a_report_of_something_else_does_not_confirm_an_echo(bench, bridge, peer):
    plug = bridge.add("plug", zigbee.switch(), state="OFF", power=0)
    async with bench.running():
        await bench.forget()
        plug.stuck, plug.get = True, lambda keys: plug.publish({"power": 1})
        await bench.set("plug", ON)
    assert seen(bench, "plug") == [("echo", "on")]
    assert bench.evidence("plug")["power"] == 1


async def test_a_link_quality_update_does_not_confirm_an_echo(bench, bridge, clock):
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    async with bench.running():
        await bench.forget()
        plug.stuck, plug.get = True, lambda keys: None
        await bench.set("plug", ON)
        clock(exchange.ANSWER_WITHIN_S + 1)
        plug.publish({})
        await bench.settle()
    assert seen(bench, "plug") == [("echo", "on")]


async def test_a_true_on_does_not_vouch_for_an_echoed_brightness(bench, bridge):
    bulb = bridge.add("bulb", zigbee.light(), **BULB | {"state": "ON"})
    async with bench.running():
        await bench.forget()
        bulb.stuck = True
        await bench.set("bulb", ON | {"brightness": 40})
    [proof] = [r.state for r in bench.readings("bulb", *EVIDENCE) if "state" in r.state]
    assert proof["brightness"] == 100


async def test_a_retained_echo_is_not_evidence(bench, bridge):
    plug = bridge.add("plug", zigbee.switch(), state="ON")
    bridge.say("plug", {"state": "OFF"})
    async with bench.running():
        assert plug.on
    assert ("cached", "off") in seen(bench, "plug")
    assert {word for _, word in seen(bench, "plug", "state", *EVIDENCE)} == {"on"}


@pytest.mark.parametrize("stuck", [False, True])
async def test_a_command_from_elsewhere_is_one_live_change_if_it_worked(bench, bridge, peer, stuck):
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    async with bench.running():
        await bench.forget()
        plug.stuck = stuck
        peer.publish("zigbee2mqtt/plug/set", {"state": "ON"})
        await bench.settle()
    assert seen(bench, "plug") == [("live", "off" if stuck else "on")]


async def test_a_bridge_that_does_not_echo_is_believed_at_once(bench, peer):
    bridge = Zigbee2Mqtt(peer, optimistic=False)
    bridge.add("plug", zigbee.switch(), state="OFF").reports = True
    bridge.start()
    async with bench.running():
        await bench.forget()
        await bench.set("plug", ON)
    assert seen(bench, "plug") == [("live", "on")]


async def test_a_device_that_cannot_be_asked_is_proven_by_its_own_report(bench, bridge, peer):
    bridge.add("tuya", zigbee.switch(access=SET_ONLY), state="OFF").reports = True
    async with bench.running():
        await bench.set("tuya", ON, off_after=60)
    assert seen(bench, "tuya") == [("echo", "on"), ("live", "on")]
    assert peer.payloads("zigbee2mqtt/tuya/get") == []


async def test_light_values_make_the_round_trip_within_the_devices_range(bench, bridge):
    bulb = bridge.add("bulb", zigbee.light(), **BULB)
    async with bench.running():
        await bench.set("bulb", ON | {"brightness": 1, "color_temp": 6500})
        await bench.set("bulb", ON | {"color": "#ff8800"})
        with pytest.raises(Refused, match="bulb: its color_temp goes from 2201 to 6557, not 2000"):
            await bench.set("bulb", ON | {"color_temp": 2000})
    assert bulb.ledger[0] == {"state": "ON", "brightness": 3, "color_temp": 154}
    proven = bench.evidence("bulb")
    assert (proven["brightness"], proven["color_temp"], proven["color"]) == (1, 6494, "#ff8800")


async def test_a_cover_is_not_there_until_it_has_travelled(bench, bridge):
    blind = bridge.add("blind", zigbee.cover(), state="OPEN", position=100)
    async with bench.running():
        await bench.set("blind", {"state": "closed"})
        assert {"state": "open", "position": 100}.items() <= bench.evidence("blind").items()
        assert ("echo", 0) in seen(bench, "blind", "position")
        assert {value for _, value in seen(bench, "blind", "position", *EVIDENCE)} == {100}
        blind.arrive()
        await bench.settle()
    assert {"state": "closed", "position": 0}.items() <= bench.evidence("blind").items()


async def test_the_one_report_of_a_cover_that_cannot_be_asked_proves_its_arrival(bench, bridge):
    blind = bridge.add("blind", zigbee.cover(SET_ONLY), state="OPEN", position=100)
    async with bench.running():
        blind.publish({})
        await bench.settle()
        await bench.set("blind", {"state": "closed"})
        assert bench.evidence("blind")["state"] == "open"
        blind.arrive()
        await bench.settle()
    assert {"state": "closed", "position": 0}.items() <= bench.evidence("blind").items()


async def test_a_cover_that_has_given_no_position_is_not_closed_by_the_echo_of_the_word(bench, bridge):
    blind = bridge.add("blind", zigbee.cover(SET_ONLY), state="OPEN", position=100)
    blind.cache = {}
    async with bench.running():
        await bench.set("blind", {"state": "closed"})
    assert seen(bench, "blind") == [("echo", "closed")]


async def test_the_codes_that_open_a_door_are_in_no_reading(bench, bridge):
    lock = bridge.add("door", zigbee.lock(), state="LOCK", lock_state="locked", min_pin_length=4)
    async with bench.running():
        lock.by_hand(last_used_pin_code="739154", users={"1": {"status": "enabled", "pin_code": "739154"}})
        lock.press("unlock")
        await bench.set("door", {"state": "unlocked"})
    assert {"state": "unlocked", "min_pin_length": 4}.items() <= bench.evidence("door").items()
    assert "739154" not in repr(bench.readings("door"))


async def test_a_half_thrown_bolt_is_jammed(bench, bridge):
    lock = bridge.add("door", zigbee.lock(), state="UNLOCK", lock_state="unlocked")
    async with bench.running():
        await bench.forget()
        for lock.stuck in (True, False):
            await bench.set("door", {"state": "locked"})
    assert seen(bench, "door") == [("live", "jammed"), ("live", "locked")]


async def test_a_battery_report_does_not_change_a_contact(bench, bridge):
    door = bridge.add("door", expose("contact", PUBLISHED), contact=True, battery=90)
    async with bench.running():
        door.by_hand(contact=False)
        door.by_hand(battery=89)
        await bench.settle()
    assert seen(bench, "door") == [("live", "open")] * 2
    assert not any(reading.momentary for reading in bench.readings("door"))


async def test_each_press_is_news_once(bench, bridge):
    remote = bridge.add("remote", expose("action", PUBLISHED), battery=90)
    async with bench.running():
        for action in ("single", "", "single"):
            remote.press(action)
        await bench.settle()
    presses = [reading for reading in bench.readings("remote") if "action" in reading.state]
    assert presses == [Reading("remote", {"action": "single", "state": "single"}, momentary=True)] * 2


async def test_a_restart_replays_nothing_as_news(bench, bridge, clock):
    remote = bridge.add("remote", expose("action", PUBLISHED))
    plug = bridge.add("plug", zigbee.switch(), state="ON")
    bench.hub.section("mqtt").listen("zigbee2mqtt/remote")
    async with bench.running():
        await bench.forget()
        bridge.stop()
        remote.cache, plug.cache = {"action": "left"}, {"state": "OFF"}  # from an old state.json
        bridge.republish, republish = lambda: None, bridge.republish
        bridge.start()
        await bench.settle()
        clock(20)
        republish()
        await bench.settle()
        assert not bench.readings("remote", "live")
        assert seen(bench, "plug") == [("cached", "off"), ("retained", "on")]
        assert [presence.online for presence in bench.presences("plug")] == [False, True]
        remote.press("left")
        plug.by_hand(False)
        await bench.settle()
    assert [m.replay for m in bench.hub.emitted(Message) if m.topic == remote.state_topic] == [True, False]
    assert seen(bench, "plug")[-1] == ("live", "off")


async def test_the_replay_for_home_assistant_is_cached_and_what_surrounds_it_is_not(bench, bridge, peer, clock):
    door = bridge.add("door", expose("contact", PUBLISHED), contact=True)
    leak = bridge.add("leak", expose("water_leak", PUBLISHED), water_leak=False)
    async with bench.running():
        leak.publish({})
        peer.publish("homeassistant/status", "online")
        door.by_hand(contact=False)
        await bench.settle()
        clock(30)
        leak.by_hand(water_leak=True)
        bridge.say("door", door.cache, retain=False)
        door.by_hand(contact=True)
        await bench.settle()
    assert seen(bench, "door") == [("live", "open"), ("cached", "open"), ("live", "closed")]
    assert seen(bench, "leak")[-1] == ("live", "on")


async def test_the_replay_for_home_assistant_is_known_by_its_values_and_has_no_press(bench, bridge, peer, clock):
    door = bridge.add("door", expose("contact", PUBLISHED), contact=True)
    remote = bridge.add("remote", expose("action", PUBLISHED))
    async with bench.running():
        door.publish({}, elapsed=900)
        peer.publish("homeassistant/status", "online")
        await bench.forget()
        clock(30)
        remote.press("left")
        door.publish({})  # any frame since its last report has moved the link quality
        await bench.settle()
    assert seen(bench, "door") == [("cached", "closed")]
    assert seen(bench, "remote", "action") == [("live", "left")]


async def test_firmware_that_ignores_the_timer_still_switches_on(bench, bridge):
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    plug.has_timer = False
    async with bench.running():
        await bench.set("plug", ON, off_after=60)
    assert plug.on
    assert bench.evidence("plug")["state"] == "on"


@pytest.mark.parametrize("transition", [0, 1.5])
async def test_a_timed_on_does_not_prove_itself_where_lights_fade(bench, bridge, transition):
    bridge.transition = transition
    bridge.start()
    bulb, plug = bridge.add("bulb", zigbee.light(), **BULB), bridge.add("plug", zigbee.switch(), state="OFF")
    bulb.stuck = True
    async with bench.running():
        await bench.set("bulb", ON, off_after=60)
        await bench.set("plug", ON, off_after=60)
    assert {state for _, state in seen(bench, "bulb", "state", *EVIDENCE)} == {"off"}
    assert plug.timer_s == 60


@pytest.mark.parametrize("stuck", [False, True])
async def test_a_timed_on_is_not_proven_by_the_copy_that_last_seen_brings(bench, bridge, stuck):
    bridge.last_seen = "ISO_8601"
    bridge.start()
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    async with bench.running():
        await bench.forget()
        plug.stuck = stuck
        await bench.set("plug", ON, off_after=60)
    assert {state for _, state in seen(bench, "plug", "state", *EVIDENCE)} == {"off" if stuck else "on"}


async def test_an_echo_that_a_timed_on_never_had_does_not_hide_a_person(bench, bridge):
    plug = bridge.add("plug", zigbee.switch(), state="ON")
    async with bench.running():
        device = bench.devices["plug"]
        device.send(device.prepare("id", ON, 60))
        await quiet(bench.hub, bench.peer)  # it is on already, so the daemon asks nothing
        bench.hub.events.clear()
        plug.by_hand(False)
        plug.by_hand(True)
        await quiet(bench.hub, bench.peer)
    assert seen(bench, "plug") == [("live", "off"), ("live", "on")]


async def test_a_countdown_is_used_where_the_device_has_one(bench, bridge):
    countdown = expose("countdown", unit="s", value_max=43200)
    plug = bridge.add("plug", zigbee.switch(), countdown, state="OFF", countdown=0)
    async with bench.running():
        await bench.set("plug", ON, off_after=10_000)
    assert plug.timer_s == 10_000


async def test_a_timer_from_before_our_restart_is_stopped_too(bench, bridge):
    plug = bridge.add("plug", zigbee.switch(), state="ON")
    plug.timer_s = 60
    async with bench.running():
        await bench.set("plug", ON)
    assert plug.timer_s is None


async def test_a_named_device_replaces_the_discovered_one(bench, bridge):
    valve = bridge.add("Garden/tap", zigbee.switch(), state="OFF")
    bridge.add("Wall", zigbee.switch("l1"), zigbee.switch("l2"), state_l1="OFF", state_l2="OFF")
    bench.add("valve", {"driver": "zigbee2mqtt"}, friendly_name="Garden/tap", kind="valve")
    bench.add("fan", {"driver": "zigbee2mqtt"}, friendly_name="Wall", endpoint="l2", kind="fan")
    async with bench.running():
        await bench.set("valve", {"state": "open"}, off_after=600)
        await bench.set("fan", ON)
    assert set(bench.devices) == {"valve", "fan", "Wall", "Wall/l1"}
    assert (valve.on, valve.timer_s, bench.evidence("valve")["state"]) == (True, 600, "open")
    assert bridge.devices["Wall"].ledger == [{"state_l2": "ON"}]


async def test_a_lock_cannot_be_worked_as_a_switch(bench, bridge):
    lock = bridge.add("door", zigbee.lock(), state="LOCK", lock_state="locked")
    bench.add("relay", lock.table)
    async with bench.running():
        with pytest.raises(Refused, match="'door' has: lock; correct `kind`"):
            await bench.set("relay", OFF)
    assert lock.ledger == []


async def test_a_named_device_needs_neither_the_section_nor_the_list(broker, peer):
    bridge, bench = Zigbee2Mqtt(peer, base="z2m"), MqttBench(broker, peer)
    bulb = bridge.add("bulb", zigbee.light(), **BULB)
    bridge.running = True
    bench.add("lamp", bulb.table, kind="light")
    async with bench.running():
        await bench.set("lamp", ON | {"brightness": 50})
    assert (bulb.truth["brightness"], bench.evidence("lamp")["brightness"]) == (127, 50)
    assert bench.hub.expected == []


def test_a_named_device_follows_the_sections_base_topic():
    hub = BareHub(mqtt={}, zigbee2mqtt={"base_topic": "home/z"})
    hub.section("zigbee2mqtt")
    for table in ({}, {"friendly_name": "plug"}, {"topic": "home/z/plug"}):
        plug = hub.build("devices", "zigbee2mqtt", "plug", **table)
        assert plug.prepare("id", ON, None).address == "home/z/plug/set"
