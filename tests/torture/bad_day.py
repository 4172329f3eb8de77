"""The broker restarts, Home Assistant updates, and a battery goes flat: on the real process, in real time."""

import tempfile
import time
from pathlib import Path

from tests.support.daemon import toml
from tests.support.home_assistant import HomeAssistantServer
from tests.support.household import household
from tests.support.servers import wait_for

RULES = """
[rules.light]
while = "state('sensor.cellar') > 60"
steps = [{ set = "light.bed_light", to = "on" }]
[rules.fan]
while = "state('sensor.cellar') > 60"
steps = [{ set = "fan.living_room_fan", to = "on" }]
[rules.drain]
while = "state('sensor.cellar') > 65"
steps = [{ set = "valve", to = "on" }]
"""


def play():
    """Returns what the maintainer was told, and what the other adult was."""
    with (
        tempfile.TemporaryDirectory() as folder,
        HomeAssistantServer(Path(folder) / "hass") as hass,
        household(Path(folder), toml("home_assistant", hass.section) + RULES) as house,
    ):
        hass.set_state("sensor.cellar", "70")
        house.daemon.start()
        wait_for(lambda: house.valve.on)
        house.broker.stop()
        time.sleep(5)
        house.broker.start()
        time.sleep(30)
        hass.stop()
        time.sleep(75)
        hass.start()
        hass.set_state("sensor.cellar", "70")
        wait_for(lambda: house.valve.on, 60)
        hass.set_state("sensor.cellar", "unavailable")
        time.sleep(7 * 60)
        return house.ana.texts(), house.ben.texts()
