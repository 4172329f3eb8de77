"""`settled run`: the process, from start through reloads to a clean stop.

A reload is a restart from the journal inside the same process, so it needs no path of its own.
"""

import asyncio
import gc
import logging
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from random import SystemRandom

import msgspec

from daemon import host
from daemon.app import App, assemble
from daemon.config.files import ACTIONS_FOLDER, ConfigError
from daemon.config.house import House
from daemon.config.load import load
from daemon.core.time import Instant
from daemon.desk import Desk
from daemon.engine.readings import Readings
from daemon.journal.disk import Disk, JournalError, damaged
from daemon.journal.ledger import WriteFailed
from daemon.web import chat, site
from daemon.web.server import Server, owner_socket, port_socket

log = logging.getLogger(__name__)

LAST_WORDS_S = 5.0  # after a failed sync: time for ends and the alert to go out
RELOAD_WAITS_S = 30.0  # for replies on their way, which a reload would put in doubt


def run(path: Path) -> None:
    os.umask(0o077)
    asyncio.run(_Service(path).run())


class _Service:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._orders: asyncio.Queue[signal.Signals | WriteFailed] = asyncio.Queue()
        self._ports: dict[tuple[str, int], socket.socket] = {}
        self._readings: Readings | None = None  # from before a reload

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._orders.put_nowait, number)
        house: House | None = load(self._path)
        assert house
        with closing(Disk(house.state_dir)) as disk, owner_socket(house.state_dir) as owners:
            while house:
                house = await self._serve(house, disk, owners)
        log.info("stopped")

    async def _serve(self, house: House, disk: Disk, owners: list[socket.socket]) -> House | None:
        """Until it is time to stop, or to go on with the house that is returned."""
        listeners = [*owners, *self._listen(house)]
        for address in [address for address, sock in self._ports.items() if sock not in listeners]:
            self._ports.pop(address).close()
        try:
            app = assemble(house, disk, host.SystemTime(), SystemRandom())
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise damaged(disk.path, error) from None
        self._watch(app)
        if any(action.driver == "command" for action in house.actions.values()):
            with suppress(OSError):
                (house.state_dir / ACTIONS_FOLDER).mkdir(exist_ok=True)
        if "discovery" in house.sections or "home_assistant" in house.sections:
            from daemon import discovery

            discovery.start(app)
        app.links.start()
        desk = Desk(app)
        application = site.build(desk)
        agent = chat.start_agent(desk, application)
        servers = [Server(application, listener) for listener in listeners]
        for server in servers:
            await server.start()
        app.ctx.queue.spawn(self._announce(desk))
        try:
            successor = await self._await_order(app)
        finally:
            if agent:
                await agent.stop()
            await asyncio.gather(*(server.stop() for server in servers))
            await app.stop()
        if successor and not app.ctx.ledger.is_idle:
            raise JournalError("the journal could not be written during the reload; starting again from the disk")
        self._readings = app.ctx.readings
        return successor

    def _listen(self, house: House) -> list[socket.socket]:
        if house.http is None:
            return []
        if house.http.listen not in self._ports:
            self._ports[house.http.listen] = port_socket(house.http.listen)
        return [self._ports[house.http.listen]]

    def _watch(self, app: App) -> None:
        ctx, interval = app.ctx, host.watchdog_interval()
        if self._readings:
            ctx.readings.inherit(self._readings)
            self._readings = None

        def feed_watchdog(_: None) -> Instant:
            host.notify("WATCHDOG=1")
            return ctx.clock.now() + (interval or 0)

        def journal_changed(failure: WriteFailed | None) -> None:
            if failure and failure.fatal:
                self._orders.put_nowait(failure)

        if interval:
            ctx.queue.wake(feed_watchdog)
        ctx.ledger.listen(WriteFailed, journal_changed)

    async def _announce(self, desk: Desk) -> None:
        await desk.app.links.tried()
        desk.ready = True
        house = desk.ctx.house
        host.notify("READY=1", f"STATUS={len(house.devices)} devices, {len(house.rules)} rules")
        log.info("ready, with %d devices and %d rules", len(house.devices), len(house.rules))
        gc.unfreeze()
        gc.collect()
        gc.freeze()  # what was loaded at the start need not be walked by every collection

    async def _await_order(self, app: App) -> House | None:
        while (order := await self._orders.get()) == signal.SIGHUP:
            host.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            if successor := self._reread(app):
                await app.sender.quiet(RELOAD_WAITS_S)
                return successor
            host.notify("READY=1", "STATUS=the new config was refused; the old one is still in force")
        host.notify("STOPPING=1")
        if isinstance(order, WriteFailed):
            await asyncio.sleep(LAST_WORDS_S)
            raise JournalError(f"stopping, to start again from what the journal holds: {order.cause}")
        return None

    def _reread(self, app: App) -> House | None:
        try:
            if app.ctx.ledger.failure:
                raise ConfigError("the journal cannot be written; mend that first")
            house = load(self._path)
            if house.state_dir != app.ctx.house.state_dir:
                raise ConfigError("home.state_dir: this changes only with a restart")
            self._listen(house)
        except ConfigError as error:
            text = f"The config was not reloaded, and the old one is still in force: {'; '.join(error.faults)}"
            app.ctx.alerts.tell("reload", text)
            return None
        log.info("reloading the config")
        return house
