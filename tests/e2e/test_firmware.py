"""The real daemon and a real Mosquitto, with stand-ins for the firmware. The stand-ins' ledgers are the judge."""

import secrets
from contextlib import ExitStack

import pytest

from tests.support.daemon import Daemon, toml
from tests.support.firmware import Esphome, Plain, Shelly, Tasmota, Zigbee2Mqtt, zigbee
from tests.support.servers import wait_for

MARKER = '[rules.marker]\nwhen = { mqtt = "marker" }\nsteps = [{ wait = "0.001s" }]\n'
ZIGBEE = "[zigbee2mqtt]\n"
ROUNDS = 4  # a command, its echo, a question and its answer


class House(Daemon):
    def __init__(self, folder, broker, peer, config):
        super().__init__(folder, toml("mqtt", {"url": broker.url}) + MARKER + config)
        self.peer = peer

    def runs(self, rule):
        return [run for run in self.get("/v1/runs", limit=200) if run["rule"] == rule]

    def settle(self):
        """Lets the daemon and the stand-ins finish what they have to say to each other."""
        for _ in range(ROUNDS):
            before, token = self.runs("marker")[:1], f"t{secrets.token_hex(4)}"
            self.peer.publish("marker", token)
            wait_for(lambda before=before: [it["id"] for it in self.runs("marker")[:1]] != [it["id"] for it in before])

    def set(self, device, to, *statuses, **more):
        """The step, once its run has ended as expected."""
        return self.until(self.ask({"set": device, "to": to} | more), *statuses or ["done"])["steps"][0]

    def observed(self, device):
        return self.get(f"/v1/devices/{device}")["observed"] or {}


@pytest.fixture
def start(tmp_path, broker, peer):
    with ExitStack() as stack:

        def started(config):
            house = stack.enter_context(House(tmp_path, broker, peer, config))
            house.settle()
            return house

        yield started


@pytest.fixture
def bridge(peer):
    return Zigbee2Mqtt(peer)


@pytest.fixture
def relays(peer, start):
    """One of each profile, by name, with a daemon that knows them all."""
    default, truthful = Zigbee2Mqtt(peer), Zigbee2Mqtt(peer, "second", optimistic=False, availability=True, retain=True)
    plugs = {
        "mqtt": Plain(peer), "tasmota": Tasmota(peer), "shelly": Shelly(peer), "esphome": Esphome(peer),
        "zigbee": default.add("Hall/plug 1", zigbee.switch(), state="OFF"),
        "truthful": truthful.add("plug", zigbee.switch(), state="OFF"),
    }  # fmt: skip
    plugs["reporting"] = default.add("reporting", zigbee.switch(), state="OFF")
    plugs["reporting"].reports = True
    default.start(), truthful.start()
    for plug in plugs.values():
        plug.come_back()
    return start("".join(toml(f"devices.{name}", plug.table) for name, plug in plugs.items())), plugs


def test_each_profile_is_done_with_one_send(relays):
    house, plugs = relays
    for name, plug in plugs.items():
        for count, word in enumerate(("on", "on", "off", "off", "on"), 1):
            step = house.set(name, word)
            assert (len(step["attempts"]), step["evidence"]["kind"]) == (1, "observed"), (name, count)
            wait_for(lambda plug=plug, count=count: len(plug.ledger) >= count)
            assert plug.on == (word == "on")
    house.settle()
    assert {name: len(plug.ledger) for name, plug in plugs.items()} == dict.fromkeys(plugs, 5)


def test_a_timed_goal_sets_the_devices_own_timer_so_it_ends_without_the_daemon(relays):
    house, plugs = relays
    timed = {name: plugs[name] for name in ("tasmota", "shelly", "zigbee", "truthful")}
    for name in timed:
        assert len(house.set(name, "on", **{"for": "10m"})["attempts"]) == 1
    house.settle()
    house.kill()
    for name, plug in timed.items():
        plug.pass_time(599)
        assert plug.on, name
        plug.pass_time(2)
        assert not plug.on, name


def test_a_contact_that_repeats_itself_with_a_new_battery_level_has_opened_once(bridge, start):
    door = bridge.add("door", zigbee.expose("contact", zigbee.PUBLISHED), contact=True, battery=90)
    bridge.start()
    house = start(ZIGBEE + '[rules.opened]\nwhen = { state = "door", to = "open" }\nsteps = [{ wait = "0.001s" }]')
    door.by_hand(contact=False)
    door.by_hand(battery=89)
    house.settle()
    assert house.observed("door").items() >= {"state": "open", "battery": 89}.items()
    assert len(house.runs("opened")) == 1


def test_a_restarted_bridges_cache_is_neither_a_press_nor_a_persons_change(bridge, start):
    remote = bridge.add("remote", zigbee.expose("action", zigbee.PUBLISHED), battery=90)
    lamp = bridge.add("lamp", zigbee.light(), state="OFF", brightness=254)
    bridge.start()
    house = start(
        ZIGBEE
        + """
        [rules.pressed]
        when = [{ state = "remote" }]
        steps = [{ wait = "0.001s" }]
        [rules.heard]
        when = { mqtt = "zigbee2mqtt/remote" }
        steps = [{ wait = "0.001s" }]
        [rules.lit]
        while = "true"
        steps = [{ set = "lamp", to = "on" }]
        """
    )
    remote.press("left")
    house.settle()
    assert lamp.on and len(house.runs("pressed")) == len(house.runs("heard")) == 1
    bridge.stop()
    remote.cache["action"], lamp.cache["state"] = "left", "OFF"  # as its cache file had them
    bridge.start()
    house.settle()
    assert len(house.runs("pressed")) == len(house.runs("heard")) == 1
    device = house.get("/v1/devices/lamp")
    assert device["wanted"] == {"state": "on"} and device["why"].startswith("rule lit")
    assert lamp.on and len(lamp.ledger) == 1
    remote.press("left")
    wait_for(lambda: len(house.runs("pressed")) == 2)


def test_only_a_press_starts_a_remotes_rule_and_its_battery_report_does_not(bridge, start):
    remote = bridge.add("remote", zigbee.expose("action", zigbee.PUBLISHED), battery=90)
    bridge.start()
    house = start(ZIGBEE + '[rules.pressed]\nwhen = { state = "remote" }\nsteps = [{ wait = "0.001s" }]')
    for presses, action in enumerate(("left", "left", "right")):
        remote.by_hand(battery=80 - presses)
        house.settle()
        assert len(house.runs("pressed")) == presses
        remote.press(action)
    house.settle()
    assert len(house.runs("pressed")) == 3


def test_a_cover_is_not_done_by_its_echo_but_when_it_arrives(bridge, start):
    blind = bridge.add("blind", zigbee.cover(), state="CLOSE", position=0)
    bridge.start()
    house = start(toml("devices.blind", blind.table | {"kind": "cover", "class": "blind"}))
    run = house.ask({"set": "blind", "to": 60})
    house.settle()
    assert house.get(f"/v1/runs/{run['id']}")["status"] == "running"
    blind.arrive()
    house.until(run, "done")
    assert blind.ledger == [{"position": 60}]


def test_values_that_read_back_rounded_are_done_with_one_send(bridge, start):
    lamp = bridge.add("lamp", zigbee.light(), state="OFF", brightness=254, color_temp=300)
    radiator = bridge.add("radiator", zigbee.thermostat(), system_mode="heat", occupied_heating_setpoint=23)
    rounded = {"brightness": lambda level: max(level - 2, 1), "occupied_heating_setpoint": lambda it: round(it, 1)}

    def rounding(device, get=zigbee.Zigbee.get):
        def answer(keys):
            device.truth |= {key: rounded[key](value) for key, value in device.ledger[-1].items() if key in rounded}
            get(device, keys)

        return answer

    bridge.start()
    house = start(ZIGBEE)
    lamp.get, radiator.get = rounding(lamp), rounding(radiator)
    for to in {"brightness": 99}, {"color_temp": 6500}, {"brightness": 1}:
        assert len(house.set("lamp", to)["attempts"]) == 1
    assert len(house.set("radiator", 21.26)["attempts"]) == 1
    house.settle()
    assert (len(lamp.ledger), len(radiator.ledger)) == (3, 1)
    assert lamp.on and lamp.truth["brightness"] >= 1 and radiator.truth["occupied_heating_setpoint"] == 21.3


def test_an_echo_is_not_done_and_the_command_is_sent_again(bridge, start):
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    bridge.start()
    house, plug.stuck = start(ZIGBEE), True
    run = house.ask({"set": "plug", "to": "on"})
    house.settle()
    assert house.get(f"/v1/runs/{run['id']}")["status"] == "running" and plug.ledger
    plug.stuck = False
    house.until(run, "done")
    assert plug.on and len(plug.ledger) > 1


def test_a_device_that_confirms_and_then_reverts_is_sent_the_command_again(bridge, start):
    plug = bridge.add("plug", zigbee.switch(), state="OFF")
    bridge.start()
    house = start(ZIGBEE + '[devices.plug]\nsettle = "60s"')
    house.set("plug", "on")
    plug.by_hand(False)
    wait_for(lambda: plug.on)
    assert plug.ledger == [{"state": "ON"}] * 2


def test_a_bolt_that_is_not_fully_thrown_fails_after_one_more_try_and_is_told(bridge, start):
    door = bridge.add("door", zigbee.lock(), state="UNLOCK", lock_state="unlocked")
    bridge.start()
    house, door.stuck = start(ZIGBEE), True
    assert "jammed" in house.set("door", "locked", "failed")["note"]
    assert door.ledger == [{"state": "LOCK"}] * 2
    assert "door could not be set to locked" in house.log


def test_a_silent_esphome_is_done_from_its_state_only_while_it_is_online(peer, start):
    with Esphome(peer) as pump:
        house = start(toml("devices.pump", pump.table))
        assert "in this state already" in house.set("pump", "off")["evidence"]["detail"]
        wait_for(lambda: pump.ledger == ["off"])
        pump.go_offline()
        house.settle()
        run = house.ask({"set": "pump", "to": "off"})
        house.settle()
        assert house.get(f"/v1/runs/{run['id']}")["status"] == "running"
        pump.come_back(booted=True)
        house.until(run, "done")


@pytest.mark.parametrize(("rejoining", "stay_lit"), [(6, ["other"]), (1, ["bulb 1"])])
def test_bulbs_that_rejoin_lit_together_go_back_off_but_one_alone_is_a_person(bridge, start, rejoining, stay_lit):
    names = [*(f"bulb {number}" for number in range(1, 6)), "other"]
    bulbs = [bridge.add(name, zigbee.light(), state="OFF", brightness=254) for name in names]
    bridge.start()
    house = start(ZIGBEE + '[devices."bulb *"]\nafter_cut = "true"')
    for bulb in bulbs[:rejoining]:
        bulb.truth["state"] = "ON"  # it says nothing of that, and the bridge's cache still has it off
        bulb.come_back(booted=True)
    wait_for(lambda: house.observed(stay_lit[0])["state"] == "on")
    house.settle()
    wait_for(lambda: [bulb.name for bulb in bulbs if bulb.on] == stay_lit)
    assert sum(len(bulb.ledger) for bulb in bulbs) == rejoining - 1


def test_a_lamp_dimmed_by_hand_under_a_standing_goal_is_left_alone_after_a_restart(bridge, start):
    lamp = bridge.add("lamp", zigbee.light(), state="OFF", brightness=254)
    bridge.start()
    rule = '[rules.porch]\nwhile = "true"\nsteps = [{ set = "lamp", to = { brightness = 60 } }]'
    house = start(ZIGBEE + '[devices.lamp]\nsettle = "0s"\n' + rule)
    wait_for(lambda: house.get("/v1/devices/lamp")["status"] == "done")
    lamp.by_hand(brightness=51)
    wait_for(lambda: house.get("/v1/devices/lamp")["wanted"].get("brightness") == 20)
    house.settle()
    house.kill()
    house.start()
    wait_for(lambda: house.observed("lamp").get("brightness") == 20)
    house.settle()
    assert lamp.truth["brightness"] == 51 and len(lamp.ledger) == 1
