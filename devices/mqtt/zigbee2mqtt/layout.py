"""Which parts a listed device has. The first is the one that its bare name stands for."""

import re

from msgspec.structs import replace

from devices.contract import Kind
from devices.mqtt.zigbee2mqtt import loose, models
from devices.mqtt.zigbee2mqtt.controls import Exposed, control, suffixed, usual
from devices.mqtt.zigbee2mqtt.corrections import at_endpoint, corrected
from devices.mqtt.zigbee2mqtt.exposes import ALL, Expose, Listing
from devices.mqtt.zigbee2mqtt.parts import HAZARDS, RELAYS, SENSED, Part
from devices.mqtt.zigbee2mqtt.timers import LONGEST_ON_TIME_S, Countdown, OnTime, Timer

_CONTROLS: tuple[Kind, ...] = ("switch", "light", "fan", "lock", "cover", "climate")
_IS_SENSOR = re.compile(r"(sensor|detector|alarm)\b", re.IGNORECASE)
_IS_ENTRANCE = re.compile(r"access control|garage|\bgate\b|door (opener|strike|release)", re.IGNORECASE)
_RUNS_ONCE = re.compile(r"one time action|turn it off again")


def parts_of(listed: Listing) -> list[Part]:
    if (definition := listed.definition) is None or listed.disabled or listed.type == "Coordinator":
        return []
    exposed = {each.property: each for each in definition.exposes if each.property}
    senses = any(key in exposed for key in (*SENSED, "opening_state"))
    controls = _controls(definition.exposes, exposed, models.UNLISTED_ENDPOINT.get(definition.model))
    if not (controls or senses):
        controls = _with(loose.garage(exposed) or loose.relays(definition.description, exposed), hides=False)
    sirens = _with(loose.siren(definition.description, exposed), hides=False)
    alarms = loose.hazards(exposed, is_only_a_sensor=not (controls or sirens or senses))
    sensor = Part(kind="sensor", label="sensor", alarms=alarms, has_buttons="action" in exposed)

    risk = "it may open a door, gate or garage" if _IS_ENTRANCE.search(definition.description) else None
    controls = [
        replace(it, timer=_timer(it, listed, exposed), risk=it.risk or risk, piecemeal=_is_piecemeal(it, listed))
        for it in controls
    ]
    controls, sirens = ([corrected(it, definition.model, listed) for it in each] for each in (controls, sirens))

    if not controls:
        main = sirens[0] if sirens and not (alarms or senses) else sensor
    elif alarms and _IS_SENSOR.search(definition.description) and not loose.IS_VALVE.search(definition.description):
        main = sensor
    else:
        main = next((part for part in controls if part.endpoint is None or len(controls) == 1), sensor)
    return [main, *(part for part in (*controls, *sirens, *([sensor] if alarms else [])) if part is not main)]


def assumed(kind: Kind, endpoint: str | None) -> Part:
    """The usual device of a kind, for one that the bridge has not described."""
    if kind == "sensor":
        return Part(kind=kind, label=kind, alarms=dict.fromkeys(HAZARDS, True))
    part = control(kind, endpoint, {each.name: each for each in usual(kind, endpoint)})
    return replace(part, timer=_timer(part, Listing(""), {}))


def _controls(exposes: tuple[Expose, ...], exposed: Exposed, unlisted: str | None) -> list[Part]:
    parts = []
    for kind, each in ((kind, each) for kind in _CONTROLS for each in exposes if each.type == kind):
        if unlisted and not each.endpoint:
            each = at_endpoint(each, unlisted)
        # Where a thermostat's mode is listed twice, it is the settable one that counts.
        features = {it.name: it for it in sorted(each.features, key=lambda it: bool(it.sets())) if it.property}
        if kind == "climate" and not each.endpoint:
            beside = {key: exposed[key] for key in ("state", "system_mode") if key in exposed and exposed[key].sets()}
            features |= {key: it for key, it in beside.items() if it.type == "binary" or "off" in it.values}
        parts.append(control(kind, each.endpoint, features))
    return [part for part in parts if part.features]


def _timer(part: Part, listed: Listing, exposed: Exposed) -> Timer | None:
    model = listed.definition.model if listed.definition else ""
    if part.kind not in RELAYS or part.kind == "fan" or model in models.WITHOUT_TIMER:
        return None
    # Unless it can be read back or says otherwise, a `countdown` may be a lasting setting.
    countdown = exposed.get(suffixed("countdown", part.endpoint), Expose())
    if countdown.unit == "s" and (countdown.access == ALL or _RUNS_ONCE.search(countdown.description)):
        return Countdown(countdown.property, countdown.value_max or LONGEST_ON_TIME_S)
    endpoint = part.endpoint or models.UNLISTED_ENDPOINT.get(model)
    if part.features[0].asks == suffixed("state", endpoint) and listed.model_id not in models.IGNORE_ON_TIME:
        return OnTime(suffixed("on_time", endpoint), suffixed("write", endpoint))
    return None


def _is_piecemeal(part: Part, listed: Listing) -> bool:
    return part.kind == "climate" or listed.model_id in models.PIECEMEAL


def _with(parts: list[Part], **traits: bool | None) -> list[Part]:
    return [replace(part, features=tuple(replace(feature, **traits) for feature in part.features)) for part in parts]
