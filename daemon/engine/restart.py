"""What a start has to set straight before the reconcilers take over."""

from msgspec.structs import replace

from daemon.core import progress
from daemon.core.marks import Outage, Restored
from daemon.core.records import Choice, Entry, Wait
from daemon.engine import restore
from daemon.engine.context import Context

SHORTEST_OUTAGE_S = 0.2


def pick_up(ctx: Context) -> None:
    clock, ledger = ctx.clock, ctx.ledger
    downtime = clock.downtime()
    if clock.last_alive is not None and (downtime is None or downtime > SHORTEST_OUTAGE_S):
        ledger.write(Outage(key=repr(clock.started), began=clock.last_alive, ended=clock.started))
    for entry in list(ledger.entries.values()):
        if _was_interrupted(entry):
            if downtime is None and clock.last_alive and not entry.run.gap:
                ledger.write(replace(entry.run, gap=(clock.last_alive, clock.started)))
            elif downtime is None or downtime > entry.run.patience:
                ledger.write(replace(entry.run, late="outage"))
    if restored := ledger.marks(Restored).get(Restored().key):
        restore.distrust(ctx)
        ledger.erase(restored)


def _was_interrupted(entry: Entry) -> bool:
    """A wait knows by itself whether it ended in the outage, and a person's answer is always fresh."""
    run = entry.run
    if run.stage not in ("queued", "going") or run.late or run.standing:
        return False
    current = progress.current(entry, run.first_intent)
    return not any(isinstance(intent, Wait | Choice) or intent.status == "held" for intent in current)
