"""The other contestants, each set up for the job at its best.

Node-RED stalls 40 ms on each message at QoS 1, and QoS 0 is Home Assistant's default, so both subscribe at QoS 0.
"""

import json
import sys
from pathlib import Path

from tests.bench.load import OFF, ON
from tests.bench.programs import Program
from tests.support.servers import TOOLS, free_port, program

HERE = Path(__file__).parent
VALVE_S = 5  # `garden/water` opens the valve for this long


def bare_loop(folder, broker):
    argv = [sys.executable, HERE / "bare.py", broker.port, folder / "bare.db"]
    return Program("paho and one synced commit", folder, argv)


def dbos(folder, broker):
    home = TOOLS / "peers/dbos"
    argv = [home / "bin/python", HERE / "dbos_relay.py", broker.port, folder / "dbos.db", VALVE_S]
    return Program(f"DBOS {_version(home, 'dbos')} on SQLite", folder, argv)


def node_red(folder, broker):
    """Its admin API is on, as settled's API is, and Node.js caches compiled code, as Python does."""

    def node(id, type, then=None, **fields):
        return {"id": id, "type": type, "z": "tab", "wires": [[then]] if then else []} | fields

    def listen(topic, then):
        return node(f"to-{then}", "mqtt in", then, broker="broker", topic=topic, qos="0", datatype="utf8")

    relay = "return {topic: `house/${msg.topic.slice(3)}/set`, payload: JSON.stringify({state: msg.payload})};"
    pulse = {"op1": ON, "op1type": "str", "op2": OFF, "op2type": "str", "duration": VALVE_S, "units": "s"}
    flows = [
        {"id": "tab", "type": "tab"},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker.port, "autoConnect": True},
        listen("in/+", "relay"),
        node("relay", "function", "command", func=relay, outputs=1),
        node("command", "mqtt out", broker="broker", qos="0"),
        listen("house/+", "remember"),
        node("remember", "function", func="flow.set(msg.topic.slice(6), msg.payload);", outputs=0),
        listen("garden/water", "water"),
        node("water", "trigger", "valve", **pulse),
        node("valve", "mqtt out", broker="broker", qos="0", topic="house/valve/set"),
    ]
    settings = {"uiHost": "127.0.0.1", "uiPort": free_port(), "flowFile": "flows.json", "telemetry": {"enabled": False}}
    (folder / "flows.json").write_text(json.dumps(flows))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
    home = TOOLS / "peers/node-red"
    version = json.loads((home / "lib/node_modules/node-red/package.json").read_text())["version"]
    argv = [home / "bin/node", home / "bin/node-red", "--userDir", folder]
    return Program(f"Node-RED {version}, QoS 0", folder, argv, {"NODE_COMPILE_CACHE": str(folder / "compiled")})


def home_assistant(folder, broker, devices):
    """With no recorder, traces or default_config. The valve has a restored timer, not a delay."""

    def valve(word):
        return {"action": f"switch.turn_{word}", "target": {"entity_id": "switch.valve"}}

    timer = {"entity_id": "timer.valve"}
    automations = [
        relay_automation("in"),
        {
            "triggers": [{"trigger": "mqtt", "topic": "garden/water"}],
            "actions": [{"action": "timer.start", "target": timer}, valve("on")],
        },
        {
            "triggers": [{"trigger": "event", "event_type": "timer.finished", "event_data": timer}],
            "actions": [valve("off")],
        },
    ]
    sections = {
        "http": {"server_host": "127.0.0.1"},
        "mqtt": mqtt_switches(devices),
        "timer": {"valve": {"duration": VALVE_S, "restore": True}},
        "automation": automations,
    }
    (folder / "configuration.yaml").write_text(json.dumps(sections))  # JSON is YAML
    return hass(folder, broker)


def mqtt_switches(devices):
    words = {"payload_on": ON, "payload_off": OFF}  # reports match these too, so no template is needed
    return {
        "switch": [
            {"name": name, "state_topic": f"house/{name}", "command_topic": f"house/{name}/set"} | words
            for name in devices
        ]
    }


def relay_automation(prefix):
    target = {"entity_id": "switch.{{ trigger.topic.split('/')[1] }}"}
    return {
        "triggers": [{"trigger": "mqtt", "topic": f"{prefix}/+"}],
        "actions": [{"action": "switch.turn_{{ trigger.payload | lower }}", "target": target}],
        "mode": "parallel",
        "max": 10_000,
        "trace": {"stored_traces": 0},
    }


def hass(folder, broker):
    """The broker cannot be given in YAML, so this stores what the set-up dialogue would."""
    data = {"broker": "127.0.0.1", "port": broker.port, "protocol": "5"}
    entry = {"entry_id": "mqtt", "domain": "mqtt", "title": "mqtt", "source": "user", "version": 2, "data": data}
    stored = {"version": 1, "key": "core.config_entries", "data": {"entries": [entry]}}
    (folder / ".storage").mkdir()
    (folder / ".storage/core.config_entries").write_text(json.dumps(stored))
    name = f"Home Assistant {_version(TOOLS / 'home-assistant/python', 'homeassistant')}, QoS 0"
    return Program(name, folder, [program("hass"), "-c", folder, "--skip-pip"])


def _version(environment, package):
    return next(environment.glob(f"lib/*/site-packages/{package}-*.dist-info")).stem.partition("-")[2]
