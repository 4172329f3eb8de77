"""Each screen of the page in a very large house."""

import statistics
import time

from daemon.demo.house import SimulatedHouse
from tests.bench.report import Table, number
from tests.page.browsing import RULES, ask, lamps, visiting

DEVICES, TIMED, LARGE_RUNS, REQUESTS = 5000, 200, 5, 21
SCREENS = {"home": "/", "a search": "/?q=lamp+49", "history": "/history", "the newest run": "/run?id={id}"}


def medians(visitor, run):
    for path in SCREENS.values():
        times = []
        for _ in range(REQUESTS):
            began = time.perf_counter()
            visitor.get(path.format(id=run["id"])).raise_for_status()
            times.append(time.perf_counter() - began)
        yield number(1000 * statistics.median(times), "ms")


def run(stage):
    table = Table(f"{DEVICES:,} devices", *SCREENS)
    with (
        SimulatedHouse() as house,
        house.daemon(RULES + lamps(DEVICES - len(house.gadgets))) as settled,
        visiting(settled.url, settled.token) as visitor,
    ):
        runs = [ask(settled, {"set": f"light.lamp_{n}", "to": "on", "for": "1h"}) for n in range(TIMED)]
        table.add(f"{TIMED} on a timer", *medians(visitor, runs[-1]))
        everything = ask(settled, {"set": "light.lamp_*", "to": "on", "for": "1h"})
        table.add("nearly all on a timer, from one run", *medians(visitor, everything))
        settled.post(f"/v1/runs/{everything['id']}/cancel")
        last = [ask(settled, {"set": "light.lamp_*", "to": "off"}) for _ in range(LARGE_RUNS)][-1]
        table.add(f"after {LARGE_RUNS} more runs that each set them all", *medians(visitor, last))
    yield table
