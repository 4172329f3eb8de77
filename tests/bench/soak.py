"""Memory over 1,000,000 commands."""

import sys

from tests.bench.report import Table, Targets, number
from tests.bench.stage import DEVICES

LAPS = 10
FLAT_MIB = 2  # under three bytes a command, so no leak of an object for each can hide in it


def run(stage):
    rounds, memory = stage.size(100, 3), []
    figures = Table("commands", "a second", "memory", "journal")
    with stage.broker() as (broker, load), stage.relay(broker) as settled:
        for _ in range(LAPS):
            rate = load.burst(DEVICES, rounds)
            memory.append(settled.memory_mib())
            sizes = (number(size, "MiB") for size in (memory[-1], settled.journal_mib()))
            figures.add(number(load.tally.asked), number(rate), *sizes)
            print(f"{load.tally.asked:,} commands so far, in {memory[-1]:.1f} MiB", file=sys.stderr)
    yield figures

    targets = Targets()
    targets.at_most("growth after the first tenth", max(memory[1:]) - memory[0], FLAT_MIB, "MiB")
    targets.delivery(load.tally)
    yield targets
