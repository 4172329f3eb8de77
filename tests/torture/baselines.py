"""Three simple clients on the same orders and the same faults of the shop. They are spared the crashes."""

from collections import Counter

import httpx

from daemon.sim.world import World
from tests.sim.episode import ACTIONS, ODDS, plan
from tests.sim.shop import Shop

TRIES = {"always retry": 20, "never retry": 1, "look then retry": 20}


def play(seed, strategy):
    world, counts = World(seed, 0), Counter()
    world.faults.odds = ODDS
    shop = Shop(world)
    wishes = [wish for wish in plan(seed) if wish.action]
    for wish in wishes:
        _order(world, shop, ACTIONS[wish.action], wish.item, strategy)
    world.pass_time(86400)
    for wish in wishes:
        orders = shop.placed(wish.item)
        counts["orders wished"] += 1
        counts["orders placed once"] += len(orders) == 1 and not orders[0].partial
        counts["orders doubled"] += len(orders) > 1
    return counts


def _order(world, shop, action, item, strategy):
    """Each sends a key, so it gets all that a keyed receiver has to offer."""
    request = httpx.Request(
        "POST", action["url"], json={"item": item, "reference": item}, headers={"Idempotency-Key": item}
    )
    for attempt in range(TRIES[strategy]):
        answer = shop.serve(request)
        if isinstance(answer, tuple) and answer[0] in (200, 401):
            return
        world.pass_time(10 * (answer is None) + min(2**attempt, 60))
        if strategy == "look then retry" and "lookup" in action:
            seen = shop.serve(httpx.Request("GET", action["url"], params={"reference": item}))
            if isinstance(seen, tuple) and seen[1].get("orders"):
                return
