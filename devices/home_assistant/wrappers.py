"""Switches that Home Assistant shows as something else ("Show as"), such as a relay shown as a lock.

The switch stays beside its wrapper as an entity, and only the entity registry tells that they are one thing.
"""

import asyncio
from collections.abc import Callable

import msgspec

from devices.home_assistant.rest import result_of
from devices.home_assistant.websocket import WebSocket

_PLATFORM = "switch_as_x"
_ON_AND_OFF = {"lock": ("unlocked", "locked"), "cover": ("open", "closed"), "valve": ("open", "closed")}


class Wrapper(msgspec.Struct, frozen=True):
    name: str
    switch: str
    inverted: bool

    @property
    def shut_by(self) -> str:
        """The service of the switch that locks or closes it."""
        return "turn_on" if self.inverted else "turn_off"

    def word_for(self, switch_state: str) -> str | None:
        """Home Assistant's own word takes a switch whose state is unknown for one that is off."""
        on, off = _ON_AND_OFF.get(self.name.partition(".")[0], ("on", "off"))
        if self.inverted:
            on, off = off, on
        return {"on": on, "off": off, "unknown": "unknown"}.get(switch_state)


class Registry:
    """Keeps `wrappers`, by name, up to date over one connection."""

    def __init__(self, socket: WebSocket, wrappers: dict[str, Wrapper]) -> None:
        self._socket, self._wrappers = socket, wrappers
        self._stale = set(wrappers)
        self._wake = asyncio.Event()

    async def read(self) -> None:
        result_of(await self._socket.ask("subscribe_events", self._note, event_type="entity_registry_updated"))
        listed = result_of(await self._socket.ask("config/entity_registry/list_for_display"))["entities"]
        self._stale.update(entry["ei"] for entry in listed if entry["pl"] == _PLATFORM)
        await self._read_stale()

    async def follow(self, on_change: Callable[[str], None]) -> None:
        """Returns when the connection ends."""
        self._socket.reader.add_done_callback(lambda _: self._wake.set())
        while await self._wake.wait() and not self._socket.reader.done():
            self._wake.clear()
            for name in await self._read_stale():
                on_change(name)

    def _note(self, event: msgspec.Raw) -> None:
        data = msgspec.json.decode(event)["data"]
        self._stale.update(data[key] for key in ("entity_id", "old_entity_id") if key in data)
        self._wake.set()

    async def _read_stale(self) -> list[str]:
        """The names whose wrapper has come, gone or changed."""
        names, self._stale = sorted(self._stale), set()
        entries = result_of(await self._socket.ask("config/entity_registry/get_entries", entity_ids=names))
        before = dict(self._wrappers)
        for name, entry in entries.items():
            if options := entry and entry["options"].get(_PLATFORM):
                self._wrappers[name] = Wrapper(name, options["entity_id"], bool(options.get("invert")))
            else:
                self._wrappers.pop(name, None)
        return [name for name in names if self._wrappers.get(name) != before.get(name)]
