"""Names, states and statuses as the household would say them."""

import re
from typing import NamedTuple

from daemon.core import progress
from daemon.core.records import Entry
from daemon.engine.context import Context
from daemon.engine.planning.planner import outline
from daemon.engine.wording import describe
from devices import payloads
from devices.contract import Json, Kind, State

STEPS_IN_A_SUMMARY = 2
FIELDS_SHOWN = 3
LONGEST_VALUE = 60

UNITS = dict.fromkeys(("brightness", "percentage", "percent", "position", "volume", "humidity", "battery"), "%")
UNITS |= {"temperature": "°", "color_temp": " K"}
FIELD_NAMES = {"color_temp": "Warmth", "color": "Colour", "percentage": "Speed"}
BUTTONS = {"on": "On", "off": "Off", "open": "Open", "closed": "Close", "locked": "Lock", "unlocked": "Unlock"}


class Badge(NamedTuple):
    text: str
    tone: str


BADGES = {
    "running": Badge("Under way", "busy"),
    "pending": Badge("To come", "plain"),
    "sent": Badge("Sent", "busy"),
    "held": Badge("Needs a yes", "ask"),
    "in_doubt": Badge("In doubt", "ask"),
    "partial": Badge("Partly done", "ask"),
    "done": Badge("Done", "good"),
    "unverified": Badge("Unverified", "plain"),
    "failed": Badge("Failed", "bad"),
    "expired": Badge("Expired", "bad"),
    "denied": Badge("Denied", "plain"),
    "cancelled": Badge("Cancelled", "plain"),
    "superseded": Badge("Superseded", "plain"),
    "undone": Badge("Undone", "plain"),
}


def capital(text: str) -> str:
    """Of a sentence, unless it starts with a name such as `light.porch`."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]+(\s|:|$)", text) else text


def title(name: str, kind: Kind | None = None) -> str:
    """`light.living_room` is the "Living room light"."""
    plain = re.sub(r"^[a-z_]+\.(?=\w)", "", name).replace("_", " ")
    if kind in ("light", "valve", "fan") and name.startswith(f"{kind}.") and kind not in plain and "lamp" not in plain:
        plain += f" {kind}"
    return plain[:1].upper() + plain[1:]


def state(value: State, fields: tuple[str, ...] | None = None) -> str:
    """Its word, then these fields or else the first few. The level of something that is off says nothing."""
    word = value.get("state")
    names = [name for name in (value if fields is None else fields) if name != "state" and value.get(name) is not None]
    if fields is not None and word in ("off", "closed"):
        names = []
    parts = [] if word is None else [str(word).replace("_", " ")[:LONGEST_VALUE]]
    return " · ".join(parts + [_field(name, value[name]) for name in names[:FIELDS_SHOWN]])


def _field(name: str, value: Json) -> str:
    shown = (f"{value:g}" if isinstance(value, float) else str(value))[:LONGEST_VALUE] + UNITS.get(name, "")
    speaks_for_itself = name in UNITS and name not in ("humidity", "battery")
    return shown if speaks_for_itself else f"{name.replace('_', ' ')[:LONGEST_VALUE]} {shown}"


def why(reason: str) -> str:
    who = reason.removesuffix(": a request")
    return reason if who == reason else f"{who} asked"


def typed(value: Json) -> str:
    """A parameter's value as a form would send it."""
    return ", ".join(map(typed, value)) if isinstance(value, list) else payloads.encode(value)


def run_status(entry: Entry) -> Badge:
    return BADGES[progress.run_status(entry)]


def summary(ctx: Context, entry: Entry) -> str:
    intents = progress.current(entry, 0)
    parts = [describe(ctx, it) for it in intents[:STEPS_IN_A_SUMMARY]] or list(map(outline, entry.run.steps[:1]))
    more = len(intents) - STEPS_IN_A_SUMMARY
    return "; ".join(parts) + (f"; and {more} more" if more > 0 else "")
