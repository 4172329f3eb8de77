"""The programs under test, as the kernel sees them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.support.daemon import Daemon, toml
from tests.support.servers import wait_for

START_S = 180
QUIET_SHARE = 0.05  # of one core

RELAY = """
[rules.relay]
when = { mqtt = "in/+" }
mode = "parallel"
steps = [{ set = "{{ topic.split('/')[1] }}", to = "{{ payload }}" }]
"""


class Program:
    def __init__(self, name, folder, argv, env=None):
        self.name, self.argv, self.env = name, [str(word) for word in argv], os.environ | (env or {})
        self.log = folder / "output.log"
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def check_alive(self):
        assert self.process.poll() is None, f"{self.name} has exited:\n{self.log.read_text()[-3000:]}"

    def stop(self, how=signal.SIGTERM):
        """The signal goes past any wrapper, which then has time to write its profile."""
        if self.process and self.process.poll() is None:
            os.kill(self.pid, how)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
            self.process.kill()
            self.process.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    @property
    def pid(self):
        return self.process.pid

    def memory_mib(self, field="VmRSS"):
        return int(Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    def cpu_s(self):
        """From the process's own CPU clock, since the ticks in /proc are too coarse for an idle daemon."""
        return time.clock_gettime(~self.pid << 3 | 2)  # what clock_getcpuclockid(3) returns

    def wait_until_quiet(self, load, window=0.25):
        def is_quiet():
            before = self.cpu_s()
            load.rest(window)
            return self.cpu_s() - before < QUIET_SHARE * window

        wait_for(is_quiet, START_S)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Settled(Program):
    """With default settings and the HTTP API on. `api` is the client for it."""

    def __init__(self, folder, config, wrap=(), env=None, ana=""):
        self.api = Daemon(folder, config, ana=ana, seeded=False)
        self.command = [Path(sys.executable).with_name("settled"), "--config", self.api.config]
        self._is_wrapped = bool(wrap)
        super().__init__("settled", folder, [*wrap, *self.command, "run"], env)

    @property
    def pid(self):
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if self._is_wrapped else []
        return int(children[0]) if children else pid

    def journal_mib(self):
        return sum(file.stat().st_size for file in self.api.state_dir.glob("journal.db*")) / 2**20

    def journal_writes(self):
        """SQLite counts transactions in the header of its WAL index."""
        return int.from_bytes((self.api.state_dir / "journal.db-shm").read_bytes()[8:12], sys.byteorder)

    def watch(self, load, seconds):
        """The percentage of a core that it uses, and its journal writes a minute, while we ask nothing of it."""
        cpu, writes = self.cpu_s(), self.journal_writes()
        load.rest(seconds)
        return (self.cpu_s() - cpu) * 100 / seconds, (self.journal_writes() - writes) * 60 / seconds

    def wait_until_ready(self):
        wait_for(lambda: self.check_alive() or self.api.health() == 200, START_S)

    def __enter__(self):
        self.start()
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.api.http.close()
        assert "Traceback" not in (log := self.log.read_text()), log[-3000:]


def mqtt_house(broker, devices, kind="switch"):
    """The config for generic MQTT devices that the load generator plays."""
    return toml("mqtt", {"url": broker.url}) + "".join(mqtt_device(name, kind) for name in devices)


def mqtt_device(name, kind="switch"):
    topics = {"state_topic": f"house/{name}", "command_topic": f"house/{name}/set"}
    return toml(f"devices.{name}", {"driver": "mqtt", "kind": kind} | topics)
