"""Asks the world whether an action happened: its receiver, or the state of a device."""

import asyncio

from msgspec.structs import replace

from daemon.config.references import devices_read
from daemon.core.records import Action, Look
from daemon.core.time import Instant
from daemon.engine.context import Context
from devices.contract import Absent, CannotTell, Finding, Found, State

LOOK_WITHIN_S = 30.0
AT_ONCE = 16  # after an outage, look-ups must not arrive at a receiver all together


class Lookups:
    def __init__(self, ctx: Context) -> None:
        self.under_way: dict[str, None] = {}
        self._ctx = ctx
        self._turns: dict[tuple[str, str, bool], asyncio.Semaphore] = {}

    def begin(self, action: Action) -> None:
        """The finding is written to the action, which wakes whoever asked."""
        self.under_way[action.id] = None
        self._ctx.queue.spawn(self._look(action))

    def states_before(self, action: Action) -> dict[str, State] | None:
        names = devices_read(action.proof, "before") if action.proof else []
        return {name: state for name in names if (state := self._ctx.readings.known(name))} or None

    def by_state(self, action: Action) -> Finding:
        expressions, earlier = self._ctx.expressions, []
        noted = expressions.before(action.before or {})

        def before(*field: str) -> object:
            earlier.append(noted(*field))
            return earlier[-1]

        truth = expressions.watch(action.proof or "", {"params": action.params, "before": before})
        if truth is None:
            return CannotTell(expressions.why_unknown)
        beliefs = [self._ctx.readings.beliefs[name] for name in devices_read(action.proof or "", "state")]
        if truth:
            return Found() if all(belief.is_evidence for belief in beliefs) else CannotTell("the reading is stale")
        # Only a count that the device has reported since can show that nothing happened. A door found
        # shut may have opened and shut again.
        since = self._ctx.clock.time.latest(action.attempts[-1].at) + (action.visible_within or 0)
        is_fresh = beliefs and all(belief.is_evidence and (belief.heard or 0) >= since for belief in beliefs)
        is_count = earlier and all(type(value) in (int, float) for value in earlier)
        return Absent() if is_fresh and is_count else CannotTell("the device does not show it")

    async def _look(self, action: Action) -> None:
        ctx = self._ctx
        lane = action.via, action.target, action.request.urgent
        async with self._turns.setdefault(lane, asyncio.Semaphore(AT_ONCE)):
            began = ctx.clock.now()
            try:
                async with asyncio.timeout(LOOK_WITHIN_S):
                    finding = ctx.house.redactor.outcome(await self._ask(action))
            except Exception as error:
                finding = CannotTell(f"the look-up failed ({type(error).__name__})")
        del self.under_way[action.id]
        now = ctx.ledger.live(action.run, action.index)
        if isinstance(now, Action) and now.is_open:
            ctx.ledger.write(with_finding(now, finding, began) if now.attempts == action.attempts else now)

    async def _ask(self, action: Action) -> Finding:
        house = self._ctx.house
        if action.proof:
            for name in devices_read(action.proof, "state"):
                if name in house.devices and self._ctx.readings.within_reach(house.devices[name]):
                    await house.devices[name].refresh()
            await asyncio.sleep(0.25)
            return self.by_state(action)
        receiver = house.receiver(action.via, action.target, action.driver)
        if receiver is None:
            return CannotTell(f"{action.target} is not in the config any more")
        return await receiver.look(action.request, action.reference)


def with_finding(action: Action, finding: Finding, began: Instant) -> Action:
    look = Look(at=began, saw="absent")
    if isinstance(finding, CannotTell):
        # What an earlier look-up found has not stopped being there.
        if action.look and action.look.saw in ("partial", "several"):
            return replace(action, look=replace(action.look, at=began, count=action.look.count + 1))
        look = replace(look, saw="no_record" if finding.lasting else "nothing", detail=finding.cause)
    elif isinstance(finding, Found):
        if finding.matches > 1:
            look = replace(look, saw="several", detail=str(finding.matches))
        else:
            look = replace(look, saw="partial" if finding.partial else "found")
        result = action.result if finding.result is None else finding.result
        action = replace(action, reference=action.reference or finding.reference, result=result)
    repeats = action.look.count if action.look and action.look.saw == look.saw else 0
    return replace(action, look=replace(look, count=repeats + 1))
