"""A Home Assistant integration: 5,000 entities, of which 200 change each second. A fifth are colour lights."""

import asyncio
import time
from itertools import count
from random import Random

ENTITIES = 5000
CHANGES_PER_S = 200
POWER = {"state_class": "measurement", "unit_of_measurement": "W", "device_class": "power"}
LIGHT = {
    "supported_color_modes": ["color_temp", "xy"],
    "supported_features": 44,
    "min_color_temp_kelvin": 2000,
    "max_color_temp_kelvin": 6535,
    "color_mode": "color_temp",
    "color_temp_kelvin": 2700,
    "hs_color": [28.4, 65.7],
    "rgb_color": [255, 167, 87],
    "xy_color": [0.52, 0.38],
}


async def async_setup(hass, _config):
    random = Random(0)

    def change(room):
        name = {"friendly_name": f"Room {room}"}
        if room % 5:
            hass.states.async_set(f"sensor.room_{room}_power", f"{random.uniform(0, 100):.2f}", POWER | name)
        else:
            hass.states.async_set(f"light.room_{room}", "on", LIGHT | name | {"brightness": random.randrange(1, 256)})

    async def keep_changing():
        began = time.monotonic()
        for changes in count():
            await asyncio.sleep(began + changes / CHANGES_PER_S - time.monotonic())
            change(random.randrange(ENTITIES))
            if changes % 50 == 0:
                hass.states.async_set("sensor.changes", str(changes))

    for room in range(ENTITIES):
        change(room)
    hass.async_create_background_task(keep_changing(), "busy house")
    return True
