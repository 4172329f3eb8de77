"""`include`: named tables from other files."""

import glob
from pathlib import Path
from typing import Any

from daemon.config import files
from daemon.config.faults import spell
from daemon.config.files import ConfigError

GROUPS = ("channels", "people", "clients", "devices", "actions", "calendars", "rules")
MAX_FILES = 1000

Origins = dict[tuple[str, str], Path]  # by group and name, of what is not in the main file


def merged(tables: dict[str, Any], main: Path) -> tuple[dict[str, Any], Origins]:
    """The main file's tables come first, and then each other file's, in the order of their names."""
    if "include" not in tables:
        return tables, {}
    whole = {key: dict(it) if isinstance(it, dict) else it for key, it in tables.items() if key != "include"}
    origins, faults = Origins(), list[str]()
    for path in _paths(tables["include"], main):
        for group, members in files.read(path).items():
            if group not in GROUPS or not isinstance(members, dict):
                faults.append(f"{path}: {spell((group,))}: an included file has only {', '.join(GROUPS)}")
                continue
            for name, table in members.items() if isinstance(whole.setdefault(group, {}), dict) else ():
                if name in whole[group]:
                    first = origins.get((group, name), main)
                    faults.append(f"{spell((group, name))}: this is in both {first} and {path}; rename or remove one")
                else:
                    whole[group][name], origins[group, name] = table, path
    if faults:
        raise ConfigError(*faults)
    return whole, origins


def sources(written: object, main: Path) -> list[Path]:
    """The included files, and each folder that has none yet but would supply one. Whoever writes there writes rules."""
    paths = _paths(written, main)
    patterns = [Path(str(it)).expanduser() for it in (written if isinstance(written, list) else [written])]
    folders = {main.parent / name for it in patterns for name in glob.glob(f"{it.parent}/", root_dir=main.parent)}
    in_use = {folder for path in (main, *paths) for folder in path.resolve().parents}
    return paths + sorted(folder for folder in folders if folder.resolve() not in in_use)


def _paths(written: object, main: Path) -> list[Path]:
    found: dict[Path, Path] = {}  # by what each really is
    for pattern in written if isinstance(written, list) else [written]:
        if not isinstance(pattern, str) or not pattern.strip() or "\0" in pattern:
            raise ConfigError('include: this should be a list of files, as in ["rules/*.toml"]')
        given = Path(pattern).expanduser()
        names = sorted(glob.glob(str(given), root_dir=main.parent))
        if not names and not (glob.has_magic(given.name) and _can_be_listed(main.parent / given.parent)):
            raise ConfigError(f"include: cannot find {main.parent / given}; check its name, and who may read it")
        for path in (main.parent / name for name in names):
            found.setdefault(path.resolve(), path)
    if len(found) > MAX_FILES:
        raise ConfigError(f"include: that is more than {MAX_FILES} files; narrow it")
    return [path for real, path in found.items() if real != main.resolve()]


def _can_be_listed(folder: Path) -> bool:
    """An empty folder is no fault. One that cannot be read would drop its rules without a word."""
    try:
        next(folder.iterdir(), None)
    except OSError:
        return False
    return True
