"""A drill of 50 rules, and what it costs the daemon beside it."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median

from tests.bench.report import Targets, p99
from tests.bench.stage import DEVICES
from tests.support.daemon import toml
from tests.support.telegram import ANA, TelegramApi

RULES = 50
TRIGGERED, OWN = DEVICES[:500], DEVICES[500:]


def rules(count):
    """Of each sort in turn, on four devices each, with one to three steps that last up to half an hour."""

    def rule(index, trigger):
        sensor, first, second, third = OWN[4 * index : 4 * index + 4]
        is_on = f"state('{sensor}') == 'on'"
        timed, tell = {"set": first, "to": "on", "for": "15m"}, {"notify": "ana", "text": "Look"}
        ask = tell | {"choices": ["Yes", "No"], "as": "answer"}
        sorts = [
            {"when": {"state": sensor, "to": "on"}, "steps": [{"set": [first, second, third], "to": "on"}, tell]},
            {"when": {"is": is_on, "for": "10m"}, "steps": [ask, timed | {"if": "answer == 'Yes'"}]},
            {"when": {"at": "03:00"}, "steps": [timed | {"finish": True}, timed | {"set": second}]},
            {"while": is_on, "steps": [{"set": first, "to": "on"}]},
            {"when": {"mqtt": f"button/{index}"}, "steps": [timed, {"wait": "5m"}, tell]},
        ]
        return toml(f"rules.r{index}", sorts[trigger])

    return "".join(map(rule, range(count), cycle(range(5))))


def timed_drill(settled, *words):
    began, before = time.monotonic(), getrusage(RUSAGE_CHILDREN)
    done = subprocess.run([*settled.command, "drill", "--json", *words], capture_output=True, check=True)
    after = getrusage(RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads(done.stdout), time.monotonic() - began, cpu


def run(stage):
    targets = Targets()
    with TelegramApi() as phones, stage.broker() as (broker, load):
        config = toml("channels.phones", phones.table | {"driver": "telegram"}) + rules(RULES)
        with stage.relay(broker, config, ana=f'reach.phones = "{ANA}"') as settled:
            for name in OWN:
                load.report(name, on=False)
            load.burst(TRIGGERED, 1)
            settled.wait_until_quiet(load)

            plays, seconds, cpu = timed_drill(settled)
            targets.at_most(f"`settled drill` of {RULES} rules among {len(DEVICES):,} devices", seconds, 10, "s")
            targets.show("its CPU", cpu, "s")
            targets.at_least("rules that ran in it", len({it["rule"] for it in plays if it["fault"]}), RULES)
            targets.show("plays", len(plays))
            targets.show("`settled drill` of one rule", timed_drill(settled, "r0")[1], "s")

            alone, beside, memory = load.latencies(TRIGGERED, 200), [], settled.memory_mib()
            with ThreadPoolExecutor() as pool:
                began, asked = time.monotonic(), pool.submit(settled.api.call, "POST", "/v1/drills", {})
                while not asked.done():
                    beside += load.latencies(TRIGGERED, 10)
            targets.show("the same rules over the API, with commands going on", time.monotonic() - began, "s")
            targets.at_least("its plays", len(asked.result().raise_for_status().json()), len(plays))
            for when, samples in (("before", alone), ("meanwhile", beside)):
                targets.show(f"trigger to command {when}, median", median(samples), "ms")
                targets.show(f"trigger to command {when}, p99", p99(samples), "ms")
            targets.show("what the daemon has grown by", settled.memory_mib() - memory, "MiB")
            for what, words in (("why", ["r0"]), ("expr", ["which('*', 'on') | count"])):
                began = time.monotonic()
                subprocess.run([*settled.command, what, *words], capture_output=True, check=True)
                targets.show(f"`settled {what}`", time.monotonic() - began, "s")
        targets.at_most("messages that reached a phone", len(phones.messages), 0)
    targets.delivery(load.tally)
    yield targets
