"""Real systemd, booted in a container with no network. Whatever is written there is lost when it stops."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import ROOT, TOOLS, program, wait_for

DEBIAN = TOOLS / "debian"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def build_wheel(folder):
    argv = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(argv, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


class Machine:
    def __init__(self, folder):
        if os.geteuid() or not (DEBIAN / "dependencies").exists():
            pytest.skip("booting systemd needs root, and the Debian tree that .ci/run installs")
        self.log = folder / "console.log"
        self._argv = [
            program("systemd-nspawn"), "--directory", DEBIAN / "root", "--volatile=overlay", "--register=no",
            "--keep-unit", "--private-network", "--console=pipe", "--link-journal=no", "--boot",
            # A real machine lets these through. They only read: the container has no right to set the clock.
            "--system-call-filter=adjtimex clock_adjtime",
        ]  # fmt: skip

    def __enter__(self):
        self._turn = os.open(DEBIAN, os.O_RDONLY)
        fcntl.flock(self._turn, fcntl.LOCK_EX)  # two at once would share their control groups
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(self._argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            self._init = wait_for(self._find_init, 60)
            wait_for(lambda: self.run("systemctl is-active multi-user.target", check=False).returncode == 0, 60)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()  # an orderly shutdown
        self._process.wait(120)
        os.close(self._turn)

    def run(self, script, user="root", check=True, input=b""):
        enter = [program("nsenter"), "--target", self._init, "--all", "--root", "--wd"]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        done = subprocess.run(
            [*enter, *become, "sh", "-ec", script], input=input, capture_output=True, env={"PATH": PATH}, timeout=120
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done

    def out(self, script, **options):
        return self.run(script, **options).stdout.strip()

    def put(self, path, content):
        self.run(f"cat >{path}", input=content if isinstance(content, bytes) else content.encode())

    def _find_init(self):
        assert self._process.poll() is None, self.log.read_text()
        pid = self._process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    return child
            except OSError:
                pass  # one of nspawn's helpers, which has ended
        return None
