"""What a start has to set straight before the reconcilers take over."""

import logging

from msgspec.structs import replace

from daemon.core import kinds, progress
from daemon.core.marks import Outage, Restored
from daemon.core.records import Choice, Entry, Goal, Stray, Wait
from daemon.core.status import CARRIED_OUT
from daemon.core.time import NEVER
from daemon.engine import restore
from daemon.engine.context import Context
from devices.contract import Refused

log = logging.getLogger(__name__)

SHORTEST_OUTAGE_S = 0.2


def pick_up(ctx: Context) -> None:
    clock, ledger = ctx.clock, ctx.ledger
    downtime = clock.downtime()
    if clock.last_alive is not None and (downtime is None or downtime > SHORTEST_OUTAGE_S):
        ledger.write(Outage(key=repr(clock.started), began=clock.last_alive, ended=clock.started))
    for entry in list(ledger.entries.values()):
        for intent in entry.intents:
            if isinstance(intent, Goal):
                _recall_device(ctx, intent)
        if _was_interrupted(entry):
            if downtime is None and clock.last_alive and not entry.run.gap:
                ledger.write(replace(entry.run, gap=(clock.last_alive, clock.started)))
            elif downtime is None or downtime > entry.run.patience:
                ledger.write(replace(entry.run, late="outage"))
    if restored := ledger.marks(Restored).get(Restored().key):
        restore.distrust(ctx)
        ledger.erase(restored)


def _recall_device(ctx: Context, goal: Goal) -> None:
    """Its commands may still be on their way, and its device may have left the config."""
    if goal.is_owed and goal.active and goal.spec and goal.device not in ctx.house.devices:
        try:
            ctx.house.revive(goal.device, goal.spec)
            log.info("%s has left the config, but its end is still owed", goal.device)
        except (Refused, ValueError, KeyError):
            log.error("%s has left the config and cannot be reached; its end %s waits", goal.device, goal.id)
    if not (device := ctx.house.devices.get(goal.device)):
        return
    window, sight = kinds.KINDS[device.kind].stray_s, ctx.readings.sights[goal.device]
    alive = ctx.clock.last_alive or 0
    noted = [it.state for it in goal.strays if it.until > alive or not (goal.active and goal.status in CARRIED_OUT)]
    sent = [] if goal.status in CARRIED_OUT else [it for it in goal.attempts if it.outcome != "not_executed"]
    for states in (noted, [goal.state for attempt in sent if attempt.at + window > alive]):
        known = [stray.state for stray in sight.strays]  # one goal's strays are another's own attempts
        for state in states:
            if state in known:
                known.remove(state)
            else:
                sight.expect(Stray(state=state, until=NEVER, strict=True), ctx.clock.now())


def _was_interrupted(entry: Entry) -> bool:
    """A wait knows by itself whether it ended in the outage, and a person's answer is always fresh."""
    run = entry.run
    if run.stage not in ("queued", "going") or run.late or run.standing:
        return False
    current = progress.current(entry, run.first_intent)
    return not any(isinstance(intent, Wait | Choice) or intent.status == "held" for intent in current)
