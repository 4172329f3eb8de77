"""Plans a `set`: for each device a start and, if it runs out, the end that is owed."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from daemon.config.house import Managed, is_glob
from daemon.core import goals, kinds
from daemon.core.records import Goal
from daemon.core.steps import Set
from daemon.core.time import Instant
from daemon.engine.claims import Claims
from daemon.engine.permits import Permits, is_met
from daemon.engine.planning.draft import Draft, about
from devices.contract import Json, Refused, State
from devices.templates import Unread

START_WAITS_S = 300.0
RISKY_START_WAITS_S = 60.0
MAX_DEVICES = 10_000


class _Wish(Struct, frozen=True):
    """A step's values, with their templates filled."""

    to: Json
    then: Json
    lasts: float | None
    until: Instant | None
    until_true: str | None
    finish: bool

    @property
    def is_timed(self) -> bool:
        return bool(self.lasts or self.until or self.until_true)


def plan_set(draft: Draft, step: Set, claims: Claims, permits: Permits) -> None:
    wish = _wish(draft, step)
    if wish is None:
        draft.mark("expired", f"set {', '.join(step.devices)} until {step.until}", "that time had passed")
        return
    for name in _devices(draft, step):
        managed = draft.ctx.house.managed(name)
        try:
            _plan_device(draft, managed, wish, claims, permits)
        except Refused as refusal:
            raise about(f"cannot set {name}", refusal) from None


def _wish(draft: Draft, step: Set) -> _Wish | None:
    """None if a late start has missed its `until`."""
    if draft.run.standing:
        draft.as_written()
    to, then, lasts = draft.fill(step.to), draft.fill(step.then), draft.length(step.lasts)
    until, until_true = draft.until(step.until)
    if until is not None and draft.now - draft.lateness < until <= draft.now:
        return None
    if lasts is not None and until is not None:
        lasts, until = min(lasts, until - draft.now), None
    if (lasts is not None and lasts <= 0) or (until is not None and until <= draft.now):
        raise Refused("`for` must be longer than nothing, and `until` must lie ahead")
    if isinstance(then, str) and then.strip().lower() in ("keep", "previous"):
        then = then.strip().lower()
    wish = _Wish(to, then, lasts, until, until_true, step.finish)
    if (then is not None or step.finish) and not (wish.is_timed or draft.run.standing):
        raise Refused("`then` and `finish` are about an end; add a `for` or an `until`")
    return wish


def _plan_device(draft: Draft, managed: Managed, wish: _Wish, claims: Claims, permits: Permits) -> None:
    name, kind, late = managed.device.name, managed.device.kind, draft.run.late
    state = kinds.wanted(kind, wish.to)
    before = goals.previous(kind, draft.ctx.readings.sights[name].state, claims.ends(name), state)
    has_end = wish.is_timed or draft.run.standing
    if has_end and before is None and _may_await_reading(draft, managed, state, wish):
        raise Unread("its present state has not come in yet")
    end = _end_state(managed, state, wish, before) if has_end else None
    if state != managed.safe and not draft.may_move_things():
        draft.too_late(f"set {name} to {kinds.describe(state)}")
        return
    if late and end and before and end not in (managed.safe, before):  # it may only put things back
        draft.too_late(f"set {name} to {kinds.describe(end)} afterwards")
        end = None if before == state else before
    start = _start(draft, managed, state, wish, before, end)
    if start.safe and end and before is None and (late or wish.then in (None, "previous")):
        start = replace(start, presumed=True)
    draft.intents.append(start := _judged(draft, start, permits))
    if end is not None:
        ending = owed(draft, managed, end, "end", start.until, start.index)
        restores = tuple(end if end == before else state)
        ending = replace(ending, restores=restores, awaited=wish.finish, presumed=start.presumed)
        draft.intents.append(_judged(draft, ending, permits))


def _devices(draft: Draft, step: Set) -> list[str]:
    names: dict[str, str | None] = {}  # with the glob that found each
    for written in step.devices:
        filled = draft.fill(written)
        for pattern in map(str, filled if isinstance(filled, list) else [filled]):
            # A wildcard that came out of a payload is text, not a wish for every device.
            if pattern != written and not is_glob(written):
                names[pattern] = None
                continue
            if not (is_glob(pattern) and draft.ctx.house.matching(pattern)):
                # Before the look-up, whose refusal would tell a client what there is.
                draft.check_allowed(pattern, pattern if is_glob(pattern) else None)
            names |= dict.fromkeys(draft.ctx.house.select(pattern), pattern if is_glob(pattern) else None)
    if len(names) > MAX_DEVICES:
        raise Refused(f"one step can set at most {MAX_DEVICES} devices; split it")
    for name, glob in names.items():
        draft.check_allowed(name, glob)
    return [name for name in names if name not in draft.done]


def _may_await_reading(draft: Draft, managed: Managed, state: State, wish: _Wish) -> bool:
    """Just after a start, a rule that is to put things back first finds out how they are, unless it is urgent."""
    ctx, run = draft.ctx, draft.run
    returns = wish.then == "previous" or (wish.then is None and managed.safe in (None, state))
    if not (returns and run.rule) or (state == managed.safe and run.priority > 0):
        return False
    return ctx.is_starting() and ctx.readings.await_first(managed.device, managed.how.answer_s)


def _end_state(managed: Managed, state: State, wish: _Wish, before: State | None) -> State | None:
    kind, then = managed.device.kind, wish.then
    end: State | None
    if then == "keep":
        end = None
    elif then not in (None, "previous"):
        end = kinds.wanted(kind, then)
    elif then is None and managed.safe not in (None, state):
        end = managed.safe
    elif before is not None or not wish.is_timed:
        end = before or managed.safe
    elif managed.safe not in (None, state):
        end = managed.safe
    elif (active := kinds.KINDS[kind].active) and state != {"state": active}:
        end = {"state": active}  # "off for 10s" can only mean that it is on
    elif managed.safe is None:
        raise Refused("its present state is not known, so say what follows with `then`")
    else:
        end = None
    return None if end == state else end


def _start(draft: Draft, managed: Managed, state: State, wish: _Wish, before: State | None, end: State | None) -> Goal:
    lasts, until, until_true = wish.lasts, wish.until, wish.until_true
    is_safe, traits = state == managed.safe, kinds.KINDS[managed.device.kind]
    off_after = None
    if not is_safe and managed.safe in ({"state": "off"}, {"state": "closed"}):
        ends_in = (lasts or (until and until - draft.now)) if end == managed.safe else None
        off_after = min(filter(None, (ends_in, managed.policy.max_on)), default=None)
    start = goal(draft, managed, state, off_after)
    # A safe state waits for its device as an end does: it may have taken an end's place.
    is_patient = draft.run.standing or until_true or (is_safe and not traits.wall_switch and not start.once)
    return replace(
        start,
        role="standing" if draft.run.standing else "set",
        before=before,
        since=draft.now,
        lasts=lasts,
        until=draft.now + lasts if lasts else until,
        until_true=until_true,
        expires=None if is_patient else draft.deadline(RISKY_START_WAITS_S if start.once else START_WAITS_S),
    )


def owed(
    draft: Draft,
    managed: Managed,
    state: State,
    role: Literal["end", "cap"],
    due: Instant | None,
    start: int | None = None,
) -> Goal:
    spec = draft.ctx.house.specs.get(managed.device.name)
    return replace(goal(draft, managed, state), role=role, not_before=due, start=start, spec=spec)


def goal(draft: Draft, managed: Managed, state: State, off_after: float | None = None) -> Goal:
    device, identity = managed.device, draft.identity()
    request = device.prepare(identity["id"], state, off_after)
    risk = request.risk or kinds.risk(device.kind, device.entrance, state)
    return Goal(
        **identity,
        device=device.name,
        state=state,
        request=request,
        priority=draft.run.priority,
        safe=state == managed.safe,
        risk=risk,
        once=bool(risk) or device.entrance,
        guard=guard_for(managed, state),
    )


def guard_for(managed: Managed, state: State) -> str | None:
    if not (guards := managed.policy.guard):
        return None
    kind, word = managed.device.kind, state.get("state")
    if word is None and "position" in state:
        word = "open" if state["position"] else "closed"
    # Switching off is never the danger that a guard is about, but throwing a bolt or shutting a door may be.
    is_exempt = state == managed.safe and kind not in ("lock", "cover")
    found = [it for key, it in guards.items() if (not is_exempt if key == "*" else kinds.reported(kind, key) == word)]
    return " and ".join(f"({guard})" for guard in found) or None


def _judged(draft: Draft, planned: Goal, permits: Permits) -> Goal:
    if (permit := permits.required(draft.run, planned)) is None:
        return planned
    if is_met(permit) or planned.is_owed:
        return replace(planned, permit=permit)
    return replace(planned, permit=permit, since=None, until=None if planned.lasts else planned.until)
