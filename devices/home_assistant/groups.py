"""Groups. One reads as on when any member is and leaves out the unavailable, so its state proves little."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devices.home_assistant.entity import Entity

Entities = Mapping[str, "Entity"]

_TWO_SIDED = ("switch", "light", "fan", "humidifier", "lock", "cover", "valve")
_IS_ON = {"on": True, "open": True, "unlocked": True, "off": False, "closed": False, "locked": False}


def reached(
    names: Iterable[str], entities: Entities, below: Callable[["Entity"], Iterable[str]] = lambda each: each.parts
) -> Iterator[str]:
    """These names, and then their parts at any depth. Each comes once."""
    waiting = list(dict.fromkeys(names))
    visited = set(waiting)
    for name in waiting:
        yield name
        for member in below(entities[name]) if name in entities else ():
            if member not in visited:
                visited.add(member)
                waiting.append(member)


def by_part(entities: Entities) -> dict[str, list["Entity"]]:
    """Wrappers come before groups, which may have them as members."""
    found: dict[str, list[Entity]] = {}
    for whole in sorted(entities.values(), key=lambda each: each.is_group):
        for name in reached(whole.parts, entities):
            found.setdefault(name, []).append(whole)
    return found


def members_differ(group: "Entity", entities: Entities) -> bool:
    """Whether some member is not known to be as the group says. A lamp without power is let off."""
    if (is_on := _IS_ON.get(group.state)) is None:
        return False
    names = reached(group.members, entities, lambda each: each.members)
    members = (entities[name] for name in names if name in entities)
    return any(
        member.kind in _TWO_SIDED and _IS_ON.get(member.state) != is_on
        for member in members
        if not member.is_group and (member.online or member.kind != "light")
    )
