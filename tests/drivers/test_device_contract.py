"""What the daemon may assume of any device driver.

To add a driver, add a rig: a fixture that gives a `Bench` with a switch named "plug" on it, and
the switch itself, with `on`, `stuck`, `by_hand`, `go_offline`, `come_back` and `pass_time`.
"""

import logging

import msgspec
import pytest
from msgspec.structs import replace

from devices.contract import Executed, NotExecuted, Presence, Request
from tests.support.firmware import Esphome, Plain, Shelly, Tasmota
from tests.support.firmware.bench import EVIDENCE, Bench, MqttBench, sent
from tests.support.home_assistant import HomeAssistantServer
from tests.support.hub import BareHub
from tests.support.servers import wait_for
from tests.support.zigbee import models

ON, OFF = {"state": "on"}, {"state": "off"}


def on_zigbee(**options):
    def rig(request):
        bridge = request.getfixturevalue("bridge")
        plug = bridge.add("Hall/plug 1", models.PLUG, **options)
        bridge.start()
        return on_mqtt(lambda _: plug)(request)

    return rig


def on_mqtt(build):
    def rig(request):
        peer = request.getfixturevalue("peer")
        bench, plug = MqttBench(request.getfixturevalue("broker"), peer), build(peer)
        plug.come_back()
        bench.add("plug", plug.table)
        return bench, plug

    return rig


TEMPLATE_PLUG = """
input_boolean: {power: , stuck: , online: }
input_text: {ledger: {initial: ""}}
script:
  tell:
    mode: queued
    sequence:
      - action: input_text.set_value
        entity_id: input_text.ledger
        data: {value: "{{ states('input_text.ledger') }} {{ word }}"}
      - {condition: state, entity_id: input_boolean.stuck, state: "off"}
      - {action: "input_boolean.turn_{{ word }}", entity_id: input_boolean.power}
template:
  - switch:
      name: plug
      unique_id: plug
      state: "{{ is_state('input_boolean.power', 'on') }}"
      availability: "{{ is_state('input_boolean.online', 'on') }}"
      turn_on: {action: script.tell, data: {word: "on"}}
      turn_off: {action: script.tell, data: {word: "off"}}
"""


class TemplatePlug:
    """A switch inside Home Assistant, whose truth and ledger are helper entities."""

    def __init__(self, home):
        self._home = home
        home.call("input_boolean.turn_off", "all")
        home.call("input_text.set_value", "input_text.ledger", value="")
        self.come_back()

    on = property(lambda self: self._is_on("power"))
    stuck = property(fset=lambda self, stuck: self._turn("stuck", stuck))
    ledger = property(lambda self: self._home.state("input_text.ledger").split())

    def by_hand(self, on):
        self._turn("power", on)

    def go_offline(self):
        self._turn("online", False)

    def come_back(self):
        self._turn("online", True)

    def pass_time(self, seconds):
        """It has no timer."""

    def has_caught_up(self):
        shown = ("on" if self.on else "off") if self._is_on("online") else "unavailable"
        return self._home.state("switch.plug") == shown

    def _is_on(self, name):
        return self._home.state(f"input_boolean.{name}") == "on"

    def _turn(self, name, on):
        self._home.call(f"input_boolean.turn_{'on' if on else 'off'}", f"input_boolean.{name}")
        wait_for(self.has_caught_up)


class HomeAssistantBench(Bench):
    """Knows `switch.plug` as "plug", and no other entity."""

    def __init__(self, home, plug):
        super().__init__(BareHub(home_assistant=home.section))
        self._link, self._plug = self.hub.section("home_assistant"), plug

    @property
    def devices(self):
        return {"plug": super().devices["switch.plug"]}

    def readings(self, name, *sources):
        return super().readings(f"switch.{name}", *sources)

    def presences(self, name):
        return [replace(presence, device=name) for presence in super().presences(f"switch.{name}")]

    async def settle(self):
        wait_for(self._plug.has_caught_up)
        await self._link.ask("ping")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with HomeAssistantServer(tmp_path_factory.mktemp("home_assistant"), TEMPLATE_PLUG) as server:
        yield server


def in_home_assistant(request):
    home = request.getfixturevalue("home")
    plug = TemplatePlug(home)
    return HomeAssistantBench(home, plug), plug


MQTT_RIGS = {
    "mqtt": on_mqtt(Plain),
    "tasmota": on_mqtt(Tasmota),
    "shelly": on_mqtt(Shelly),
    "esphome": on_mqtt(Esphome),
    "zigbee2mqtt": on_zigbee(),
    "zigbee2mqtt-truthful": on_zigbee(optimistic=False, retain=True),
}
RIGS = MQTT_RIGS | {"home_assistant": in_home_assistant}
WITH_TIMER = ["tasmota", "shelly", "zigbee2mqtt", "zigbee2mqtt-truthful"]
SEES_POWER_UP = WITH_TIMER


def grouped(names):
    """One worker takes all the tests that need Home Assistant, so that it is started once."""
    together = pytest.mark.xdist_group("contract_home_assistant")
    return [pytest.param(name, marks=[] if name in MQTT_RIGS else [together]) for name in names]


def only(names):
    return pytest.mark.parametrize("rig", grouped(names), indirect=True)


@pytest.fixture(params=grouped(RIGS))
def rig(request):
    return RIGS[request.param](request)


def says_on(state):
    return {"on": True, "true": True, "off": False, "false": False}[str(state["state"]).lower()]


def reports(bench, *sources):
    return [says_on(r.state) for r in bench.readings("plug", *sources) if r.state.get("state") is not None]


async def test_the_state_at_start_is_found_without_commanding_anything(rig):
    bench, plug = rig
    plug.by_hand(True)
    async with bench.running():
        assert says_on(bench.evidence("plug"))
    assert plug.ledger == []


async def test_a_command_takes_effect_and_ends_in_evidence(rig):
    bench, plug = rig
    async with bench.running():
        for state in (ON, OFF, OFF, ON):
            outcome = await bench.set("plug", state)
            await bench.refresh()
            assert not isinstance(outcome, NotExecuted)
            assert outcome != Executed(receipt=True)
            assert plug.on == says_on(bench.evidence("plug")) == says_on(state)


async def test_a_device_that_does_not_obey_is_never_said_to_have(rig):
    bench, plug = rig
    plug.stuck = True
    async with bench.running():
        for _ in range(2):
            await bench.set("plug", ON)
            await bench.refresh()
    assert plug.ledger
    assert set(reports(bench, *EVIDENCE)) == {False}


async def test_a_change_by_hand_is_live(rig):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", ON)
        await bench.refresh()
        await bench.forget()
        plug.by_hand(False)
        await bench.settle()
    assert set(reports(bench, "live")) == {False}
    assert reports(bench) == reports(bench, "live")


async def test_an_absent_device_is_reported_and_gets_no_stale_command_on_its_return(rig):
    bench, plug = rig
    async with bench.running():
        plug.go_offline()
        await bench.settle()
        assert bench.presences("plug")[-1] == Presence("plug", False)
        await bench.set("plug", ON)
        plug.come_back()
        await bench.settle()
        await bench.refresh()
        assert bench.presences("plug")[-1] == Presence("plug", True)
    assert not plug.on
    assert set(reports(bench, *EVIDENCE)) == {False}


async def test_a_request_is_pure_and_survives_the_journal(rig):
    bench, plug = rig
    async with bench.running():
        device = bench.devices["plug"]
        request = device.prepare("id", ON, 600)
        await bench.settle()
        assert plug.ledger == []
        stored = msgspec.json.decode(msgspec.json.encode(request), type=Request)
        assert stored == device.prepare("id", ON, 600)
        await sent(device, stored)
        await bench.settle()
    assert plug.on


async def test_its_addresses_are_its_own_and_outlast_commands_absence_and_a_reconnect(rig):
    bench, plug = rig
    async with bench.running():
        addresses = tuple(bench.devices["plug"].addresses)
        await bench.set("plug", ON)
        plug.go_offline()
        await bench.settle()
        assert tuple(bench.devices["plug"].addresses) == addresses
        plug.come_back()
    async with bench.running():
        assert tuple(bench.devices["plug"].addresses) == addresses
    assert addresses and all(isinstance(each, str) for each in addresses) and not bench.devices["plug"].polled


@only(["mqtt", "tasmota", "shelly", "esphome"])
async def test_under_another_name_with_its_pin_it_is_the_same_device(rig):
    bench, plug = rig
    device = bench.devices["plug"]
    assert bench.add("renamed", plug.table, **device.pin).addresses[0] == device.addresses[0]
    async with bench.running():
        await bench.set("renamed", ON)
    assert plug.on


@only(["tasmota", "shelly"])
@pytest.mark.parametrize("left_s", [0, 0.0004, 7.0000003])
async def test_however_little_time_is_left_a_timer_is_set(rig, left_s):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", ON, off_after=left_s)
    assert plug.on
    plug.pass_time(left_s + 1)
    assert not plug.on


async def test_an_off_never_sets_a_timer(rig):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", OFF, off_after=600)
    plug.pass_time(601)
    assert not plug.on


@only(WITH_TIMER)
async def test_a_timed_on_ends_without_us(rig):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", ON, off_after=600)
        await bench.refresh()
        assert says_on(bench.evidence("plug"))
    plug.pass_time(599)
    assert plug.on
    plug.pass_time(2)
    assert not plug.on


@only(WITH_TIMER)
@pytest.mark.parametrize("off_after", [None, 3000, 90 * 86400])
async def test_an_earlier_timer_does_not_cut_a_later_on_short(rig, off_after):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", ON, off_after=600)
        await bench.set("plug", ON, off_after)
    plug.pass_time(2999)
    assert plug.on


@only(WITH_TIMER)
async def test_a_timer_leaves_nothing_behind(rig):
    bench, plug = rig
    async with bench.running():
        await bench.set("plug", ON, off_after=600)
        await bench.set("plug", OFF)
    plug.by_hand(True)
    plug.pass_time(601)
    assert plug.on


@only(SEES_POWER_UP)
async def test_a_power_up_is_told_once_and_its_state_read_afresh(rig):
    bench, plug = rig
    async with bench.running():
        plug.go_offline()
        plug.by_hand(True)
        plug.come_back(booted=True)
        await bench.settle()
        await bench.refresh()
        await bench.refresh()
    assert [presence.rejoined for presence in bench.presences("plug")].count(True) == 1
    assert says_on(bench.evidence("plug"))


@only(["tasmota", "shelly", "esphome", "home_assistant"])
async def test_the_first_report_after_a_return_is_not_an_event(rig):
    bench, plug = rig
    async with bench.running():
        plug.go_offline()
        await bench.forget()
        plug.by_hand(True)
        plug.come_back()
        await bench.settle()
        await bench.refresh()
        plug.by_hand(False)
        await bench.settle()
    assert set(reports(bench, "retained")) == {True}
    assert set(reports(bench, "live")) == {False}


@only(MQTT_RIGS)
async def test_a_device_says_truly_whether_it_answers(rig):
    bench, _ = rig
    async with bench.running():
        await bench.forget()
        await bench.refresh()
    assert bool(reports(bench)) == bench.devices["plug"].answers


@only(MQTT_RIGS)
async def test_nothing_is_retained_or_kept_for_a_later_connection(rig, peer):
    bench, plug = rig
    device = bench.devices["plug"]
    assert isinstance(await sent(device, device.prepare("id", ON, 60)), NotExecuted)
    async with bench.running():
        assert plug.ledger == []
        await bench.set("plug", ON, 60)
        await bench.set("plug", OFF)
        ledger = list(plug.ledger)
        peer.client.subscribe("#")  # the broker replays whatever is retained
        await bench.settle()
    assert plug.ledger == ledger


@only(MQTT_RIGS)
async def test_junk_is_passed_over_with_one_log_line(rig, peer, caplog):
    bench, plug = rig
    async with bench.running():
        await bench.forget()
        for _ in range(3):
            peer.publish(plug.state_topic, "[" * 200 + "]" * 200)
        plug.by_hand(True)
        await bench.settle()
    assert set(reports(bench)) == {True}
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
