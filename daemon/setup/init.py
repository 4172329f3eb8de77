"""`settled init`: a first config, with its secrets in files of their own."""

import json
import os
import re
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from daemon.setup.findings import Finding
from daemon.setup.visit import Visit
from devices.contract import Refused
from devices.spelling import quoted

CHANNEL = "phone"
TEST_RULE = "phone_test"

_FIRST_DEVICE = """\
# A device on MQTT looks like this. `settled check` checks your changes.
# [devices.valve]
# driver = "mqtt"
# kind = "switch"
# state_topic = "house/valve"
# command_topic = "house/valve/set"
"""


@dataclass
class Answers:
    """Empty text means none."""

    name: str = ""
    timezone: str = ""
    location: str = ""
    mqtt: str = ""
    mqtt_username: str = ""
    mqtt_password: str = ""
    home_assistant: str = ""
    home_assistant_token: str = ""
    ntfy: str = ""
    telegram_id: str = ""
    telegram_token: str = ""
    token: str = field(default_factory=lambda: secrets.token_hex(24))
    topic_suffix: str = field(default_factory=lambda: secrets.token_hex(12))

    @property
    def person(self) -> str:
        if not re.fullmatch(r"[a-z0-9_-]{1,32}", name := self.name.strip().lower()):
            raise Refused(f'{quoted(name)} cannot be your name here; use up to 32 of a-z, 0-9, "-" and "_"')
        return name

    @property
    def address(self) -> str:
        return f"{self.person}-{self.topic_suffix}" if self.ntfy else self.telegram_id


class Draft:
    def __init__(self, answers: Answers) -> None:
        self._tables: list[str] = []
        self._credentials: dict[str, str] = {}
        if bool(answers.telegram_id) != bool(answers.telegram_token):
            raise Refused("Telegram needs both your numeric id and the bot's token; give the other too")
        if answers.ntfy and answers.telegram_id:
            raise Refused("choose either ntfy or Telegram; a second channel can be added to the config later")
        if (answers.mqtt_username and not answers.mqtt) or (answers.mqtt_password and not answers.mqtt_username):
            raise Refused("the broker's login needs its URL and a user name; add --mqtt and --mqtt-username")
        self._table("home", timezone=_text(answers.timezone), **_coordinates(answers.location))
        self._table("http", listen=_text("127.0.0.1:8470"))
        if answers.mqtt:
            password = self._secret("mqtt_password", answers.mqtt_password)
            self._table("mqtt", url=_text(answers.mqtt), username=_text(answers.mqtt_username), password=password)
        if answers.home_assistant or answers.home_assistant_token:
            token = self._secret("home_assistant_token", answers.home_assistant_token)
            self._table("home_assistant", url=_text(answers.home_assistant), token=token)
        self._person(answers)

    def write(self, config: Path) -> None:
        """The config comes last, and a failure takes back what was written."""
        texts = {config.with_name("credentials") / name: f"{value}\n" for name, value in self._credentials.items()}
        texts[config] = "\n".join([*self._tables, _FIRST_DEVICE])
        written: list[Path] = []
        try:
            config.parent.mkdir(0o755, parents=True, exist_ok=True)
            config.with_name("credentials").mkdir(0o700, exist_ok=True)
            for path, text in texts.items():
                with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    written.append(path)
                    file.write(text.encode(errors="replace"))
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            for path in written:
                path.unlink()
            advice = "move it away" if isinstance(error, FileExistsError) else "use sudo, or name a file with --config"
            raise Refused(f"cannot write {error.filename or config}: {error.strerror}; {advice}") from None

    async def try_out(self, connect: bool) -> list[Finding]:
        """Raises `ConfigError` for an answer that is no good."""
        with tempfile.TemporaryDirectory() as folder:
            self.write(config := Path(folder) / "config.toml")
            async with Visit(config) as visit:
                findings = await visit.connections() if connect else []
        return [finding for finding in findings if finding.subject != "retained commands"]

    def _person(self, answers: Answers) -> None:
        name = answers.person
        if answers.ntfy:
            self._table(f"channels.{CHANNEL}", driver=_text("ntfy"), url=_text(answers.ntfy))
        elif answers.telegram_id:
            token = self._secret("telegram_token", answers.telegram_token)
            self._table(f"channels.{CHANNEL}", driver=_text("telegram"), token=token)
        reach = answers.address and f"{{ {CHANNEL} = {_text(answers.address)} }}"
        self._table(f"people.{name}", token=self._secret(f"{name}_token", answers.token), reach=reach)
        if reach:
            step = f'{{ notify = "{name}", text = "Do answers get back?", choices = ["Yes"], expires = "5m" }}'
            self._table(f"rules.{TEST_RULE}", steps=f"[{step}]")

    def _table(self, heading: str, **values: str) -> None:
        self._tables.append(f"[{heading}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items() if value))

    def _secret(self, name: str, value: str) -> str:
        if value:
            self._credentials[name] = value
        return value and f'{{ credential = "{name}" }}'


def _text(value: str) -> str:
    return value and json.dumps(value.strip(), ensure_ascii=False)


def _coordinates(location: str) -> dict[str, str]:
    if not location:
        return {}
    try:
        latitude, longitude = map(float, location.replace(",", " ").split())
    except ValueError:
        raise Refused(f'{quoted(location)} is not a place; give latitude and longitude, as in "52.5, 13.4"') from None
    return {"latitude": repr(latitude), "longitude": repr(longitude)}
