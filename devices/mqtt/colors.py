"""Between "#rrggbb" and the ways in which lights describe a colour. Brightness is a field of its own."""

import colorsys
from collections.abc import Iterable

from devices.contract import Json
from devices.mqtt.fields import as_number

Matrix = tuple[tuple[float, float, float], ...]

# sRGB with the D65 white point
_TO_XYZ = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))
_FROM_XYZ = ((3.2406, -1.5372, -0.4986), (-0.9689, 1.8758, 0.0415), (0.0557, -0.2040, 1.0570))


def to_rgb(color: str) -> dict[str, int]:
    return dict(zip("rgb", bytes.fromhex(color[1:]), strict=True))


def to_hs(color: str) -> dict[str, int]:
    hue, saturation, _ = colorsys.rgb_to_hsv(*_shares(color))
    return {"hue": round(hue * 360), "saturation": round(saturation * 100)}


def to_xy(color: str) -> dict[str, float]:
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in _shares(color)]
    x, y, z = _times(_TO_XYZ, linear if any(linear) else [1, 1, 1])
    return {"x": round(x / (x + y + z), 4), "y": round(y / (x + y + z), 4)}


def from_object(value: Json) -> str | None:
    """The colour in an object that has x and y, hue and saturation, or r, g and b."""
    match value:
        case {"x": x, "y": y}:
            x, y = as_number(x), as_number(y)
            linear = [max(c, 0) for c in _times(_FROM_XYZ, [x, y, 1 - x - y])]
            shares = [c / (max(linear) or 1) for c in linear]
            return _hex(c * 12.92 if c <= 0.0031308 else 1.055 * c ** (1 / 2.4) - 0.055 for c in shares)
        case {"hue": hue, "saturation": saturation}:
            return _hex(colorsys.hsv_to_rgb(as_number(hue) % 360 / 360, as_number(saturation) / 100, 1))
        case {"r": red, "g": green, "b": blue}:
            return _hex(as_number(channel) / 255 for channel in (red, green, blue))
    return None


def _shares(color: str) -> list[float]:
    return [channel / 255 for channel in to_rgb(color).values()]


def _times(matrix: Matrix, vector: list[float]) -> list[float]:
    return [sum(a * b for a, b in zip(row, vector, strict=True)) for row in matrix]


def _hex(shares: Iterable[float]) -> str:
    return "#" + bytes(round(min(max(share, 0), 1) * 255) for share in shares).hex()
