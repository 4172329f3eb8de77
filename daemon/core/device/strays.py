"""Commands of ours that may still land."""

from math import ceil, floor

from msgspec.structs import replace

from daemon.core import kinds
from daemon.core.device import axes
from daemon.core.device.state import Axis, Sent, Stray, Value
from daemon.core.device.turn import Turn
from devices.contract import State

MAX_STRAYS = 32
LOOK_AGAIN_S = 60.0
MOST_LOOKS = 60


def expect(turn: Turn, stray: Stray) -> None:
    strays = turn.device.strays
    if len(strays) >= MAX_STRAYS:  # the oldest goes, unless it is the last of its kind
        spare = next((it for it in strays if sum(it.state == other.state for other in strays) > 1), strays[0])
        strays = _without(strays, spare)
    turn.device.strays = (*strays, stray)


def state_of(turn: Turn, command: State) -> State:
    """A level switches a lamp on."""
    return {"state": "on"} | command if turn.how.is_lamp else command


def welcome(turn: Turn, value: Value) -> None:
    """Its goal has stopped competing and owes nothing. What was sent stays sent."""
    turn.device.strays = tuple(
        replace(it, kind="welcome") if it.kind == "plain" and value.items() <= it.state.items() else it
        for it in turn.device.strays
    )


def oppose(turn: Turn, axis: str, word: Value) -> None:
    """There has been a later word, which hangs on those that would undo it as an end would."""
    turn.device.strays = tuple(
        it if axes.part(it.state, axis) in ({}, word) else replace(it, kind="lent") for it in turn.device.strays
    )


def fitting(turn: Turn, axis: Axis) -> list[Stray]:
    """Those that would explain what this axis now shows, the oldest first.

    To a command that is being pursued a rounded value is a contradiction. Otherwise it is that command, landing late.
    """
    reading, tolerance = turn.belief.state or {}, turn.how.tolerance
    return [
        stray
        for stray in turn.device.strays
        if (value := axes.part(stray.state, axis.name))
        and (kinds.agrees(value, reading, tolerance) or (not isinstance(axis.effort, Sent) and _rounds(value, reading)))
    ]


def _rounds(value: Value, reading: State) -> bool:
    """To a whole number, either way."""
    return all(isinstance(it, float) and reading.get(name) in (floor(it), ceil(it)) for name, it in value.items())


def account_for(turn: Turn, stray: Stray) -> None:
    """It has landed. A device may report its fields one by one, so those that do not show yet are still expected."""
    rest: State = {}
    if len(stray.state) > 1:
        reading = turn.belief.state or {}
        rest = {
            name: it for name, it in stray.state.items() if not kinds.agrees({name: it}, reading, turn.how.tolerance)
        }
    others = _without(turn.device.strays, stray)
    turn.device.strays = (replace(stray, state=rest), *others) if rest else others


def recall(turn: Turn, state: State) -> None:
    if stray := next((it for it in reversed(turn.device.strays) if it.state == state), None):
        turn.device.strays = _without(turn.device.strays, stray)


def forget_past(turn: Turn) -> None:
    for stray in turn.device.strays:
        if stray.until is not None and stray.until <= turn.now and not stray.bears_an_end:
            turn.device.strays = _without(turn.device.strays, stray)


def keep_watch(turn: Turn) -> None:
    """Of a device within reach. The watch for an end's sake closes with a reading, in case a report was lost."""
    kept = []
    for stray in turn.device.strays:
        if stray.until is None:
            stray = replace(stray, until=turn.now + turn.how.stray_s)
        if turn.has_come(stray.until):
            if not (stray.bears_an_end and turn.how.answers) or stray.looks >= (
                1 if turn.belief.online else MOST_LOOKS
            ):
                continue
            if turn.device.query is None or turn.now >= turn.device.query + LOOK_AGAIN_S:  # one look serves all
                turn.ask()
            stray = replace(stray, until=turn.now + LOOK_AGAIN_S, looks=stray.looks + 1)
            turn.has_come(stray.until)
        kept.append(stray)
    turn.device.strays = tuple(kept)


def _without(strays: tuple[Stray, ...], stray: Stray) -> tuple[Stray, ...]:
    index = strays.index(stray)
    return strays[:index] + strays[index + 1 :]
