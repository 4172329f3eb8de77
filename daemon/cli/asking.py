"""The commands that change something."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from daemon.cli import text
from daemon.cli.client import AsJson, DryRun, Failure, Place, place
from daemon.core.status import CARRIED_OUT, STUCK

commands = typer.Typer()

UNFINISHED_EXIT = 3
_EXITS = dict.fromkeys(CARRIED_OUT, 0) | dict.fromkeys(("running", *STUCK), UNFINISHED_EXIT)

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id or number.")]
Pairs = Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", show_default=False)]
Key = Annotated[str | None, typer.Option(help="Asking again with the same key gives the same run.")]
Wait = Annotated[float, typer.Option(min=0, max=300, help="Seconds to wait for the outcome; 0 does not wait.")]


@commands.command("set", context_settings={"ignore_unknown_options": True})
def set_state(
    context: typer.Context,
    device: Annotated[str, typer.Argument(help="A device or a glob.")],
    state: Annotated[list[str], typer.Argument(help='Such as "on", "21" or "on brightness=60".')],
    lasts: Annotated[str | None, typer.Option("--for", help='How long, such as "10m".')] = None,
    until: Annotated[str | None, typer.Option(help='Until when, such as "18:30".')] = None,
    then: Annotated[str | None, typer.Option(help="What follows: a state, keep or previous.")] = None,
    key: Key = None,
    wait: Wait = 10,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Set a device to a state."""
    step = {"set": device, "to": _state(state), "for": lasts, "until": until, "then": then and _state([then])}
    body = {"steps": [{name: value for name, value in step.items() if value is not None}]}
    _start(place(context), body, key, wait, dry_run, as_json)


@commands.command()
def do(
    context: typer.Context,
    action: Annotated[str, typer.Argument(help="An action or a rule.")],
    params: Pairs = None,
    key: Key = None,
    wait: Wait = 30,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Carry out an action, or run a rule."""
    daemon = place(context)
    catalog = daemon.get("/v1/catalog")
    actions, rules = ({each["name"]: each["params"] for each in catalog[group]} for group in ("actions", "rules"))
    declared = (rules | actions).get(action, {})
    values = typed_pairs(params or [], {name: param["type"] for name, param in declared.items()})
    is_rule = action in rules and action not in actions
    body = {"rule": action, "with": values} if is_rule else {"steps": [{"do": action, "with": values}]}
    _start(daemon, body, key, wait, dry_run, as_json)


@commands.command()
def answer(
    context: typer.Context,
    id: Annotated[str, typer.Argument(metavar="ID", help="A question's id, or its run's.")],
    answer: Annotated[str, typer.Argument(help="approve or deny; happened, not_happened or retry; or a choice.")],
    dry_run: DryRun = False,
) -> None:
    """Answer a question."""
    if not _would(place(context), id, f"answer {answer} about", dry_run):
        question = place(context).call("POST", f"/v1/questions/{id}/answer", {"answer": answer})
        text.say(f"Answered {question['answer']}: {question['text']}")


@commands.command()
def cancel(
    context: typer.Context,
    id: RunId,
    drop_ends: Annotated[bool, typer.Option("--drop-ends", help="Give up its ends too: the device is gone.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Stop a run. A timed goal ends now; what has been sent stays sent."""
    if not _would(place(context), id, "cancel", dry_run):
        _show(place(context).call("POST", f"/v1/runs/{id}/cancel", query={"drop_ends": drop_ends}))


@commands.command()
def resume(context: typer.Context, id: RunId, wait: Wait = 30, dry_run: DryRun = False) -> None:
    """Go on at the step where a run stopped."""
    if not _would(place(context), id, "resume", dry_run):
        _follow(place(context), place(context).call("POST", f"/v1/runs/{id}/resume"), wait, False)


@commands.command()
def undo(context: typer.Context, id: RunId, wait: Wait = 30, dry_run: DryRun = False) -> None:
    """Take back a run's finished steps, last first."""
    if not _would(place(context), id, "undo", dry_run):
        _follow(place(context), place(context).call("POST", f"/v1/runs/{id}/undo"), wait, False)


@commands.command()
def pause(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A rule or a device.")],
    length: Annotated[str | None, typer.Option("--for", help='How long, such as "2d".')] = None,
    dry_run: DryRun = False,
) -> None:
    """Pause a rule or a device. Ends still run."""
    if not dry_run:
        place(context).call("POST", "/v1/pause", {"name": name, "for": length})
    text.say(
        f"{name} {'would be' if dry_run else 'is'} paused", f"for {length}." if length else "until `settled unpause`."
    )


@commands.command()
def unpause(context: typer.Context, name: str, dry_run: DryRun = False) -> None:
    """End a pause."""
    if not dry_run:
        place(context).call("POST", "/v1/unpause", {"name": name})
    text.say(f"{name} {'would be' if dry_run else 'is'} no longer paused.")


def typed_pairs(words: list[str], types: Mapping[str, str]) -> dict[str, Any]:
    """NAME=VALUE words, each read as the type that is declared for its name."""
    from daemon.typed import value_of

    return {name: value_of(value, types.get(name)) for name, value in map(_pair, words)}


def _pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise Failure(f"{word!r} has no value; write it as NAME=VALUE")
    return name, value


def _state(words: list[str]) -> Any:
    from daemon.typed import value_of

    if option := next((word for word in words if word.startswith("--")), None):
        raise Failure(f"there is no option {option}; see `settled set --help`")
    if len(words) == 1 and ("=" not in words[0] or words[0].startswith("{")):
        return value_of(words[0])
    pairs = [_pair(word) if "=" in word else ("state", word) for word in words]
    if len(dict(pairs)) < len(pairs):
        raise Failure(f'{" ".join(words)!r} is more than one state; put a length such as "10 min" in quotes')
    return {name: value_of(value) for name, value in pairs}


def _would(daemon: Place, id: str, verb: str, dry_run: bool) -> bool:
    if dry_run:
        text.say(f"This would {verb}:")
        _show(daemon.get(f"/v1/runs/{id}"))
    return dry_run


def _start(daemon: Place, body: dict[str, Any], key: str | None, wait: float, dry_run: bool, as_json: bool) -> None:
    run = daemon.call("POST", "/v1/runs", body, {"dry_run": dry_run}, key)
    if not dry_run:
        _follow(daemon, run, wait, as_json)
    elif as_json:
        text.dump(run)
    else:
        text.say("Nothing was done. This is what would be:")
        text.show_run(run)


def _follow(daemon: Place, run: dict[str, Any], wait: float, as_json: bool) -> None:
    """Exits with 0 if it was carried out, 1 if it was not, and 3 if that is still open."""
    left_open = None
    while wait:
        run = daemon.get(f"/v1/runs/{run['id']}", wait=wait)
        asked = next((step["question"] for step in run["steps"] if step["question"]), None)
        if not (asked and sys.stdin.isatty() and not as_json) or asked == left_open:
            break
        left_open = None if _prompt(daemon, asked) else asked  # a phone may have answered it meanwhile
    if as_json:
        text.dump(run)
    else:
        _show(run)
    raise typer.Exit(_EXITS.get(run["status"], 1) if wait else 0)


def _prompt(daemon: Place, id: str) -> bool:
    for question in daemon.get("/v1/questions"):
        if question["id"] == id:
            text.say(question["text"])
            said = typer.prompt(f"Answer {' or '.join(question['answers'])}, or leave it open", "", show_default=False)
            if not said:
                return False
            if question["kind"] == "permission":
                said = {"y": "approve", "yes": "approve", "n": "deny", "no": "deny"}.get(said.lower(), said)
            try:
                daemon.call("POST", f"/v1/questions/{id}/answer", {"answer": said})
            except Failure as failure:
                text.say(failure)
    return True


def _show(run: dict[str, Any]) -> None:
    text.say("Run", run["id"], "is", run["status"])
    text.show_run(run)
    for step in run["steps"]:
        if step["question"]:
            text.say(f"It waits for an answer: `settled answer {step['question']} ANSWER`")
