"""What the page's forms do. Each goes through the desk, as a call of the API would."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec import Struct

from daemon.config.house import named
from daemon.core.records import Caller, Entry
from daemon.desk import Desk, RunRequest, checked
from daemon.engine.admit import Admitted
from daemon.typed import value_of
from daemon.web.page import words
from daemon.words.household import Words
from daemon.words.questions import button
from devices.contract import Json, Refused
from devices.spelling import seconds, spoken

OUTCOME_WITHIN_S = 1.0  # long enough for a lamp, so that a page with no script shows the result


class Result(Struct):
    say: str
    go: str | None = None  # a page, or a place on this one


@dataclass(frozen=True, slots=True)
class Act:
    desk: Desk
    person: Caller
    form: dict[str, str]  # without the fields that were left empty

    def __getitem__(self, name: str) -> str:
        if name not in self.form:
            raise Refused(f"the form has no {name}; load the page again")
        return self.form[name]

    def fields(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): value for name, value in self.form.items() if name.startswith(prefix)}

    async def start(self, request: Json) -> Result:
        # One form can ask for different things, and only the same thing twice is a repeat.
        key = "page " + sha256(msgspec.json.encode([self["key"], request])).hexdigest()
        return await self.report(await self.desk.submit(self.person, checked(RunRequest, request), key))

    async def report(self, admitted: Admitted) -> Result:
        entry = await self.desk.outcome(admitted.entry, OUTCOME_WITHIN_S)
        is_asking = any(question.closed is None for question in entry.questions)
        return Result(self.standing(entry), "#questions" if is_asking else None)

    def standing(self, entry: Entry) -> str:
        return f"{words.run_status(entry).text}: {words.summary(self.desk.ctx, entry)}"


async def set_device(act: Act) -> Result:
    if not (to := act.form.get("to") or act.fields("to.")):
        raise Refused("say what to set it to")
    return await act.start({"steps": [{"set": act["name"], "to": to, "for": act.form.get("for")}]})


async def run_rule(act: Act) -> Result:
    declared = named("rule", act["name"], act.desk.ctx.house.rules).params
    given = {
        name: value_of(text, named("parameter", name, declared).type) for name, text in act.fields("with.").items()
    }
    return await act.start({"rule": act["name"], "with": given})


async def answer(act: Act) -> Result:
    questions = act.desk.app.questions
    question = questions.find(act["id"])
    if (question.answered_by, question.answer) == (act.person.name, act["answer"]):
        await act.desk.recorded()  # the second tap of two
    else:
        question = await act.desk.change(lambda: questions.answer(act.person, question.id, act["answer"]))
    entry = await act.desk.outcome(act.desk.app.controls.find(act.person, question.id), OUTCOME_WITHIN_S)
    return Result(f"You answered “{button(Words(act.desk.ctx), entry, question, question.answer or '')}”")


async def pause(act: Act) -> Result:
    length = seconds(act["for"]) if "for" in act.form else None
    await act.desk.change(lambda: act.desk.app.controls.pause(act.person, act["name"], length))
    return Result(f"{act['name']} is paused" + (f" for {spoken(length)}" if length else ""))


async def unpause(act: Act) -> Result:
    await act.desk.change(lambda: act.desk.app.controls.unpause(act.person, act["name"]))
    return Result(f"{act['name']} is no longer paused")


async def cancel(act: Act) -> Result:
    await act.desk.change(lambda: act.desk.app.controls.cancel(act.person, act["id"]))
    return Result("Stopped. What has been sent stays sent.")


async def resume(act: Act) -> Result:
    return await act.report(
        Admitted(await act.desk.change(lambda: act.desk.app.controls.resume(act.person, act["id"])))
    )


async def undo(act: Act) -> Result:
    admitted = await act.desk.undo(act.person, act["id"])
    return Result((await act.report(admitted)).say, f"run?id={admitted.entry.run.id}")


VERBS: dict[str, Callable[[Act], Awaitable[Result]]] = {
    "set": set_device,
    "run": run_rule,
    "answer": answer,
    "pause": pause,
    "unpause": unpause,
    "cancel": cancel,
    "resume": resume,
    "undo": undo,
}
