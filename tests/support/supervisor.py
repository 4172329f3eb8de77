"""A stand-in for Home Assistant's Supervisor, after its source of August 2026, in front of a real Home Assistant.

It has the Supervisor's own address in the app's network, and does what the manifest asks for and no more.
"""

import asyncio
import json
import secrets
import shlex
import shutil
import socket
import tarfile
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import uvicorn
import yaml
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect
from websockets.asyncio.client import connect

from tests.support.containers import Container
from tests.support.servers import ROOT, free_port

MANIFEST = yaml.safe_load((ROOT / "config.yaml").read_text())
ADDRESS = "127.0.0.2"
INGRESS = "/api/hassio_ingress/a-token/"
_OF_ONE_HOP = ("content-length", "transfer-encoding", "connection", "date", "server")


class Supervisor:
    """`mqtt` is what the broker's app has announced. A browser signs in at `url`/as/USER_ID."""

    def __init__(self, folder, home, network):
        self.token, self.mqtt, self.options = secrets.token_hex(56), None, {}
        self._home, self._servers = home, []
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        environment = f"--add-host=supervisor:{ADDRESS}", f"--env=SUPERVISOR_TOKEN={self.token}"
        # As the Supervisor runs an app: with an init, and with no seccomp filter.
        options = *environment, "--init", "--security-opt=seccomp=unconfined"
        self.app = Container(folder, *options, network=f"ns:{network.path}")
        for_apps = [
            Route("/services/mqtt", self._service),
            Route("/addons/self/options", self._set_options, methods=["POST"]),
            WebSocketRoute("/core/api/websocket", self._websocket),
            Route("/core/api/{path:path}", self._rest, methods=["GET", "POST"]),
        ]
        for_browsers = [
            Route("/as/{user}", self._panel),
            Route(INGRESS + "{path:path}", self._ingress, methods=["GET", "POST"]),
        ]
        # Each listens on one side of the namespace, and connects on the other.
        self._serve(for_apps, network.inside(lambda: socket.create_server((ADDRESS, 80))))
        outside = socket.create_server(("127.0.0.1", port))
        network.inside(lambda: self._serve(for_browsers, outside))

    def back_up(self, target):
        def kept(member):
            return None if any(map(Path("/", member.name).match, MANIFEST["backup_exclude"])) else member

        if is_running := self.app.is_running:
            self.app.exec(*shlex.split(MANIFEST["backup_pre"]))
        with tarfile.open(target, "w") as archive:
            for volume in (self.app.data, self.app.config):
                archive.add(volume, volume.name, filter=kept)
        if is_running:
            self.app.exec(*shlex.split(MANIFEST["backup_post"]))

    def restore(self, backup):
        """Everything belongs to root afterwards."""
        self.app.remove()
        with tarfile.open(backup) as archive:
            archive.extractall(unpacked := backup.with_suffix(".unpacked"), filter="tar")
        for volume in (self.app.data, self.app.config):
            shutil.rmtree(volume)
            shutil.copytree(unpacked / volume.name, volume, symlinks=True)
        self.app.start()

    def _serve(self, routes, listener):
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, ws="websockets-sansio", lifespan="off")
        server = uvicorn.Server(config)
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        self._servers.append((server, thread))

    def _is_the_app(self, request):
        return request.headers.get("authorization") == f"Bearer {self.token}"

    async def _service(self, request):
        if not (self._is_the_app(request) and "mqtt:want" in MANIFEST["services"]):
            return Response(status_code=403)
        if self.mqtt is None:
            return JSONResponse({"result": "error", "message": "Service not enabled"}, 400)
        return JSONResponse({"result": "ok", "data": self.mqtt | {"ssl": False, "protocol": "3.1.1"}})

    async def _set_options(self, request):
        if not self._is_the_app(request):
            return Response(status_code=403)
        self.options |= await request.json()
        return JSONResponse({"result": "ok", "data": {}})

    async def _rest(self, request):
        if not (self._is_the_app(request) and MANIFEST["homeassistant_api"]):
            return Response(status_code=401)
        headers = {"authorization": f"Bearer {self._home.token}", "content-type": "application/json"}
        return await _forward(request, f"{self._home.url}/api/{request.path_params['path']}", headers)

    async def _websocket(self, app):
        await app.accept()
        await app.send_json({"type": "auth_required"})
        if not ((await app.receive_json())["access_token"] == self.token and MANIFEST["homeassistant_api"]):
            return await app.send_json({"type": "auth_invalid"})
        async with connect(f"ws://127.0.0.1:{self._home.port}/api/websocket", proxy=None, max_size=None) as core:
            await core.recv()
            await core.send(json.dumps({"type": "auth", "access_token": self._home.token}))

            async def to_the_app():
                with suppress(WebSocketDisconnect, RuntimeError):
                    async for message in core:
                        await app.send_text(message)

            copying = asyncio.create_task(to_the_app())
            async for message in app.iter_text():
                await core.send(message)
            copying.cancel()
        return None

    async def _panel(self, request):
        style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
        response = HTMLResponse(f'<iframe src="{INGRESS}" style="{style}"></iframe>')
        response.set_cookie("ingress_session", request.path_params["user"])
        return response

    async def _ingress(self, request):
        if not (MANIFEST["ingress"] and (user := request.cookies.get("ingress_session"))):
            return Response(status_code=401)
        headers = {name: value for name, value in request.headers.items() if not name.startswith("x-remote-user-")}
        headers |= {"x-remote-user-id": user, "x-ingress-path": INGRESS[:-1], "x-forwarded-for": "192.0.2.7"}
        url = f"http://127.0.0.1:{MANIFEST['ingress_port']}/{request.path_params['path']}"
        return await _forward(request, url, headers, ADDRESS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.app.__exit__()
        for server, thread in self._servers:
            server.should_exit = server.force_exit = True
            thread.join(10)


async def _forward(request, url, headers, source=None):
    async def body():
        with suppress(httpx.TransportError):  # the app has stopped
            async for chunk in reply.aiter_raw():
                yield chunk

    client = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(local_address=source, verify=False), timeout=None)
    onward = client.build_request(
        request.method, url, params=request.url.query, headers=headers, content=await request.body()
    )
    try:
        reply = await client.send(onward, stream=True)
    except httpx.TransportError:
        return Response(status_code=502)
    kept = {name: value for name, value in reply.headers.items() if name not in _OF_ONE_HOP}
    return StreamingResponse(body(), reply.status_code, kept, background=BackgroundTask(client.aclose))
