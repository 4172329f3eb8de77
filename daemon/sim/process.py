"""One machine and the daemon on it, life after life."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from daemon.sim.store import Store
from daemon.sim.world import Crash, Machine, VirtualLoop, World


class Log(logging.Handler):
    """The engine logs a bug and goes on. A simulation must not."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.bugs: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())
        if record.exc_info and record.exc_info[1]:
            self.bugs.append(record.exc_info[1])

    @contextmanager
    def taking_over(self) -> Iterator[None]:
        before = [(it, it.handlers, it.propagate) for it in map(logging.getLogger, ("daemon", "devices", "asyncio"))]
        try:
            for logger, *_ in before:
                logger.handlers, logger.propagate = [self], False
            yield
        finally:
            for logger, handlers, propagate in before:
                logger.handlers, logger.propagate = handlers, propagate


class Process:
    """`boot` it, and let time pass with `run`."""

    def __init__(self, world: World, machine: Machine, store: Store, log: Log) -> None:
        self.world, self.machine, self.store, self.log = world, machine, store, log
        self.loop: VirtualLoop | None = None

    def begin(self) -> None:
        """The first thing to run in each life: it assembles the daemon."""
        raise NotImplementedError

    def after_crash(self) -> None:
        raise NotImplementedError

    def boot(self) -> None:
        self.loop = VirtualLoop(self.world)
        self.loop.call_soon(self.begin)

    def run(self, length: float) -> None:
        end = self.world.elapsed + length
        while self.loop and self.world.elapsed < end:
            stop = self.loop.call_at(end, self.loop.stop)
            self.spin()
            stop.cancel()
        self.world.pass_time(max(0, end - self.world.elapsed))

    def spin(self) -> None:
        """Until the loop is stopped, or the process crashes."""
        assert self.loop
        crashed = True
        with suppress(Crash):
            self.loop.run_forever()
            crashed = False
        if self.log.bugs:
            raise self.log.bugs[0]
        if crashed:
            self.after_crash()

    def kill(self) -> None:
        if self.loop:
            self.loop.die()
            self.loop = None
