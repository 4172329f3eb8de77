"""`bridge/devices`: what each device says it can do, turned into parts."""

import math
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from devices.contract import Json, Kind, Refused
from devices.mqtt.fields import COMMAND_WORDS, Field
from devices.mqtt.topics import check_topic
from devices.mqtt.zigbee2mqtt.features import Feature, Part, Timer

T = TypeVar("T")

MAX_BRIDGE_BYTES = 32 * 1024 * 1024
LONGEST_ON_TIME_S = 6553  # 16 bits of tenths of a second
RELAYS: tuple[Kind, ...] = ("switch", "light", "fan", "valve")

_SETTABLE, _QUERYABLE, _ALL = 2, 4, 7
_CONTROLS: tuple[Kind, ...] = ("switch", "light", "fan", "lock", "cover", "climate")
_ASSUMED = {
    "light": ["state", "brightness", "color_temp", "color_xy"],
    "lock": ["state", "lock_state"],
    "cover": ["state", "position"],
    "climate": ["system_mode", "occupied_heating_setpoint"],
    "sensor": [],
}
_NUMBERS = {
    "brightness": "brightness",
    "speed": "percentage",
    "color_temp": "color_temp",
    "position": "position",
    "current_heating_setpoint": "temperature",
    "occupied_heating_setpoint": "temperature",
}
_COLOR_SPACES: dict[str, Literal["xy", "hs"]] = {"color_hs": "hs", "color_xy": "xy"}


class Expose(Struct, frozen=True):
    type: str = ""
    name: str = ""
    property: str = ""
    endpoint: str | None = None
    access: int = 0
    unit: str | None = None
    value_on: str | bool | int | None = None
    value_off: str | bool | int | None = None
    value_min: float | None = None
    value_max: float | None = None
    values: tuple[str | bool | int | float | None, ...] = ()
    features: tuple["Expose", ...] = ()


class _Definition(Struct):
    exposes: tuple[Expose, ...] = ()


class Listing(Struct):
    """One entry of `bridge/devices`."""

    friendly_name: str
    ieee_address: str = ""
    type: str = ""
    disabled: bool = False
    definition: _Definition | None = None

    def parts(self) -> list[Part]:
        if self.definition is None or self.disabled or self.type == "Coordinator":
            return []
        exposes = self.definition.exposes
        found = [_part(kind, each, exposes) for kind in _CONTROLS for each in exposes if each.type == kind]
        parts = [part for part in found if part.features]
        has_main = len(parts) == 1 or any(part.endpoint is None for part in parts)
        has_buttons = any(each.name == "action" for each in exposes)
        return parts if has_main else [Part("sensor", has_buttons=has_buttons), *parts]


def decode(payload: bytes | msgspec.Raw, shape: type[T]) -> T:
    if len(payload) > MAX_BRIDGE_BYTES:
        raise Refused(f"it has {len(payload)} bytes; the limit is {MAX_BRIDGE_BYTES // 2**20} MiB")
    try:
        return msgspec.json.decode(payload, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(f"it is not what Zigbee2MQTT publishes there: {error}") from None


def listing(entry: msgspec.Raw) -> Listing:
    found = decode(entry, Listing)
    check_topic(found.friendly_name)
    return found


def assumed(kind: Kind, endpoint: str | None) -> Part:
    """The usual device of a kind, for one that the bridge has not described."""
    key = Part(kind, endpoint).suffixed
    modes = ("off", "heat", "cool", "auto")
    features = tuple(
        Expose(name=name, property=key(name.removesuffix("_xy")), access=_ALL, values=modes)
        for name in _ASSUMED.get(kind, ["state"])
    )
    return _part(kind, Expose(endpoint=endpoint, features=features), ())


def as_kind(part: Part, kind: Kind) -> Part | None:
    """The part under the kind that the config gives it. A lock or a cover cannot pass for a switch."""
    if kind == part.kind:
        return part
    if kind not in RELAYS or part.kind not in RELAYS:
        return None
    state, *others = part.features
    words = tuple(zip(COMMAND_WORDS[kind], (theirs for _, theirs in state.words), strict=True))
    features = (msgspec.structs.replace(state, words=words), *others)
    return msgspec.structs.replace(part, kind=kind, features=features)


def _part(kind: Kind, control: Expose, siblings: tuple[Expose, ...]) -> Part:
    exposed = {each.name: each for each in control.features if each.property}
    part = Part(kind, control.endpoint)
    state = _mode(exposed) if kind == "climate" else _state(kind, exposed)
    if state is None and kind not in ("climate", "cover"):
        return part
    features = {"state": state} if state else {}
    features |= {ours: _number(ours, exposed[name]) for name, ours in _NUMBERS.items() if name in exposed}
    for name, space in _COLOR_SPACES.items():
        if color := exposed.get(name):
            asks = _asks(exposed.get("color_temp", color))  # one read brings both
            features["color"] = Feature("color", (color.property,), _sets(color), asks, color_space=space)
    timer = _timer(part, siblings) if kind in ("switch", "light", "valve") and state and state.asks else None
    return Part(kind, control.endpoint, tuple(features.values()), timer)


def _state(kind: Kind, exposed: dict[str, Expose]) -> Feature | None:
    state = exposed.get("state")
    # Settings such as child_lock and window_detection are also exposed as locks and switches.
    if state is None or not state.property.startswith(("state", "fan_state")):
        return None
    words: dict[str, Json] = COMMAND_WORDS[kind]
    if state.value_on is not None and kind != "cover":
        words = dict(zip(words, (state.value_on, state.value_off), strict=True))
    # A lock's `state` calls a half-thrown bolt unlocked, and a cover's cannot be asked for.
    truer = exposed.get("position" if kind == "cover" else "lock_state")
    reports = (truer.property, state.property) if truer else (state.property,)
    asks = _asks(truer if truer and kind == "cover" else state)
    return Feature("state", reports, _sets(state), asks, tuple(words.items()), echoed=kind != "lock")


def _mode(exposed: dict[str, Expose]) -> Feature | None:
    if (mode := exposed.get("system_mode")) is None:
        return None
    words = tuple((str(value).lower(), value) for value in mode.values)
    return Feature("state", (mode.property,), _sets(mode), _asks(mode), words)


def _number(name: str, expose: Expose) -> Feature:
    low, high, scale = expose.value_min, expose.value_max, None
    bounds = None if low is None or high is None else (low, high)
    if name in ("brightness", "percentage"):
        scale, bounds = Field(key=expose.property, max=high if high and high > 1 else 254), None
    elif name == "color_temp":
        scale, bounds = Field(key=expose.property, unit="mired"), None
        if low and high and min(low, high) >= 1:  # whatever rounds to a mired in the range
            bounds = (math.ceil(1e6 / (high + 0.5)), math.floor(1e6 / (low - 0.5)))
    return Feature(name, (expose.property,), _sets(expose), _asks(expose), scale=scale, bounds=bounds)


def _timer(part: Part, siblings: tuple[Expose, ...]) -> Timer:
    for each in siblings:
        # Where it cannot be read back or counts minutes, `countdown` may be a lasting setting.
        if (each.property, each.unit, each.access) == (part.suffixed("countdown"), "s", _ALL):
            return Timer(each.property, each.value_max or LONGEST_ON_TIME_S, outlasts_on=False)
    return Timer(part.suffixed("on_time"), LONGEST_ON_TIME_S, outlasts_on=True)


def _sets(expose: Expose) -> str | None:
    return expose.property if expose.access & _SETTABLE else None


def _asks(expose: Expose) -> str | None:
    return expose.property if expose.access & _QUERYABLE else None
