"""The generic driver's tables, and the manual's own for real products, through a real broker."""

import re
import tomllib

import msgspec
import pytest
from pydantic import ValidationError

from daemon.core import kinds
from tests.support.firmware.bench import MqttBench
from tests.support.hub import BareHub
from tests.support.servers import ROOT

BLOCKS = re.findall(r"```toml\n(\[devices.*?)```", (ROOT / "docs/devices.md").read_text(), re.DOTALL)
DOCUMENTED = {name: table for block in BLOCKS for name, table in tomllib.loads(block)["devices"].items()}
TOPICS = {"driver": "mqtt", "state_topic": "it", "command_topic": "it/set"}
ON, OFF = {"state": "on"}, {"state": "off"}
MD5 = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def bench(broker, peer, monkeypatch):
    monkeypatch.setenv("SPRINKLER_MD5", MD5)
    return MqttBench(broker, peer)


async def heard(bench, table, reports):
    """What the daemon makes of each report."""
    await bench.forget()
    for report in reports:
        bench.peer.publish(table["state_topic"], report)
    await bench.settle()
    states = [reading.state for reading in bench.readings("it")]
    return [(kinds.reported(bench.devices["it"].kind, state["state"]), state.get("brightness")) for state in states]


def zwave(value, **more):
    return {"time": 1798761600000, "value": value} | more


@pytest.mark.parametrize(
    ("name", "commands", "reports", "gone"),
    [
        (
            "front_door",
            [({"state": "locked"}, 2), ({"state": "unlocked"}, 1)],
            [(1, "locked"), (6, "unlocked"), (4, "locking"), (254, "jammed"), (0, None), (5, "unlocked"), (255, None)],
            "false",
        ),
        (
            "ratgdo",
            [({"state": "open"}, "open"), ({"state": "closed"}, "close")],
            [*((word, word) for word in ("opening", "open", "stopped", "closing", "closed")), ("syncing", None)],
            "offline",
        ),
        (
            "dimmer",
            [(ON, {"value": 255}), (OFF, {"value": 0}),
             ({"brightness": 100} | ON, {"value": 99}), ({"brightness": 1}, {"value": 1})],
            [(zwave(0), "off"), (zwave(1), "on", 1), (zwave(99), "on", 100),
             (zwave(None), None), (40, "on", 40), (zwave(254), None)],
            zwave(False, status="Dead", nodeId=7),
        ),
        ("boiler", [(ON, "on"), (OFF, "off")], [("on", "on"), ("overpower", "off"), ("off", "off")], "false"),
        (
            "lawn",
            [({"state": "open"}, f"cm?pw={MD5}&sid=0&en=1&t=7200"), ({"state": "closed"}, f"cm?pw={MD5}&sid=0&en=0")],
            [({"state": 1, "duration": 600}, "open"), ({"state": 0, "duration": 600, "flow": 1.5}, "closed")],
            "offline",
        ),
    ],
)  # fmt: skip
async def test_the_manuals_table_speaks_the_products_protocol(bench, peer, name, commands, reports, gone):
    table = DOCUMENTED[name]
    bench.add("it", table)
    async with bench.running():
        for state, _ in commands:
            await bench.set("it", state)
        assert await heard(bench, table, [report for report, *_ in reports]) == [(*it, None)[1:3] for it in reports]
        peer.publish(table["availability_topic"], gone)
        await bench.settle()
    assert peer.payloads(table["command_topic"]) == [payload for _, payload in commands]
    assert not bench.presences("it")[-1].online


async def test_every_level_of_a_dimmer_with_one_number_reads_back_as_wanted(bench, peer):
    table = DOCUMENTED["dimmer"]
    dimmer, wanted = bench.add("it", table), [ON | {"brightness": level} for level in range(1, 101)]
    peer.on(table["command_topic"], lambda _, payload: peer.publish(table["state_topic"], zwave(payload["value"])))
    async with bench.running():
        for state in wanted:
            dimmer.send(dimmer.prepare("id", state, None))
        await bench.settle()
    assert all(kinds.agrees(state, reading.state) for state, reading in zip(wanted, bench.readings("it"), strict=True))


@pytest.mark.parametrize(
    ("table", "reports", "states"),
    [
        ({"kind": "lock", "states": {"locked": 2, "unlocked": 3}},
         [2, 6, 1, "3.0", "JAMMED"], ["locked", None, None, "unlocked", "jammed"]),
        ({"kind": "lock", "states": {"jammed": 254}}, [1, 254], ["locked", "jammed"]),
        ({"states": {"on": 1, "off": 0}}, [True, "OFF", "[" * 200 + "]" * 200], ["on", "off", None]),
        ({"kind": "sensor", "states": {"unknown": -1, "full": 100}}, [5, -1, 100], [5, None, "full"]),
        ({"fields": {"state": "a.b", "brightness": {"key": "c", "max": 9}}},
         [{"a": {"b": 1}, "c": "?"}, {"a": {"b": None}}], ["on", None]),
        ({"kind": "cover", "fields": {"state": "v", "position": {"key": "v", "invert": True}}},
         [100, 30, 0], ["closed", "open", "open"]),
    ],
)  # fmt: skip
async def test_a_report_is_understood_or_makes_the_state_unknown(bench, table, reports, states):
    bench.add("it", TOPICS | table)
    async with bench.running():
        assert await heard(bench, TOPICS, reports) == [(state, None) for state in states]


@pytest.mark.parametrize(("left_s", "seconds"), [(89.2, 90), (0, 1), (86400, 7200)])
def test_a_command_gets_the_time_that_is_left_and_its_secret_only_as_it_goes_out(bench, left_s, seconds):
    lawn = bench.add("it", DOCUMENTED["lawn"])
    request = lawn.prepare("id", {"state": "open"}, left_s)
    assert request.data.endswith(f"&t={seconds}")
    assert MD5.encode() not in msgspec.json.encode([request, lawn.addresses])


@pytest.mark.parametrize(
    ("table", "hint"),
    [
        ({"commands": {"on": "pw={secret}"}}, "`secret` and a {secret}"),
        ({"commands": {"on": "t={seconds}"}}, "`longest` and a {seconds}"),
        ({"commands": {"on": "pw={secret}"}, "secret": "hunter2"}, "is journalled"),
    ],
)
def test_a_command_that_could_not_be_filled_safely_is_refused(table, hint):
    with pytest.raises(ValidationError, match=hint) as raised:
        BareHub(mqtt={}).build("devices", "mqtt", "it", command_topic="it/set", **table)
    assert "hunter2" not in str(raised.value)
