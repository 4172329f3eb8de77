"""Finds devices and rules by what a person would type: a friendly name, a kind or a room, whatever the accents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from daemon.journal.terms import fold
from daemon.words.household import Words

ROWS_A_PAGE = 24


@dataclass(frozen=True, slots=True)
class Sheet:
    """One page of a search."""

    names: list[str]
    number: int
    last: int
    found: int


def sheet(names: list[str], page: int) -> Sheet:
    last = max(1, -(-len(names) // ROWS_A_PAGE))
    number = min(page, last)
    return Sheet(names[(number - 1) * ROWS_A_PAGE : number * ROWS_A_PAGE], number, last, len(names))


def matching(names: Iterable[str], text_of: Callable[[str], str], typed: str) -> list[str]:
    if not (words := fold(typed).split()):
        return list(names)
    return [name for name in names for text in [fold(text_of(name))] if all(word in text for word in words)]


def devices(say: Words, typed: str) -> list[str]:
    """By area, and those with none last. Within an area they stay as the config has them."""
    found = say.remembered(_directory)
    for word in fold(typed).split():
        found = {name: text for name, text in found.items() if word in text}
    return list(found)


def _directory(say: Words) -> dict[str, str]:
    known = say.ctx.house.devices
    areas = {name: fold(say.area(name)) for name in known}
    return {
        name: fold(f"{name} {say.own_name(name)} {known[name].kind} {say.kind(name)} {areas[name]}")
        for name in sorted(known, key=lambda name: (not areas[name], areas[name]))
    }


def rules(say: Words, typed: str) -> list[str]:
    known = say.ctx.house.rules
    return matching(known, lambda name: f"{name} {say.rule(name)} {known[name].description}", typed)
