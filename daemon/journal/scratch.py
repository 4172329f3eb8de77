"""A few bytes in the machine's memory. They outlive the process, whatever becomes of the journal's disk."""

import os
import stat
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from daemon.config.files import scratch_folder


def path(state_dir: Path, name: str) -> Path | None:
    """None if there is no such place that is ours alone."""
    folder = scratch_folder()
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o022:
            return folder / f"{sha256(bytes(state_dir.resolve())).hexdigest()[:16]}-{name}"
    return None
