"""What `to`, `from` and `which` ask of a value: a state in any spelling, a comparison, or a list for either."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from daemon.core import kinds
from devices.contract import Json, Kind

UNAVAILABLE, UNKNOWN = "unavailable", "unknown"
PLAYBACK = ("playing", "paused", "idle", "buffering", "standby")  # a player's `playback`; its state is on or off

_COMPARISON = re.compile(r"\s*(<=|>=|==|!=|<|>|=)\s*(-?(?:\d+(?:[.,]\d+)?|\.\d+))\s*%?\s*")
_OPERATORS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "=": operator.eq, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


@lru_cache(maxsize=1024)
def comparison(text: str) -> tuple[Callable[[float, float], bool], float] | None:
    found = _COMPARISON.fullmatch(text)
    return (_OPERATORS[found[1]], float(found[2].replace(",", "."))) if found else None


def is_comparison(wanted: Json) -> bool:
    return isinstance(wanted, str) and comparison(wanted) is not None


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def names(word: str, listed: tuple[Json, ...]) -> bool:
    return any(isinstance(it, str) and it.lower() == word for it in listed)


def field_for(kind: Kind, attr: str, listed: tuple[Json, ...]) -> str:
    is_playback = kind == "media_player" and attr == "state" and any(names(word, listed) for word in PLAYBACK)
    return "playback" if is_playback else attr


def fits(kind: Kind, value: Json, listed: tuple[Json, ...]) -> bool:
    """`kind` is "sensor" for any field but a device's state."""
    for wanted in listed:
        if isinstance(wanted, str) and (test := comparison(wanted)):
            if is_number(value) and test[0](value, test[1]):
                return True
        elif value == wanted or str(value).lower() == str(kinds.reported(kind, wanted) or wanted).lower():
            return True
    return False
