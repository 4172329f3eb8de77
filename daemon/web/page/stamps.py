"""What a form was made from. It comes back as `seen`, and a request whose subject has changed since is refused."""

from hashlib import sha256

from daemon.core.marks import Pause
from daemon.core.records import Entry
from daemon.engine.context import Context
from daemon.views.house import DeviceView


def of_device(view: DeviceView) -> str:
    """Not its levels, which drift; but a thermostat's buttons are worked out from its setpoint."""
    seen = view.observed or {}
    setpoint = seen.get("temperature") if view.kind in ("climate", "water_heater") else None
    return _digest(seen.get("state"), setpoint, view.wanted, view.then, view.paused)


def of_rule(last: Entry | None) -> str:
    """Somebody else may have just run it."""
    return _digest(last.run.number if last and last.run.by.is_person else None)


def of_pause(ctx: Context, name: str) -> str:
    pause = pause_of(ctx, name)
    return _digest(pause and pause.at)


def pause_of(ctx: Context, name: str) -> Pause | None:
    """The one in force, which may be under another of its names."""
    if not ctx.paused_until(name):
        return None
    return next(filter(None, map(ctx.ledger.marks(Pause).get, (name, *ctx.house.other_names(name)))))


def of_run(entry: Entry) -> str:
    run = entry.run
    return _digest(run.stage, run.step, run.halted, run.undone_by, len(entry.intents))


def _digest(*facts: object) -> str:
    return sha256(repr(facts).encode(errors="replace")).hexdigest()[:12]
