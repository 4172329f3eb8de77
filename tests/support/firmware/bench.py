"""Drivers and stand-ins on one broker, with the little of the daemon that a driver relies on."""

from contextlib import asynccontextmanager
from inspect import isawaitable

from devices.contract import Inventory, Presence, Reading
from tests.support.firmware.base import quiet
from tests.support.hub import BareHub
from tests.support.servers import eventually

EVIDENCE = ("live", "retained")


async def sent(device, request):
    outcome = device.send(request)
    return await outcome if isawaitable(outcome) else outcome


class Bench:
    """A subclass says how to tell that its link has gone quiet."""

    def __init__(self, hub):
        self.hub, self._named = hub, {}

    @property
    def devices(self):
        inventories = self.hub.emitted(Inventory)
        return {device.name: device for last in inventories[-1:] for device in last.devices} | self._named

    def add(self, name, table, **more):
        table = table | more
        self._named[name] = self.hub.build("devices", table.pop("driver"), name, **table)
        return self._named[name]

    def readings(self, name, *sources):
        return [r for r in self.hub.emitted(Reading) if r.device == name and r.source in (sources or [r.source])]

    def evidence(self, name):
        return {key: value for reading in self.readings(name, *EVIDENCE) for key, value in reading.state.items()}

    def presences(self, name):
        return [presence for presence in self.hub.emitted(Presence) if presence.device == name]

    async def settle(self):
        """Wait for whatever is under way, answering each echo with a refresh."""
        raise NotImplementedError

    async def forget(self):
        await self.settle()
        self.hub.events[:] = self.hub.emitted(Inventory)

    async def set(self, name, state, off_after=None):
        device = self.devices[name]
        outcome = await sent(device, device.prepare("id", state, off_after))
        await self.settle()
        return outcome

    async def refresh(self):
        for device in self.devices.values():
            await device.refresh()
        await self.settle()

    @asynccontextmanager
    async def running(self):
        async with self.hub.connected():
            await self.settle()
            await self.refresh()
            yield self


class MqttBench(Bench):
    MAX_ECHOES = 10

    def __init__(self, broker, peer):
        super().__init__(BareHub(mqtt={"url": broker.url}, zigbee2mqtt={}))
        self.peer, self._answered = peer, []
        self.hub.section("mqtt").listen("quiet/pong")

    async def settle(self):
        for _ in range(self.MAX_ECHOES):
            await quiet(self.hub, self.peer)
            echoes = [r for r in self.hub.emitted(Reading) if r.source == "echo"]
            if not (new := [echo for echo in echoes if not any(echo is old for old in self._answered)]):
                return
            self._answered += new
            for name in {echo.device for echo in new}:
                await self.devices[name].refresh()
        raise AssertionError("every refresh brings another echo")

    @asynccontextmanager
    async def running(self):
        # What the stand-ins said on starting is history by the time we connect.
        count = len(self.peer.payloads("quiet/start"))
        self.peer.publish("quiet/start", "now")
        await eventually(lambda: len(self.peer.payloads("quiet/start")) > count)
        async with super().running():
            yield self
