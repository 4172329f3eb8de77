"""The real daemon and a real Mosquitto, with stand-ins for the firmware. The stand-ins' ledgers are the judge."""

import secrets
from contextlib import ExitStack

import pytest

from tests.support.daemon import Daemon, toml
from tests.support.firmware import Esphome, Plain, Shelly, Tasmota
from tests.support.servers import wait_for
from tests.support.zigbee import models

MARKER = '[rules.marker]\nwhen = { mqtt = "marker" }\nsteps = [{ wait = "0.001s" }]\n'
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
def relays(peer, bridge, start):
    """One of each profile, by name, with a daemon that knows them all."""
    plugs = {
        "mqtt": Plain(peer), "tasmota": Tasmota(peer), "shelly": Shelly(peer), "esphome": Esphome(peer),
        "zigbee": bridge.add("Hall/plug 1", models.PLUG),
        "truthful": bridge.add("plug", models.PLUG, optimistic=False, retain=True),
    }  # fmt: skip
    plugs["reporting"] = bridge.add("reporting", models.PLUG)
    plugs["reporting"].reports = True
    bridge.start()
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
