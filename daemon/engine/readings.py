"""What is known of every device, and who wants to hear when that changes."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from daemon.config.house import House
from daemon.core import kinds
from daemon.core.sight import Sight
from daemon.engine.clock import Clock
from daemon.engine.queue import Job, Queue
from devices.contract import Device, Inventory, Presence, Reading, State
from devices.spelling import quoted

log = logging.getLogger(__name__)

ANY_DEVICE = "*"  # watched by whoever waits for the inventory to change
MAX_FIELDS = 500
FLOOD, FLOOD_WITHIN_S = 128, 0.25
REFRESH_WITHIN_S = 10.0
ENDS_FIRST_S = 0.02


class Readings:
    def __init__(self, house: House, clock: Clock, queue: Queue) -> None:
        self.sights: defaultdict[str, Sight] = defaultdict(Sight)
        self.links_up: dict[str, None] = {}
        self.on_reading: list[Callable[[Reading], None]] = []
        self.on_presence: list[Callable[[Presence, bool], None]] = []  # and whether it has come back
        self.on_link: list[Callable[[list[str], bool], None]] = []
        self.news: Reading | None = None  # the reading that woke the watchers now running
        self.behind_until = self._flood_began = 0.0
        self._events = 0
        self._follows_evidence = False
        self._house, self._clock, self._queue = house, clock, queue
        self._watchers: defaultdict[str, dict[Job, None]] = defaultdict(dict)
        self._misread: dict[str, None] = {}

    def count_event(self) -> None:
        """Events that come back to back mean that more are waiting."""
        self._events += 1
        if self._events % FLOOD == 0:
            now = self._clock.now()
            self.behind_until = now + FLOOD_WITHIN_S if now < self._flood_began + FLOOD_WITHIN_S else 0
            self._flood_began = now

    def within_reach(self, device: Device) -> bool:
        return device.link in self.links_up and self.sights[device.name].online is not False

    def is_first_look(self, name: str) -> bool:
        """Of the reading at hand: the first from a device just within reach may only tell how things are."""
        if self._follows_evidence:
            return False
        device = self._house.devices[name]
        return not self.within_reach(device) or self._clock.now() < self.sights[name].back + 3 * REFRESH_WITHIN_S

    def has_just_happened(self, was_known: bool) -> bool:
        """Whether the watcher now running was woken by an event, rather than by finding out how things are."""
        if self.news is None:
            return was_known
        return self.news.source == "live" and not self.is_first_look(self.news.device)

    def wake_watchers(self) -> None:
        """Those that still watch say so again, and the rest are forgotten."""
        for name in list(self._watchers):
            self.wake_watchers_of(name)

    def wake_watchers_of(self, name: str) -> None:
        for job in self._watchers.pop(name, ()):
            self._queue.wake(*job)

    def await_first(self, device: Device, within: float) -> bool:
        """Whether a first reading is on its way. If so, the running reconciler is woken by it, or without it."""
        sight = self.sights[device.name]
        is_being_asked = device.answers and self.within_reach(device) and self._clock.now() < sight.back + within
        if is_being_asked:
            self._queue.also_at(sight.back + within)
        if is_coming := sight.state is None and (is_being_asked or device.link not in self.links_up):
            self.watch(device.name)
        return is_coming

    def known(self, name: str) -> State | None:
        device = self._house.devices.get(name)
        return self.sights[name].state if device and self.within_reach(device) else None

    def watch(self, name: str) -> None:
        """Wake the running reconciler, once, at the next news of this device."""
        if self._queue.running:
            self._watchers[name][self._queue.running] = None

    def refresh(self, devices: list[Device]) -> None:
        """Ask for fresh readings. Whoever needs them has a timer of its own, so a failure is let pass."""
        if devices:
            self._queue.spawn(self._ask(devices))

    def take(self, reading: Reading) -> None:
        if (device := self._house.devices.get(reading.device)) is None:
            return
        sight, fields = self.sights[device.name], reading.state
        if len(fields) > MAX_FIELDS:
            self._pass_over(device, f"it has more than {MAX_FIELDS} fields")
            return
        if sight.state and len(sight.state) > MAX_FIELDS:
            sight.state = None
        if "state" in fields and (word := kinds.reported(device.kind, fields["state"])) != fields["state"]:
            if word is None:
                self._pass_over(device, f"{quoted(fields['state'])} is no state of a {device.kind}")
                return
            reading = replace(reading, state=fields | {"state": word})
        source = "echo" if device.optimistic else reading.source
        self._follows_evidence = sight.is_evidence
        sight.take(device.kind, reading.state, source, self._clock.now(), reading.age)
        for listener in self.on_reading:
            listener(reading)
        self._tell_watchers(device.name, reading)

    def take_presence(self, presence: Presence) -> None:
        sight, device, now = self.sights[presence.device], self._house.devices.get(presence.device), self._clock.now()
        returned = presence.online and (presence.rejoined or sight.online is False)
        if returned or not presence.online:
            sight.lose(now)
        sight.online = presence.online
        if returned and device and device.link in self.links_up:
            sight.regain(device.kind, now, was_away=True)
            sight.at_wall_switch = kinds.KINDS[device.kind].wall_switch
            self._queue.spawn(self._ask_the_silent([device.name]))
        for listener in self.on_presence:
            listener(presence, returned)
        self._tell_watchers(presence.device)

    def take_inventory(self, inventory: Inventory) -> None:
        new = [device.name for device in inventory.devices if device.name not in self._house.devices]
        self._house.take_inventory(inventory)
        if self.links_up and new:
            self._queue.spawn(self._ask_the_silent(new))
        self._tell_watchers(ANY_DEVICE)

    def link_changed(self, link: str, up: bool) -> None:
        names = [name for name, device in self._house.devices.items() if device.link == link]
        now = self._clock.now()
        if up:
            self.links_up[link] = None
        else:
            del self.links_up[link]
        for name in names:
            sight = self.sights[name]
            if not up:
                sight.lose(now)
                sight.online = None
            elif sight.online is not False:
                sight.regain(self._house.devices[name].kind, now, was_away=False)
        if up:
            self._queue.spawn(self._ask_the_silent(names))
        for listener in self.on_link:
            listener(names, up)
        for name in (*names, ANY_DEVICE):
            self.wake_watchers_of(name)

    async def _ask(self, devices: list[Device]) -> None:
        for device in devices:
            if self.within_reach(device):
                with suppress(Exception):
                    async with asyncio.timeout(REFRESH_WITHIN_S):
                        await device.refresh()

    async def _ask_the_silent(self, names: list[str]) -> None:
        await asyncio.sleep(ENDS_FIRST_S)
        devices = self._house.devices
        await self._ask([devices[name] for name in names if name in devices and self._is_worth_asking(devices[name])])

    def _is_worth_asking(self, device: Device) -> bool:
        sight = self.sights[device.name]
        is_known = sight.source == "live" or (sight.online and sight.is_evidence and not sight.outdated)
        return not (device.optimistic or sight.sent or is_known)

    def _tell_watchers(self, name: str, news: Reading | None = None) -> None:
        """They run at once: the next reading may undo the change before the loop comes round."""
        if watchers := self._watchers.pop(name, None):
            self._queue.drain()  # so that `news` is seen only by those whom it woke
            for job in watchers:
                self._queue.wake(*job)
            self.news = news
            self._queue.drain()
            self.news = None

    def _pass_over(self, device: Device, why: str) -> None:
        if device.name not in self._misread:
            self._misread[device.name] = None
            log.warning("passed over a reading of %s: %s", device.name, why)
