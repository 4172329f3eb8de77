"""What the open work of a format 1 journal becomes in format 2.

Records are plain JSON here, as they were stored: a field that had its default is missing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Stored = dict[str, Any]
MarkKey = tuple[str, str]  # its kind and its key


class OpenRun(NamedTuple):
    run: Stored
    intents: list[Stored]  # by index
    questions: list[Stored]


class Changes(NamedTuple):
    """Whole records. An intent or a mark may be new, and a mark of None is erased."""

    runs: list[Stored]
    intents: list[Stored]
    marks: dict[MarkKey, Stored | None]


def upgraded(runs: Sequence[OpenRun], marks: Mapping[MarkKey, Stored]) -> Changes:
    return Changes([], [], {})
