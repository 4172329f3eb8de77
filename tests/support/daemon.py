"""The real daemon as a child process."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from functools import cache

import httpx

from daemon.journal import disk
from tests.support.servers import ROOT, free_port, wait_for

ANA = "ana-token-0123456789abcdef"
SETTLED = [sys.executable, "-m", "daemon"]


@cache
def _empty_journal():
    from daemon.journal import migrations

    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrations.create(db)
        return db.serialize()


class Daemon:
    """`config` is TOML. `[home]`, `[http]` and the person `ana` are added, with any lines given for them.

    A new state folder is `seeded` with an empty journal, which spares the process that would create one.
    """

    def __init__(self, folder, config="", home="", ana="", state_dir="state", argv=SETTLED, env=None, seeded=True):
        self.port, self.argv, self._seeded = free_port(), list(argv), seeded
        self.url = f"http://127.0.0.1:{self.port}"
        self.config, self.state_dir, self.log_file = folder / "config.toml", folder / state_dir, folder / "daemon.log"
        self.env = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
        self.process = None
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._head = (
            f'[home]\ntimezone = "Europe/Berlin"\nstate_dir = "{self.state_dir}"\n{home}\n'
            f'[http]\nlisten = "127.0.0.1:{self.port}"\n[people.ana]\ntoken = "{ANA}"\n{ana}\n'
        )
        self.configure(config)

    def configure(self, config):
        self.config.write_text(self._head + textwrap.dedent(config))

    def launch(self):
        if self._seeded and not self.state_dir.exists():
            self.state_dir.mkdir(0o700, parents=True)
            (journal := self.state_dir / disk.FILE_NAME).touch(0o600)
            journal.write_bytes(_empty_journal())
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen([*self.argv, "--config", self.config, "run"], stderr=log, env=self.env)

    def start(self):
        self.launch()
        wait_for(lambda: self.process.poll() is not None or self.health() == 200, 60)
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return self.log_file.read_text()

    def health(self):
        try:
            return self.http.get("/health").status_code
        except httpx.TransportError:
            return None

    def call(self, method, path, body=None, token=ANA, key=None, **query):
        headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": key} if key else {})
        return self.http.request(method, path, json=body, headers=headers, params=query)

    def get(self, path, **options):
        return self.call("GET", path, **options).raise_for_status().json()

    def ask(self, *steps, **options):
        """Start a run, and return it."""
        response = self.call("POST", "/v1/runs", {"steps": steps}, **options)
        assert response.is_success, response.text
        return response.json()

    def until(self, run, *statuses, timeout=20):
        """Wait for the run to reach one of these statuses, and return it."""
        return wait_for(lambda: (now := self.get(f"/v1/runs/{run['id']}"))["status"] in statuses and now, timeout)

    def question(self):
        return wait_for(lambda: self.get("/v1/questions"))[0]

    def answer(self, question, answer, **options):
        return self.call("POST", f"/v1/questions/{question['id']}/answer", {"answer": answer}, **options)

    def cli(self, *words, **options):
        argv = [*SETTLED, "--config", self.config, *map(str, words)]
        options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
        return subprocess.run(argv, capture_output=True, text=True, env=self.env, timeout=120, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        assert "this is a bug in settled" not in self.log, self.log
        assert "Traceback" not in self.log, self.log


def toml(name, table):
    """A config table from a dict, such as a stand-in's `.table`."""
    return f"\n[{name}]\n" + "".join(f'"{key}" = {_inline(value)}\n' for key, value in table.items())


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_inline(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
