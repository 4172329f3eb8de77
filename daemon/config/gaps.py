"""The sensors whose gaps settled cannot close by itself."""

from daemon.config.house import House

ZIGBEE_FIX = "set `retain: true` for it in Zigbee2MQTT"
MQTT_FIX = "have it publish retained, or give it a `query_topic`"


def unclosed(house: House) -> list[tuple[str, str]]:
    """Each warning with its fix. Nothing here shows how a sensor publishes."""
    return [
        (
            f"{name} cannot be asked, so what it reports while settled is away may be missed",
            MQTT_FIX if house.specs.get(name, {}).get("driver") == "mqtt" else ZIGBEE_FIX,
        )
        for name, device in house.devices.items()
        if device.kind == "sensor" and device.link == "mqtt" and not device.answers and house.is_read(name)
        if house.specs.get(name, {}).get("driver", "zigbee2mqtt") in ("mqtt", "zigbee2mqtt")
    ]
