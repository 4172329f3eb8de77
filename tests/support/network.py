"""A network namespace with loopback only, so that a container can have port 8470, and a Supervisor port 80."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.home_assistant import Relay
from tests.support.servers import free_port, program


class Network:
    def __init__(self):
        self._sockets, self._relays = Path(tempfile.mkdtemp(prefix="network-")), []
        self._thread = ThreadPoolExecutor(1)
        self.path = self.inside(self._unshare)

    def inside(self, function):
        """Calls it in the namespace. The sockets, threads and processes that it makes stay there."""
        return self._thread.submit(function).result()

    def let_out(self, port):
        """A server on the machine's loopback gets the same port inside."""
        path = self._sockets / f"out-{port}"
        self._relays += [Relay(path, port), self.inside(lambda: Relay(port, path))]

    def let_in(self, port):
        """The URL, on the machine's loopback, of a server inside."""
        path, outside = self._sockets / f"in-{port}", free_port()
        self._relays += [self.inside(lambda: Relay(path, port)), Relay(outside, path)]
        return f"http://127.0.0.1:{outside}"

    @staticmethod
    def _unshare():
        assert ctypes.CDLL(None).unshare(0x40000000) == 0, "a network namespace needs root"
        subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
        return f"/proc/{os.readlink('/proc/thread-self')}/ns/net"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for relay in self._relays:
            relay.close()
        self._thread.shutdown()
        shutil.rmtree(self._sockets)
