"""Large payloads that a rule hardly reads, through the real daemon."""

import base64
import random
import re
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.servers import wait_for

PICTURES = 400
RULE = """
    [actions.note]
    driver = "mqtt"
    topic = "seen"
    payload = "{{ params.id }}"
    contract = "idempotent"
    params = { id = "int" }

    [devices.gate]
    driver = "mqtt"
    kind = "sensor"
    state_topic = "gate"

    [rules.camera]
    when = { mqtt = "camera" }
    if = "payload.image | length > 0"
    key = "{{ payload.image }}"
    steps = [
        { wait = "1h", until = "state('gate') == payload.when" },
        { do = "note", with.id = "{{ payload.event.id }}" },
    ]
"""


def resident_mib(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1024


def test_a_queue_of_pictures_costs_little_memory_and_is_worked_off_after_a_restart(tmp_path, broker, peer):
    image = base64.b64encode(random.Random(1).randbytes(75_000)).decode()
    peer.client.unsubscribe("#")
    peer.client.subscribe("seen")
    peer.publish("gate", "shut", retain=True)
    with Daemon(tmp_path, f'[mqtt]\nurl = "{broker.url}"\n' + RULE) as daemon:
        idle = resident_mib(daemon)
        for id in range(PICTURES):
            picture = {"when": "open", "event": {"id": id, "thumbnail": image[:20_000]}, "image": f"{id}{image}"}
            peer.publish("camera", picture, qos=1).wait_for_publish()
        wait_for(lambda: daemon.get("/v1/runs", limit=1)[0]["id"].startswith(f"{PICTURES}-"), 60)
        assert resident_mib(daemon) < idle + 20  # the pictures come to 46 MiB
        daemon.stop()
        daemon.start()
        assert resident_mib(daemon) < idle + 20
        peer.publish("gate", "open", retain=True)
        wait_for(lambda: len(peer.payloads("seen")) >= PICTURES, 60)
        assert peer.payloads("seen") == list(range(PICTURES))
