"""The line between a browser and the daemon. It can be slow, and it counts the forms that pass."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Line:
    def __init__(self, daemon_url):
        self.delay, self.acts, self.on_act = 0, 0, None
        self._target = ("127.0.0.1", urlsplit(daemon_url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._acting = set()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @property
    def is_acting(self):
        return bool(self._acting)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._target)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError), source:
            while data := source.recv(1 << 20):
                if data.startswith(b"POST /act"):
                    self._acting.add(sink)
                    self.acts += 1
                    on_act, self.on_act = self.on_act, None
                    if on_act:
                        on_act()
                time.sleep(self.delay)
                self._acting.discard(source)
                sink.sendall(data)
        self._acting.discard(source)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
