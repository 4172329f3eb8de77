"""`bridge/devices`, as the bridge publishes it."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from devices.contract import Refused
from devices.mqtt.topics import check_topic

T = TypeVar("T")

MAX_BRIDGE_BYTES = 32 * 1024 * 1024
PUBLISHED, SETTABLE, QUERYABLE, ALL = 1, 2, 4, 7


class Expose(Struct, frozen=True):
    type: str = ""
    name: str = ""
    property: str = ""
    description: str = ""
    endpoint: str | None = None
    access: int = 0
    unit: str | None = None
    value_on: str | bool | int | None = None
    value_off: str | bool | int | None = None
    value_min: float | None = None
    value_max: float | None = None
    values: tuple[str | bool | int | float | None, ...] = ()
    features: tuple["Expose", ...] = ()

    def sets(self) -> tuple[str, ...]:
        return (self.property,) if self.access & SETTABLE else ()

    def reports(self) -> tuple[str, ...]:
        return (self.property,) if self.access & PUBLISHED else ()

    def asks(self) -> str | None:
        return self.property if self.access & QUERYABLE else None


class Definition(Struct):
    model: str = ""
    description: str = ""
    exposes: tuple[Expose, ...] = ()


class Listing(Struct):
    friendly_name: str
    ieee_address: str = ""
    type: str = ""
    model_id: str | None = None
    disabled: bool = False
    definition: Definition | None = None


def decode(payload: bytes | msgspec.Raw, shape: type[T]) -> T:
    if len(payload) > MAX_BRIDGE_BYTES:
        raise Refused(f"it has {len(payload)} bytes; the limit is {MAX_BRIDGE_BYTES // 2**20} MiB")
    try:
        return msgspec.json.decode(payload, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(f"it is not what Zigbee2MQTT publishes there: {error}") from None


def listing(entry: msgspec.Raw) -> Listing:
    found = decode(entry, Listing)
    check_topic(found.friendly_name)
    return found
