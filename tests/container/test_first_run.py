"""From nothing to an approved unlock: as Home Assistant's app, in a plain container, and with `init`."""

import json
import re
import subprocess
import tomllib

import httpx
import pytest
from playwright.sync_api import expect

from tests.ops.test_init import start
from tests.support.containers import Container, podman
from tests.support.home_assistant import HomeAssistantServer
from tests.support.peer import Peer
from tests.support.servers import free_port, mosquitto, program, wait_for
from tests.support.supervisor import ADDRESS, INGRESS, Supervisor

pytestmark = [pytest.mark.xdist_group("container"), pytest.mark.timeout(600)]

DOOR = "lock.front_door"
LOGIN = ("addons", "from-supervisor")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Ana is its administrator. She and Jörg have phones."""
    with HomeAssistantServer(tmp_path_factory.mktemp("home_assistant")) as home:
        home.command("config/core/update", latitude=52.5, longitude=13.4, language="en-GB")
        home.phone = home.add_phone("pixel")
        home.add_phone("tablet", home.add_user("jörg"))
        home.users = {user["name"]: user["id"] for user in home.command("config/auth/list")}
        yield home


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 420, "height": 900}) as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        yield page
        assert not trouble


def approve(phone, after):
    """Taps the first button of the next question."""
    [asked, *_] = wait_for(lambda: [it for it in phone.notifications[after:] if "actions" in it["data"]], 60)
    phone.tap(asked["data"]["actions"][0]["action"])


def ask_to_unlock(home, page):
    home.call("lock.lock", DOOR)
    wait_for(lambda: home.state(DOOR) == "locked")
    page.get_by_role("searchbox").fill("front door")
    page.get_by_role("searchbox").press("Enter")
    page.locator(f'form:has([value="{DOOR}"]) button[value=unlocked]').click()
    expect(page.locator("#questions")).to_be_visible()
    assert home.state(DOOR) == "locked"


@pytest.fixture
def supervisor(tmp_path, home, network):
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", tmp_path / "logins", *LOGIN], check=True)
    with (
        mosquitto(tmp_path, f"password_file {tmp_path / 'logins'}") as broker,
        Peer(broker.port, LOGIN) as peer,
        Supervisor(tmp_path, home, network) as supervisor,
    ):
        network.let_out(broker.port)
        supervisor.peer = peer
        supervisor.mqtt = {
            "host": "127.0.0.1",
            "port": broker.port,
            "username": LOGIN[0],
            "password": LOGIN[1],
        }
        yield supervisor


def test_the_app(tmp_path, home, network, supervisor, page):
    app, ana, frame = supervisor.app, home.users["ana"], page.frame_locator("iframe")
    direct = network.let_in(8470)
    forged = {"x-remote-user-id": ana, "x-forwarded-for": ADDRESS, "x-ingress-path": INGRESS}

    def as_user(name):
        cookies = {"ingress_session": home.users[name]}
        return httpx.Client(base_url=supervisor.url + INGRESS, cookies=cookies, trust_env=False, timeout=60)

    app.start(until="the set-up code is")
    assert podman("healthcheck", "run", app.name, check=False).returncode == 0
    assert "Set-up code" in httpx.get(direct, headers=forged, trust_env=False).text
    with as_user("jörg") as other:
        assert other.get("").status_code == other.post("", data={"do": "test", "channel": "none"}).status_code == 401

    page.goto(f"{supervisor.url}/as/{ana}")
    expect(frame.get_by_label("Home Assistant's app on Pixel")).to_be_checked()
    before = len(home.phone.notifications)
    frame.get_by_role("button", name="Continue").click()
    expect(frame.get_by_text("on your phone")).to_be_visible()
    assert not (app.config / "config.toml").exists()
    approve(home.phone, before)
    frame.get_by_role("link", name="Open settled").click(timeout=90_000)
    app.logged("ready, with")
    written = (app.config / "config.toml").read_text()
    assert tomllib.loads(written)["home"] == {
        "timezone": "Europe/Berlin", "latitude": 52.5, "longitude": 13.4, "language": "en"
    }  # fmt: skip
    assert [path.name for path in (app.config / "credentials").iterdir()] == ["ana_token"]
    assert supervisor.options == {"watchdog": True, "ingress_panel": True}
    wait_for(lambda: any(seen.topic.startswith("settled/") for seen in supervisor.peer.seen))

    before = len(home.phone.notifications)
    ask_to_unlock(home, frame)
    fields = {it.get_attribute("name"): it.get_attribute("value") for it in frame.locator("#questions input").all()}
    yes = fields | {"answer": "approve"}
    assert httpx.post(f"{direct}/act", data=yes, headers=forged, trust_env=False).status_code == 401
    assert httpx.get(f"{direct}/v1/questions", headers=forged, trust_env=False).status_code == 401
    with as_user("jörg") as other:
        assert other.post("act", data=yes, headers=forged).status_code == 403
        assert home.users["jörg"] in other.get("").text
    assert home.state(DOOR) == "locked"

    supervisor.back_up(hot := tmp_path / "hot.tar")
    with as_user("ana") as she:
        assert she.post("act", data=yes).status_code == 303
    wait_for(lambda: home.state(DOOR) == "unlocked")
    assert "restored" not in app.start().log and app.stop() == 0
    supervisor.back_up(cold := tmp_path / "cold.tar")

    # The backup holds the question, open. Its yes has been used.
    home.call("lock.lock", DOOR)
    supervisor.restore(hot)
    approve(home.phone, before)
    wait_for(lambda: any("lost its latest records" in it["message"] for it in home.phone.notifications[before:]))
    assert json.loads(app.exec("settled", "questions", "--json").stdout) == []
    assert home.state(DOOR) in ("locking", "locked")

    before = len(home.phone.notifications)
    supervisor.restore(cold)
    wait_for(lambda: any("lost its latest records" in it["message"] for it in home.phone.notifications[before:]))
    assert supervisor.token not in app.log + written and "Traceback" not in app.log


def test_a_container(tmp_path, home, network, page):
    network.let_out(home.port)
    with Container(tmp_path, network=f"ns:{network.path}") as container:
        container.start(until="the set-up code is")
        page.goto(url := network.let_in(8470))
        page.get_by_label("Set-up code").fill(re.search(r"code is (\S+)", container.log)[1])
        page.get_by_role("button", name="Start").click()

        page.get_by_label("Its address").fill(home.url)
        page.get_by_label("Access token").fill(home.token)
        page.get_by_label("The broker's address").fill(f"127.0.0.1:{free_port()}")
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_role("group", name="MQTT broker").get_by_role("alert")).to_contain_text("Cannot connect")
        assert home.token not in page.content()
        page.get_by_label("The broker's address").fill("")
        page.get_by_role("button", name="Connect").click()

        page.get_by_role("radio", name="ana", exact=True).check()
        page.get_by_role("checkbox", name="jörg").check()
        before = len(home.phone.notifications)
        page.get_by_role("button", name="Continue").click()
        approve(home.phone, before)
        page.get_by_role("button", name="Open settled").click(timeout=90_000)
        container.logged("ready, with")

        before = len(home.phone.notifications)
        ask_to_unlock(home, page)
        approve(home.phone, before)
        wait_for(lambda: home.state(DOOR) == "unlocked")
        config = tomllib.loads((container.config / "config.toml").read_text())
        assert config["home"]["alerts"] == ["ana", "jörg"] and config["http"] == {"public_url": url}
        assert config["people"]["jörg"]["reach"] == {"phone": "mobile_app_tablet"}


def test_init_asks_only_what_home_assistant_cannot_say(tmp_path, home):
    config, before = tmp_path / "config.toml", len(home.phone.notifications)
    with start(config, "--home-assistant", home.url) as run:
        try:
            run.stdin.write("\n".join(["wrong", "y", "", home.token, "Ana", "", "", "n", ""]))
            run.stdin.flush()
            approve(home.phone, before)
            output, _ = run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == 0 and "the tap came back" in output, output
    assert "Latitude" not in output and "ntfy" not in output and output.count("Your name") == 1
    written = tomllib.loads(config.read_text())
    assert (written["home"]["timezone"], written["home"]["latitude"]) == ("Europe/Berlin", 52.5)
    assert list(written["people"]) == ["ana"] and written["people"]["ana"]["home_assistant_user"] == home.users["ana"]
