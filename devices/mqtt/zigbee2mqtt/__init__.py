"""Zigbee2MQTT: a bridge that answers from its cache, and calls a command done once it has sent it."""

from devices.mqtt.zigbee2mqtt.sections import Bridge, NamedDevice, networks

__all__ = ["Bridge", "NamedDevice", "networks"]
