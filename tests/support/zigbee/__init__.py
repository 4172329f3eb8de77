"""The real Zigbee2MQTT, and simulated devices on its radio."""

from tests.support.zigbee.bridge import Radio, Zigbee2Mqtt, catalog

__all__ = ["Radio", "Zigbee2Mqtt", "catalog"]
