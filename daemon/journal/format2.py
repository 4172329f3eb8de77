"""The step from format 1 to format 2. Closed runs are not even read: the daemon indexes them later."""

from msgspec import json
from sqlmodel import Session

from daemon.journal import format1, open_work
from daemon.journal.rows import INTENTS_PER_RUN
from daemon.journal.schema import IntentRow, MarkRow, RunRow, TermRow


def step(session: Session) -> None:
    TermRow.metadata.tables["term"].create(session.connection(), checkfirst=True)
    work = open_work.read(session)
    runs = {row.number: format1.OpenRun(json.decode(row.body), [], []) for row in work.runs}
    for intent in work.intents:
        runs[intent.place // INTENTS_PER_RUN].intents.append(json.decode(intent.body))
    for question in work.questions:
        runs[question.run].questions.append(json.decode(question.body))
    marks = {(row.kind, row.key): row for row in work.marks}

    changes = format1.upgraded(list(runs.values()), {key: json.decode(row.body) for key, row in marks.items()})

    for run in changes.runs:
        row = session.get_one(RunRow, run["number"])
        row.open, row.listed, row.body = run.get("open", True), _is_listed(run), json.encode(run)
    for changed in changes.intents:
        session.merge(IntentRow(place=changed["run"] * INTENTS_PER_RUN + changed["index"], body=json.encode(changed)))
    for (kind, key), mark in changes.marks.items():
        if mark is not None:
            session.merge(MarkRow(kind=kind, key=key, body=json.encode(mark)))
        elif (kind, key) in marks:
            session.delete(marks[kind, key])


def _is_listed(run: format1.Stored) -> bool:
    by = run["by"]
    return by["role"] != "settled" or (run.get("stage") == "finished" and by["name"] not in ("notice", "hand"))
