"""What must hold after any tangle. Each check yields a broken promise, and a line about it."""

from collections import Counter
from itertools import pairwise

from daemon.core.marks import Alert
from daemon.core.records import Action, Goal
from daemon.views.story import story
from tests.sim.sim import ANA, MINUTE
from tests.sim.verdict import never_so

PERMISSION_S = 2 * MINUTE
MAX_ON_S = 20 * MINUTE
HEATING = {"state": "heat", "temperature": 21}


def of_standing_goals(tangle):
    """Unless a person has called its run off, the best `while` that holds has its way."""
    gadgets = tangle.sim.gadgets
    latest = {run.rule: run.id for run in tangle.sim.runs()}
    for device, claims in (
        ("valve", [("leak", "flood", "OFF"), ("dry", "soak", "ON")]),
        ("lamp", [("dark", "porch", "ON")]),
    ):
        for _, rule, word in [claim for claim in claims if gadgets[claim[0]].word == "yes"][:1]:
            if gadgets[device].word != word and latest.get(rule) not in tangle.called_off:
                yield "missing work", f"{rule} holds, and {device} is not {word}"


def at_rest(tangle):
    entries = tangle.sim.desk.history(ANA, None, 10_000, unlisted=True)
    intents = [intent for entry in entries for intent in entry.intents]
    if not (tangle.restored or {entry.run.id for entry in entries}.issuperset(tangle.runs)):
        yield "missing work", "a request was acknowledged and is not in the journal"
    yield from _of_devices(tangle, [intent for intent in intents if isinstance(intent, Goal)])
    yield from _of_orders(tangle, [it for it in intents if isinstance(it, Action) and "item" in (it.params or ())])
    yield from _of_quiet(tangle.sim, entries)


def _of_devices(tangle, goals):
    sim, gadgets = tangle.sim, tangle.sim.gadgets
    # An end that was written after a backup is not in it, so only `max_on` outlives a restore.
    for name in ("heater",) if tangle.restored else ("heater", "valve", "lamp"):
        if gadgets[name].word != "OFF":
            yield "lost ends", f"{name} is still on"
    # A late command is taken back only in the fields of the device's latest goal.
    if gadgets["thermostat"].state != HEATING and not (tangle.restored or sim.faults.happened["command", "late"]):
        yield "lost ends", f"the thermostat is left at {gadgets['thermostat'].state}"
    on_since = None
    for (at, state), (until, _) in pairwise(gadgets["heater"].past):
        on_since = (on_since or at) if state["state"] == "ON" else None
        if on_since and until > on_since + MAX_ON_S + 1 and not (sim.faults.happened or tangle.edited):
            yield "lost ends", "the heater outlasted its `max_on`"
    for name, word in (("door", "UNLOCK"), ("garage", "OPEN")):
        unused = list(tangle.grants[name])
        for command in gadgets[name].sent:
            if command.word == word and not _spend(unused, command.at):
                yield "unapproved", f"{name} was sent {word} with no yes that still held"
    for goal in never_so(sim, goals):
        yield "false done", f"{goal.id}: {goal.device} was never {goal.state}"


def _spend(grants, at):
    if grant := next((grant for grant in grants if grant <= at <= grant + PERMISSION_S), None):
        grants.remove(grant)
    return grant


def _of_orders(tangle, actions):
    placed = Counter(order.reference for order in tangle.sim.shop.orders)
    for reference, count in placed.items():
        if count > 1 + len(tangle.grants[reference]):
            yield "duplicates", f"{reference} was ordered {count} times"
    for action in actions:
        is_our_word = action.status in ("expired", "denied", "cancelled", "failed") and "said" not in action.note
        if is_our_word and placed[action.id] > len(tangle.grants[action.id]) and action.contract != "read":
            yield "false done", f"{action.id} is {action.status}, but the shop has it"


def _of_quiet(sim, entries):
    ctx = sim.app.ctx
    for entry in entries:
        standing = story(ctx, entry).standing  # every run can be explained
        if entry.run.open:
            yield "stuck", f"run {entry.run.id} is still open: {standing}"
    for alert in ctx.ledger.marks(Alert).values():
        yield "stuck", f"an alert still stands: {alert.text}"
    commits, pushes = sim.store.commits, len(sim.phones.inbox)
    sim.run(10 * MINUTE)
    if sim.store.commits > commits + 11 or len(sim.phones.inbox) > pushes:
        yield "stuck", "it keeps writing or telling, with nothing to do"
