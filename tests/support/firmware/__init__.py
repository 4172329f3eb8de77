"""Stand-ins for devices on MQTT, quirks included. Each lives on a `Peer`."""

from tests.support.firmware.base import Plain, quiet
from tests.support.firmware.esphome import Esphome
from tests.support.firmware.shelly import Shelly
from tests.support.firmware.tasmota import Tasmota

__all__ = ["Esphome", "Plain", "Shelly", "Tasmota", "quiet"]
