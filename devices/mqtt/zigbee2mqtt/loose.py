"""Valves, garage openers, sirens and alarms. The bridge has no kind for these, only loose properties."""

import re

from msgspec.structs import replace

from devices.contract import Json, Kind
from devices.mqtt.zigbee2mqtt.controls import Exposed, number, travel, two_way, word
from devices.mqtt.zigbee2mqtt.exposes import Expose
from devices.mqtt.zigbee2mqtt.features import Word
from devices.mqtt.zigbee2mqtt.parts import Part
from devices.mqtt.zigbee2mqtt.timers import LONGEST_WARNING_S, Duration

IS_VALVE = re.compile(r"valve|watering|irrigation", re.IGNORECASE)
_IS_SIREN = re.compile(r"siren|alarm", re.IGNORECASE)
_RELAY = re.compile(r"state(?:_(l?\d+))?|valve_(\d+)|(?:gas_)?valve_state")
_HAZARD = re.compile(r"(water_(leak|leakage|condition)|smoke|gas|carbon_monoxide|co)(_alarm(_\d)?|(_sensor)?_state)?")
_ANY_ALARM = re.compile(r"alarm(_\d|_status)?")
_ALARMING = ("alarm", "water_leakage_yes")
_SOUNDING, _SILENT = ("alarm_sound_light", "ring", "burglar"), ("normal", "stop")
_WARNINGS = {
    "on": {"warning": {"mode": "emergency", "level": "very_high", "strobe": True, "duration": LONGEST_WARNING_S}},
    "off": {"warning": {"mode": "stop", "level": "low", "strobe": False, "duration": 0}},
}


def relays(description: str, exposed: Exposed) -> list[Part]:
    kind: Kind = "valve" if IS_VALVE.search(description) else "switch"
    parts = []
    for each in exposed.values():
        if not (each.sets() and (found := _RELAY.fullmatch(each.property))):
            continue
        endpoint = found[1] or found[2]
        part = Part(kind=kind, label=endpoint or kind, endpoint=endpoint)
        if each.type == "binary":
            parts.append(replace(part, features=(two_way(kind, each),)))
        elif {"open", "close"} <= set(each.values):
            state = word(each, {"open": "open", "closed": "close"})
            parts.append(replace(part, kind="cover", label=endpoint or "cover", features=(state,)))
        elif each.unit == "%" and kind == "valve":
            state = travel(word(each, {"open": 100, "closed": 0}), each)
            parts.append(replace(part, features=(state, number("position", each))))
    if "thermostat" in description and (wire := exposed.get("pilot_wire_mode")):
        parts.append(Part(kind="climate", label="climate", features=(word(wire, {"heat": "comfort", "off": "off"}),)))
    return parts


def garage(exposed: Exposed) -> list[Part]:
    """True opens and false closes, though some pulse on either. Only the contact says where the door is."""
    contact, trigger = exposed.get("garage_door_contact"), exposed.get("trigger") or exposed.get("state")
    if not (contact and trigger):
        return []
    state = _shown_by(word(trigger, {"open": True, "closed": False}), word(contact, {"open": False, "closed": True}))
    return [Part(kind="cover", label="cover", features=(state,), risk="it opens a garage")]


def siren(description: str, exposed: Exposed) -> list[Part]:
    switch = next((exposed[key] for key in ("alarm", "alarm_state", "siren_on") if key in exposed), Expose())
    part = Part(kind="switch", label="siren")
    if "warning" in exposed and not (switch.sets() and switch.reports()):
        state = Word(name="state", reports=(), sets=("warning",), asks=None, commands=_WARNINGS, signs={})
        state = _shown_by(state, two_way("switch", switch)) if switch.reports() else state
        return [replace(part, features=(state,), timer=Duration("warning"))]
    if "trigger_alarm" in exposed and "stop_alarm" in exposed:
        commands = {"on": {"trigger_alarm": "trigger"}, "off": {"stop_alarm": "stop"}}
        state = Word(
            name="state", reports=(), sets=("trigger_alarm", "stop_alarm"), asks=None, commands=commands, signs={}
        )
    elif not switch.sets():
        return []
    elif switch.type == "binary" and _IS_SIREN.search(description):
        state = two_way("switch", switch)
    elif (on := _among(switch, _SOUNDING)) and (off := _among(switch, _SILENT)):
        state = word(switch, {"on": on, "off": off})
    else:
        return []
    return [replace(part, features=(state,))]


def hazards(exposed: Exposed, is_only_a_sensor: bool) -> dict[str, Json]:
    """Each property that tells of a leak, smoke or gas, with its value then. On a plain sensor, so does `alarm`."""
    telling = {
        key: each.value_on if each.type == "binary" else _among(each, _ALARMING)
        for key, each in exposed.items()
        if not each.sets()
    }
    return {
        key: value
        for key, value in telling.items()
        if value is not None and (_HAZARD.fullmatch(key) or (is_only_a_sensor and _ANY_ALARM.fullmatch(key)))
    }


def _shown_by(state: Word, sensor: Word) -> Word:
    return replace(state, reports=sensor.reports, asks=sensor.asks, signs=sensor.signs)


def _among(expose: Expose, values: tuple[str, ...]) -> str | None:
    return next((value for value in values if value in expose.values), None)
