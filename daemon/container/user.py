"""Volumes often belong to root, so the image starts as root, takes them over, and gives up root for good."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from daemon.config.files import ConfigError

CONFIG, DATA = Path("/config"), Path("/data")
OWN_ID = 8470  # `settled`, in the Dockerfile


def leave_root(take_over: bool) -> None:
    """For whoever owns the volumes, so that they can still edit their files from outside."""
    if os.geteuid() != 0:
        return
    owners = [folder.stat() for folder in (CONFIG, DATA) if folder.exists()]
    user, group = next(((it.st_uid, it.st_gid) for it in owners if it.st_uid), (OWN_ID, OWN_ID))
    if take_over:
        _give(DATA, user, group, lambda it: it.st_uid != user)
        _give(CONFIG, user, group, lambda it: it.st_uid != user and not it.st_mode & stat.S_IROTH)
    try:
        os.setgroups([])
        os.setgid(group)
        os.setuid(user)
    except OSError as error:
        raise ConfigError(
            f"cannot give up root ({error.strerror}); start the container with --user, as the owner of {DATA}"
        ) from None
    os.environ["HOME"] = "/tmp"


def _give(top: Path, user: int, group: int, is_wanted: Callable[[os.stat_result], bool]) -> None:
    """No link is followed. A volume may be read-only; if that matters, whatever needs it says so."""
    with suppress(OSError):
        os.chown(top, user, group)
        for _, folders, files, descriptor in os.fwalk(top):
            for name in folders + files:
                with suppress(OSError):
                    if is_wanted(os.stat(name, dir_fd=descriptor, follow_symlinks=False)):
                        os.chown(name, user, group, dir_fd=descriptor, follow_symlinks=False)
