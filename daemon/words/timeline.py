"""What happened in a run, line by line: who asked, who answered, what was sent and confirmed, and any outage."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from daemon.core.marks import Outage
from daemon.core.records import Action, Entry, Goal, Intent, Run
from daemon.core.time import Instant
from daemon.words import deeds, questions, reasons
from daemon.words.household import Words
from daemon.words.language import Name, later

_OWN = {
    "hand": later("Somebody changed it by hand."),
    "max_on": later("It had been on for as long as it may be."),
    "put_back": later("settled put it back to what had last been set."),
}


class Line(NamedTuple):
    at: datetime
    text: str
    is_outage: bool = False


def timeline(say: Words, entry: Entry, intents: list[Intent]) -> list[Line]:
    """As far as these of its intents go."""
    ctx, run, shown = say.ctx, entry.run, {intent.index for intent in intents}
    events = [(run.at, beginning(say, run))]
    for intent in intents:
        events += _life_of(say, run, intent)
    for question in (it for it in entry.questions if it.intent in shown):
        people = say.all_of(map(say.person, question.people or ("the owner",)))
        events.append((question.at, say("A question went to {people}.", people=people)))
        if question.closed_at is not None:
            events.append((question.closed_at, questions.ending(say, entry, question)))
    events += [(it.at, reasons.handling(say, it.verb, say.caller(it.by))) for it in run.handled]
    last = ctx.clock.now() if run.open else max(at for at, _ in events)
    lines = [(at, text, False) for at, text in events]
    outages = [it for it in ctx.ledger.marks(Outage).values() if run.at - run.age < it.ended <= last]
    lines += [(it.ended, reasons.outage(say, it), True) for it in outages]
    return [Line(ctx.local(at), text, is_outage) for at, text, is_outage in sorted(lines, key=lambda line: line[0])]


def beginning(say: Words, run: Run) -> str:
    if run.by.role == "settled":
        return say(_OWN.get(run.by.name, later("settled did this by itself.")))
    if run.by.role == "rule":
        return say("{who} was set off.", who=say.caller(run.by))
    if run.rule:
        return say("{who} ran the rule {rule}.", who=say.caller(run.by), rule=say.rule(run.rule))
    return say("{who} asked for this.", who=say.caller(run.by))


def _life_of(say: Words, run: Run, intent: Intent) -> Iterator[tuple[Instant, str]]:
    deed = deeds.deed(say, run, intent)
    for number, attempt in enumerate(intent.attempts):
        if attempt.outcome == "not_executed":
            yield attempt.at, say("Could not be sent: {deed}.", deed=deed)
        else:
            yield attempt.at, say("Sent again: {deed}.", deed=deed) if number else say("Sent: {deed}.", deed=deed)
    if not (evidence := intent.evidence) or evidence.kind == "person" or getattr(intent, "role", "") == "hand":
        return
    if isinstance(intent, Goal):
        state = say.state(intent.state)
        yield evidence.at, say("{device} confirmed: {state}.", device=say.device(intent.device), state=state)
    elif isinstance(intent, Action) and intent.reference and not intent.letter:
        yield evidence.at, say("It went through, with the reference {reference}.", reference=Name(intent.reference))
    else:
        yield evidence.at, say("Confirmed: {deed}.", deed=deed)
