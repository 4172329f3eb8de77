"""Which question an intent raises, how it is worded, and the buttons that answer it."""

import hmac

from daemon.core.answers import ANSWERS, GRANTING
from daemon.core.records import Action, Choice, Entry, Intent, Question, QuestionKind
from daemon.engine.context import Context
from daemon.engine.permits import Permits
from daemon.engine.wording import describe
from devices.contract import Button, Note

LABELS = {
    "approve": "Approve",
    "deny": "Deny",
    "happened": "It happened",
    "not_happened": "It did not",
    "retry": "Try again",
}


def kind_raised_by(intent: Intent) -> QuestionKind | None:
    if intent.status == "held":
        return "permission"
    if intent.doubt:
        return "outcome"
    return "choice" if isinstance(intent, Choice) and intent.is_open else None


def pose(ctx: Context, permits: Permits, entry: Entry, intent: Intent, kind: QuestionKind) -> Question:
    now, what, who = ctx.clock.now(), describe(ctx, intent), str(entry.run.by)
    expires = None
    if isinstance(intent, Choice) and kind == "choice":
        text, answers, people, expires = intent.text, intent.choices, intent.people, intent.expires
    else:
        answers, people = ANSWERS[kind], permits.answerers(entry.run, intent)
        if kind == "permission" and intent.permit:
            expires = now + intent.permit.window
            asks = "asks for" if isinstance(intent, Action) and intent.via == "actions" else "asks to"
            text = (
                f"{who[0].upper()}{who[1:]} {asks} {what}. "
                f"That needs a yes because {intent.permit.reason}. Answer by {ctx.spoken_time(expires)}."
            )
        else:
            asked_at = ctx.spoken_time(intent.at)
            text = f"Did this happen? {what}, asked for by {who} at {asked_at}. It is in doubt: {intent.doubt}."
    return Question(
        id=f"{entry.run.id}-q{len(entry.questions) + 1}",
        run=intent.run,
        intent=intent.index,
        kind=kind,
        text=text,
        answers=answers,
        people=people,
        secret=f"{ctx.random.getrandbits(128):032x}",
        at=now,
        expires=expires,
    )


def token(question: Question, person: str, answer: str) -> str:
    """Good for one answer by one person to one question."""
    return f"{question.id}.{hmac.digest(question.secret.encode(), f'{person} {answer}'.encode(), 'sha256').hex()[:24]}"


def read_token(question: Question, tapped: str) -> tuple[str, str] | None:
    for person in question.people:
        for answer in question.answers:
            if hmac.compare_digest(token(question, person, answer).encode(), tapped.encode(errors="replace")):
                return person, answer
    return None


def note_for(question: Question, person: str, urgent: bool) -> Note:
    buttons = tuple(
        Button(label(question, answer), token(question, person, answer), answer in GRANTING)
        for answer in question.answers
    )
    text = ("Reminder: " if question.rounds else "") + question.text
    return Note(text, "urgent" if urgent else "usual", buttons, question.id)


def label(question: Question, answer: str) -> str:
    return answer if question.kind == "choice" else LABELS[answer]


def ending(question: Question, what: str) -> str:
    if question.closed == "answered":
        return f"{question.answered_by} answered “{label(question, question.answer or '')}”: {what}"
    if question.closed == "expired":
        return f"Nobody answered in time, so this has expired{' as a no' * (question.kind == 'permission')}: {what}"
    return f"No answer is needed any more: {what}"
