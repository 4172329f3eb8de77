import re
import subprocess
import tomllib

import pytest

from daemon.config.load import load
from daemon.setup.answers import Answers
from daemon.setup.init import CHANNEL, Draft
from daemon.setup.visit import Visit
from tests.support.daemon import SETTLED
from tests.support.ntfy import NtfyServer, Phone
from tests.support.servers import ROOT, free_port, mosquitto, program
from tests.support.telegram import ANA, TelegramApi


@pytest.fixture
def config(tmp_path):
    return tmp_path / "etc" / "config.toml"


def start(config, *words):
    """In a session of its own, so that hidden prompts read standard input and not the terminal."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE) | {"stderr": subprocess.STDOUT}
    argv = [*SETTLED, "--config", config, "init", *map(str, words)]
    return subprocess.Popen(argv, text=True, cwd=ROOT, umask=0, start_new_session=True, **pipes)


def init(config, *words, input=""):
    with start(config, *words) as process:
        output, _ = process.communicate(input, 120)
    assert "Traceback" not in output, output
    return process.returncode, output


def topic(config):
    return tomllib.loads(config.read_text())["people"]["ana"]["reach"][CHANNEL]


def test_it_writes_a_private_config_and_waits_for_the_tap(tmp_path, config, broker):
    with NtfyServer(tmp_path) as ntfy, start(config, "--name", "Ana", "--mqtt", broker.url, "--ntfy", ntfy.url) as run:
        try:
            while "Tap Approve" not in (line := run.stdout.readline()):
                assert line
            assert re.fullmatch("ana-[0-9a-f]{24}", topic(config)) and run.poll() is None
            Phone(ntfy.url, topic(config)).tap("Approve")
            output, _ = run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == 0 and "the tap came back" in output
    modes = {path.name: path.stat().st_mode & 0o777 for path in (config.parent, *config.parent.rglob("*"))}
    assert modes == {"etc": 0o755, "config.toml": 0o600, "credentials": 0o700, "ana_token": 0o600}
    token = load(config).people["ana"].token.get_secret_value()
    assert token not in config.read_text() + output


def test_with_no_tap_it_keeps_the_config_and_says_so(tmp_path, config):
    with NtfyServer(tmp_path) as ntfy:
        code, output = init(config, "--name", "ana", "--ntfy", ntfy.url, "--wait", 0.2)
    assert code == 3 and "no tap came back" in output and "phone_test" in load(config).rules


def test_it_asks_again_after_a_wrong_password(tmp_path, config):
    logins = tmp_path / "logins"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", logins, "house", 'se"cret'], check=True)
    with mosquitto(tmp_path, f"password_file {logins}") as broker:
        first = ["", "ana", "europe/berlin", broker.url, "house", "wrong", "", ""]
        again = ["", "", 'se"cret']
        code, output = init(config, "--location", "52.5, 13.4", input="\n".join([*first, "y", *again, ""]))
    assert [output.count(question) for question in ("Your name", "Latitude", "MQTT broker")] == [1, 0, 2]
    assert code == 0 and "the broker refused us" in output and 'se"cret' not in output
    assert config.with_name("credentials").joinpath("mqtt_password").read_text() == 'se"cret\n'
    assert (str(load(config).timezone), load(config).home.latitude) == ("Europe/Berlin", 52.5)


def test_it_asks_for_a_time_zone_that_it_cannot_work_out(config, monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST")
    assert init(config, "--offline", input="\nana\nEurope/Berlin\n" + "\n" * 5)[0] == 0
    assert str(load(config).timezone) == "Europe/Berlin"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("Jürgen Müller", "jürgen_müller"),
        ("김민수", "김민수"),
        ('../"x"\n[a]', "x_a"),
        ("🦊", "me"),
        ("telegram", "telegram"),
    ],
)
def test_any_name_will_do(config, name, key):
    Draft(Answers(name=name, timezone="UTC", telegram_id="5", telegram_token="1:a")).write(config)
    [(found, person)] = load(config).people.items()
    assert (found, person.label or found) == (key, name)
    assert len(list(config.with_name("credentials").iterdir())) == 2


async def test_the_test_question_works_over_telegram(config):
    with TelegramApi() as telegram:
        Draft(Answers(name="ana", telegram_id=str(ANA), telegram_token=telegram.token)).write(config)
        config.write_text(config.read_text().replace('"telegram"\n', f'"telegram"\nurl = "{telegram.url}"\n'))
        async with Visit(config) as visit:
            finding = await visit.question("ana", CHANNEL, 60, lambda: telegram.tap(telegram.messages[0], "Approve"))
    assert finding.text == "the tap came back"


def test_a_connection_that_fails_writes_nothing_unless_offline(config):
    words = ["--name", "ana", "--mqtt", f"mqtt://127.0.0.1:{free_port()}"]
    code, output = init(config, *words)
    assert code == 1 and "cannot connect" in output and not config.parent.exists()
    assert init(config, *words, "--offline", "--dry-run")[0] == 0 and not config.parent.exists()
    assert init(config, *words, "--offline")[0] == 0 and "mqtt" in load(config).links


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--name", " "], "what you are called"),
        (["--name", "ana", "--phone", "mobile_app_pixel"], "needs Home Assistant"),
        (["--name", "ana", "--timezone", "Europe/Berlim"], "Europe/Berlin"),
        (["--name", "ana", "--location", "Berlin"], "latitude and longitude"),
        (["--name", "ana", "--mqtt", 'x"\n[clients.x]'], "mqtt://HOST:PORT"),
        (["--name", "ana", "--home-assistant", "http://127.0.0.1:1"], "home_assistant.token"),
        (["--name", "ana", "--telegram-id", "5"], "the bot's token"),
        ([], "Aborted"),
    ],
)
def test_a_bad_answer_is_explained(config, words, message):
    code, output = init(config, *words, "--offline")
    assert code == 1 and message in output and not config.parent.exists()


@pytest.mark.parametrize("existing", ["config.toml", "credentials/ana_token"])
def test_it_never_overwrites(config, existing):
    (mine := config.parent / existing).parent.mkdir(parents=True)
    mine.write_text("mine")
    code, output = init(config, "--name", "ana")
    assert code == 1 and str(mine) in output
    assert {path: path.read_text() for path in config.parent.rglob("*") if path.is_file()} == {mine: "mine"}
