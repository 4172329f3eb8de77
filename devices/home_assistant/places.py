"""Which entities a device, an area, a floor or a label stands for in a call's target."""

import asyncio
from collections.abc import Iterator

import msgspec

from devices.home_assistant.rest import result_of
from devices.home_assistant.websocket import WebSocket

Selector = tuple[str, str]  # such as ("area_id", "kitchen")


class Place(msgspec.Struct, frozen=True, gc=False):
    """Where an entity is, by its own entry."""

    device_id: str | None
    area_id: str | None
    labels: tuple[str, ...]
    is_primary: bool  # a setting or a diagnostic is reached only by its own labels


class _Device(msgspec.Struct, gc=False):
    id: str
    area_id: str | None = None
    labels: tuple[str, ...] = ()
    parent_device_id: str | None = None


class _Area(msgspec.Struct):
    area_id: str
    floor_id: str | None = None
    labels: tuple[str, ...] = ()


class Places:
    def __init__(self) -> None:
        self.entities: dict[str, Place] = {}
        self.is_stale = True
        self._devices: dict[str, _Device] = {}
        self._areas: dict[str, _Area] = {}

    async def subscribe(self, socket: WebSocket, wake: asyncio.Event) -> None:
        def note(_: msgspec.Raw) -> None:
            self.is_stale = True
            wake.set()

        for registry in ("device", "area"):
            result_of(await socket.ask("subscribe_events", note, event_type=f"{registry}_registry_updated"))

    async def read(self, socket: WebSocket) -> None:
        self.is_stale = False
        devices = result_of(await socket.ask("config/device_registry/list", shape=list[_Device]))
        areas = result_of(await socket.ask("config/area_registry/list", shape=list[_Area]))
        self._devices, self._areas = {it.id: it for it in devices}, {it.area_id: it for it in areas}

    def selected_by(self, selectors: set[Selector]) -> list[str]:
        return [name for name, place in self.entities.items() if not selectors.isdisjoint(self._selectors(place))]

    def _selectors(self, place: Place) -> Iterator[Selector]:
        yield from (("label_id", label) for label in place.labels)
        if not place.is_primary:
            return
        own = self._devices.get(place.device_id or "")
        devices = [it for it in (own, own and self._devices.get(own.parent_device_id or "")) if it]
        area_id = place.area_id or next((it.area_id for it in devices if it.area_id), "")
        for device in devices:
            yield "device_id", device.id
            yield from (("label_id", label) for label in device.labels)
        if area := self._areas.get(area_id):
            yield from (("area_id", area_id), ("floor_id", area.floor_id or ""))
            yield from (("label_id", label) for label in area.labels)
