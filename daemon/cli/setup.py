"""`init` and `install`."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daemon.cli import text
from daemon.cli.client import UNFINISHED_EXIT, DryRun, Failure, place, refusals
from daemon.config import files

if TYPE_CHECKING:
    from daemon.setup.findings import Finding
    from daemon.setup.init import Answers, Draft

commands = typer.Typer()

Secret = typer.FileText | None


def _flag(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False)


@commands.command()
def init(
    context: typer.Context,
    name: Annotated[str, _flag("Your name in the config. With it, nothing is asked.", "NAME")] = "",
    timezone: Annotated[str, _flag("By default, this machine's.", "ZONE")] = "",
    location: Annotated[str, _flag("For sunrise and sunset.", "LAT,LON")] = "",
    mqtt: Annotated[str, _flag("The broker, such as mqtt://127.0.0.1:1883.", "URL")] = "",
    mqtt_username: Annotated[str, _flag("The broker's login.", "NAME")] = "",
    mqtt_password_file: Annotated[Secret, _flag("Holds its password.", "FILE")] = None,
    home_assistant: Annotated[str, _flag("Such as http://127.0.0.1:8123.", "URL")] = "",
    home_assistant_token_file: Annotated[Secret, _flag("Holds a long-lived access token.", "FILE")] = None,
    ntfy: Annotated[str, _flag("The ntfy server that reaches your phone.", "URL")] = "",
    telegram_id: Annotated[str, _flag("Your numeric id, to use Telegram instead.", "ID")] = "",
    telegram_token_file: Annotated[Secret, _flag("Holds the bot's token.", "FILE")] = None,
    wait: Annotated[float, typer.Option(min=0, max=3600, help="Seconds to wait for the tap; 0 asks nothing.")] = 300,
    offline: Annotated[bool, typer.Option("--offline", help="Contact nothing.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Write a first config, try its connections, and put a test question to your phone."""
    from daemon.setup.init import Answers

    config = (place(context).given or (files.user_config() if os.geteuid() else files.SYSTEM_CONFIG)).absolute()
    if os.path.lexists(config):
        raise Failure(f"{config} exists, and is left as it is; edit it, or name another file with --config")
    answers = Answers(
        name, timezone, location, mqtt, mqtt_username, _read(mqtt_password_file),
        home_assistant, _read(home_assistant_token_file), ntfy, telegram_id, _read(telegram_token_file),
    )  # fmt: skip
    draft = _settle_on(answers, asks=not name, connect=not offline)
    if dry_run:
        text.say(f"This would write {config}.")
        return
    with refusals():
        draft.write(config)
    text.say(f"Wrote {config}. Your token is in {config.with_name('credentials')}/{answers.person}_token.")
    if answers.ntfy:
        text.say(f"In the ntfy app, subscribe to {answers.address} on {answers.ntfy}, and keep that name secret.")
    is_proven = offline or not (wait and answers.address) or _await_tap(config, answers.person, wait)
    by_hand = f"settled -c {shlex.quote(str(config))} run"
    text.say(f"Next: `{'sudo settled install' if config == files.SYSTEM_CONFIG else by_hand}`")
    raise typer.Exit(0 if is_proven else UNFINISHED_EXIT)


def _read(file: Secret) -> str:
    try:
        return file.read().strip() if file else ""
    except UnicodeError:
        raise Failure(f"{file and file.name} is not text; it should hold just the secret") from None


def _settle_on(answers: "Answers", asks: bool, connect: bool) -> "Draft":
    import asyncio

    from daemon.setup.findings import has_problem
    from daemon.setup.init import Draft

    while True:
        if asks:
            _interview(answers)
        try:
            with refusals():
                findings = asyncio.run((draft := Draft(answers)).try_out(connect))
        except (Failure, files.ConfigError) as error:
            if not asks:
                raise
            for line in str(error).splitlines():
                text.say(line)
            continue
        for finding in findings:
            text.show_finding(finding)
        if not has_problem(findings) or (asks and not typer.confirm("Change your answers?", True)):
            return draft
        if not asks:
            raise Failure("Nothing was written. Mend that, or use --offline to write the config all the same.")


def _interview(answers: "Answers") -> None:
    from zoneinfo import ZoneInfoNotFoundError

    from tzlocal import get_localzone

    def ask(key: str, question: str, secret: bool = False) -> str:
        before = getattr(answers, key)
        said = typer.prompt(question, before, hide_input=secret, show_default=bool(before) and not secret).strip()
        setattr(answers, key, said := "" if said == "-" else said)
        return str(said)

    def forget(*keys: str) -> None:
        for key in keys:
            setattr(answers, key, "")

    text.say('Enter keeps what is in brackets, or skips the question; "-" clears an answer.')
    with suppress(ZoneInfoNotFoundError):  # then there is none to offer
        answers.timezone = answers.timezone or str(get_localzone())
    ask("name", "Your name, such as ana")
    ask("timezone", "Time zone")
    ask("location", "Latitude and longitude, for sunrise and sunset")
    if ask("mqtt", "MQTT broker, such as mqtt://127.0.0.1:1883") and ask("mqtt_username", "  Its user name"):
        ask("mqtt_password", "  Its password", secret=True)
    else:
        forget("mqtt_username", "mqtt_password")
    if ask("home_assistant", "Home Assistant, such as http://127.0.0.1:8123"):
        ask("home_assistant_token", "  A long-lived access token, from your profile there", secret=True)
    else:
        forget("home_assistant_token")
    if not ask("ntfy", "ntfy server for your phone, such as https://ntfy.sh") and ask(
        "telegram_id", "Or your numeric Telegram id"
    ):
        ask("telegram_token", "  The bot's token, from @BotFather", secret=True)
    else:
        forget("telegram_id", "telegram_token")


def _await_tap(config: Path, person: str, wait: float) -> bool:
    import asyncio

    from daemon.setup.init import CHANNEL, TEST_RULE
    from daemon.setup.visit import Visit

    async def ask() -> "Finding":
        async with Visit(config) as visit:
            return await visit.question(person, CHANNEL, wait, lambda: text.say("Tap Approve on your phone ..."))

    text.show_finding(finding := asyncio.run(ask()))
    if finding.level != "ok":
        text.say(f"The config is kept. Once settled runs, `settled do {TEST_RULE}` asks again.")
    return finding.level == "ok"


@commands.command()
def install(
    context: typer.Context,
    owner: Annotated[
        str | None, typer.Option(envvar="SUDO_USER", help="The login that may use `settled` without sudo.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Install or update the systemd service, and start it."""
    from daemon.setup import install as service

    owner = None if owner == "root" else owner
    with refusals():
        unit = service.unit()
        service.check(place(context).given, owner)
        if dry_run:
            typer.echo(f"# This would be written to {service.UNIT}.\n{unit}", nl=False)
            return
        service.install(unit, owner)
    text.say("settled is running, and starts with the machine. `sudo settled doctor` checks it over.")
    if owner:
        text.say(f"{owner} is in the group {service.USER}, and needs no sudo after the next login.")
