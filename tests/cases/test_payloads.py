"""Whatever reads a payload long after its trigger still finds its fields."""

import pytest

from tests.sim.sim import MINUTE

PAYLOAD = {"level": 20, "who": "Ben", "why": "a jam", "image": "x" * 1000}


@pytest.mark.parametrize("restarts", [False, True])
def test_an_if_that_had_to_wait_for_a_reading(sim, restarts):
    sim.configure("""
        devices.tank = { driver = "mqtt", kind = "sensor", state_topic = "tank" }
        [rules.r]
        when = { mqtt = "in" }
        if = "state('tank', 'level') > payload.level"
        steps = [{ notify = "ana", text = "for {{ payload.who }}" }]
    """)
    sim.start().broker.publish("in", PAYLOAD, qos=1)
    sim.run(1)
    [entry] = [it for it in sim.app.ctx.ledger.entries.values() if it.run.rule]
    assert entry.run.variables["payload"] == {"level": 20, "who": "Ben"}
    if restarts:
        sim.down(1, settle=1)
    sim.broker.publish("tank", {"level": 30})
    sim.run(MINUTE)
    assert sim.phones.texts() == ["for Ben"]


def test_the_steps_after_a_failure_and_those_after_a_skip(sim):
    lamp = sim.gadget("lamp", "light")
    sim.configure("""
        [rules.r]
        when = { mqtt = "in" }
        steps = [
            { wait = "1m" },
            { set = "lamp", to = "{{ payload.absent }}" },
            { notify = "ana", text = "{{ payload.who }}" },
        ]
        on_failure = [{ notify = "ana", text = "{{ payload.why }}" }]
    """)
    sim.start().broker.publish("in", PAYLOAD, qos=1)
    sim.run(1)
    sim.down(1, settle=5 * MINUTE)
    assert "a jam" in sim.phones.texts() and "Ben" not in sim.phones.texts()
    sim.control("resume", sim.runs()[0].id, True)
    assert "Ben" in sim.phones.texts() and not lamp.sent
