"""The real daemon as a child process, with a folder of its own."""

import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx

from daemon.demo.broker import LOOPBACK, DemoError, free_port

PERSON = "ana"
PATIENCE_S = 60.0
LOOK_EVERY_S = 0.02

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, within: float = PATIENCE_S) -> T:
    deadline = time.monotonic() + within
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise DemoError(f"waited {within:g}s for {what}, in vain")
        time.sleep(LOOK_EVERY_S)
    return value


class Child:
    """`toml` is its config, less `[home]`, `[http]` and the one person. Calls are made as that person."""

    def __init__(self, folder: Path, toml: str) -> None:
        address, self.token = f"{LOOPBACK}:{free_port()}", secrets.token_hex(16)
        self.url = f"http://{address}"
        self.config, self.log = folder / "config.toml", folder / "settled.log"
        self.config.write_text(
            f'[home]\nstate_dir = "state"\n\n[http]\nlisten = "{address}"\n\n'
            f'[people.{PERSON}]\ntoken = "{self.token}"\n\n{toml}'
        )
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=PATIENCE_S, trust_env=False
        )
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        """Returns once it is ready."""
        if self.is_running:
            return
        argv = [sys.executable, "-m", "daemon", "--config", str(self.config), "run"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=log, stderr=log)
        wait_for(self._is_ready, "settled to start")

    def kill(self) -> None:
        """With SIGKILL, so it has no last word."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, path: str, **query: Any) -> Any:
        return _body(self.http.get(path, params=query))

    def post(self, path: str, body: object = None) -> Any:
        return _body(self.http.post(path, json=body))

    def _is_ready(self) -> bool:
        if not self.is_running:
            raise DemoError(f"settled did not start:\n{self.log.read_text()}")
        try:
            return self.http.get("/health").is_success
        except httpx.TransportError:
            return False


def _body(response: httpx.Response) -> Any:
    if response.is_error:
        raise DemoError(f"settled refused {response.request.url.path}: {response.text}")
    return response.json()
