"""How long each screen takes in a very large house: `python -m tests.page.timing`."""

import statistics
import time

from daemon.demo.house import SimulatedHouse
from tests.page.browsing import RULES, ask, lamps, visiting

DEVICES, TIMED, REQUESTS = 5000, 200, 21


def measure(visitor, run):
    for path in ("/", "/?q=lamp+49", "/history", f"/run?id={run['id']}"):
        times = []
        for _ in range(REQUESTS):
            began = time.perf_counter()
            visitor.get(path).raise_for_status()
            times.append(time.perf_counter() - began)
        print(f"  {path:28}{1000 * statistics.median(times):6.1f} ms")


def main():
    with (
        SimulatedHouse() as house,
        house.daemon(RULES + lamps(DEVICES - len(house.gadgets))) as settled,
        visiting(settled.url, settled.token) as visitor,
    ):
        print(f"{DEVICES} devices, {TIMED} of them on a timer")
        runs = [ask(settled, {"set": f"light.lamp_{n}", "to": "on", "for": "1h"}) for n in range(TIMED)]
        measure(visitor, runs[-1])
        print("One run has put nearly all of them on a timer")
        measure(visitor, ask(settled, {"set": "light.lamp_*", "to": "on", "for": "1h"}))


if __name__ == "__main__":
    main()
