"""What a start has to set straight before the reconcilers take over."""

import logging

import msgspec
from msgspec.structs import replace

from daemon.core import progress
from daemon.core.marks import Outage, Restored
from daemon.core.records import Choice, Entry, Goal, Wait
from daemon.engine import restore
from daemon.engine.context import Context
from devices.contract import Device, Json, Refused

log = logging.getLogger(__name__)

SHORTEST_OUTAGE_S = 0.2


def pick_up(ctx: Context) -> None:
    clock, ledger = ctx.clock, ctx.ledger
    downtime = clock.downtime()
    if clock.last_alive is not None and (downtime is None or downtime > SHORTEST_OUTAGE_S):
        ledger.write(Outage(key=repr(clock.started), began=clock.last_alive, ended=clock.started))
    _follow_renames(ctx)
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


def _follow_renames(ctx: Context) -> None:
    """Under two names, one device would be fought over."""
    house, goals = ctx.house, [it for it in ctx.ledger.live_intents() if isinstance(it, Goal) and it.is_open]
    if not (gone := {goal.device: goal for goal in goals if goal.spec and goal.device not in house.devices}):
        return
    by_spec: dict[bytes, list[Device]] = {}
    for name, spec in house.specs.items():
        by_spec.setdefault(_spelt(spec), []).append(house.devices[name])
    renamed = {
        end.device: device.name
        for end in gone.values()
        for device in by_spec.get(_spelt(end.spec), ())
        if device.prepare(end.id, end.state, None) == end.request  # a driver may address a device by its name
    }
    for goal in goals:
        if goal.device in renamed:
            ctx.ledger.write(replace(goal, device=renamed[goal.device]))


def _spelt(spec: Json) -> bytes:
    return msgspec.json.encode(spec, order="sorted")


def _recall_device(ctx: Context, goal: Goal) -> None:
    """An end is owed even if its device has left the config."""
    if goal.is_owed and goal.active and goal.spec and goal.device not in ctx.house.devices:
        try:
            ctx.house.revive(goal.device, goal.spec)
            log.info("%s has left the config, but its end is still owed", goal.device)
        except (Refused, ValueError, KeyError):
            log.error("%s has left the config and cannot be reached; its end %s waits", goal.device, goal.id)


def _was_interrupted(entry: Entry) -> bool:
    """A wait knows by itself whether it ended in the outage, and a person's answer is always fresh."""
    run = entry.run
    if run.stage not in ("queued", "going") or run.late or run.standing:
        return False
    current = progress.current(entry, run.first_intent)
    return not any(isinstance(intent, Wait | Choice) or intent.status == "held" for intent in current)
