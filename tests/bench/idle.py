"""A house of 1,000 devices and 1,000 rules in which nothing happens."""

from tests.bench.report import Targets
from tests.bench.rules import house_with_rules


def run(stage):
    seconds = stage.size(180, 10)
    with house_with_rules(stage, 1000) as (settled, load):
        cpu_percent, writes = settled.watch(load, seconds)
        targets = Targets()
        targets.at_most(f"CPU over {seconds} s, of one core", cpu_percent, 0.2, "%")
        targets.at_most("journal writes", writes, 1, "a minute")
        targets.show("memory", settled.memory_mib(), "MiB")
    targets.delivery(load.tally)
    yield targets
