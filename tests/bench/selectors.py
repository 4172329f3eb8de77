"""What one change costs under a selector and under a glob, among 5,000 entities.

The production engine and Home Assistant driver run on virtual time, and get the frames that the socket would bring.
"""

import asyncio
import itertools
import time
from functools import partial
from unittest.mock import patch

import msgspec

from devices.contract import Up
from devices.home_assistant.entity import Entity
from devices.home_assistant.link import HomeAssistant
from devices.home_assistant.mirror import Mirror
from tests.bench.report import Table, Targets, number
from tests.sim.sim import Sim

ENTITIES, MATCHED = 5000, 500
NAMES = [f"sensor.{'battery' if it < MATCHED else 'power'}_{it}" for it in range(ENTITIES)]
GLOB, SELECTOR = "sensor.battery_*", "class:battery & sensor.*"
TRIGGERS = {  # none of them ever fires
    "`state`": lambda selector: {"state": selector, "to": 0},
    "`which`": lambda selector: {"is": f"which('{selector}', 0)"},
}


def cost_ms(trigger, count):
    mirrors, values = [], itertools.count(51)

    async def serve(home, emit, _):
        mirrors.append(Mirror(home.name, home.entities, home.registry, partial(Entity, home=home), emit))
        states = {name: {"s": "50", "a": {"device_class": name[7:].partition("_")[0]}} for name in NAMES}
        mirrors[0].receive(msgspec.json.encode({"a": states}))
        emit(Up())
        await asyncio.Event().wait()

    async def change():
        frames = [
            msgspec.json.encode({"c": {NAMES[it % MATCHED]: {"+": {"s": str(next(values)), "lc": 1.0}}}})
            for it in range(count)
        ]
        began = time.process_time()
        for frame in frames:
            mirrors[0].receive(frame)
        return (time.process_time() - began) * 1000 / count

    with Sim() as sim, patch.object(HomeAssistant, "run", serve):
        rules = {"r": {"when": trigger, "steps": [{"wait": "1s"}]}}
        sim.configure({"home_assistant": {"url": "http://127.0.0.1:1", "token": "unused"}, "rules": rules}).start(60)
        cost = min(sim.call(change) for _ in range(5))
        assert (len(sim.app.ctx.house.devices), sim.runs()) == (ENTITIES, [])
        return cost


def run(stage):
    figures, targets = Table(f"CPU for a change of one of {MATCHED}", "glob", "selector"), Targets()
    for what, trigger in TRIGGERS.items():
        count = stage.size(5000, 500) if what == "`state`" else stage.size(300, 30)
        glob, selector = (cost_ms(trigger(it), count) for it in (GLOB, SELECTOR))
        figures.add(what, number(glob * 1000, "µs"), number(selector * 1000, "µs"))
        targets.at_most(f"{what}: a selector against a glob", selector / glob, 1.1, "x")
    yield figures
    yield targets
