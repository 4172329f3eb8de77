"""What the agent's loop adds to each step: from one reply of an instant model to its next request."""

import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from tests.bench.report import Targets, p99
from tests.support.daemon import Daemon, toml
from tests.support.model import ModelServer, call, say
from tests.support.peer import Peer
from tests.support.servers import mosquitto

DEVICES = 2000
STEPS = 10
KINDS = {
    "finding among 2,000 devices": lambda n: call("find_devices", query=f"room {n} lamp"),
    "reading a device": lambda n: call("read_device", device=f"light.room_{n}"),
    "a call that is refused": lambda n: call("read_device", device=f"lamp {n}"),
    "setting a light, with its syncs and its report": lambda n: call("set_state", device=f"light.room_{n}", state="on"),
}


def gaps(daemon, model, reply, chats):
    """In milliseconds. They include the scripted server's own work on HTTP and JSON."""
    found = []
    for chat in range(chats):
        times = []

        def step(_, chat=chat, times=times):
            times.append(time.perf_counter())
            return reply(chat * STEPS + len(times)) if len(times) <= STEPS else say("Done.")

        model.script(step)
        assert daemon.call("POST", "/v1/chat", {"text": "Go."}).json()["steps"] == STEPS + 1
        found += [1000 * (later - earlier) for earlier, later in pairwise(times)]
    return found


def direct(daemon, count):
    """The same lights by one API call each: the time that is the journal's and the device's."""
    for n in range(count):
        began = time.perf_counter()
        assert daemon.ask({"set": f"light.room_{n}", "to": "off"}, wait=10)["status"] == "done"
        yield 1000 * (time.perf_counter() - began)


def cpu_ms(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def run(stage):
    with mosquitto(stage.folder) as broker, Peer(broker.port) as lamps, ModelServer() as model:
        lamps.on("+/set", lambda topic, payload: lamps.publish(topic.removesuffix("/set"), payload))
        config = toml("mqtt", {"url": broker.url}) + toml("agent", model.table | {"allow": ["light.*"]})
        for n in range(DEVICES):
            lamp = {"driver": "mqtt", "kind": "light", "state_topic": f"{n}", "command_topic": f"{n}/set"}
            config += toml(f'devices."light.room_{n}"', lamp)
        table = Targets()
        with Daemon(stage.subfolder(), config) as daemon:
            for what, reply in KINDS.items():
                before = cpu_ms(daemon)
                samples = gaps(daemon, model, reply, stage.size(30, 3))
                table.at_most(f"a step: {what}, median", median(samples), 10, "ms")
                table.show("its 99th percentile", p99(samples), "ms")
                table.show("the daemon's CPU time in it", (cpu_ms(daemon) - before) / len(samples), "ms")
            table.show("setting a light without the agent, median", median(direct(daemon, len(samples))), "ms")
    yield table
