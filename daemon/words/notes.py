"""What the phones are sent about a question. A text stands by itself, since some channels show no title."""

from daemon.core.answers import GRANTING
from daemon.core.records import Entry, Question
from daemon.words import deeds, questions
from daemon.words.household import Words
from devices.contract import Button, Loudness, Note

LONGEST_TITLE = 80


def question(say: Words, entry: Entry, question: Question, tokens: dict[str, str], loudness: Loudness) -> Note:
    asked = questions.asked(say, entry, question)
    buttons = tuple(Button(label, tokens[answer], answer in GRANTING) for answer, label in asked.buttons.items())
    text = " ".join(filter(None, (asked.in_full, *asked.lines)))
    text = say("Reminder: {text}", text=text) if question.rounds else text
    return Note(text, loudness, buttons, question.id, _title(asked.title))


def ending(say: Words, entry: Entry, question: Question, loudness: Loudness) -> Note:
    """It takes the place of the question, and of its buttons."""
    intent = entry.intents[question.intent]
    is_choice = question.kind == "choice"
    about = getattr(intent, "text", "") if is_choice else deeds.deed(say, entry.run, intent)
    title = questions.sender(say, entry.run) if is_choice else about
    return Note(
        f"{questions.ending(say, entry, question)} ({about})", loudness, thread=question.id, title=_title(title)
    )


def too_late(say: Words, entry: Entry, question: Question) -> Note:
    note = ending(say, entry, question, "usual")
    return Note(say("Too late. {ending}", ending=note.text), title=note.title)


def not_now(say: Words, entry: Entry, question: Question) -> Note:
    title = _title(questions.asked(say, entry, question).title)
    return Note(say("That cannot be done as things stand, so nothing was done."), title=title)


def late(say: Words, text: str, since: float) -> str:
    return say("(Late: from as early as {time}.) {text}", time=say.moment(since), text=text)


def _title(text: str) -> str:
    return text if len(text) <= LONGEST_TITLE else text[: LONGEST_TITLE - 1] + "…"
