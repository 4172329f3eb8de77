"""Finds devices and rules by what a person would type: a friendly name, a kind or a room, whatever the accents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from daemon.journal.terms import fold
from daemon.words.household import Words

ROWS_A_PAGE = 24

_folded = lru_cache(maxsize=20_000)(fold)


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
    return [name for name in names for text in [_folded(text_of(name))] if all(word in text for word in words)]


def devices(say: Words, typed: str) -> list[str]:
    def text_of(name: str) -> str:
        return f"{name} {say.own_name(name)} {say.ctx.house.devices[name].kind} {say.kind(name)} {say.area(name)}"

    return matching(say.ctx.house.devices, text_of, typed)


def by_area(say: Words, names: list[str]) -> list[str]:
    """Those with none come last. Within an area they stay as the config has them."""
    return sorted(names, key=lambda name: (not (area := say.area(name)), _folded(area)))


def rules(say: Words, typed: str) -> list[str]:
    known = say.ctx.house.rules
    return matching(known, lambda name: f"{name} {say.rule(name)} {known[name].description}", typed)
