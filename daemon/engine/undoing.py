"""The steps that take back what a run has done."""

import msgspec
from msgspec.structs import replace

from daemon.core import steps
from daemon.core.net import net_changes
from daemon.core.records import Action, Entry, Goal, Intent
from daemon.core.status import CARRIED_OUT
from daemon.engine.context import Context
from devices.contract import State


def reversals(ctx: Context, entry: Entry) -> tuple[steps.Step, ...]:
    """Last first. Of a device, only the net change is taken back."""
    net = net_changes(entry)
    return tuple(filter(None, (_reversal(ctx, it, net.get(it.index)) for it in reversed(entry.intents))))


def _reversal(ctx: Context, intent: Intent, before: State | None) -> steps.Step | None:
    if intent.status not in CARRIED_OUT:
        return None
    if isinstance(intent, Goal) and before:
        managed = ctx.house.at(intent.address)
        return steps.Set(devices=(managed.device.name if managed else intent.device,), to=before, undoes=intent.id)
    if isinstance(intent, Action) and intent.via == "calendars" and intent.params:
        if isinstance(earlier := ctx.ledger.intent(intent.params.get("replaces", "")), Action):
            return replace(msgspec.convert(earlier.params, steps.AddEvent), replaces=intent.id, undoes=intent.id)
        return steps.RemoveEvent(calendar=intent.target, undoes=intent.id)
    if isinstance(intent, Action) and intent.undo:
        known = (intent.params or {}) | ({"reference": intent.reference} if intent.reference else {})
        declared = ctx.house.actions[intent.undo].policy.params if intent.undo in ctx.house.actions else {}
        values = {name: value for name, value in known.items() if name in declared}
        return steps.Do(action=intent.undo, params=values, undoes=intent.id)
    return None
