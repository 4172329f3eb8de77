"""Which goal has a device, and what to do next about it."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.records import Goal
from daemon.core.recovery import Ask, Conclude, Send, Sleep
from daemon.core.sight import Sight
from daemon.core.status import CARRIED_OUT, Status
from daemon.core.time import NEVER, Instant, Timeline, backoff
from devices.contract import Kind, State

QUICK_TRIES = 3
LONGEST_PAUSE_S = 120.0
LATE_PROOF_S = 600.0  # later than this, a lock found unlocked may be somebody else's doing


class Handling(Struct, frozen=True):
    """How one device is judged: its kind's traits, with the config's overrides."""

    answer_s: float
    travel_s: float
    settle_s: float
    tolerance: float | None
    optimistic: bool
    answers: bool
    enforce: bool


class Refresh(Struct, frozen=True):
    pass


class Reopen(Struct, frozen=True):
    reason: str
    disproved: bool = False  # the evidence did not hold


class Regain(Struct, frozen=True):
    """It was outranked, and the device is in its state all the same."""


class Yield(Struct, frozen=True):
    """A person has changed it."""


Move = Send | Refresh | Conclude | Ask | Sleep | Reopen | Regain | Yield
REST = Sleep(NEVER)


def is_claiming(goal: Goal) -> bool:
    """A start that is permitted and not parked in doubt."""
    return goal.active and goal.since is not None and goal.status != "held" and not goal.doubt and not goal.is_owed


def rank(goal: Goal) -> tuple[int, Instant, int]:
    return goal.priority, goal.since or goal.at, goal.run


def is_due(end: Goal, now: Instant, time: Timeline) -> bool:
    return end.active and end.not_before is not None and time.earliest(end.not_before) <= now


def winner(goals: Iterable[Goal], now: Instant, time: Timeline) -> Goal | None:
    """A cap that is due, else the best claim, else the newest end that is due.

    A claim that cannot be sent lets that end go first, and so does one that is about other fields.
    """
    claims, owed = [], []
    for goal in goals:
        if is_claiming(goal):
            claims.append(goal)
        elif goal.is_owed and is_due(goal, now, time) and not goal.doubt:
            if goal.role == "cap":
                return goal
            owed.append(goal)
    best = max(claims, key=rank) if claims else None
    if best and not (best.blocked or (best.once and best.displaced)):
        owed = [end for end in owed if complements(end, best) and not _must_wait(end, best)]
    return max(owed, key=lambda end: (end.at, end.run)) if owed else best


def complements(end: Goal, claim: Goal) -> bool:
    """The end puts back a field that the claim leaves alone, such as the mode beside a setpoint.

    It may contradict a level, which a claim that lasts will set again, but not the claim's `state`.
    """
    ours, theirs = end.state, claim.state
    agree = all(ours[name] == theirs[name] for name in ours if name in theirs and (claim.is_bare or name == "state"))
    return (
        agree and any(name in ours and name not in theirs for name in end.restores) and "position" not in ours | theirs
    )


def _must_wait(end: Goal, claim: Goal) -> bool:
    would_defeat = end.state.get("state") == "off" and claim.priority > end.priority
    return would_defeat or (end.blocked and claim.status not in CARRIED_OUT)


def previous(kind: Kind, reading: State | None, ends: list[Goal], like: State) -> State | None:
    """What a change to `like` is to go back to. What is owed to the device counts before what it shows now."""
    if ends and "position" in kinds.KINDS[kind].fields:
        return ends[-1].state
    state = kinds.restorable(kind, reading, like) or {}
    for end in ends:
        if not end.state.keys().isdisjoint(like):
            owed = {name: value for name, value in end.state.items() if name in like or name in end.restores}
            state = kinds.wanted(kind, state | owed)
    is_whole = reading is not None or state.keys() >= like.keys() or state.get("state") == "off"
    return state if state and is_whole else None


def supersedes(newer: Goal, older: Goal) -> bool:
    if newer.role != "set" or older.role == "standing" or not is_claiming(older):
        return False
    return older.priority <= newer.priority and rank(older)[1:] < rank(newer)[1:]


def ended(goal: Goal, now: Instant, status: Status, note: str) -> Goal:
    """The goal with its claim given up. One that was carried out keeps saying so."""
    until = goal.until or (None if goal.is_bare else now)
    if goal.status in CARRIED_OUT:
        return replace(goal, active=False, until=until)
    if goal.evidence:
        return replace(goal, active=False, until=until, status="done", note="")
    if goal.doubt or (goal.once and goal.may_have_happened and status != "superseded"):
        return replace(goal, until=until, status="in_doubt", doubt=goal.doubt or f"it was sent once, and {note}")
    return replace(goal, active=False, until=until, status=status, note=note)


def reopened(goal: Goal, reason: str, disproved: bool) -> Goal:
    """A device that keeps falling back is tried ever more slowly, so `tries` goes on counting."""
    if not (goal.active or goal.is_bare or goal.is_owed):  # its time is over, but its safe state is still owed
        goal = replace(goal, role="end", not_before=goal.until, until=None, expires=None)
    goal = replace(goal, status="pending", active=True, displaced=False, note=reason)
    return replace(goal, evidence=None) if disproved else replace(goal, tries=0, expires=None)


def is_last_word(goal: Goal) -> bool:
    """It is over, and nothing has followed it, so it answers for a state that does not hold."""
    if goal.active or goal.once or goal.status not in CARRIED_OUT:
        return False
    return goal.is_bare or goal.is_owed or (goal.safe and goal.role != "hand" and not goal.displaced)


def is_overdue(goal: Goal, how: Handling, now: Instant, time: Timeline) -> bool:
    """It has had its quick tries, and its time to travel."""
    return goal.tries >= QUICK_TRIES and now >= time.earliest(goal.attempts[-goal.tries :][0].at) + how.travel_s


def not_sent(goal: Goal) -> Goal:
    """The goal after its latest attempt has turned out not to have left."""
    if goal.may_have_happened or goal.status not in ("sent", "in_doubt"):
        return goal
    if goal.doubt:
        return replace(goal, status="cancelled", active=False, doubt=None, note=goal.attempts[-1].detail)
    return replace(goal, status="pending")


def last_chance(goal: Goal, time: Timeline) -> Instant:
    """From then on it may not be sent."""
    if goal.role == "hand":
        return NEVER
    deadlines = (goal.until, None if goal.evidence else goal.expires)
    return min((time.earliest(deadline) for deadline in deadlines if deadline is not None), default=NEVER)


def next_move(
    goal: Goal, sight: Sight, how: Handling, proven: bool | None, sending: bool, now: Instant, time: Timeline
) -> Move:
    """For a device within reach. `proven` is the verdict of its `proof`, or None if it has none."""
    agrees = sight.is_evidence and kinds.agrees(goal.state, sight.state or {}, how.tolerance)
    if goal.status in CARRIED_OUT:
        return _after_success(goal, sight, how, agrees, time)
    if proven is not None:
        agrees = proven and (agrees or how.optimistic)
    if goal.once and goal.may_have_happened and not (sight.online or proven):
        # With no sign of life since the send, it may only be what we knew before it.
        is_unanswered = sight.sent == goal.id and sight.unanswered > 0
        agrees = agrees and not is_unanswered and (sight.source == "live" or goal.before != goal.state)
    if goal.doubt:
        recent = goal.attempts and now < time.earliest(goal.attempts[-1].at) + LATE_PROOF_S
        return Conclude("done", evidence="observed") if agrees and recent else REST
    if sight.sent == goal.id and goal.tries:
        return _after_send(goal, sight, how, agrees, proven, sending, now)
    if sending:
        return REST
    if not goal.tries:
        return Send(goal.note if goal.attempts else "first attempt")

    last = goal.attempts[-1]
    sent_at = time.earliest(last.at)
    if goal.may_have_happened:
        # A replay may be older than the truth: ask if that can be done, and take no safe state on its word.
        is_being_asked = how.answers and sight.source != "live" and sight.read_at <= sight.back
        if agrees and is_being_asked and not (goal.once or goal.safe) and now < sight.back + how.answer_s:
            return Sleep(sight.back + how.answer_s)
        if agrees and (goal.once or not goal.safe or sight.source == "live"):
            if not goal.once or now < sent_at + LATE_PROOF_S:
                return Conclude("done", evidence="observed")
        elif not (goal.safe or goal.is_owed or sight.is_evidence) and now < sight.back + how.answer_s:
            return Sleep(sight.back + how.answer_s)  # read first: a second "on" restarts a device's timer
        if goal.once:
            deadline = sent_at + how.travel_s
            return Sleep(deadline) if now < deadline else Ask("it was sent once, and no reading confirms it")
    if last.lasting and not (goal.safe or goal.is_owed or goal.may_have_happened):
        return Conclude("failed", last.detail)
    if sight.back > sent_at:
        return Send("the device is within reach again, and is not known to be in this state")
    due = sent_at + _pause(goal, how)
    if now < due:
        return Sleep(due)
    return Send(f"the last attempt was not executed ({last.detail})" if last.detail else "it is still not so")


def _after_send(
    goal: Goal, sight: Sight, how: Handling, agrees: bool, proven: bool | None, sending: bool, now: Instant
) -> Move:
    answered = sight.unanswered == 0
    if agrees and (answered or proven):
        return Conclude("done", evidence="observed")
    if sending:
        return REST
    if how.optimistic and proven is None:
        return Conclude("unverified", "it was sent, but this device does not report its state")
    waited = now >= sight.sent_at + how.answer_s
    if agrees and (conclusion := _on_its_last_word(goal, sight, how, waited, now)):
        return conclusion
    if sight.word == kinds.JAMMED and (answered or waited):
        if goal.once or goal.tries > 1:
            return Conclude("failed", "it reports that it is jammed")
        return Send("it jammed, and gets one more try")

    due = sight.sent_at + _pause(goal, how)
    travelled = sight.sent_at + how.travel_s
    is_under_way = sight.word in kinds.MOVING or (sight.moved > sight.sent_at and "position" in (sight.state or ()))
    if goal.once or is_under_way:
        due = max(due, travelled)
    elif (sight.back > sight.sent_at and (waited or sight.cause != "ours")) or _has_left_safety(goal, sight, how):
        return Send("the device answers again, and is not in this state")
    if now >= due:
        if goal.once:
            return Ask("it was sent once, and no reading confirms it")
        return Send("it reports another state" if answered else "it did not answer")
    ask_at = max(sight.sent_at, sight.asked_at) + how.answer_s / 2
    if (sight.source == "echo" or (agrees and sight.online)) and sight.asked_at < sight.sent_at:
        return Refresh()
    if ask_at > travelled:
        return Sleep(due)
    return Refresh() if now >= ask_at else Sleep(min(due, ask_at))


def _on_its_last_word(goal: Goal, sight: Sight, how: Handling, waited: bool, now: Instant) -> Conclude | None:
    """It has not answered, but it last reported this state.

    That may be stale if it is a replay, or if we have sent it something else since. A safe state is then
    worth a few more tries, and one that must not be lost is worth every try, unless the device is online.
    Its being online may be stale too, which shows if it can be asked and says nothing.
    """
    is_replay = sight.source != "live"
    has_insisted = waited and goal.tries >= QUICK_TRIES
    if sight.online:
        is_unread = how.answers and sight.read_at < sight.sent_at
        if not goal.once and ((goal.safe and sight.outdated) or (goal.is_owed and (is_replay or sight.outdated))):
            holds = has_insisted and not (sight.outdated and is_unread)
        else:
            holds = waited or not (is_unread or sight.outdated or sight.contrary_strays(goal.state, now))
        return Conclude("done", "it was in this state already, and is online", "observed") if holds else None
    if (goal.safe or goal.is_owed) and (is_replay or sight.outdated):
        holds = has_insisted and goal.is_bare and goal.priority <= 0 and not sight.outdated
    else:
        holds = waited and not goal.once
    return Conclude("unverified", "it did not answer, though it last reported this state") if holds else None


def _after_success(goal: Goal, sight: Sight, how: Handling, agrees: bool, time: Timeline) -> Move:
    if goal.displaced:
        # A reading from before the other goal's command says nothing.
        if agrees and not sight.unanswered:
            return Regain()
        return REST if goal.once else Reopen("the goal that outranked it has ended")
    if agrees:
        return REST
    if not sight.is_evidence or sight.word in kinds.MOVING:
        return REST
    if goal.role == "hand":
        return Yield() if sight.cause == "hand" else REST
    if goal.once:
        return REST
    if sight.cause == "ours":
        return Reopen("an earlier command of ours landed late")
    if goal.evidence and sight.moved < time.earliest(goal.evidence.at) + how.settle_s:
        return Reopen("it fell back while settling", disproved=True)
    if not goal.active:
        return REST
    if sight.cause == "return":
        return Reopen("it came back in another state")
    return Reopen("it was changed, and this goal is enforced") if how.enforce or goal.priority > 0 else Yield()


def _has_left_safety(goal: Goal, sight: Sight, how: Handling) -> bool:
    return goal.safe and sight.is_evidence and sight.moved > sight.sent_at + how.answer_s


def _pause(goal: Goal, how: Handling) -> float:
    return backoff(goal.tries - QUICK_TRIES + 2, how.answer_s, LONGEST_PAUSE_S)
