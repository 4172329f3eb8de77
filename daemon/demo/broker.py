"""An MQTT 3.1.1 broker inside this process."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

LOOPBACK = "127.0.0.1"


class DemoError(Exception):
    """The simulated house cannot go on. The message says why."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def broker() -> Iterator[int]:
    """Gives its port."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise DemoError(
            "the simulated house needs the broker amqtt; install it with `pip install amqtt`, or run `make demo`"
        ) from None
    for chatty in ("amqtt", "transitions"):  # a client that is killed is an error to it, and the point to us
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    port = free_port()
    config = {
        "listeners": {"default": {"bind": f"{LOOPBACK}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        server = Broker(config)
        await server.start()
        return server

    with start_blocking_portal() as portal:
        server = portal.call(start)
        try:
            yield port
        finally:
            portal.call(server.shutdown)
