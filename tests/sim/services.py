"""A push service and a calendar server, and the drivers that reach them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, time
from typing import ClassVar

import msgspec
from pydantic import BaseModel, ConfigDict

from devices.contract import (
    Absent,
    CannotTell,
    Cursor,
    Entry,
    Executed,
    Found,
    InDoubt,
    LinkError,
    Note,
    NotExecuted,
    Reply,
    Request,
    Up,
)

LATENCY_S = 0.05


@dataclass
class Push:
    at: float
    channel: str
    address: str
    id: str
    note: Note

    @property
    def text(self):
        return self.note.text


class Phones:
    def __init__(self, world):
        self.world = world
        self.inbox, self.taps = [], []
        self.broken = {}  # by channel: "revoked" or "unreachable"
        self.on_push = lambda push: None
        self.listener = None

    def texts(self, containing=""):
        return [push.text for push in self.inbox if containing in push.text]

    def questions(self, address=None):
        return [push for push in self.inbox if push.note.buttons and address in (None, push.address)]

    def tap(self, push, label, sender=None):
        token = next(button.token for button in push.note.buttons if button.label == label)
        self.taps.append(Reply(push.channel, token, [sender or push.address]))
        if self.listener:
            self.listener()


class Diary:
    def __init__(self):
        self.entries, self.writes = {}, []


class _Driver:
    sim: ClassVar = None

    class Settings(BaseModel):
        model_config = ConfigDict(extra="allow")

    async def _exchange(self, place, subject, effect):
        faults = self.sim.faults
        fault = faults.draw(place, subject)
        if fault == "unreachable":
            return NotExecuted("cannot connect")
        faults.crash_point("before_send")
        if fault != "timeout_before":
            effect()
        faults.crash_point("after_send")
        await asyncio.sleep(10 if fault else LATENCY_S)
        return InDoubt("there was no reply in time") if fault else Executed(receipt=True)


class Channel(_Driver):
    """Like a bot API: a receipt, but no way to read back what was sent."""

    two_way = True

    def __init__(self, name, settings, hub):
        self._name, self._phones = name, self.sim.phones
        if not any(link.startswith("channels.") for link in hub.links):
            hub.connect(f"channels.{name}", self)

    def check_address(self, address):
        pass

    def prepare(self, id, address, note):
        return Request(address, {"id": id, "note": msgspec.to_builtins(note)})

    async def send(self, request):
        if broken := self._phones.broken.get(self._name):
            return NotExecuted(broken, lasting=broken == "revoked")

        def deliver():
            note = msgspec.convert(request.data["note"], Note)
            self._phones.inbox.append(Push(self.sim.now, self._name, request.address, request.data["id"], note))
            self._phones.on_push(self._phones.inbox[-1])

        return await self._exchange("message", request.data["id"], deliver)

    async def look(self, request, reference):
        return CannotTell("it keeps no record", lasting=True)

    async def probe(self):
        if broken := self._phones.broken.get(self._name):
            raise LinkError(broken, lasting=broken == "revoked")

    async def run(self, emit, cursor):
        position, tapped = cursor or 0, asyncio.Event()
        self._phones.listener = tapped.set
        emit(Up())
        while True:
            for reply in self._phones.taps[position:]:
                position += 1
                emit(reply)
                emit(Cursor(position))
            await tapped.wait()
            tapped.clear()


class Calendar(_Driver):
    link, contract, visible_within = None, "idempotent", None

    def __init__(self, name, settings, hub):
        self._diary, self._zone = self.sim.diary, hub.timezone

    def prepare(self, id, entry, replaces):
        return Request(replaces.address if replaces else id, msgspec.to_builtins(entry), can_look=True)

    def prepare_removal(self, id, made_by):
        return Request(made_by.address, None, can_look=True)

    async def send(self, request):
        def write():
            self._diary.writes.append(request.address)
            self._diary.entries.pop(request.address, None)
            if request.data:
                self._diary.entries[request.address] = request.data

        return await self._exchange("calendar", request.address, write)

    async def look(self, request, reference):
        await asyncio.sleep(LATENCY_S)
        return Found() if self._diary.entries.get(request.address) == request.data else Absent()

    async def entries(self, start, end):
        def moment(value):
            return value if isinstance(value, datetime) else datetime.combine(value, time(), self._zone)

        listed = [entry for entry in self._diary.entries.values() if isinstance(entry, Entry)]
        return [entry for entry in listed if moment(entry.start) < end and moment(entry.end) > start]
