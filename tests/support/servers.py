"""Real servers on loopback, started and stopped by the tests."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
PORTS_A_PROCESS = 500


def program(name):
    """The path of a program that `.ci/run` installs. Without it the test is skipped."""
    folders = [Path(sys.executable).parent, *sorted(TOOLS.glob("*/bin")), "/usr/sbin", "/sbin"]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed; .ci/run installs it")


def _ports():
    """A block that is this process's alone, below the range from which the kernel hands ports out."""
    with socket.socket(socket.AF_UNIX) as claim:
        for first in range(12_000, 32_000, PORTS_A_PROCESS):
            try:
                claim.bind(f"\0settled-test-ports-{first}")
            except OSError:
                continue
            yield from cycle(range(first, first + PORTS_A_PROCESS))


def free_port(ports=_ports()):  # noqa: B008 (one block for the whole process)
    for port in islice(ports, PORTS_A_PROCESS):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def wait_for(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout}s"
        time.sleep(0.02)
    return value


async def eventually(condition, timeout=20):
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A child process that listens on a port. It can be stopped and started again on the same one."""

    def __init__(self, argv, port, log):
        self.argv, self.port, self.log = [str(word) for word in argv], port, log
        self.process = None

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(self.argv, stdout=output, stderr=subprocess.STDOUT)
        wait_for(lambda: self.process.poll() is not None or listening(self.port), 60)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def mosquitto(folder, settings="allow_anonymous true"):
    port = free_port()
    config = folder / f"mosquitto-{port}.conf"
    config.write_text(f"listener {port} 127.0.0.1\nuser root\nset_tcp_nodelay true\n{settings}\n")
    server = Server([program("mosquitto"), "-c", config], port, config.with_suffix(".log"))
    server.url = f"mqtt://127.0.0.1:{port}"
    return server
