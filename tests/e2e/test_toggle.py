"""A garage that only toggles, with the real daemon on real Mosquitto. The opener counts its own presses."""

from contextlib import suppress

import httpx

from tests.support.daemon import Daemon, toml
from tests.support.servers import wait_for

CONFIG = """
[devices.opener]
driver = "mqtt"
state_topic = "garage/relay"
command_topic = "garage/relay/set"

[devices.garage_contact]
driver = "mqtt"
kind = "sensor"
state_topic = "garage/contact"

[devices.garage]
driver = "toggle"
kind = "cover"
class = "garage"
press = "opener"
open = "state('garage_contact') == 'on'"
travel = "1s"
"""


class Opener:
    """Its relay has no timer. The daemon is killed as the first press arrives."""

    def __init__(self, peer, kill):
        self._peer, self._kill, self.relay, self.presses = peer, kill, "OFF", 0
        peer.on("garage/relay/set", self._switched)
        self._report()

    def _switched(self, topic, command):
        if (self.relay, command["state"]) == ("OFF", "ON"):
            if not self.presses:
                self._kill()
            self.presses += 1
        self.relay = command["state"]
        self._report()

    def _report(self):
        self._peer.publish("garage/relay", {"state": self.relay}, retain=True)
        self._peer.publish("garage/contact", "on" if self.presses % 2 else "off", retain=True)


def test_a_timed_open_is_two_presses_although_the_daemon_is_killed_in_the_first(tmp_path, broker, peer):
    daemon = Daemon(tmp_path, toml("mqtt", {"url": broker.url}) + CONFIG)
    door = Opener(peer, daemon.kill)
    with daemon:
        daemon.until(daemon.ask({"set": "garage", "to": "closed"}), "done")
        run = daemon.until(daemon.ask({"set": "garage", "to": "open", "for": "2s"}), "held")
        with suppress(httpx.TransportError):  # the kill may come before the reply
            daemon.answer(daemon.question(), "approve")
        wait_for(lambda: door.relay == "ON")
        daemon.start()
        wait_for(lambda: daemon.get(f"/v1/runs/{run['id']}")["steps"][0]["end"]["status"] == "done")
        wait_for(lambda: door.relay == "OFF")
        assert door.presses == 2
