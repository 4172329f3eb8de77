"""A container is replaced at each upgrade, and only its volumes are kept."""

import re
from pathlib import Path

from daemon.config.files import ConfigError

MOUNTS = Path("/proc/self/mountinfo")

_UNNAMED = re.compile(r"/[0-9a-f]{64}/_data$")  # where Docker and Podman keep a volume that has no name


def require(folder: Path, holds: str) -> None:
    if place := passing_place(folder.resolve(), MOUNTS.read_text(errors="replace")):
        raise ConfigError(
            f"{folder} is {place}, so a new container would lose {holds}; "
            f"give it a volume, such as `-v settled-{folder.name}:{folder}`"
        )


def passing_place(folder: Path, mounts: str) -> str | None:
    """Where the folder is, if that does not last."""
    place: str | None = "inside the container"
    depth = 2
    for line in mounts.splitlines():
        fields = line.split()
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), fields[4]))
        if folder.is_relative_to(point) and len(point.parts) >= depth:
            depth, kind = len(point.parts), fields[fields.index("-") + 1]
            is_unnamed = _UNNAMED.search(fields[3])
            place = "in memory" if kind in ("tmpfs", "ramfs") else "a volume with no name" if is_unnamed else None
    return place
