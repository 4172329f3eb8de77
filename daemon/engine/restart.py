"""What a start has to set straight before the reconcilers take over."""

import logging

from msgspec.structs import replace

from daemon.core import goals, kinds, progress
from daemon.core.answers import closed
from daemon.core.marks import LinkHeard, Occurred, Outage, Restored
from daemon.core.records import Action, Attempt, Choice, Entry, Goal, Intent, Stray, Wait
from daemon.core.status import CARRIED_OUT
from daemon.core.time import NEVER, Instant
from daemon.engine.context import STARTING_S, Context
from daemon.engine.permits import unwaived
from devices.contract import Refused

log = logging.getLogger(__name__)

RESTORED = "the journal was restored from a backup"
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
        _distrust(ctx)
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


def _distrust(ctx: Context) -> None:
    """Anything unfinished in a backup may have happened since, and any permission may have been used."""
    ledger, now = ctx.ledger, ctx.clock.now()
    for entry in list(ledger.entries.values()):
        if entry.run.stage in ("queued", "going") and not entry.run.standing:
            ledger.write(replace(entry.run, stage="stopped", halted="cancelled", halted_by="the restore"))
        for intent in list(entry.intents):
            if intent.is_open and (voided := _voided(ctx, intent, entry, now)):
                ledger.write(voided)
    for mark in list(ledger.marks(Occurred).values()):
        ledger.erase(mark)
    ledger.write(*(Restored(key=f"rule {name}") for name, rule in ctx.house.rules.items() if rule.when))
    for name in ctx.house.links:
        ledger.write(LinkHeard(key=name, at=min(ctx.clock.last_alive or now, ctx.clock.now() - 86400)))
    ctx.alerts.tell("restored", "The journal was restored from a backup. Unfinished runs were stopped.")
    ctx.queue.wake(_report_unsafe_devices, ctx)


def _voided(ctx: Context, intent: Intent, entry: Entry, now: Instant) -> Intent | None:
    if isinstance(intent, Action) and not (entry.run.is_notice or intent.contract == "read"):
        maybe = Attempt(at=now, ended=now, reason="it may have been sent after the backup", detail=RESTORED)
        status = "partial" if intent.status == "partial" else "in_doubt"
        return replace(intent, status=status, attempts=(*intent.attempts, maybe), cancelled=True, look=None)
    if not isinstance(intent, Goal):
        return closed(intent, "cancelled", RESTORED)
    if intent.risk and intent.is_owed and intent.permit and not intent.may_have_happened:
        return replace(intent, status="pending", permit=unwaived(ctx, intent), expires=None)
    if intent.is_owed or intent.doubt or (intent.role == "standing" and not intent.once) or not intent.active:
        return None
    return goals.ended(replace(intent, until=now), now, "expired", RESTORED)


def _report_unsafe_devices(ctx: Context) -> Instant:
    if ctx.clock.now() < ctx.clock.started + STARTING_S:
        return ctx.clock.started + STARTING_S
    unsafe = [
        name
        for name in ctx.house.devices
        if (state := ctx.readings.known(name))
        and (safe := ctx.house.managed(name).safe)
        and not kinds.agrees(safe, state)
    ]
    if unsafe:
        ctx.alerts.tell(
            "restored devices", f"After the restore, these are not in their safe state: {', '.join(unsafe)}."
        )
    return NEVER
