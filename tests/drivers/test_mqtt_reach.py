"""Which devices an MQTT action's message is taken to command, by each driver's topics."""

import json

import pytest

from tests.support.actions import prepared
from tests.support.hub import BareHub

UNLOCKED, LOCKED, ON, OFF = (({"state": word},) for word in ("unlocked", "locked", "on", "off"))
ANY = ()
DEVICES = {
    "nuki": {
        "driver": "mqtt", "kind": "lock", "format": "plain", "state_topic": "nuki/2B/state",
        "command_topic": "nuki/2B/lockAction", "commands": {"unlocked": 1, "locked": 2},
    },
    "hatch": {"driver": "mqtt", "kind": "cover", "state_topic": "tell/hatch", "command_topic": "do/hatch"},
    "opener": {"driver": "tasmota", "topic": "yard"},
    "pump": {"driver": "tasmota", "topic": "yard", "relay": 2},
    "odd": {"driver": "tasmota", "topic": "odd", "full_topic": "home/%topic%/%prefix%/"},
    "gate": {"driver": "shelly", "topic": "drive"},
    "lamp": {"driver": "shelly", "topic": "drive", "channel": 1},
    "garage": {"driver": "esphome", "kind": "cover", "topic": "node"},
    "front": {"driver": "zigbee2mqtt", "kind": "lock", "friendly_name": "Hall/Front"},
}  # fmt: skip


def rpc(method, **params):
    return json.dumps({"id": 9, "src": "other", "method": method, "params": params})


def reach(topic, payload, is_chosen=False):
    hub = BareHub(mqtt={})
    tables = {name: dict(table) for name, table in DEVICES.items()}
    devices = {name: hub.build("devices", table.pop("driver"), name, **table) for name, table in tables.items()}
    devices["front"].node.ieee = "0x00158d0001abcdef"  # as the bridge lists it
    first, _, rest = topic.partition("/")
    written = "{{ params.first }}/" + rest if is_chosen else topic
    action = hub.build("actions", "mqtt", "publish", topic=written, payload="{{ params.payload }}")
    return action.reach(prepared(action, first=first, payload=payload), devices)


@pytest.mark.parametrize(
    ("topic", "payload", "changes"),
    [
        ("nuki/2B/lockAction", "1", {"nuki": UNLOCKED}),
        ("nuki/2B/lockAction", "2", {"nuki": LOCKED}),
        ("nuki/2B/lockAction", "3", {"nuki": ANY}),
        ("nuki/2B/unlock", "true", {"nuki": ANY}),
        ("nuki/2BB/unlock", "true", {}),
        ("do/hatch/position", "100", {"hatch": ANY}),
        ("do/feeder", "1", {}),
        ("cmnd/yard/Power", "1", {"opener": ON}),
        ("cmnd/yard/POWER2", "off", {"pump": OFF}),
        ("cmnd/yard/POWER2", "TOGGLE", {"pump": ANY}),
        ("cmnd/yard/POWER0", "ON", {"opener": ANY, "pump": ANY}),
        ("cmnd/yard/Backlog", "Power1 ON", {"opener": ANY, "pump": ANY}),
        ("cmnd/tasmotas/POWER1", "ON", {"opener": ON, "odd": ON}),
        ("cmnd/DVES_0A1B2C_fb/POWER2", "ON", {"pump": ON}),
        ("home/odd/cmnd/POWER", "ON", {"odd": ON}),
        ("cmnd/other/POWER", "ON", {}),
        ("drive/rpc", rpc("Switch.Set", id=1, on=True), {"lamp": ON}),
        ("drive/rpc", rpc("Script.Eval", id=1, code="x"), {"gate": ANY, "lamp": ANY}),
        ("drive/command/switch:0", "on", {"gate": ANY}),
        ("node/cover/garage/command", "open", {"garage": ({"state": "open"},)}),
        ("node/cover/garage/position/command", "50", {"garage": ANY}),
        ("node/light/porch/command", "ON", {}),
        ("zigbee2mqtt/Hall/Front/set", '{"state": "unlock"}', {"front": UNLOCKED}),
        ("zigbee2mqtt/Hall/Front/set", "UNLOCK", {"front": UNLOCKED}),
        ("zigbee2mqtt/Hall/Front/set/state", "LOCK", {"front": LOCKED}),
        ("zigbee2mqtt/Hall/Front/1/set", '{"state":"LOCK"}', {"front": ANY}),
        ("zigbee2mqtt/0x00158D0001ABCDEF/set", '{"state":"UNLOCK"}', {"front": UNLOCKED}),
        ("zigbee2mqtt/Hall/Front/get", '{"state":""}', {}),
    ],
)
def test_a_message_is_a_change_of_the_devices_that_would_obey_it(topic, payload, changes):
    fixed, chosen = reach(topic, payload), reach(topic, payload, is_chosen=True)
    assert (fixed.changes, fixed.chosen) == (changes, None)
    assert (chosen.changes, chosen.chosen) == (changes, tuple(changes))


def test_what_the_zigbee_bridge_may_pass_on_to_any_device_is_not_taken_for_harmless():
    assert reach("zigbee2mqtt/bridge/request/group/members/add", "{}").unresolved
    assert not reach("zigbee2mqtt/bridge/request/health_check", "").unresolved
    assert reach("zigbee2mqtt/doors/set", "UNLOCK", is_chosen=True).unresolved
    assert reach("zigbee2mqtt/doors/set", "UNLOCK").perhaps == ("front",)
