"""What each template is given. Only what is on the screen is worked out, however large the house is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import ConfigDict, Field

from daemon.core.records import Action, Caller, Entry, Goal
from daemon.core.status import CARRIED_OUT
from daemon.desk import Desk
from daemon.journal.ledger import Ledger
from daemon.views.house import status_view
from daemon.views.problems import health
from daemon.views.runs import question_view, step_views
from daemon.views.story import timeline
from daemon.web.page import devices
from daemon.web.page.words import Badge
from daemon.words import questions as questions_in_words
from daemon.words.household import Words
from devices.settings import Settings

ROWS_A_PAGE = 24
RUNS_A_PAGE = 30
RECENT_RUNS = 4
QUESTIONS_SHOWN = 20
STEPS_SHOWN = 100
INTENTS_A_LIST = 3000  # a run is read whole, so a list of runs ends early after large ones
NUMBERS_AT_ONCE = 100

Values = dict[str, Any]


class Query(Settings):
    model_config = ConfigDict(extra="ignore", strict=False)

    q: str = Field("", max_length=200)
    show: str = ""
    page: int = Field(1, ge=1)
    before: int | None = Field(None, ge=1, lt=10**17)
    id: str = ""


@dataclass(frozen=True, slots=True)
class Sheet:
    """One page of a search."""

    names: list[str]
    number: int
    last: int
    found: int


def frame(desk: Desk, person: Caller) -> Values:
    """Every screen starts with what needs a person. The oldest question is first, so new ones move no button."""
    app, waiting = desk.app, desk.open_questions(person)
    questions = [
        (
            question_view(desk.ctx, question),
            {
                answer: questions_in_words.button(
                    Words(desk.ctx), desk.ctx.ledger.entries[question.run], question, answer
                )
                for answer in question.answers
                if app.questions.may_answer(person, question)
            },
        )
        for question in sorted(waiting, key=lambda it: not app.questions.may_answer(person, it))[:QUESTIONS_SHOWN]
    ]
    status = status_view(app, desk.ready)
    pauses = {pause.name: pause for pause in status.paused}
    return {"questions": questions, "waiting": len(waiting), "status": status, "pauses": pauses}


def home(desk: Desk, person: Caller, query: Query) -> Values:
    house, keeps = desk.ctx.house, devices.FILTERS.get(query.show)
    sheet = _search([name for name in house.devices if keeps is None or keeps(desk.app, name)], query)
    return {
        "sheet": sheet,
        "rows": [devices.row(desk.app, person, name) for name in sheet.names],
        "is_large": len(house.devices) > ROWS_A_PAGE,
        "sound_parts": _sound_parts(desk),
        "recent": _runs(desk.ctx.ledger, None, RECENT_RUNS, unlisted=False)[0],
    }


def rules(desk: Desk, _: Caller, query: Query) -> Values:
    known = desk.ctx.house.rules
    return {"sheet": _search(list(known), query), "rules": known, "is_large": len(known) > ROWS_A_PAGE}


def history(desk: Desk, _: Caller, query: Query) -> Values:
    entries, has_older = _runs(desk.ctx.ledger, query.before, RUNS_A_PAGE, unlisted=query.show == "all")
    return {"entries": entries, "has_older": has_older}


def run(desk: Desk, person: Caller, query: Query) -> Values:
    entry = desk.app.controls.find(person, query.id)
    views = step_views(desk.ctx, entry)
    steps = list(islice(views, STEPS_SHOWN))
    about = {view.id: view.text for step in steps for view in (step, step.end) if view}
    return {
        "entry": entry,
        "steps": steps,
        "has_more": next(views, None) is not None,
        "timeline": timeline(desk.ctx, entry, [intent for intent in entry.intents if intent.id in about]),
        "about": about,
        "offers": _offers(entry),
    }


def _sound_parts(desk: Desk) -> dict[str, Badge]:
    """The connections and channels that have no fault, each once."""
    house, up, broken = desk.ctx.house, desk.ctx.readings.links_up, health(desk.app, desk.ready).faults
    parts = {name: Badge("Connected", "good") if name in up else Badge("Connecting", "busy") for name in house.links}
    parts |= {f"channels.{name}": Badge("No fault seen", "good") for name in house.channels}
    return {name: badge for name, badge in parts.items() if name not in broken}


def _runs(ledger: Ledger, before: int | None, most: int, unlisted: bool) -> tuple[list[Entry], bool]:
    """Newest first, and whether there are older ones. Those in memory are not read from the disk."""
    entries: list[Entry] = []
    intents = 0
    for number in _numbers(ledger, before or ledger.last_number + 1, unlisted):
        if len(entries) == most or intents >= INTENTS_A_LIST:
            return entries, True
        if entry := ledger.entry(number):
            entries.append(entry)
            intents += len(entry.intents)
    return entries, False


def _numbers(ledger: Ledger, before: int, unlisted: bool) -> Iterator[int]:
    while runs := ledger.history.recent(before, NUMBERS_AT_ONCE):
        yield from (number for number, _, is_listed in runs if is_listed or unlisted)
        before = runs[-1][0]


def _offers(entry: Entry) -> list[str]:
    """Which buttons are worth showing. `Controls` has the last word."""
    run = entry.run
    has_done_something = any(isinstance(it, Goal | Action) and it.status in CARRIED_OUT for it in entry.intents)
    is_theirs = run.by.role != "settled" and not run.undone_by
    offers = {
        "resume": is_theirs and run.stage == "stopped" and run.step < len(run.steps),
        "cancel": run.open and (run.stage in ("queued", "going") or any(it.is_open for it in entry.intents)),
        "undo": is_theirs and has_done_something,
    }
    return [verb for verb, is_offered in offers.items() if is_offered]


def _search(names: list[str], query: Query) -> Sheet:
    for word in query.q.lower().split():
        names = [name for name in names if word in name.lower()]
    last = max(1, -(-len(names) // ROWS_A_PAGE))
    number = min(query.page, last)
    return Sheet(names[(number - 1) * ROWS_A_PAGE : number * ROWS_A_PAGE], number, last, len(names))


SCREENS: dict[str, Callable[[Desk, Caller, Query], Values]] = {"": home, "rules": rules, "history": history, "run": run}
