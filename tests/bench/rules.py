"""What a trigger costs among 1,000 rules, against 10."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import cycle, islice
from statistics import median
from zoneinfo import ZoneInfo

from tests.bench.report import Table, Targets, number, spread
from tests.bench.stage import DEVICES
from tests.support.daemon import toml

TRIGGERED, WATCHED = DEVICES[:500], DEVICES[500:]


def bystanders(count):
    """Rules of each sort in turn, none of which has cause to run in the next hours."""
    hour = (datetime.now(ZoneInfo("Europe/Berlin")) + timedelta(hours=12)).hour

    def rule(index, device):
        is_on, minute = f"state('{device}') == 'on'", index % 59
        sorts = [
            {"when": {"mqtt": f"button/{index}"}},
            {"when": {"mqtt": f"room/{index}/+"}, "if": "payload.level > 20"},
            {"when": {"state": device, "to": "on"}},
            {"when": {"is": is_on, "for": "2m"}},
            {"when": {"silent": device, "for": "12h"}},
            {"when": {"at": f"{hour:02}:{minute:02}"}},
            {"when": {"cron": f"{minute} {hour} * * *"}},
            {"while": is_on},
            {"while": f"between('{hour:02}:{minute:02}', '{hour:02}:59')"},
        ]
        steps = [{"set": WATCHED[(index + 1) % len(WATCHED)], "to": "on"}]
        return toml(f"rules.r{index}", sorts[index % len(sorts)] | {"steps": steps})

    return "".join(rule(*each) for each in enumerate(islice(cycle(WATCHED), count)))


@contextmanager
def house_with_rules(stage, count):
    with stage.broker() as (broker, load), stage.relay(broker, bystanders(count - 1)) as settled:
        for name in WATCHED:
            load.report(name, on=False)
        load.burst(TRIGGERED, 1)
        settled.wait_until_quiet(load)
        yield settled, load


def run(stage):
    counts = 10, 1000
    latencies, costs = {count: [] for count in counts}, {count: [] for count in counts}
    with house_with_rules(stage, 10) as few, house_with_rules(stage, 1000) as many:
        for _ in range(stage.size(15, 3)):  # in turns, so that a noisy moment falls on both
            for count, (settled, load) in zip(counts, (few, many), strict=True):
                latencies[count] += load.latencies(TRIGGERED, 50)
                before = settled.cpu_s()
                load.burst(TRIGGERED, 2)
                settled.wait_until_quiet(load)
                costs[count].append((settled.cpu_s() - before) * 1000 / (2 * len(TRIGGERED)))
        figures = Table("rules", "trigger to command, median", "p99", "CPU a command in a burst", "memory")
        for count, (settled, _) in zip(counts, (few, many), strict=True):
            cost, memory = number(median(costs[count]), "ms"), number(settled.memory_mib(), "MiB")
            figures.add(number(count), *spread(latencies[count]), cost, memory)
    yield figures

    targets = Targets()
    for what, samples in (("latency", latencies), ("CPU", costs)):
        targets.at_most(f"{what}, 1,000 rules against 10", median(samples[1000]) / median(samples[10]), 1.2, "x")
    targets.delivery(few[1].tally, "with 10 rules, ")
    targets.delivery(many[1].tally, "with 1,000 rules, ")
    yield targets
