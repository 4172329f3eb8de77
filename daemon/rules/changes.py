"""`when = { state = ... }`."""

from daemon.config.house import is_glob, matches
from daemon.config.rules import StateTrigger
from daemon.core import kinds
from daemon.core.marks import LastValue
from daemon.engine.admit import Occasion
from daemon.engine.context import Context
from daemon.rules.firing import Firing
from devices.contract import Json, Reading, State
from devices.spelling import quoted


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

    def _take(self, reading: Reading) -> None:
        device = reading.device
        if device not in self._by_device:
            globs = [(name, trigger) for name, trigger in self._globs if matches(device, [trigger.state])]
            self._by_device[device] = self._named.get(device, []) + globs
        if not (triggers := self._by_device[device]) or reading.source == "echo":
            return
        state = self._ctx.readings.beliefs[device].state or {}
        changes = {attr: self._note(reading, state, attr) for attr in dict.fromkeys(it.attr for _, it in triggers)}
        depth, fired = self._firing.depth_after(device), {}
        for name, trigger in triggers:
            if (change := changes[trigger.attr]) and name not in fired and self._fits(device, trigger, *change):
                fired[name] = change
        for name, (previous, value) in fired.items():
            variables = {"device": device, "value": value, "previous": previous, "payload": state}
            cause = f"{device} changed to {quoted(value)}"
            found_so = not reading.momentary and self._ctx.readings.is_first_look(device)
            self._firing.fire(name, Occasion(cause=cause, variables=variables, depth=depth, unprompted=found_so))

    def _note(self, reading: Reading, state: State, attr: str) -> tuple[Json, Json] | None:
        """The old value and the new, if this reading is news."""
        is_whole = attr == "state" and attr not in state  # a sensor with no one state changes with any field
        value = state if is_whole else state.get(attr)
        if value is None or not (is_whole or attr in reading.state or reading.momentary):
            return None
        ledger, key = self._ctx.ledger, f"{reading.device}\n{attr}"
        last = ledger.marks(LastValue).get(key)
        if changed := last is None or last.value != value:
            ledger.jot(LastValue(key=key, value=value))
        is_news = reading.source == "live" and (changed or reading.momentary) and not (reading.asked and last is None)
        return (last and last.value, value) if is_news else None

    def _fits(self, device: str, trigger: StateTrigger, previous: Json, value: Json) -> bool:
        kind = self._ctx.house.devices[device].kind if trigger.attr == "state" else "sensor"

        def is_among(actual: Json, listed: tuple[Json, ...]) -> bool:
            return not listed or str(actual).lower() in (str(kinds.reported(kind, it)).lower() for it in listed)

        return is_among(value, trigger.to) and is_among(previous, trigger.came_from)
