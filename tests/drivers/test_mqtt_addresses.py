"""What makes two tables in the config one device, and what makes them two."""

import json

import pytest

from devices.mqtt.base import messages
from tests.support.hub import BareHub

BOARD = {"driver": "mqtt", "command_topic": "board/set", "state_topic": "board"}
METER = {"driver": "mqtt", "kind": "sensor", "state_topic": "board"}
TASMOTA, SHELLY, ESPHOME = ({"driver": driver, "topic": "shed"} for driver in ("tasmota", "shelly", "esphome"))


def build(table, name="thing"):
    table = dict(table)
    return BareHub(mqtt={}).build("devices", table.pop("driver"), name, **table)


def test_different_things_never_share_an_address():
    tables = [
        BOARD,
        BOARD | {"command_topic": "other/set"},
        BOARD | {"format": "plain"},
        *(BOARD | {"fields": {"state": key}} for key in ("left", "right")),
        *(BOARD | {"format": "plain", "commands": {"on": f"{n}:1", "off": f"{n}:0"}} for n in (1, 2)),
        *(BOARD | {"format": "plain", "states": {"on": f"{n}on", "off": "all_off"}} for n in (1, 2)),
        *(BOARD | {"kind": "climate", "fields": {"temperature": key}} for key in ("left", "right")),
        *(BOARD | {"kind": "alarm", "commands": {"disarmed": f"DISARM{n}"}} for n in (1, 2)),
        METER,
        METER | {"state_topic": "board/set"},
        *(METER | {"fields": {"temperature": key}} for key in ("left", "right")),
        TASMOTA,
        TASMOTA | {"relay": 2},
        TASMOTA | {"kind": "sensor"},
        TASMOTA | {"full_topic": "%topic%/%prefix%"},
        SHELLY,
        SHELLY | {"channel": 1},
        SHELLY | {"kind": "cover"},
        SHELLY | {"kind": "sensor"},
        ESPHOME,
        ESPHOME | {"entity": "other"},
        ESPHOME | {"kind": "light"},
    ]
    assert len({build(table).addresses[0] for table in tables}) == len(tables)


@pytest.mark.parametrize(
    ("table", "edit"),
    [
        (BOARD, {"state_topic": "mended", "query_topic": "board/get", "availability_topic": "board/lwt"}),
        (BOARD, {"kind": "light", "fields": {"brightness": "dim"}}),
        (BOARD, {"kind": "valve", "optimistic": True}),
        (BOARD, {"fields": {"state": "state"}, "states": {"off": "OFF", "on": "ON"}}),
        (BOARD | {"format": "plain"}, {"fields": {"state": "relay.power"}}),
        (BOARD | {"kind": "lock"}, {"states": {"jammed": 254}}),
        (METER | {"fields": {"state": "wet"}}, {"fields": {"battery": "volts", "state": "wet"}}),
        (TASMOTA, {"kind": "valve", "relay": 1, "full_topic": "%prefix%/%topic%"}),
        (SHELLY, {"kind": "light", "component": "switch"}),
        (ESPHOME | {"entity": "pump"}, {"kind": "fan", "component": "switch"}),
    ],
)
def test_a_rename_or_a_better_description_keeps_the_address(table, edit):
    assert build(table).addresses == build(table | edit, "renamed").addresses


def test_a_pin_fixes_a_topic_that_came_from_the_name():
    pump = build(ESPHOME, "pump")
    assert build(ESPHOME, "other").addresses != pump.addresses == build(ESPHOME | pump.pin, "other").addresses


@pytest.mark.parametrize(
    ("table", "state", "sent"),
    [
        (BOARD | {"kind": "light"}, {"brightness": 40}, ("board/set", '{"brightness":40}')),
        (BOARD | {"kind": "climate"}, {"temperature": 21}, ("board/set", '{"temperature":21}')),
        (BOARD | {"kind": "climate"}, {"state": "heat"}, ("board/set", '{"state":"heat"}')),
        (TASMOTA | {"kind": "light"}, {"brightness": 40}, ("cmnd/shed/Dimmer", "40")),
        (ESPHOME | {"kind": "light"}, {"brightness": 40}, ("shed/light/thing/command", '{"brightness":102}')),
    ],
)
def test_one_field_is_sent_alone(table, state, sent):
    assert messages(build(table).prepare("id", state, 60)) == [sent]


def test_dimming_a_shelly_renews_the_timer_that_it_would_cancel():
    lamp = build(SHELLY | {"kind": "light", "component": "light"})
    timed, untimed = (json.loads(lamp.prepare("id", {"brightness": 40}, left).data)["params"] for left in (60, None))
    assert timed == {"id": 0, "on": True, "brightness": 40, "toggle_after": 60}
    assert untimed == {"id": 0, "brightness": 40}
