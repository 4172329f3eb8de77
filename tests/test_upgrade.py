"""Journals from the middle of 300 random runs of 0.2.0 are upgraded, and finish as they would have under it.

`tests/journals/record.py` saved them. Each check yields a line for whatever is amiss.
"""

import json
import lzma
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from msgspec import convert

from daemon.core.records import Caller
from daemon.journal import format1, migrations, scrub
from daemon.views.story import story
from devices.contract import Note, Request
from tests.journals.resume import finish, journal, resumed, status
from tests.sim.sim import ANA

PARTS = 6
ON_TIME_S = 1.0
RISKY = {"door": "UNLOCK", "garage": "OPEN"}


@cache
def moments():
    return json.loads(lzma.decompress((Path(__file__).parent / "journals/1.json.xz").read_bytes()))


def saved(moment, table):
    return [json.loads(row[-1]) for row in moment["rows"][table]]


def opens_whole(sim, moment):
    ledger = sim.app.ctx.ledger
    for run in saved(moment, "run"):
        entry = sim.app.controls.find(ANA, run["id"])
        if not story(sim.app.ctx, entry).timeline or sim.view(run["id"]).cause != run.get("cause", ""):
            yield f"run {run['id']} is not as it was"
    for intent in saved(moment, "intent"):
        found = ledger.intent(intent["id"])
        if not found or len(found.attempts) < len(intent.get("attempts", ())):
            yield f"step {intent['id']} is lost, or some of its attempts are"
    for question in saved(moment, "question"):
        if sim.app.questions.find(question["id"]).text != question["text"]:
            yield f"question {question['id']} is not as it was"


def keeps_marks(db, moment):
    """Only what was kept about devices may change."""
    marks = {(kind, key): body.decode() for kind, key, body in db.execute("SELECT * FROM mark")}
    for kind, key, body in moment["rows"]["mark"]:
        if kind == "Alert":
            alert = json.loads(body)
            is_found_again = alert.get("lasting") or alert.get("carrier")  # or its message is on its way
            if not (is_found_again or json.loads(marks["Incident", key])["event"]["text"] == alert["text"]):
                yield f"the alert {key} is lost"
        elif kind == "LastValue":
            name, _, attr = key.partition("\n")
            if json.loads(marks["LastReading", f"named {name}"])["values"][attr] != json.loads(body)["value"]:
                yield f"the last value of {name} is not as it was"
        elif kind != "Unaccounted" and marks.get((kind, key)) != body:
            yield f"the mark {kind} {key} is not as it was"


def keeps_keys(sim, moment):
    for it in moment["keys"]:
        if (run := sim.request(it["body"], Caller(**it["by"]), it["key"])) != it["run"]:
            yield f"the key of run {it['run']} gave {run}"


def state_at(moment, changes, device, at):
    return next((state for when, state in changes[device][::-1] if when <= at), moment["gadgets"][device]["state"])


def differences(state, other):
    """A level counts only while the device is on, and within its tolerance."""
    fields = state if state["state"].lower() != "off" else ["state"]
    return [
        it
        for it in fields
        if other.get(it) != state[it] and not (it == "brightness" and abs(other[it] - state[it]) < 3)
    ]


def ends_on_time(moment, seen):
    """Wherever the release moved a device at a saved deadline, or at the start if that had passed.

    A `while` now keeps its level beneath a goal that names none, so that may be there sooner.
    """
    for device, due in moment["ends"]:
        due = max(due, moment["now"] + moment["down_for"])
        (was, became), (ours_was, ours) = (
            [state_at(moment, changes, device, due + side * ON_TIME_S) for side in (-1, 1)]
            for changes in (moment["release"]["changes"], seen["changes"])
        )
        is_late = set(differences(became, was)) & set(differences(became, ours))
        if is_late or ours_was["state"] == became["state"] != was["state"]:
            yield f"{device} did not become {became} at its deadline, {due - moment['now']:.0f}s in"


def leaves_alone(moment, seen):
    """During a pause or a change by hand, a device is not moved before the release moved it."""
    for why in ("pauses", "hands"):
        for device, until in [it for it in moment[why] if it[0] in seen["changes"]]:
            until = min([until, *(at for at, _ in moment["release"]["changes"][device])])
            for at, state in seen["changes"][device]:
                if at < until - ON_TIME_S:
                    yield f"{device} became {state} {at - moment['now']:.0f}s in, in spite of its {why}"


def spends_a_yes(moment, seen):
    yeses = Counter(moment["yeses"])
    yeses.update(moment["asked"][id]["device"] for id, it in seen["answered"].items() if it in ("approve", "retry"))
    for device, word in RISKY.items():
        if (sent := sum(fields.get("state") == word for _, fields in seen["sent"].get(device, ()))) > yeses[device]:
            yield f"{device} was sent {word} {sent} times, on {yeses[device]} yeses"


def ends_as_the_release(sim, moment, seen):
    # The release stopped a run whose `previous` had not been read yet. Such a run now goes on.
    entries = [step for run in sim.runs() for step in run.steps if step.text.startswith("add ") and step.attempts]
    if not moment["release"]["diary"] <= seen["diary"] <= max(len(entries), moment["release"]["diary"]):
        yield f"the diary has {seen['diary']} entries, not {moment['release']['diary']}"
    for what in ("paused", "answered", "steps", "orders"):
        if seen[what] != moment["release"][what]:
            yield f"{what}: {seen[what]}, not {moment['release'][what]}"
    for when in ("while rules hold", "at rest"):
        for device, state in moment["release"][when].items():
            if differences(state, seen[when][device]):
                yield f"{when}, {device} is {seen[when][device]}, not {state}"
    if (rest := status(sim)).open_runs or rest.questions:
        yield f"at rest, {rest.open_runs} runs and {rest.questions} questions are open"


def faults(moment):
    with closing(journal(moment)) as db:
        migrations.upgrade(db, 1)
        scrub.check(db)
        yield from keeps_marks(db, moment)
        with resumed(moment, db) as sim:
            yield from opens_whole(sim, moment)
            seen = finish(sim, moment)
            yield from ends_on_time(moment, seen)
            yield from leaves_alone(moment, seen)
            yield from spends_a_yes(moment, seen)
            yield from ends_as_the_release(sim, moment, seen)
            yield from keeps_keys(sim, moment)


@pytest.mark.parametrize("part", range(PARTS))
def test_each_journal_opens_whole_and_finishes_its_work(part):
    found = [f"seed {moment['seed']}: {fault}" for moment in moments()[part::PARTS] for fault in faults(moment)]
    assert not found, "\n".join(found)


def test_an_urgent_message_stays_urgent():
    message = {"intent": "action", "letter": {"note": {"text": "Leak!", "urgent": True}}, "request": {"address": "a"}}
    [upgraded] = format1.upgraded([format1.OpenRun({}, [message], [])], {}).intents
    assert convert(upgraded["letter"]["note"], Note).is_urgent and convert(upgraded["request"], Request).urgent


def test_the_journals_hold_every_kind_of_open_work():
    kinds = Counter(kind for moment in moments() for kind in moment["kinds"])
    wanted = ["end", "cap", "hand", "standing", "held goal", "doubted goal", "pause", "stray", "commit lost"]
    wanted += ["yes unspent", "presumed", *(f"{kind} question" for kind in ("permission", "outcome", "choice"))]
    assert {kind: kinds[kind] for kind in wanted if kinds[kind] < 10} == {}
