"""Home Assistant's states and attributes, in settled's fields and units."""

import re
import sys
from collections.abc import Callable, Mapping

from devices.contract import Json, State

# Leading zeros mark a code rather than a quantity, so "007" stays text.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})((?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)")
_WORD_LENGTH = 16


def number_or_text(state: str) -> Json:
    if number := _NUMBER.fullmatch(state):
        return float(state) if number[1] else int(state)
    return state


def _color(rgb: list[float]) -> str:
    red, green, blue = map(round, rgb)
    return f"#{red:02x}{green:02x}{blue:02x}"


def _brightness(level: float) -> int:
    return max(1, round(level / 2.55)) if level else 0  # the dimmest light is not off


_POSITION = {"current_position": ("position", round)}
_CONVERSIONS: dict[str, Mapping[str, tuple[str, Callable[[Json], Json]]]] = {
    "light": {
        "brightness": ("brightness", _brightness),
        "color_temp_kelvin": ("color_temp", round),
        "rgb_color": ("color", _color),
    },
    "cover": _POSITION,
    "valve": _POSITION,
    "media_player": {"volume_level": ("volume", lambda level: round(level * 100))},
}
# An attribute that has the name of one of our fields but another meaning, such as `color_temp` in mireds.
_SHADOWED = {domain: {"state", *(ours for ours, _ in table.values())} for domain, table in _CONVERSIONS.items()}


def fields(domain: str, attributes: State) -> State:
    """The attributes as they are, and ours beside them. One that cannot be converted is None."""
    shadowed = _SHADOWED.get(domain, ("state",))
    found = {name: _shared(value) for name, value in attributes.items() if name not in shadowed}
    for theirs, (ours, convert) in _CONVERSIONS.get(domain, {}).items():
        if theirs in attributes:
            try:
                found[ours] = convert(attributes[theirs])
            except (TypeError, ValueError):
                found[ours] = None
    return found


def _shared(value: Json) -> Json:
    """Thousands of entities repeat the same few units and classes."""
    return sys.intern(value) if type(value) is str and len(value) <= _WORD_LENGTH and value.islower() else value
