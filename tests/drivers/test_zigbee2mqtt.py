"""The driver against the real Zigbee2MQTT: names, and which messages are a device's own word."""

import time

import pytest

from devices.contract import Identified, Inventory, Message, NotExecuted, Presence, Reading, Refused
from devices.mqtt.zigbee2mqtt import exchange, network, node
from tests.support.firmware import quiet
from tests.support.firmware.bench import EVIDENCE, MqttBench
from tests.support.hub import BareHub
from tests.support.zigbee import models

ON, OFF = {"state": "on"}, {"state": "off"}
NAMED = {"driver": "zigbee2mqtt"}


class ZigbeeBench(MqttBench):
    def __init__(self, broker, bridge):
        super().__init__(broker, bridge.peer)
        self.hub.section("zigbee2mqtt")
        self._bridge = bridge

    def running(self, **settings):
        self._bridge.start(**settings)
        return super().running()

    def seen(self, name, field="state", *sources):
        return [(r.source, r.state[field]) for r in self.readings(name, *sources) if field in r.state]

    def proven(self, name, field="state"):
        return {value for _, value in self.seen(name, field, *EVIDENCE)}

    async def only_send(self, name, state, off_after=None):
        """As `set`, but an echo is not followed by a refresh."""
        self.devices[name].send(self.devices[name].prepare("id", state, off_after))
        await quiet(self.hub, self.peer)


@pytest.fixture
def bench(broker, bridge):
    return ZigbeeBench(broker, bridge)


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


async def test_every_device_is_discovered_with_its_kind(bench, bridge):
    bridge.add("Living room/floor lamp", models.BULB)
    wall, radiator = bridge.add("Wall", models.WALL_SWITCH), bridge.add("Radiator", models.RADIATOR)
    bridge.add("Gate", models.BLIND)
    bridge.add("Door", models.CONTACT)
    async with bench.running():
        assert {name: device.kind for name, device in bench.devices.items()} == {
            "Living room/floor lamp": "light", "Wall": "sensor", "Wall/left": "switch", "Wall/right": "switch",
            "Radiator": "climate", "Gate": "cover", "Door": "sensor",
        }  # fmt: skip
        assert bench.devices["Gate"].entrance
        await bench.set("Wall/right", ON)
        await bench.set("Radiator", {"temperature": 21})
    assert bench.hub.expected == ["zigbee2mqtt"]
    assert [frame[:3] for frame in wall.commands] == [(2, "genOnOff", "on")]
    assert [bench.evidence(name)["state"] for name in ("Wall/left", "Wall/right")] == ["off", "on"]
    assert {"state": "heat", "temperature": 21}.items() <= bench.evidence("Radiator").items()
    assert radiator["occupiedHeatingSetpoint"] == 2100
    assert len({address for device in bench.devices.values() for address in device.addresses}) == 2 * 7


async def test_a_large_list_is_read_and_a_bad_entry_costs_one_line(bench, bridge, peer, caplog):
    bridge.add("bulb", models.BULB)
    async with bench.running():
        bulb = bridge.listed()["bulb"]
        entries = [bulb | {"friendly_name": f"b{n}", "ieee_address": f"0x{n:x}"} for n in range(200)]
        for _ in range(2):
            peer.publish(
                "zigbee2mqtt/bridge/devices", [{"friendly_name": "odd", "definition": {"exposes": 5}}, *entries]
            )
        await bench.settle()
    assert [len(inventory.devices) for inventory in bench.hub.emitted(Inventory)] == [1, 200]
    assert ["'odd'" in message for message in caplog.messages] == [True]


async def test_what_arrives_before_the_list_is_kept_for_it(broker, bridge, peer):
    bridge.add("Cellar/leak", models.LEAK)
    peer.publish("zigbee2mqtt/Cellar/leak", {"water_leak": True, "action": "test"}, retain=True)
    peer.publish("zigbee2mqtt/Cellar/leak/availability", {"state": "offline"}, retain=True)
    bench = MqttBench(broker, peer)
    bench.hub.section("zigbee2mqtt")
    async with bench.running():
        bridge.start()
        await bench.settle()
    assert bench.readings("Cellar/leak") == [Reading("Cellar/leak", {"water_leak": True, "state": "on"}, "retained")]
    assert bench.presences("Cellar/leak") == [Presence("Cellar/leak", False)]


async def test_a_renamed_device_keeps_its_first_address(bench, bridge):
    plug = bridge.add("old", models.PLUG)
    async with bench.running():
        before = bench.devices["old"].addresses
        await bench.forget()
        bridge.rename(plug, "new")
        await bench.settle()
        await bench.set("new", ON)
    assert plug.on and list(bench.devices) == ["new"] and bench.readings("old") == []
    assert [old == new for old, new in zip(before, bench.devices["new"].addresses, strict=True)] == [True, False]


@pytest.mark.parametrize("naming", [{"friendly_name": "old"}, {"topic": "zigbee2mqtt/old"}])
async def test_a_named_device_and_its_pin_follow_a_rename(bench, bridge, caplog, naming):
    plug, other = (bridge.add(name, models.PLUG) for name in ("old", "other"))
    tap = bench.add("tap", table := NAMED | naming | {"kind": "valve"})
    [by_topic] = tap.addresses
    async with bench.running():
        (address, second), pin = tap.addresses, tap.pin
        assert second == by_topic
        bridge.rename(plug, "new")
        bridge.rename(other, "another")
        await bench.settle()
        await bench.set("tap", {"state": "open"})
        assert plug.on and tap.addresses[0] == address and len(caplog.messages) == 1
        bridge.rename(other, "old")
        await bench.settle()
        assert other.ieee in tap.addresses[0]
        assert bench.hub.emitted(Identified) == [Identified("tap")] * 3
        assert bench.add("left", table | pin).addresses[0] == address
        await bench.set("left", {"state": "closed"})
    assert (plug.on, bench.evidence("left")["state"], other.ledger) == (False, "closed", [])


async def test_a_named_device_replaces_the_discovered_one(bench, bridge):
    valve, wall = bridge.add("Garden/tap", models.PLUG), bridge.add("Wall", models.WALL_SWITCH)
    bench.add("valve", NAMED, friendly_name="Garden/tap", kind="valve")
    bench.add("fan", NAMED, friendly_name=wall.ieee, endpoint="right", kind="fan")
    async with bench.running():
        await bench.set("valve", {"state": "open"}, off_after=600)
        await bench.set("fan", ON)
    assert set(bench.devices) == {"valve", "fan", "Wall", "Wall/left"}
    assert (valve.on, valve.timer_s, bench.evidence("valve")["state"]) == (True, 600, "open")
    assert [frame[:3] for frame in wall.commands] == [(2, "genOnOff", "on")]


@pytest.mark.parametrize(("model", "kind"), [(models.LOCK, "lock"), (models.GARAGE, "cover")])
async def test_a_door_cannot_be_worked_as_a_switch(bench, bridge, model, kind):
    door = bridge.add("door", model)
    bench.add("relay", door.table)
    async with bench.running():
        with pytest.raises(Refused, match=f"'door' has: {kind}; correct `kind`"):
            await bench.set("relay", OFF)
    assert door.ledger == []


async def test_a_named_device_needs_neither_the_section_nor_the_list(broker, bridge, peer):
    bulb, bench = bridge.add("bulb", models.BULB), MqttBench(broker, peer)
    bridge.start("z2m")
    peer.publish("z2m/bridge/devices", b"", retain=True)
    lamp = bench.add("lamp", bulb.table, kind="light")
    async with bench.running():
        await bench.set("lamp", ON | {"brightness": 50})
    assert (bulb["currentLevel"], bench.evidence("lamp")["brightness"]) == (127, 50)
    assert bench.hub.expected == [] and len(lamp.addresses) == 1


def test_a_named_device_follows_the_sections_base_topic():
    hub = BareHub(mqtt={}, zigbee2mqtt={"base_topic": "home/z"})
    hub.section("zigbee2mqtt")
    for table in ({}, {"friendly_name": "plug"}, {"topic": "home/z/plug"}):
        plug = hub.build("devices", "zigbee2mqtt", "plug", **table)
        assert plug.prepare("id", ON, None).address == "home/z/plug/set"


# Echoes and questions


@pytest.mark.parametrize("options", [{}, {"state_action": True}])
async def test_an_echo_is_followed_by_the_devices_own_answer(bench, bridge, options):
    plug = bridge.add("plug", models.PLUG, **options)
    async with bench.running():
        await bench.forget()
        await bench.set("plug", ON)
    assert bench.seen("plug") == [("echo", "on"), ("live", "on")]
    assert [frame.command for frame in plug.frames] == ["read", "on", "read"]
    assert not any(reading.momentary for reading in bench.readings("plug"))


async def test_a_question_is_not_repeated_until_the_bridge_or_the_clock_gives_it_up(bench, bridge, peer, clock):
    plug = bridge.add("plug", models.PLUG)
    plug.deaf = True
    async with bench.running():
        await bench.refresh()
        assert len(plug.frames) == 2
        bridge.stop()
        await bench.settle()
        for seconds, questions in (0, 3), (2, 3), (7, 3), (2, 4):
            clock(seconds)
            await bench.refresh()
            assert len(peer.payloads("zigbee2mqtt/plug/get")) == questions


async def test_a_command_that_is_being_checked_is_not_queued_again_but_another_goes_at_once(bench, bridge, clock):
    plug = bridge.add("plug", models.PLUG)
    async with bench.running():
        await bench.only_send("plug", ON, 600)
        bridge.stop()
        await bench.settle()
        device = bench.devices["plug"]
        outcomes = [
            device.send(device.prepare("id", *each)) for each in [(ON, 600), (ON, 900), (OFF, None), (OFF, None)]
        ]
    assert [isinstance(outcome, NotExecuted) for outcome in outcomes] == [True, False, False, False] and plug.on


@pytest.mark.parametrize(("countdown", "after_s"), [(5, 0), (0, exchange.ANSWER_WITHIN_S + 1)])
async def test_a_report_of_something_else_or_of_nothing_new_does_not_confirm_an_echo(
    bench, bridge, clock, countdown, after_s
):
    plug = bridge.add("plug", models.TUYA_PLUG)
    async with bench.running():
        plug.by_hand(onTime=0)
        await bench.forget()
        plug.stuck = True
        await bench.only_send("plug", ON)
        plug.deaf = True
        await bench.settle()
        clock(after_s)
        plug.deaf = False
        plug.by_hand(onTime=countdown)
        await bench.settle()
    assert bench.seen("plug") == [("echo", "on")]
    assert bench.evidence("plug")["countdown"] == countdown


async def test_a_true_on_does_not_vouch_for_an_echoed_brightness(bench, bridge):
    bulb = bridge.add("bulb", models.BULB)
    bulb.by_hand(True)
    async with bench.running():
        await bench.forget()
        bulb.stuck = True
        await bench.set("bulb", ON | {"brightness": 40})
    [proof] = [r.state for r in bench.readings("bulb", *EVIDENCE) if "state" in r.state]
    assert proof["brightness"] == 100


async def test_a_retained_echo_is_not_evidence(bench, bridge, peer):
    plug = bridge.add("plug", models.PLUG)
    plug.by_hand(True)
    peer.publish(plug.state_topic, {"state": "OFF"}, retain=True)
    async with bench.running():
        assert ("cached", "off") in bench.seen("plug")
    assert bench.proven("plug") == {"on"}


@pytest.mark.parametrize("stuck", [False, True])
async def test_a_command_from_elsewhere_is_one_live_change_if_it_worked(bench, bridge, peer, stuck):
    plug = bridge.add("plug", models.PLUG)
    async with bench.running():
        await bench.forget()
        plug.stuck = stuck
        peer.publish("zigbee2mqtt/plug/set", {"state": "ON"})
        await bench.settle()
    assert bench.seen("plug") == [("live", "off" if stuck else "on")]


async def test_a_bridge_that_does_not_echo_is_believed_at_once(bench, bridge):
    bridge.add("plug", models.PLUG).reports = True
    async with bench.running(device_options={"optimistic": False}):
        await bench.forget()
        await bench.set("plug", ON)
    assert bench.seen("plug") == [("live", "on")]


async def test_a_device_that_cannot_be_asked_is_proven_by_its_own_report(bench, bridge, peer):
    bridge.add("tuya", models.TUYA_VALVE)
    async with bench.running():
        await bench.set("tuya", ON, off_after=60)
    assert bench.seen("tuya") == [("echo", "on"), ("live", "on")]
    assert peer.payloads("zigbee2mqtt/tuya/get") == []


async def test_the_echo_for_one_output_is_not_the_report_of_another(bench, bridge):
    board = bridge.add("board", models.TUYA_GANGS)
    async with bench.running():
        for board.stuck, proven in (True, set()), (True, set()), (False, {"on"}):
            for gang in (bench.devices["board/l1"], bench.devices["board/l2"]):
                gang.send(gang.prepare("id", ON, None))
            await bench.settle()
            assert bench.proven("board/l1") == bench.proven("board/l2") == proven


async def test_where_the_bridge_never_echoes_the_one_report_is_proof_even_if_it_is_no_change(bench, bridge):
    radiator = bridge.add("radiator", models.MOES_RADIATOR)
    async with bench.running():
        for radiator.stuck, degrees in (False, 22), (False, 22), (True, 18):
            await bench.set("radiator", {"temperature": degrees})
    assert bench.seen("radiator", "temperature") == [("live", 22)] * 2


# Kinds


async def test_light_values_make_the_round_trip_within_the_devices_range(bench, bridge):
    bulb = bridge.add("bulb", models.BULB)
    async with bench.running():
        await bench.set("bulb", ON | {"brightness": 1, "color_temp": 6500})
        assert (bulb["currentLevel"], bulb["colorTemperature"]) == (3, 154)
        assert {"brightness": 1, "color_temp": 6494}.items() <= bench.evidence("bulb").items()
        await bench.set("bulb", {"color": "#ff8800"})
        with pytest.raises(Refused, match="its color_temp goes from 1801 to 6557, not 1500"):
            await bench.set("bulb", ON | {"color_temp": 1500})
    assert bench.evidence("bulb")["color"] == "#ff8800"


async def test_a_cover_is_not_there_until_it_has_travelled(bench, bridge):
    blind = bridge.add("blind", models.BLIND)
    blind.travels = True
    async with bench.running():
        await bench.set("blind", {"position": 60})
        assert ("echo", 60) in bench.seen("blind", "position")
        await bench.set("blind", {"state": "open"})
        assert (bench.proven("blind"), bench.proven("blind", "position")) == ({"closed"}, {0})
        blind.arrive()
        await bench.settle()
    assert {"state": "open", "position": 100}.items() <= bench.evidence("blind").items()


async def test_a_cover_that_cannot_be_asked_is_closed_by_its_position_and_not_by_the_echo_of_the_word(bench, bridge):
    blind = bridge.add("blind", models.TUYA_BLIND)
    blind.stuck = True
    async with bench.running():
        await bench.set("blind", {"state": "closed"})
        assert bench.seen("blind") == [("echo", "closed")]
        blind.data_point(8, 0, 0, 0, 100, type=2)
        await bench.set("blind", {"state": "closed"})
        assert bench.proven("blind") == {"open"}
        blind.data_point(8, 0, 0, 0, 0, type=2)
        await bench.settle()
    assert {"state": "closed", "position": 0}.items() <= bench.evidence("blind").items()


async def test_the_codes_that_open_a_door_are_in_no_reading(bench, bridge, peer):
    lock = bridge.add("door", models.KEYPAD_LOCK)
    async with bench.running():
        code = {"attrId": 0x101, "dataType": 0x41, "attrData": {"type": "Buffer", "data": list(b"739154")}}
        lock.say("closuresDoorLock", "report", [code], endpoint=11)
        await bench.set("door", {"state": "unlocked"})
    assert "739154" in repr(peer.payloads(lock.state_topic))
    assert bench.evidence("door")["state"] == "unlocked" and "739154" not in repr(bench.readings("door"))


async def test_a_half_thrown_bolt_is_jammed(bench, bridge):
    lock = bridge.add("door", models.LOCK)
    lock.by_hand(lockState=2)
    async with bench.running():
        await bench.forget()
        for lock.stuck in (True, False):
            await bench.set("door", {"state": "locked"})
    assert bench.seen("door") == [("live", "jammed"), ("live", "locked")]


async def test_a_temperature_is_the_setpoint_of_the_mode(bench, bridge):
    pump = bridge.add("pump", models.HEAT_PUMP)
    async with bench.running():
        await bench.set("pump", {"temperature": 22, "state": "cool"})
        assert {"state": "cool", "temperature": 22}.items() <= bench.evidence("pump").items()
        await bench.set("pump", {"temperature": 24})
        assert (pump["occupiedHeatingSetpoint"], pump["occupiedCoolingSetpoint"]) == (1800, 2400)
        await bench.set("pump", {"state": "heat"})
        assert {"state": "heat", "temperature": 18}.items() <= bench.evidence("pump").items()
        device = bench.devices["pump"]
        for state in {"state": "cool"}, {"temperature": 23}:  # with no word from the bridge between them
            device.send(device.prepare("id", state, None))
        await bench.settle()
    assert (pump["occupiedHeatingSetpoint"], pump["occupiedCoolingSetpoint"]) == (1800, 2300)


async def test_a_thermostat_with_a_switch_and_no_mode_is_off_or_heats(bench, bridge):
    floor = bridge.add("floor", models.FLOOR_HEATING)
    async with bench.running():
        for word, power in ("heat", 1), ("off", 0):
            await bench.set("floor", {"state": word})
            assert (floor.data_points, bench.evidence("floor")["state"]) == ({1: power}, word)


async def test_a_garage_is_where_its_contact_says_whatever_it_was_told(bench, bridge):
    garage = bridge.add("garage", models.GARAGE)
    async with bench.running():
        garage.data_point(3, 0)
        await bench.set("garage", {"state": "open"})
        assert (garage.data_points, bench.proven("garage")) == ({1: 1}, {"closed"})
        garage.data_point(3, 1)
        await bench.set("garage", {"state": "closed"})
    assert (garage.data_points, bench.evidence("garage")["state"]) == ({1: 0}, "open")


async def test_a_siren_sounds_for_the_time_that_is_left_and_says_that_it_proves_nothing(bench, bridge):
    siren = bridge.add("siren", models.SIREN)
    async with bench.running():
        for state, off_after in (ON, 89.5), (ON, None), (OFF, None):
            await bench.set("siren", state, off_after)
    told = [(frame.payload["startwarninginfo"] >> 4, frame.payload["warningduration"]) for frame in siren.commands]
    assert told == [(3, 90), (3, 1800), (0, 0)]
    assert bench.devices["siren"].optimistic and bench.seen("siren") == []


async def test_a_battery_report_does_not_change_a_contact(bench, bridge):
    door = bridge.add("door", models.CONTACT)
    async with bench.running():
        door.alarm(True)
        door.by_hand(batteryPercentageRemaining=178)
        await bench.settle()
    assert bench.seen("door") == [("live", "open")] * 2
    assert not any(reading.momentary for reading in bench.readings("door"))


@pytest.mark.parametrize("legacy_action_sensor", [False, True])
async def test_each_press_is_news_once(bench, bridge, legacy_action_sensor):
    remote = bridge.add("remote", models.REMOTE)
    async with bench.running(homeassistant={"enabled": True, "legacy_action_sensor": legacy_action_sensor}):
        remote.press()
        remote.press()
        await bench.settle()
    presses = [reading for reading in bench.readings("remote") if "action" in reading.state]
    assert presses == [Reading("remote", {"action": "single", "state": "single"}, momentary=True)] * 2


# The bridge's cache


async def test_a_restart_replays_nothing_as_news(bench, bridge):
    remote, plug = bridge.add("remote", models.REMOTE), bridge.add("plug", models.PLUG)
    bench.hub.section("mqtt").listen("zigbee2mqtt/remote")
    async with bench.running():
        remote.by_hand(batteryPercentageRemaining=178)
        saved = bridge.saved_cache()
        plug.by_hand(True)
        await bench.forget()
        bridge.crash(saved)
        await bench.settle()
        assert not bench.readings("remote", "live")
        assert bench.seen("plug") == [("cached", "off"), ("retained", "on")]
        assert [presence.online for presence in bench.presences("plug")] == [False, True]
        remote.press()
        plug.by_hand(False)
        await bench.settle()
    assert [m.replay for m in bench.hub.emitted(Message) if m.topic == remote.state_topic] == [True, False]
    assert bench.seen("plug")[-1] == ("live", "off")


async def test_an_alarm_that_the_bridge_lost_is_not_cleared_by_messages_that_repeat_its_cache(bench, bridge, caplog):
    leak = bridge.add("leak", models.LEAK)
    async with bench.running():
        leak.alarm(False)
        saved = bridge.saved_cache()
        leak.alarm(True)
        await bench.forget()
        bridge.crash(saved)
        for level in (178, 176, 176):
            leak.by_hand(batteryPercentageRemaining=level)
        await bench.settle()
        assert bench.proven("leak") == bench.proven("leak", "water_leak") == set()
        assert bench.evidence("leak")["battery"] == 88 and "has lost the alarm" in caplog.text
        leak.alarm(True)
        leak.alarm(False)
        await bench.settle()
    assert bench.seen("leak")[-2:] == [("live", "on"), ("live", "off")]


async def test_the_replay_for_home_assistant_is_cached_and_what_surrounds_it_is_not(bench, bridge, peer, clock):
    door, leak = bridge.add("door", models.CONTACT), bridge.add("leak", models.LEAK)
    remote = bridge.add("remote", models.REMOTE)
    async with bench.running(homeassistant={"enabled": True}):
        leak.alarm(False)
        peer.publish("homeassistant/status", "online")
        door.alarm(True)
        await bench.settle()
        clock(30)
        leak.alarm(True)
        remote.press()
        door.alarm(True)  # the same message as the replay, for which the bridge would have us wait 30 s
        door.alarm(False)
        await bench.settle()
    assert bench.seen("door") == [("live", "open"), ("cached", "open"), ("live", "closed")]
    assert bench.seen("leak")[-1] == ("live", "on")
    assert bench.seen("remote", "action") == [("live", "single")]


# Timers


async def test_firmware_that_ignores_the_timer_still_switches_on(bench, bridge):
    plug = bridge.add("plug", models.PLUG)
    plug.tick_s = None
    async with bench.running():
        await bench.set("plug", ON, off_after=60)
    assert plug.on
    assert bench.evidence("plug")["state"] == "on"


@pytest.mark.parametrize("transition", [0, 1.5])
async def test_a_timed_on_does_not_prove_itself_where_lights_fade(bench, bridge, transition):
    bulb, plug = bridge.add("bulb", models.BULB), bridge.add("plug", models.PLUG)
    bulb.stuck = True
    async with bench.running(device_options={"transition": transition}):
        await bench.set("bulb", ON, off_after=60)
        await bench.set("plug", ON, off_after=60)
    assert bench.proven("bulb") == {"off"}
    assert plug.timer_s == 60


@pytest.mark.parametrize("stuck", [False, True])
async def test_a_timed_on_is_not_proven_by_the_copy_that_last_seen_brings(bench, bridge, stuck):
    plug = bridge.add("plug", models.PLUG)
    async with bench.running(advanced={"last_seen": "ISO_8601"}):
        await bench.forget()
        plug.stuck = stuck
        await bench.set("plug", ON, off_after=60)
    assert bench.proven("plug") == {"off" if stuck else "on"}


async def test_an_echo_that_a_timed_on_never_had_does_not_hide_a_person(bench, bridge):
    plug = bridge.add("plug", models.PLUG)
    plug.by_hand(True)
    async with bench.running():
        await bench.only_send("plug", ON, 60)  # it is on already, so the daemon asks nothing
        bench.hub.events.clear()
        plug.by_hand(False)
        plug.by_hand(True)
        await quiet(bench.hub, bench.peer)
    assert bench.seen("plug") == [("live", "off"), ("live", "on")]


async def test_a_countdown_is_used_where_the_device_has_one(bench, bridge):
    plug = bridge.add("plug", models.TUYA_PLUG)
    plug.tick_s = 1
    async with bench.running():
        await bench.set("plug", ON, off_after=10_000)
        assert (plug.timer_s, bench.evidence("plug")["state"]) == (10_000, "on")
        await bench.set("plug", ON)
    assert plug.on and plug.timer_s is None


async def test_a_timer_from_before_our_restart_is_stopped_too(bench, bridge):
    plug = bridge.add("plug", models.PLUG)
    plug.by_hand(True)
    plug.timer_s = 60
    async with bench.running():
        await bench.set("plug", ON)
    assert plug.timer_s is None


@pytest.mark.parametrize("stuck", [False, True])
async def test_an_answer_that_is_filed_under_an_unlisted_endpoint_counts_and_the_echo_does_not(bench, bridge, stuck):
    socket = bridge.add("socket", models.USB_SOCKET)
    socket.stuck = stuck
    async with bench.running():
        await bench.forget()
        await bench.set("socket", ON, off_after=60)
    assert bench.proven("socket") == {"off" if stuck else "on"}
    assert socket.timer_s == (None if stuck else 60)


async def test_gangs_whose_answers_cannot_be_told_apart_prove_nothing_but_keep_their_timers(bench, bridge):
    loads = bridge.add("loads", models.TWO_LOADS)
    async with bench.running():
        await bench.set("loads/l1", ON, off_after=60)
        assert loads.timer_s == 60
        await bench.set("loads/l1", ON)
    assert bench.devices["loads/l1"].optimistic and not bench.proven("loads/l1")
    assert loads.on and loads.timer_s is None


async def test_a_second_answer_to_one_question_does_not_answer_the_next(bench, bridge):
    bulb = bridge.add("bulb", models.BULB)
    bulb.by_hand(True)
    async with bench.running():
        await bench.forget()
        bulb.stuck, lamp = True, bench.devices["bulb"]
        lamp.send(lamp.prepare("id", ON | {"brightness": 40}, None))
        await lamp.refresh()  # ahead of the echo, so the question is asked twice
        await bench.settle()
    assert bench.proven("bulb", "brightness") == {100}


async def test_a_shutter_that_is_never_echoed_is_proven_by_its_report(bench, bridge):
    bridge.add("shutter", models.SHUTTER).reports = True
    async with bench.running():
        await bench.forget()
        await bench.set("shutter", {"position": 60})
    assert bench.proven("shutter", "position") == {60}


async def test_a_gas_valve_is_closed_but_opening_it_is_refused(bench, bridge):
    gas = bridge.add("gas", models.GAS_VALVE)
    gas.by_hand(True)
    async with bench.running():
        with pytest.raises(Refused, match="cannot make it 'open'; do that at the device"):
            bench.devices["gas"].prepare("id", {"state": "open"}, None)
        await bench.set("gas", {"state": "closed"})
    assert not gas.on and bench.evidence("gas")["state"] == "closed"
