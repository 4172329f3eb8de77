"""A device as a row: what to say about it, and which controls it gets."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from daemon.app import App
from daemon.core import kinds
from daemon.core.records import Caller, Goal
from daemon.views.house import DeviceView, device_view
from daemon.web.page import words

DEGREES_A_TAP = 0.5
MOST_DEGREES = 1000  # a device may report any number, even one too large for a float
_AT_REST = (None, "off", "closed", "locked", "standby", "idle", "disarmed")

FILTERS: dict[str, Callable[[App, str], object]] = {
    "claimed": lambda app, name: _is_claimed(app, name),
    "away": lambda app, name: not app.ctx.readings.within_reach(app.ctx.house.devices[name]),
    "paused": lambda app, name: app.ctx.paused_until(name),
}


class Button(NamedTuple):
    text: str
    to: str
    is_current: bool = False


class Row(Struct):
    view: DeviceView
    title: str
    observed: str
    wanted: str | None
    awaits: str | None  # a state that has been asked for, and needs a yes
    differs: bool  # the device is not, or not yet, as it is wanted
    is_active: bool
    is_assumed: bool
    buttons: list[Button]
    choices: list[str]
    levels: list[str]


def row(app: App, person: Caller, name: str) -> Row:
    view = device_view(app, person, name)
    traits, seen = kinds.KINDS[view.kind], view.observed or {}
    choices = list(dict.fromkeys(traits.words.values()))
    # A lamp that is off may not mention its brightness, but a garage that gives no position has none.
    usual = () if view.kind in ("cover", "valve") else traits.fields[:1]
    return Row(
        view=view,
        title=words.title(name, view.kind),
        observed=words.state(seen, None if view.kind == "sensor" else traits.fields),
        wanted=words.state(view.wanted) if view.wanted else None,
        awaits=next((words.state(goal.state) for goal in _held(app) if goal.device == name), None),
        differs=bool(view.wanted and not kinds.agrees(view.wanted, seen, app.ctx.house.policy(name).tolerance)),
        is_active=view.reachable and view.kind != "sensor" and seen.get("state") not in _AT_REST,
        is_assumed=app.ctx.house.devices[name].optimistic,
        buttons=_buttons(view, choices),
        choices=choices,
        levels=[field for field in traits.fields if field in seen or field in usual],
    )


def _is_claimed(app: App, name: str) -> bool:
    machine = app.devices.machines.states.get(app.devices.machines.keys.get(name, ""))
    is_wanted = machine is not None and (machine.owes or any(axis.claims for axis in machine.axes))
    return is_wanted or any(goal.device == name for goal in _held(app))


def _held(app: App) -> list[Goal]:
    asked = (app.ctx.ledger.live(*place) for place in app.questions.open)
    return [goal for goal in asked if isinstance(goal, Goal) and goal.status == "held"]


def _buttons(view: DeviceView, choices: list[str]) -> list[Button]:
    """Each names a state. None toggles or adds, so pressing one twice does no more than once."""
    seen = view.observed or {}
    if choices and all(word in words.BUTTONS for word in choices):
        return [Button(words.BUTTONS[word], word, view.reachable and seen.get("state") == word) for word in choices]
    now = seen.get("temperature")
    if "temperature" in kinds.KINDS[view.kind].fields and isinstance(now, int | float) and abs(now) < MOST_DEGREES:
        return [Button(f"{to:g}°", f"{to:g}") for to in (now - DEGREES_A_TAP, now + DEGREES_A_TAP)]
    return []
