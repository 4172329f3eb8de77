"""Groups. One reads as on when any member is and leaves out the unavailable, so its state proves little."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devices.home_assistant.entity import Entity

Entities = Mapping[str, "Entity"]

_TWO_SIDED = ("switch", "light", "fan", "lock", "cover", "valve")
_IS_ON = {"on": True, "open": True, "unlocked": True, "off": False, "closed": False, "locked": False}


def reached(names: Iterable[str], entities: Entities) -> Iterator[str]:
    """These names, and then the members of those that are groups, at any depth. Each comes once."""
    waiting = list(dict.fromkeys(names))
    visited = set(waiting)
    for name in waiting:
        yield name
        for member in entities[name].members if name in entities else ():
            if member not in visited:
                visited.add(member)
                waiting.append(member)


def by_member(entities: Entities) -> dict[str, list["Entity"]]:
    found: dict[str, list[Entity]] = {}
    for group in entities.values():
        for name in reached(group.members, entities):
            found.setdefault(name, []).append(group)
    return found


def members_differ(group: "Entity", entities: Entities) -> bool:
    """Whether some member is not known to be as the group says. A lamp without power is let off."""
    if (is_on := _IS_ON.get(group.state)) is None:
        return False
    members = (entities[name] for name in reached(group.members, entities) if name in entities)
    return any(
        member.kind in _TWO_SIDED and _IS_ON.get(member.state) != is_on
        for member in members
        if not member.is_group and (member.online or member.kind != "light")
    )
