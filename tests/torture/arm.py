"""The demo on ARM64, under emulation. It needs Debian's qemu-user-static, and fetches the rest into .tools/arm."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from hashlib import sha256

from tests.support.servers import ROOT, TOOLS

HOME = TOOLS.resolve() / "arm"
PREFIX = HOME / "python"  # one level down, so that its programs do not join those in .tools/*/bin
PYTHON = PREFIX / "bin/emulated"
PLATFORMS = ("manylinux2014", "manylinux_2_17", "manylinux_2_24", "manylinux_2_26", "manylinux_2_27", "manylinux_2_28")


def install(qemu):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["demo"]
    stamp = HOME / sha256(f"{wanted}{(ROOT / 'constraints.txt').read_text()}".encode()).hexdigest()
    if stamp.exists():
        return
    shutil.rmtree(HOME, ignore_errors=True)
    create = ["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", "--platform", "linux-aarch64"]
    subprocess.run([*create, "python=3.11", "sysroot_linux-aarch64>=2.28"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--root-user-action=ignore", "--only-binary=:all:"]
    pip += ["--python-version=3.11", *(f"--platform={platform}_aarch64" for platform in PLATFORMS)]
    packages = PREFIX / "lib/python3.11/site-packages"
    subprocess.run([*pip, "--upgrade", "--target", packages, "-c", ROOT / "constraints.txt", *wanted], check=True)
    # With this script as its name, Python starts its own children through the emulator too.
    system = PREFIX / "aarch64-conda-linux-gnu/sysroot"
    PYTHON.write_text(f'#!/bin/sh\nexec "{qemu}" -L "{system}" -0 "$0" "{PREFIX}/bin/python3.11" "$@"\n')
    PYTHON.chmod(0o755)
    stamp.touch()


def play():
    """The machine that Python reports, and how many claims held."""
    qemu = shutil.which("qemu-aarch64-static") or sys.exit("the ARM run needs `apt-get install qemu-user-static`")
    install(qemu)
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    machine = subprocess.check_output([PYTHON, "-c", "import os; print(os.uname().machine)"], env=env, text=True)
    demo = subprocess.run([PYTHON, "-m", "daemon", "demo"], env=env, capture_output=True, text=True)
    held = re.search(r"All (\d+) claims hold", demo.stdout)
    if demo.returncode or not held:
        print(demo.stdout, demo.stderr, file=sys.stderr)
        return machine.strip(), 0
    return machine.strip(), int(held[1])
