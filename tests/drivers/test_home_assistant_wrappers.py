"""Switches that are shown as locks, covers and the like, against a real Home Assistant."""

import pytest

from tests.support.home_assistant import HomeAssistantServer
from tests.support.home_assistant_house import House, house_fixture, prepared  # noqa: F401
from tests.support.servers import eventually

pytestmark = pytest.mark.xdist_group("home_assistant_wrappers")

RELAYS = ("strike", "magnet", "blind", "opener", "left", "right", "tap")
HOUSE = (
    "input_boolean: {" + ", ".join(f"{name}: " for name in RELAYS) + "}\n"
    "switch:\n"
    "- {platform: group, name: hall, entities: [switch.ac, switch.strike]}\n"
    "- {platform: group, name: wings, unique_id: wings, entities: [switch.left, switch.right]}\n"
    "valve: [{platform: group, name: taps, entities: [valve.tap]}]\n"
    "template:\n- switch:\n"
) + "".join(
    f"""\
  - name: {name}
    unique_id: {name}
    state: "{{{{ is_state('input_boolean.{name}', 'on') }}}}"
    turn_on: {{action: input_boolean.turn_on, entity_id: input_boolean.{name}}}
    turn_off: {{action: input_boolean.turn_off, entity_id: input_boolean.{name}}}
"""
    for name in RELAYS
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with HomeAssistantServer(tmp_path_factory.mktemp("home_assistant"), HOUSE) as server:
        server.show_as("switch.strike", "lock")
        server.show_as("switch.magnet", "lock", invert=True)
        server.show_as("switch.wings", "lock")
        server.show_as("switch.blind", "cover")
        server.show_as("switch.tap", "valve")
        yield server


@pytest.mark.parametrize(
    ("switch", "lock", "opens", "shuts"),
    [
        ("switch.strike", "lock.strike", "on", "off"),
        ("switch.magnet", "lock.magnet", "off", "on"),
        ("switch.hall", "lock.strike", "on", "off"),
        ("switch.left", "lock.wings", "on", "off"),
    ],
)
async def test_a_switch_is_risky_in_the_direction_that_unlocks(house, home, switch, lock, opens, shuts):
    assert f"operates {lock}, which is a lock" in house.prepare(switch, opens).risk
    assert house.prepare(switch, shuts).risk is None
    for to, state in (opens, "unlocked"), (shuts, "locked"):
        await house.set(switch, to)
        await eventually(lambda state=state: home.state(lock) == house.known(lock)["state"] == state)


@pytest.mark.parametrize(
    ("service", "data", "risky"),
    [
        ("switch.turn_on", {"entity_id": "switch.strike"}, True),
        ("switch.toggle", {"entity_id": "switch.strike"}, True),
        ("homeassistant.turn_on", {"entity_id": "switch.hall"}, True),
        ("switch.turn_on", {"entity_id": "all"}, True),
        ("switch.turn_off", {"label_id": "night"}, True),
        ("switch.turn_off", {"entity_id": "switch.strike"}, False),
        ("switch.toggle", {"entity_id": ["switch.blind", "switch.tap"]}, False),
        ("light.turn_on", {"entity_id": "all"}, False),
    ],
)
async def test_a_call_that_may_reach_the_switch_behind_a_lock_is_risky(house, service, data, risky):
    assert (prepared(house.service(service, data=data)).risk is not None) == risky


async def test_before_the_inventory_any_switch_may_be_behind_a_lock(home):
    assert prepared(House(home).service("switch.turn_on", target={"area_id": "hall"})).risk


async def test_risk_follows_the_registry_even_without_an_administrators_token(home):
    async with House(home, token=home.add_user("lodger")).connected() as house:

        def risk():
            return house.prepare("switch.opener", "on").risk or ""

        assert not risk()
        cover = home.show_as("switch.opener", "cover")
        home.command("config/entity_registry/update", entity_id=cover, device_class="gate")
        await eventually(lambda: f"{cover}, which is a gate" in risk())
        home.command("config/entity_registry/update", entity_id=cover, new_entity_id="cover.drive")
        await eventually(lambda: "cover.drive, which is a gate" in risk())
        home.command("config/entity_registry/remove", entity_id="cover.drive")
        await eventually(lambda: not risk())


async def test_a_wrapper_of_a_switch_in_an_unknown_state_is_not_closed(house, home):
    await house.shows("switch.tap", "unknown")
    assert home.state("valve.tap") == home.state("valve.taps") == "closed"
    assert house.known("valve.tap")["state"] is None and house.known("valve.taps")["members_differ"]
    await house.shows("switch.tap", "off")
    assert not house.known("valve.taps")["members_differ"]
    await house.shows("switch.tap", "on")
    seen = [(each.state["state"], each.source) for each in house.readings("valve.tap") if "state" in each.state]
    assert seen[1:] == [(None, "live"), ("closed", "retained"), ("open", "live")]


async def test_a_snapshot_that_has_the_switch_last_reads_the_same(home):
    home.remove("switch.tap")
    home.set_state("switch.tap", "unknown")
    await eventually(lambda: home.state("valve.taps") == "closed")
    async with House(home).connected() as house:
        assert house.known("valve.tap")["state"] is None and house.known("valve.taps")["members_differ"]


async def test_a_wrapper_of_an_assumed_state_is_an_echo(house, home):
    lock = home.show_as("switch.decorative_lights", "lock")
    await eventually(lambda: house.device(lock) and house.device(lock).optimistic)
    await house.set(lock, "locked")
    await eventually(lambda: home.state(lock) == house.known(lock)["state"] == "locked")
    assert "assumed_state" not in home.attributes(lock) and house.readings(lock)[-1].source == "echo"
