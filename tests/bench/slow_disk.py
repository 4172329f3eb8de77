"""The job on a disk whose syncs take 20 ms, as an SD card's do."""

import subprocess
from pathlib import Path
from statistics import mean, median

from tests.bench.report import Targets
from tests.bench.stage import DEVICES

SYNC_S = 0.02


def run(stage):
    shim, tally = stage.folder / "slow_sync.so", stage.folder / "syncs"
    source = Path(__file__).with_name("slow_sync.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-DDELAY_US={SYNC_S * 1e6:.0f}", "-o", shim, source], check=True)
    slow = {"LD_PRELOAD": str(shim), "SYNC_TALLY": str(tally)}

    with stage.broker() as (broker, load), stage.relay(broker, env=slow) as settled:
        load.burst(DEVICES, 1)
        settled.wait_until_quiet(load)
        latencies, syncs = [], []
        for name in DEVICES[: stage.size(100, 15)]:
            before = tally.stat().st_size
            latencies += load.latencies([name], 1, gap=10 * SYNC_S)
            syncs.append(tally.stat().st_size - before)
        rounds, before = stage.size(10, 3), tally.stat().st_size
        rate = load.burst(DEVICES, rounds)
        burst_syncs = tally.stat().st_size - before

    targets = Targets()
    targets.at_least("burst", rate, 1000, "a second")
    targets.show("syncs for 1,000 commands of a burst", burst_syncs / rounds)
    targets.at_most("syncs for a lone command, median", median(syncs), 2)
    targets.show("the same as a mean, which counts checkpoints", float(mean(syncs)))
    targets.show("trigger to command, median", median(latencies), "ms")
    targets.at_least("the quickest, which must have waited for its sync", min(latencies), SYNC_S * 1000, "ms")
    targets.delivery(load.tally)
    yield targets
