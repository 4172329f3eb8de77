"""Whether an entity or a service call reaches a lock, a door or an alarm. In doubt, it may."""

from collections.abc import Iterator

from devices.contract import Refused, State
from devices.home_assistant.groups import Entities, reached

_GUARDED = {"lock": "a lock", "alarm_control_panel": "an alarm"}
_ENTRANCES = {"door": "a door", "garage": "a garage door", "gate": "a gate"}
_OPAQUE = {"automation", "button", "input_button", "scene", "script"}
_SELECTORS = ("area_id", "device_id", "floor_id", "label_id")

# The services of these domains act only on the domain's own entities, or on none.
_CONFINED = frozenset({
    "calendar", "camera", "climate", "counter", "date", "datetime", "fan", "humidifier", "input_boolean",
    "input_datetime", "input_number", "input_select", "input_text", "lawn_mower", "light", "logbook",
    "media_player", "notify", "number", "persistent_notification", "select", "shopping_list", "siren",
    "switch", "system_log", "text", "time", "timer", "todo", "tts", "vacuum", "valve", "water_heater",
    "weather",
})  # fmt: skip
# These reach whatever they are aimed at.
_AIMED = ("cover.", "homeassistant.turn_on", "homeassistant.turn_off", "homeassistant.toggle")


def of_entity(name: str, entities: Entities) -> str | None:
    """Why changing this entity needs a person, following groups through to their members."""
    for current in reached([name], entities):
        entity = entities.get(current)
        try:
            described = entity.traits if entity else None
        except Refused:
            described = None
        domain = current.partition(".")[0]
        what = _GUARDED.get(domain)
        if domain in _OPAQUE:
            what = "able to do anything, for all that settled can see"
        elif domain == "cover" and described and described.device_class:
            what = _ENTRANCES.get(described.device_class)
        elif domain in ("cover", "group") and not (entity and entity.seen and described):
            what = "not known well enough to rule out a lock or door"
        if what:
            return f"{name} is {what}" if current == name else f"{name} includes {current}, which is {what}"
    return None


def of_call(service: str, data: State, entities: Entities | None) -> str | None:
    """Why this call needs a person. `entities` is None before the first snapshot."""
    domain, names = service.partition(".")[0], list(targets(data))
    if domain in _GUARDED:
        return f"{service} operates {_GUARDED[domain]}"
    if service.startswith(_AIMED):
        if is_broad(data) or not names:
            return f"{service} is not aimed at named entities, so it may reach a lock, door or alarm"
    elif domain not in _CONFINED:
        return f"settled cannot see what {service} does, so it may reach a lock, door or alarm"
    if entities is None:
        return "Home Assistant has not said yet what its entities are" if names else None
    return next(filter(None, (of_entity(name, entities) for name in names)), None)


def own_control(service: str, data: State, entities: Entities) -> str | None:
    """Why this call must not be made: through its own buttons and switches, settled would run or pause a rule."""
    names = list(reached(targets(data), entities))
    if "all" in _entity_words(data):
        names += [name for name in entities if service.partition(".")[0] == entities[name].domain]
    if own := next((name for name in names if name in entities and entities[name].is_own), None):
        return f"it reaches {own}, which is one of settled's own controls; run or pause the rule directly"
    return None


def targets(data: State) -> Iterator[str]:
    """The entities that a call names, read as leniently as Home Assistant reads them."""
    return (name for name in _entity_words(data) if name not in ("all", "none"))


def is_broad(data: State) -> bool:
    return any(key in data for key in _SELECTORS) or "all" in _entity_words(data)


def acts_in_parts(service: str, data: State, entities: Entities) -> bool:
    """Whether the call can be refused halfway, with some of its effects already made."""
    names = list(targets(data))
    several = len(names) > 1 or any(entities[name].is_group for name in names)
    return several or is_broad(data) or service.partition(".")[0] in ("automation", "scene", "script")


def _entity_words(data: State) -> list[str]:
    given = data.get("entity_id", ())
    words = given if isinstance(given, list | tuple) else str(given).split(",")
    return [str(word).strip().lower() for word in words]
