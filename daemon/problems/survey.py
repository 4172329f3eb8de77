"""The one list of what is wrong. It only reads: the records, the beliefs and the symptoms."""

from collections.abc import Iterator

from msgspec import Struct

from daemon.core import kinds, progress
from daemon.core import problems as it_is
from daemon.core.problems import JOURNAL, Incident, Problem, device_key, receiver_key, rule_key, run_key
from daemon.core.records import Action, Entry, Goal, Run
from daemon.core.time import Instant
from daemon.engine.context import Context
from daemon.problems import policy, unread
from daemon.rules.protection import may_protect
from devices.spelling import MINUTE

STEP_TAKES_S = 5.0
ACTION_TAKES_S = 5 * MINUTE


class Finding(Struct, frozen=True):
    problem: Problem
    since: Instant | None = None  # None if nothing says
    late_at: Instant = 0  # it is no problem before this


def survey(ctx: Context) -> list[Finding]:
    """One that another explains is left out. Several may share a subject, and some are not late yet."""
    return [
        *_of_the_daemon(ctx),
        *_of_devices(ctx),
        *(finding for entry in ctx.ledger.entries.values() for finding in _of_run(ctx, entry)),
        *(Finding(it_is.CannotFire(key=rule_key(it), rule=it, why=why)) for it, why in ctx.symptoms.mistaken.items()),
        *map(Finding, unread.find(ctx)),
        *(Finding(it.event, ctx.clock.time.latest(it.at)) for it in _incidents(ctx)),
    ]


def gravest(findings: list[Finding], now: Instant) -> dict[str, Finding]:
    """Of each subject that has a problem now, the gravest first."""
    late = [it for it in findings if it.late_at <= now]
    chosen: dict[str, Finding] = {}
    for finding in sorted(late, key=lambda it: policy.GRAVEST_FIRST.index(policy.grade(it.problem))):
        chosen.setdefault(finding.problem.key, finding)
    return chosen


def _of_the_daemon(ctx: Context) -> Iterator[Finding]:
    yield from map(Finding, ctx.symptoms.of_the_host.values())
    if damage := ctx.ledger.history.damage:
        yield Finding(it_is.Damaged(key=f"{JOURNAL} (its contents)", cause=damage))
    if (failure := ctx.ledger.failure) and JOURNAL not in ctx.symptoms.of_the_host:
        yield Finding(it_is.Unwritable(key=JOURNAL, cause=failure.cause))
    for where, error in ctx.queue.bugs().items():
        yield Finding(it_is.Bug(key=f"settled ({where})", where=where, error=error))
    for part, down in ctx.symptoms.down.items():
        if (link := part.partition(" (")[0]) == part or link not in ctx.symptoms.down:
            yield Finding(down)


def _of_devices(ctx: Context) -> Iterator[Finding]:
    for address, lag in ctx.symptoms.lagging.items():
        if lag.matters or not (unread.is_cut_off(ctx, lag.device) or ctx.ledger.failure):
            kind = it_is.Unsafe if lag.matters else it_is.NotHeld
            problem = kind(key=device_key(address), device=lag.device, wanted=lag.wanted, why=lag.why, goal=lag.goal)
            yield Finding(problem, lag.since, lag.late_at)


def _of_run(ctx: Context, entry: Entry) -> Iterator[Finding]:
    run = entry.run
    if run.stage != "going" or run.is_notice:
        return
    key = run_key(run)
    if why := ctx.symptoms.unplanned.get(run.id):
        if run.rule in ctx.house.rules and may_protect(ctx.house.rules[run.rule]):
            yield Finding(it_is.Blocked(key=key, by=run.by, run=run.id, why=why))
        elif not ctx.symptoms.down.keys() & ctx.house.inventories.keys():
            yield Finding(it_is.Waiting(key=key, by=run.by, run=run.id, why=why))
    for intent in progress.current(entry, run.first_intent) if ctx.ledger.failure is None else ():
        if intent.status not in ("pending", "sent", "in_doubt") or intent.doubt:
            continue  # it is over, or a question speaks for it
        if isinstance(intent, Action) and not intent.until_true:
            yield from _if_slow(ctx, intent)
        elif isinstance(intent, Goal) and run.step + 1 < len(run.steps) and progress.verdict([intent]) == "wait":
            yield from _if_blocking(ctx, key, run, intent)


def _if_blocking(ctx: Context, key: str, run: Run, goal: Goal) -> Iterator[Finding]:
    lag, device = ctx.symptoms.lagging.get(goal.address), ctx.house.devices.get(goal.device)
    if goal.is_owed or (lag and lag.matters):
        return
    since, takes = ctx.clock.time.latest(goal.at), STEP_TAKES_S
    if device and goal.attempts:
        how = ctx.house.managed(goal.device).how
        is_moving = ctx.readings.beliefs[goal.device].word in kinds.MOVING or device.kind == "cover"
        takes = how.travel_s if is_moving else max(how.answer_s, how.stated_travel_s)
    why = lag.why if lag else goal.note or ("it has not confirmed" if goal.attempts else "another goal has it")
    blocked = it_is.Blocked(key=key, by=run.by, run=run.id, why=why, device=goal.device, wanted=goal.state)
    yield Finding(blocked, since, since + takes)


def _if_slow(ctx: Context, action: Action) -> Iterator[Finding]:
    if f"{action.via}.{action.target}" not in ctx.symptoms.down:
        began = action.attempts[0].at if action.attempts else action.not_before or action.at
        since = ctx.clock.time.latest(began, action.at) + (action.visible_within or 0) + ACTION_TAKES_S
        why = action.note or (action.attempts and action.attempts[-1].detail) or "nothing shows it yet"
        yield Finding(it_is.Slow(key=receiver_key(action), action=action.id, what=action.text, why=why), since, since)


def _incidents(ctx: Context) -> Iterator[Incident]:
    for incident in ctx.ledger.marks(Incident).values():
        event = incident.event
        if not isinstance(event, it_is.NotSet) or not (
            isinstance(event, it_is.NotLit) and unread.is_cut_off(ctx, event.device)
        ):
            yield incident
