"""The listening sockets, which outlive a reload, and uvicorn on top of them."""

import os
import socket
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from daemon.config.files import SOCKET_NAME, ConfigError, socket_address

BACKLOG = 1024
REQUESTS_END_WITHIN_S = 1


def owner_socket(state_dir: Path) -> socket.socket:
    """Whoever can open it is the owner. Call this with the folder's lock held."""
    (state_dir / SOCKET_NAME).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with socket_address(state_dir) as address:
        listener.bind(address)
        os.chmod(address, 0o660)
    listener.listen(BACKLOG)
    return listener


def port_socket(address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        listener = socket.create_server(
            address, family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=BACKLOG
        )
    except OSError as error:
        raise ConfigError(f"http.listen: cannot listen on {host}:{port} ({error.strerror}); choose another") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    def __init__(self, site: ASGIApp, listener: socket.socket) -> None:
        is_owners = listener.family == socket.AF_UNIX

        async def labelled(scope: Scope, receive: Receive, send: Send) -> None:
            scope["owner"] = is_owners
            await site(scope, receive, send)

        config = uvicorn.Config(
            labelled,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_graceful_shutdown=REQUESTS_END_WITHIN_S,
        )
        config.load()
        self._server, self._listener = uvicorn.Server(config), listener
        self._server.lifespan = config.lifespan_class(config)

    async def start(self) -> None:
        """Without uvicorn's main loop, which would wake ten times a second and take over the signals."""
        await self._server.startup([self._listener.dup()])

    async def stop(self) -> None:
        await self._server.shutdown()
