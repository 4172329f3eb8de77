"""A rule in `do`."""

import pytest

from daemon.config.files import ConfigError
from daemon.core.records import Caller
from devices.contract import Refused
from tests.sim.sim import HOUR, MINUTE

GARDEN = """
[rules.zone]
params = { valve = "str" }
steps = [{ set = "{{ params.valve }}", to = "on", for = "10m", finish = true }]

[rules.garden]
steps = [
  { do = "zone", with = { valve = "lawn" } },
  { do = "zone", with = { valve = "beds" } },
  { set = "lamp", to = "on" },
]
"""
SMOKE = """
[rules.quiet]
steps = [{ set = "fan", to = "off" }]

[rules.let_out]
steps = [{ set = "door", to = "unlocked", confirm = false }]

[rules.smoke]
when = { state = "smoke", to = "on" }
steps = [{ do = "quiet" }, { do = "let_out" }]
"""


def garden(sim, more=""):
    gadgets = [sim.gadget(name) for name in ("lawn", "beds", "lamp")]
    sim.configure(GARDEN).configure(more).start()
    return gadgets


def test_each_is_waited_for_and_runs_once_across_a_restart(sim):
    gadgets, began = garden(sim), sim.now
    run = sim.request({"rule": "garden"})
    sim.run(5 * MINUTE)
    sim.down(20, settle=HOUR)
    commands = [(it.name, sent.word, round((sent.at - began) / MINUTE)) for it in gadgets for sent in it.sent]
    assert commands == [
        ("lawn", "ON", 0),
        ("lawn", "OFF", 10),
        ("beds", "ON", 10),
        ("beds", "OFF", 20),
        ("lamp", "ON", 20),
    ]
    assert sim.status(run) == "done"


@pytest.mark.parametrize("restarts", [False, True])
def test_cancelling_the_caller_ends_it(sim, restarts):
    lawn, beds, _ = garden(sim)
    run = sim.request({"rule": "garden"})
    sim.down(1, settle=MINUTE) if restarts else sim.run(MINUTE)
    sim.control("cancel", run)
    assert lawn.words == ["ON", "OFF"]
    sim.run(HOUR)
    assert (beds.words, sim.status(run)) == ([], "cancelled")


def test_its_failure_stops_its_caller_but_its_if_does_not(sim):
    lawn, beds, lamp = garden(sim, """rules.zone.if = "params.valve != 'lawn'" """)
    beds.react = lambda _: None
    run = sim.request({"rule": "garden"})
    sim.run(HOUR)
    assert (lawn.words, lamp.words, sim.status(run)) == ([], [], "failed")


@pytest.mark.parametrize("trouble", [None, "late", "unwitnessed"])
def test_it_is_trusted_no_further_than_its_caller(sim, trouble):
    smoke, door = sim.gadget("smoke", "sensor", "off"), sim.gadget("door", "lock")
    fan = sim.gadget("fan", state="ON", has_will=True)
    sim.configure(SMOKE).start(40)
    if trouble == "late":
        fan.blip(3 * MINUTE)
        sim.run(1)
    if trouble == "unwitnessed":
        sim.kill()
    smoke.become("on")
    sim.start(20) if trouble == "unwitnessed" else sim.run(3 * MINUTE + 20)
    assert (fan.word, door.words, len(sim.questions)) == ("OFF", *(([], 1) if trouble else (["UNLOCK"], 0)))


def test_a_client_needs_leave_for_the_rule_that_it_names(sim):
    lawn, *_ = garden(sim, 'clients.bot = { token = "0123456789abcdef", allow = ["garden"] }')
    bot = Caller(role="client", name="bot")
    with pytest.raises(Refused, match="may not"):
        sim.ask({"do": "zone", "with": {"valve": "lawn"}}, by=bot)
    sim.ask({"do": "garden"}, by=bot)
    assert lawn.words == ["ON"]


def test_rules_that_run_each_other_are_refused(sim):
    with pytest.raises(ConfigError, match="garden leads back"):
        garden(sim, 'rules.zone.steps = [{ do = "garden" }]')
