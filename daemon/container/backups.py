"""Home Assistant's backups of the app.

The Supervisor copies /data while the daemon runs, so `settled snapshot` first puts a sound copy of the journal there.
The manifest keeps one empty file out of every backup. A journal without that file has been restored.
"""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from daemon.journal.disk import FILE_NAME, JournalError

log = logging.getLogger(__name__)

IN_USE = "in-use"
SNAPSHOT = f"{FILE_NAME}.snapshot"


def notice_restore(state_dir: Path) -> None:
    journal, snapshot = state_dir / FILE_NAME, state_dir / SNAPSHOT
    if not (state_dir / IN_USE).exists() and (source := next(filter(Path.exists, (snapshot, journal)), None)):
        # An app that was stopped during the backup has no snapshot, and needs none.
        log.warning("this app was restored from a backup")
        # In another process, since this one would never give back the memory.
        done = subprocess.run([sys.executable, "-P", "-m", "daemon", "restore", source], capture_output=True, text=True)
        if done.returncode:
            raise JournalError(done.stderr.strip())
    with suppress(OSError):  # ends are owed on a full disk too
        (state_dir / IN_USE).touch()
        snapshot.unlink(missing_ok=True)
        os.fsync(folder := os.open(state_dir, os.O_RDONLY))
        os.close(folder)
