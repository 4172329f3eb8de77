"""The steps of a run as they are journalled. In a rule's steps, any text may still be a template."""

from typing import Literal

from msgspec import Struct

from devices.contract import Json


class Confirm(Struct, frozen=True, omit_defaults=True):
    needed: bool = True
    expires: float | None = None
    by: tuple[str, ...] = ()


class _Step(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=str.lower, tag_field="step"):
    condition: str | None = None
    name: str | None = None  # of its result, for later steps
    confirm: Confirm | None = None
    optional: bool = False
    undoes: str | None = None  # an intent's id


class Set(_Step, frozen=True):
    devices: tuple[str, ...]
    to: Json
    lasts: str | None = None
    until: str | None = None
    steady_for: str | None = None  # how long its `until` has to hold
    then: Json = None
    finish: bool = False


class Do(_Step, frozen=True):
    action: str
    params: dict[str, Json] = {}
    until: str | None = None  # a read is repeated until its result satisfies this
    longest: str | None = None
    every: float | None = None
    copy: str | None = None  # the reference of the extra copy that it undoes


class AddEvent(_Step, frozen=True):
    summary: str
    calendar: str
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    description: str = ""
    location: str = ""
    replaces: str | None = None


class RemoveEvent(_Step, frozen=True):
    calendar: str


class Delay(_Step, frozen=True):
    longest: str | None = None
    until: str | None = None
    steady_for: str | None = None


class Notify(_Step, frozen=True):
    people: tuple[str, ...]
    text: str
    choices: tuple[str, ...] = ()
    remind: float | None = None
    expires: float | None = None
    until: str | None = None
    steady_for: str | None = None
    urgent: bool = False
    duplicates_ok: bool = False


Step = Set | Do | AddEvent | RemoveEvent | Delay | Notify
OnFailure = Literal["ask", "undo"] | tuple[Step, ...]
