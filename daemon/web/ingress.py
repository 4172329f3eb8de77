"""Ingress: Home Assistant's Supervisor passes on a signed-in user's requests, and says who that is."""

import os
import socket
from functools import cache

from starlette.requests import Request

TOKEN_VARIABLE = "SUPERVISOR_TOKEN"
HOST = "supervisor"  # in an app's /etc/hosts


def token() -> str:
    """Empty unless this is a Home Assistant app."""
    return os.environ.get(TOKEN_VARIABLE, "")


def is_ingress(request: Request) -> bool:
    """By the connection's own address, which no header can change."""
    return bool(token()) and request.scope.get("peer") == _address()


def user(request: Request) -> str | None:
    """The id of Home Assistant's user. Anybody can send this header, but the Supervisor puts in its own."""
    ids = request.headers.getlist("x-remote-user-id")
    return ids[0] if len(ids) == 1 and is_ingress(request) else None


def framed(request: Request, headers: dict[str, str]) -> dict[str, str]:
    """The sidebar shows the page in a frame of its own origin."""
    if not is_ingress(request):
        return headers
    policy = headers["Content-Security-Policy"].replace("frame-ancestors 'none'", "frame-ancestors 'self'")
    return headers | {"Content-Security-Policy": policy}


@cache
def _address() -> str:
    try:
        return socket.gethostbyname(HOST)
    except OSError:
        return "nowhere"
