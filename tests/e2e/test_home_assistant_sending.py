"""What the real daemon sends, and to whom, judged by entities in a real Home Assistant that count their commands."""

import json
import time

import pytest

from tests.support.daemon import Daemon, toml
from tests.support.home_assistant import HomeAssistantServer
from tests.support.servers import wait_for

pytestmark = pytest.mark.xdist_group("e2e_home_assistant_sending")

CLIENT = "client-token-0123456789"
DOORS = ("garage", "hatch")
RELAYS = ("gate", "pump", "lawn", "beds", "heater", "spare")
THINGS = (*DOORS, *RELAYS, "alarm")
OVER = ("done", "unverified", "failed", "cancelled", "expired")
CONFIG = f"""
[clients.script]
token = "{CLIENT}"
allow = ["*"]

[devices."switch.gate"]
confirm = true
"""


def counted(name, service):
    """Each thing's truth is a helper of its name, and so is its count of commands."""
    return [
        {"action": "counter.increment", "entity_id": f"counter.{name}"},
        {"action": f"input_boolean.{service}", "entity_id": f"input_boolean.{name}"},
    ]


def entity(name, on, off, **keys):
    state = f"{{{{ '{on}' if is_state('input_boolean.{name}', 'on') else '{off}' }}}}"
    return {"name": name, "unique_id": name, "state": state} | keys


def door(name, **keys):
    pulse = counted(name, "toggle")
    return entity(name, "open", "closed", open_cover=pulse, close_cover=pulse, **keys)


def relay(name):
    return entity(name, "on", "off", turn_on=counted(name, "turn_on"), turn_off=counted(name, "turn_off"))


PANEL = entity(
    "alarm", "arming", "disarmed",
    code_arm_required=False, arm_away=counted("alarm", "turn_on"), disarm=counted("alarm", "turn_off"),
)  # fmt: skip
AUTO_OFF = {
    "triggers": [{"trigger": "state", "entity_id": "input_boolean.gate", "to": "on", "for": 1}],
    "actions": [{"action": "input_boolean.turn_off", "entity_id": "input_boolean.gate"}],
}
HOUSE = {
    "input_boolean": dict.fromkeys(THINGS),
    "counter": dict.fromkeys(THINGS),
    "automation": [AUTO_OFF],
    "template": [
        {"cover": [door("garage", device_class="garage"), door("hatch")]},
        {"switch": [relay(name) for name in RELAYS]},
        {"alarm_control_panel": [PANEL]},
    ],
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    yaml = "".join(f"{key}: {json.dumps(value)}\n" for key, value in HOUSE.items())
    with HomeAssistantServer(tmp_path_factory.mktemp("home_assistant"), yaml) as server:
        yield server


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, home):
    with Daemon(tmp_path_factory.mktemp("daemon"), toml("home_assistant", home.section) + CONFIG) as process:
        wait_for(lambda: reads(process, "switch.gate", "off"))
        yield process


def reads(daemon, name, state):
    device = daemon.call("GET", f"/v1/devices/{name}").json()
    return device.get("reachable") and (device["observed"] or {}).get("state") == state


def commands(home, name):
    return int(home.state(f"counter.{name}"))


def is_on(home, name):
    return home.state(f"input_boolean.{name}") == "on"


def by_hand(home, name, word):
    home.call(f"input_boolean.turn_{word}", f"input_boolean.{name}")


@pytest.mark.parametrize("name", DOORS)
def test_a_door_that_only_toggles_is_pulsed_to_close_it_and_not_when_it_is_closed(daemon, home, name):
    close = {"set": f"cover.{name}", "to": "closed"}
    daemon.until(daemon.ask(close, token=CLIENT), "done")
    assert (commands(home, name), is_on(home, name)) == (0, False)
    by_hand(home, name, "on")
    wait_for(lambda: reads(daemon, f"cover.{name}", "open"))
    for _ in range(2):
        daemon.until(daemon.ask(close, token=CLIENT), "done")
    assert (commands(home, name), is_on(home, name)) == (1, False)


def test_one_yes_is_one_pulse_of_a_relay_that_switches_itself_off(daemon, home):
    run = daemon.until(daemon.ask({"set": "switch.gate", "to": "on"}, token=CLIENT), "held")
    daemon.answer(daemon.question(), "approve").raise_for_status()
    wait_for(lambda: commands(home, "gate") and not is_on(home, "gate"))
    daemon.until(run, *OVER)
    time.sleep(3)  # past the pause after which a switch's command would be repeated
    assert (commands(home, "gate"), is_on(home, "gate")) == (1, False)


def test_an_alarm_that_is_disarmed_in_its_exit_delay_is_not_armed_again(daemon, home):
    run = daemon.ask({"set": "alarm_control_panel.alarm", "to": "armed_away"})
    wait_for(lambda: reads(daemon, "alarm_control_panel.alarm", "arming"))
    by_hand(home, "alarm", "off")
    [step] = daemon.until(run, *OVER)["steps"]
    assert (commands(home, "alarm"), is_on(home, "alarm")) == (1, False)
    assert step["status"] == "failed" and "disarmed" in step["note"]


def end_now(daemon, run):
    daemon.call("POST", f"/v1/runs/{run['id']}/cancel").raise_for_status()
    wait_for(lambda: daemon.get(f"/v1/runs/{run['id']}")["steps"][0]["end"]["status"] == "done")


def test_an_end_follows_an_entity_to_its_new_id(daemon, home):
    run = daemon.until(daemon.ask({"set": "switch.pump", "to": "on", "for": "1h"}), "done")
    home.rename("switch.pump", "switch.well")
    wait_for(lambda: reads(daemon, "switch.well", "on"))
    end_now(daemon, run)
    assert (commands(home, "pump"), is_on(home, "pump")) == (2, False)


def test_an_end_is_not_misled_by_ids_that_were_swapped_while_the_daemon_was_down(daemon, home):
    by_hand(home, "beds", "on")
    run = daemon.until(daemon.ask({"set": "switch.lawn", "to": "on", "for": "1h"}), "done")
    daemon.kill()
    home.swap("switch.lawn", "switch.beds")
    end_now(daemon.start(), run)
    assert (is_on(home, "lawn"), is_on(home, "beds"), commands(home, "beds")) == (False, True, 0)


def test_a_pause_stays_with_the_entity_and_not_with_its_id(daemon, home):
    by_hand(home, "heater", "on")
    daemon.call("POST", "/v1/pause", {"name": "switch.heater"}).raise_for_status()
    home.swap("switch.heater", "switch.spare")
    wait_for(lambda: reads(daemon, "switch.spare", "on") and reads(daemon, "switch.heater", "off"))
    refused = daemon.call("POST", "/v1/runs", {"steps": [{"set": "switch.spare", "to": "off"}]}, token=CLIENT)
    assert refused.status_code == 409 and "paused" in refused.text
    daemon.until(daemon.ask({"set": "switch.heater", "to": "on"}, token=CLIENT), "done")
    assert (commands(home, "heater"), commands(home, "spare")) == (0, 1)
