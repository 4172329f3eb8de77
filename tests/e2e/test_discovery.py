"""settled's own entities, through the real daemon, a real Mosquitto and a real Home Assistant."""

import secrets
from types import SimpleNamespace

import pytest

from tests.support.daemon import Daemon, toml
from tests.support.firmware import Plain
from tests.support.home_assistant import HomeAssistantServer
from tests.support.peer import Peer
from tests.support.servers import free_port, mosquitto, wait_for

CLIENT = "client-token-0123456789"
RULES = """
[devices.door]
driver = "mqtt"
kind = "lock"
state_topic = "house/door"
command_topic = "house/door/set"

[rules.water]
steps = [{ set = "plug", to = "on" }]

[rules.let_in]
steps = [{ set = "door", to = "unlocked" }]

[rules.marker]
when = { mqtt = "marker" }
steps = [{ wait = "0.001s" }]
"""
WAIVED = """
[actions.feed]
driver = "mqtt"
topic = "feeder/feed"
confirm = false

[rules.by_step]
steps = [{ set = "door", to = "unlocked", confirm = false }]

[rules.by_action]
steps = [{ do = "feed" }]

[devices."side_*"]
confirm = false

[devices.side_door]
driver = "mqtt"
kind = "lock"
command_topic = "house/side/set"

[rules.by_device]
steps = [{ set = "*_door", to = "unlocked" }]

[rules.leak]
when = { mqtt = "leak" }
steps = [{ set = "plug", to = "off" }]

[rules.frost]
priority = 5
while = "state('door') == 'unlocked'"
steps = [{ set = "plug", to = "on" }]

[rules.needs_a_value]
params = { length = "duration" }
steps = [{ wait = "{{ params.length }}" }]

[rules."Grüß' dich/#"]
steps = [{ wait = "1s" }]
"""


def config(broker, plug, more=""):
    return toml("mqtt", {"url": broker.url}) + toml("devices.plug", plug.table) + RULES + more


def caught_up(daemon, peer):
    """The daemon has dealt with all that was published before."""
    before = len(runs_of(daemon, "marker"))
    peer.publish("marker", secrets.token_hex(4), qos=1)
    wait_for(lambda: len(runs_of(daemon, "marker")) > before)


def runs_of(daemon, rule):
    return [run for run in daemon.get("/v1/runs") if run["rule"] == rule]


def paused(daemon):
    return [pause["name"] for pause in daemon.get("/v1/status")["paused"]]


def announced(peer):
    last = {seen.topic: seen.payload for seen in peer.seen if seen.topic.endswith("/config")}
    return {entity["name"]: entity for entity in last.values() if entity}


@pytest.fixture
def plug(peer):
    with Plain(peer) as device:
        yield device


# On the broker


def test_no_waiver_covers_a_press_and_a_rule_that_protects_has_no_switch(tmp_path, broker, peer, plug):
    with Daemon(tmp_path, config(broker, plug, WAIVED + "[discovery]")) as daemon:
        for rule in ("by_step", "by_action", "by_device"):
            peer.publish(f"settled/rules/{rule}/run", "PRESS")
        peer.publish("settled/rules/leak/pause", "ON")
        caught_up(daemon, peer)
        assert [question["kind"] for question in daemon.get("/v1/questions")] == ["permission"] * 3
        assert not any(map(peer.payloads, ("house/door/set", "house/side/set", "feeder/feed"))) and not paused(daemon)
        offered = {verb: {name[len(verb) :] for name in announced(peer) if verb in name} for verb in ("Run ", "Pause ")}
        ordinary = {"water", "let_in", "marker", "Grüß' dich/#", "by_step", "by_action", "by_device"}
        assert offered == {"Run ": ordinary | {"leak"}, "Pause ": ordinary | {"needs_a_value"}}

        trusting = toml("discovery", {"may_waive": ["by_step", "typo"], "may_pause": "le*"})
        daemon.configure(config(broker, plug, WAIVED + trusting))
        daemon.reload()
        wait_for(lambda: "Pause leak" in announced(peer))
        peer.publish("settled/rules/by_step/run", "PRESS")
        peer.publish("settled/rules/leak/pause", "ON")
        wait_for(lambda: peer.payloads("house/door/set") and paused(daemon) == ["leak"])
        assert "there is no rule 'typo'" in daemon.log


def test_a_press_that_was_retained_or_queued_runs_nothing(tmp_path):
    # A rule on the whole tree makes the broker queue QoS 1 for us, and this setting QoS 0 too.
    eavesdrop = '[rules.all]\nwhen = { mqtt = "settled/rules/#" }\nif = "false"\nsteps = [{ wait = "1s" }]\n[discovery]'
    with (
        mosquitto(tmp_path, "allow_anonymous true\nqueue_qos0_messages true") as broker,
        Peer(broker.port) as peer,
        Plain(peer) as plug,
        Daemon(tmp_path, config(broker, plug, eavesdrop)) as daemon,
    ):
        peer.publish("settled/rules/water/run", "PRESS", qos=1, retain=True)
        wait_for(lambda: plug.on)
        daemon.kill()
        wait_for(lambda: peer.payloads("settled/status")[-1] == "offline")
        for qos in (0, 1):
            peer.publish("settled/rules/water/run", "PRESS", qos)
            peer.publish("settled/rules/water/pause", "ON", qos, retain=True).wait_for_publish()
        daemon.start()
        caught_up(daemon, peer)
        assert len(runs_of(daemon, "water")) == 1 and not paused(daemon)


def test_it_is_off_without_home_assistant_and_switching_it_off_removes_everything(tmp_path, broker, peer, plug):
    with Daemon(tmp_path, config(broker, plug)) as daemon:
        peer.publish("settled/rules/water/run", "PRESS")
        caught_up(daemon, peer)
        assert not announced(peer) and plug.ledger == []
        for enabled in (True, False):
            daemon.configure(config(broker, plug, toml("discovery", {"enabled": enabled})))
            daemon.reload()
            wait_for(lambda enabled=enabled: bool(announced(peer)) == enabled)


def test_it_is_on_by_default_with_both_sections_and_shows_a_broken_link(tmp_path, broker, peer, plug):
    absent = toml("home_assistant", {"url": f"http://127.0.0.1:{free_port()}", "token": "unused"})
    with Daemon(tmp_path, config(broker, plug, absent)):
        wait_for(lambda: "degraded" in [summary["health"] for summary in peer.payloads("settled/summary")])
        assert {"Health", "Open questions", "In doubt"} <= announced(peer).keys()


def test_state_is_published_only_when_it_changes_and_a_pause_that_runs_out_shows(tmp_path, broker, peer, plug):
    with Daemon(tmp_path, config(broker, plug, "[discovery]")) as daemon:
        for word in ("on", "off") * 5:
            daemon.until(daemon.ask({"set": "plug", "to": word}), "done")
        daemon.call("POST", "/v1/pause", {"name": "water", "for": "2s"}).raise_for_status()
        wait_for(lambda: peer.payloads("settled/paused") == [[], ["water"], []])
        assert peer.payloads("settled/summary") == [{"health": "ok", "open_questions": 0, "in_doubt": 0}]


# In Home Assistant

in_home_assistant = pytest.mark.xdist_group("e2e_discovery")
GROUP = "group: {mixed: {entities: [switch.ac, switch.settled_pause_water]}}"
FOR_A_CLIENT = f"""
[clients.assistant]
token = "{CLIENT}"
allow = ["switch.*", "button.*", "group.*", "scene.*", "flip"]

[actions.flip]
driver = "home_assistant"
service = "switch.turn_on"
params = {{ target = "str" }}
target = {{ entity_id = "{{{{ params.target }}}}" }}
contract = "idempotent"

[actions.flip_device]
driver = "home_assistant"
service = "switch.turn_on"
params = {{ device = "str" }}
target = {{ device_id = "{{{{ params.device }}}}" }}
contract = "idempotent"

[actions.stumble]
driver = "home_assistant"
service = "light.turn_on"
data = {{ entity_id = "light.bed_light" }}
confirm = false
"""


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovery")
    with (
        mosquitto(folder) as broker,
        Peer(broker.port) as peer,
        Plain(peer) as plug,
        HomeAssistantServer(folder / "home", GROUP, [broker.port]) as home,
    ):
        other = {"set_client_cert": False, "set_ca_cert": "off"}
        home.add_integration("mqtt", broker="127.0.0.1", port=broker.port, other_settings=other)
        lasting = config(broker, plug, toml("home_assistant", home.section) + FOR_A_CLIENT)
        with Daemon(folder, lasting + '[rules.old]\nsteps = [{ wait = "1s" }]') as daemon:
            house = SimpleNamespace(home=home, daemon=daemon, peer=peer, plug=plug, lasting=lasting)
            shows(home, "sensor.settled_health", "ok")
            shows(home, "switch.settled_pause_water", "off")
            shows(home, "button.settled_run_water", "unknown")
            yield house


def states(home):
    return {entity["entity_id"]: entity["state"] for entity in home.rest("GET", "states")}


def shows(home, entity, state):
    wait_for(lambda: states(home).get(entity) == state)


@in_home_assistant
def test_the_button_runs_its_rule_and_the_switch_pauses_it(house):
    home, daemon = house.home, house.daemon
    home.call("switch.turn_on", "switch.settled_pause_water")
    shows(home, "switch.settled_pause_water", "on")
    home.call("button.press", "button.settled_run_water")
    home.call("switch.turn_off", "switch.settled_pause_water")
    shows(home, "switch.settled_pause_water", "off")
    assert house.plug.ledger == [] and "Rule water was paused by its switch" in daemon.log
    home.call("button.press", "button.settled_run_water")
    [run] = wait_for(lambda: runs_of(daemon, "water"))
    daemon.until(run, "done")
    assert house.plug.ledger == ["on"] and run["cause"] == "its button in Home Assistant"


@in_home_assistant
def test_the_switch_cannot_end_a_pause_that_a_person_made(house):
    house.daemon.call("POST", "/v1/pause", {"name": "let_in"}).raise_for_status()
    shows(house.home, "switch.settled_pause_let_in", "on")
    house.home.call("switch.turn_off", "switch.settled_pause_let_in")
    wait_for(lambda: "Rule let_in was paused by ana" in house.daemon.log)
    assert paused(house.daemon) == ["let_in"]
    house.daemon.call("POST", "/v1/unpause", {"name": "let_in"}).raise_for_status()


@in_home_assistant
def test_a_risky_rule_is_held_and_nothing_on_the_broker_answers(house):
    home, daemon, peer = house.home, house.daemon, house.peer
    home.call("button.press", "button.settled_run_let_in")
    question = daemon.question()
    shows(home, "sensor.settled_open_questions", "1")
    for topic in ("rules/let_in/run", "rules/let_in/answer", f"questions/{question['id']}/answer", "summary/set"):
        peer.publish(f"settled/{topic}", "approve")
    caught_up(daemon, peer)
    assert daemon.get("/v1/questions") == [question] and not peer.payloads("house/door/set")
    daemon.answer(question, "deny")
    shows(home, "sensor.settled_open_questions", "0")


@in_home_assistant
def test_doubt_is_counted_until_a_person_settles_it(house):
    house.home.relay.lose_replies_to = "light/turn_on"
    house.daemon.ask({"do": "stumble"})
    shows(house.home, "sensor.settled_in_doubt", "1")
    house.home.relay.lose_replies_to = None
    house.daemon.answer(house.daemon.question(), "happened")
    shows(house.home, "sensor.settled_in_doubt", "0")


@in_home_assistant
def test_our_own_controls_are_no_way_round_a_clients_limits(house):
    home, daemon = house.home, house.daemon
    home.command("config/entity_registry/update", entity_id="switch.settled_pause_marker", new_entity_id="switch.tame")
    home.call("scene.create", scene_id="tamed", entities={"switch.tame": "on"})
    wait_for(lambda: any(it["name"] == "scene.tamed" for it in daemon.get("/v1/devices")))
    wait_for(lambda: any(it["name"] == "switch.tame" and it["reachable"] for it in daemon.get("/v1/devices")))
    commands = len([seen for seen in house.peer.seen if seen.topic.startswith("settled/rules/")])
    for step in (
        {"set": "switch.settled_pause_water", "to": "on"},
        {"set": "switch.tame", "to": "on"},
        {"set": "group.mixed", "to": "on"},
        {"do": "button.settled_run_water"},
        {"do": "scene.tamed"},
        *({"do": "flip", "with": {"target": it}} for it in ("switch.ac, SWITCH.Tame", "group.mixed", "all")),
    ):
        response = daemon.call("POST", "/v1/runs", {"steps": [step]}, token=CLIENT)
        assert response.status_code == 422, step
        assert "own controls" in response.text or "only be read" in response.text
    everything = daemon.ask({"set": "switch.*", "to": "on"}, token=CLIENT)
    assert not any("settled" in step["text"] or "tame" in step["text"] for step in everything["steps"])
    device = home.command("config/entity_registry/get", entity_id="switch.tame")["device_id"]
    daemon.until(daemon.ask({"do": "flip_device", "with": {"device": device}}), "unverified")
    shows(home, "switch.ac", "on")
    caught_up(daemon, house.peer)
    assert len([seen for seen in house.peer.seen if seen.topic.startswith("settled/rules/")]) == commands


@in_home_assistant
def test_all_is_unavailable_while_we_are_down_and_a_rule_that_left_meanwhile_is_removed(house):
    home, daemon = house.home, house.daemon
    daemon.kill()
    shows(home, "sensor.settled_health", "unavailable")
    assert {"button.settled_run_old", "switch.settled_pause_old"} <= states(home).keys()
    daemon.configure(house.lasting)
    daemon.start()
    wait_for(lambda: not any(entity.endswith("_old") for entity in states(home)))
    shows(home, "switch.settled_pause_water", "off")
