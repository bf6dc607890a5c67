"""Where things are kept that are slow to make and can always be made again."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """In the user's cache folder, or in a private temporary one if that is read-only. None if both are."""
    for find in (_in_home, _temporary):
        with suppress(OSError, RuntimeError):  # the latter for a user who has no home
            if is_writable(folder := find() / name):
                return folder
    return None


def is_writable(folder: Path) -> bool:
    """It is made if need be."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK)


def keep_newest(folder: Path, count: int) -> None:
    """Delete all else in it."""
    with suppress(OSError):  # another process may be doing the same
        for stale in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[count:]:
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()


def _in_home() -> Path:
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (named if named.is_absolute() else Path.home() / ".cache") / "testbed"


def _temporary() -> Path:
    """A cache holds machine code, so one that another user could have filled is never read."""
    folder = Path(tempfile.gettempdir()) / f"testbed-cache-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(folder)
    return folder
