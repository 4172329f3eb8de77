"""What an outside agent's repeated call means. There is no chat to go by, so it goes by `request_id` or by time.

The keys are kept by the daemon, so this holds across restarts of the MCP process and between two of them.
"""

import time
from collections import OrderedDict

from daemon.agent.home import Order, Started, digest
from daemon.agent.remote import Remote
from daemon.views.runs import RunView
from devices.spelling import MINUTE

PERIOD_S = 10 * MINUTE  # "soon after" is this period or the one before
MAX_REMEMBERED = 1000


class Repeats:
    def __init__(self, home: Remote) -> None:
        self._home = home
        self._named: OrderedDict[str, str] = OrderedDict()  # runs whose key is a request_id, by the key they lack

    async def place(self, order: Order, request_id: str | None) -> Started:
        period = int(time.time() // PERIOD_S)
        key, key_before = (f"mcp-{digest(order.request, each)}" for each in (period, period - 1))
        if request_id is not None:
            started = await self._home.start(order.request, f"mcp-{digest(request_id)}")
            self._named[key] = started.run.id
            if len(self._named) > MAX_REMEMBERED:
                self._named.popitem(last=False)
            return started
        if order.nature != "once":
            return await self._home.start(order.request, None)
        if id := self._named.get(key) or self._named.get(key_before):
            return await self._again(order, await self._home.run(id))
        if first := await self._home.run_with(order.request, key_before):
            return await self._again(order, first)
        started = await self._home.start(order.request, key)
        return started if started.is_new else await self._again(order, started.run)

    async def _again(self, order: Order, first: RunView) -> Started:
        """Held once, however often it is asked. A request cannot hold a rule's steps, so a rule is not run."""
        if first.status == "held" or "rule" in order.request:
            return Started(first, is_new=False)
        held = {"steps": [step | {"confirm": True} for step in order.request["steps"]]}
        return await self._home.start(held, f"mcp-again-{first.id}")
