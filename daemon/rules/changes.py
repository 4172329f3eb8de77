"""`when = { state = ... }`."""

from daemon.config.house import is_glob, matches
from daemon.config.rules import StateTrigger
from daemon.core import kinds
from daemon.core.device.belief import Belief, is_witnessed
from daemon.engine.admit import AFTER_A_GAP, Occasion
from daemon.engine.context import Context
from daemon.rules.firing import Firing
from devices.contract import Json, Reading, State
from devices.spelling import quoted

FIRST_REPORT_S = 30.0
_PRESSES = ("action", "event_type")  # fields that hold the latest press, which is no state


class ChangeTriggers:
    def __init__(self, ctx: Context, firing: Firing) -> None:
        self._ctx, self._firing = ctx, firing
        triggers = [
            (name, trigger)
            for name, rule in ctx.house.rules.items()
            for trigger in rule.when
            if isinstance(trigger, StateTrigger)
        ]
        self._globs = [(name, trigger) for name, trigger in triggers if is_glob(trigger.state)]
        self._named: dict[str, list[tuple[str, StateTrigger]]] = {}
        for name, trigger in triggers:
            if not is_glob(trigger.state):
                self._named.setdefault(trigger.state, []).append((name, trigger))
        self._by_device: dict[str, list[tuple[str, StateTrigger]]] = {}
        if triggers:
            ctx.readings.on_reading.append(self._take)

    def _take(self, reading: Reading, before: Belief, known: State | None) -> None:
        device = reading.device
        if device not in self._by_device:
            globs = [(name, trigger) for name, trigger in self._globs if matches(device, [trigger.state])]
            self._by_device[device] = self._named.get(device, []) + globs
        if not (triggers := self._by_device[device]) or reading.source == "echo":
            return
        after = self._ctx.readings.beliefs[device]
        state, has_happened = after.state or {}, reading.momentary or self._has_happened(reading, before)
        is_first_word = after.is_unasked or (known == {} and after.is_evidence)
        depth, fired = self._firing.depth_after(device), {}
        for name, trigger in triggers:
            if name in fired or not (change := _change(reading, known or {}, state, trigger.attr)):
                continue
            is_found = _names_a_state(device, trigger, state) and (change[0] is not None or is_first_word)
            if (has_happened or is_found) and self._fits(device, trigger, *change):
                fired[name] = change
        found_so = None if reading.momentary or is_witnessed(before, after) else AFTER_A_GAP
        for name, (previous, value) in fired.items():
            variables = {"device": device, "value": value, "previous": previous, "payload": state}
            cause = f"{device} changed to {quoted(value)}"
            self._firing.fire(name, Occasion(cause=cause, variables=variables, depth=depth, found_so=found_so))

    def _has_happened(self, reading: Reading, before: Belief) -> bool:
        """The first report of a device that has just returned, or has just been asked, only tells how things are."""
        is_prompted = before.was_away or self._ctx.house.devices[reading.device].answers
        is_first = not before.is_evidence and before.read_at <= before.since
        is_due = self._ctx.clock.now() < min(before.expected_until, before.since + FIRST_REPORT_S)
        return reading.source == "live" and not (reading.asked or (is_prompted and is_first and is_due))

    def _fits(self, device: str, trigger: StateTrigger, previous: Json, value: Json) -> bool:
        kind = self._ctx.house.devices[device].kind if trigger.attr == "state" else "sensor"

        def is_among(actual: Json, listed: tuple[Json, ...]) -> bool:
            return not listed or str(actual).lower() in (str(kinds.reported(kind, it)).lower() for it in listed)

        return is_among(value, trigger.to) and is_among(previous, trigger.came_from)


def _change(reading: Reading, known: State, state: State, attr: str) -> tuple[Json, Json] | None:
    """The old value and the new."""
    if attr == "state" and attr not in state:  # a sensor with no one state changes with any field
        is_other = any(state.get(name) not in (None, known.get(name)) for name in reading.state)
        return (known or None, state) if is_other or reading.momentary else None
    value, previous = state.get(attr), known.get(attr)
    is_other = attr in reading.state and value != previous
    return (previous, value) if value is not None and (is_other or reading.momentary) else None


def _names_a_state(device: str, trigger: StateTrigger, state: State) -> bool:
    is_press = trigger.attr in _PRESSES or state.get(trigger.attr) in [state[it] for it in _PRESSES if it in state]
    return bool(trigger.to) and not (is_press or device.startswith("event."))
