"""A door that is reached by way of a real Home Assistant's groups, scenes and scripts."""

from tests.support.daemon import Daemon, toml
from tests.support.home_assistant import HomeAssistantServer
from tests.support.model import ModelServer, calls, say
from tests.support.servers import wait_for

DOOR = "lock.front_door"
YAML = f"""
group: {{downstairs: {{entities: [light.bed_light, {DOOR}]}}}}
scene: [{{name: party, entities: {{{DOOR}: unlocked}}}}]
script: {{welcome: {{sequence: [{{action: lock.unlock, entity_id: {DOOR}}}]}}}}
"""


def test_a_group_a_scene_and_a_script_are_held_until_a_person_agrees(tmp_path):
    with HomeAssistantServer(tmp_path / "hass", YAML) as hass, ModelServer() as model:
        agent = model.table | {"allow": ["group.*", "scene.*", "script.*"]}
        with Daemon(tmp_path, toml("home_assistant", hass.section) + toml("agent", agent)) as daemon:
            wait_for(lambda: daemon.get("/v1/devices"))
            ways = calls(
                ("activate", {"device": "scene.party"}),
                ("activate", {"device": "script.welcome"}),
                ("set_state", {"device": "group.downstairs", "state": "off"}),
            )
            model.script(ways, say("Come in!"))
            turn = daemon.call("POST", "/v1/chat", {"text": "Let them in."}).json()
            assert turn["reply"].count("- waiting for a person: ") == 3, turn["reply"]
            assert hass.state(DOOR) == "locked"
            daemon.answer({"id": turn["runs"][0]}, "approve")
            wait_for(lambda: hass.state(DOOR) == "unlocked")
