"""Where a Zigbee device keeps settled's fields, and in which words and units."""

from typing import Literal

from msgspec import Struct

from devices.contract import Json, Kind, Refused
from devices.mqtt import colors
from devices.mqtt.fields import Field, as_number
from devices.spelling import quoted

_LOCK_STATES = {"locked": "locked", "unlocked": "unlocked", "not_fully_locked": "jammed"}
_ALARMS = ("water_leak", "smoke", "gas", "carbon_monoxide", "occupancy", "presence", "vibration")


class Feature(Struct, frozen=True):
    """One of our fields. `sets`, `asks` and `reports` are the bridge's property names."""

    name: str
    reports: tuple[str, ...]  # the first that a payload has is read
    sets: str | None
    asks: str | None
    words: tuple[tuple[str, Json], ...] = ()  # ours, and the device's
    scale: Field | None = None
    bounds: tuple[float, float] | None = None  # in our units
    color_space: Literal["xy", "hs"] | None = None
    echoed: bool = True

    def read(self, payload: dict[str, Json]) -> Json:
        """Our value, or None if the payload has none."""
        key = next((key for key in self.reports if payload.get(key) is not None), None)
        if key is None:
            return None
        value = payload[key]
        if self.color_space:
            return colors.from_object(value)
        if self.scale:
            return self.scale.read(payload)
        if not self.words:
            return as_number(value)
        if key.startswith("position"):
            return "open" if as_number(value) > 0 else "closed"
        if key.startswith("lock_state"):
            return _LOCK_STATES.get(str(value), value)
        return next((ours for ours, theirs in self.words if theirs == value), value)

    def echo_of(self, command: dict[str, Json], cache: dict[str, Json]) -> dict[str, Json]:
        """What an optimistic bridge may publish for this field on hearing the command."""
        if not self.echoed or self.sets is None or self.sets not in command:
            return {}
        value, truest = command[self.sets], self.reports[0]
        if not (self.words and truest.startswith("position")):
            return {self.sets: value}
        # A cover's word is read only for want of a position. Only those that can be asked echo it as one.
        word = {self.sets: value} if cache.get(truest) is None else {}
        return word | ({truest: 100 if str(value).upper() == "OPEN" else 0} if self.asks else {})

    def write(self, body: dict[str, Json], value: Json) -> None:
        assert self.sets is not None
        if self.bounds and not self.bounds[0] <= value <= self.bounds[1]:
            raise Refused(f"its {self.name} goes from {self.bounds[0]:g} to {self.bounds[1]:g}, not {value:g}")
        if self.scale:
            self.scale.write(body, value)
        elif self.color_space:
            body[self.sets] = colors.to_xy(value) if self.color_space == "xy" else colors.to_hs(value)
        elif not self.words:
            body[self.sets] = value
        elif value in (words := dict(self.words)):
            body[self.sets] = words[value]
        else:
            raise Refused(f"its {self.name} is one of {', '.join(words)}, not {quoted(value)}")


class Timer(Struct, frozen=True):
    key: str
    longest_s: float
    outlasts_on: bool  # a later plain ON leaves it running


class Part(Struct, frozen=True):
    """One thing that can be set, such as one gang of a wall switch, or a device's sensors."""

    kind: Kind
    endpoint: str | None = None
    features: tuple[Feature, ...] = ()
    timer: Timer | None = None
    has_buttons: bool = False

    @property
    def label(self) -> str:
        """What tells it from the other parts of its device."""
        return self.endpoint or self.kind

    def suffixed(self, key: str) -> str:
        return f"{key}_{self.endpoint}" if self.endpoint else key


def sensor_state(fields: dict[str, Json]) -> tuple[str | None, str | None]:
    """The property that stands for a sensor as a whole, and its value as a `state`."""
    if isinstance(fields.get("contact"), bool):
        return "contact", "closed" if fields["contact"] else "open"
    for key in _ALARMS:
        if isinstance(fields.get(key), bool):
            return key, "on" if fields[key] else "off"
    return None, None
