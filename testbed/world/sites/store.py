"""What is slow to read or build for a site, kept in the user's cache folder."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from testbed.core.caches import cache_folder, keep_newest

Made = TypeVar("Made")


def stamp(path: str | Path) -> tuple[object, ...]:
    """It changes whenever the file does."""
    with suppress(OSError):
        found = Path(path).stat()
        return str(path), found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
    return (str(path),)


@cache
def _recipe() -> bytes:
    world = Path(__file__).parents[1]
    sources = [
        *sorted(world.rglob("*.py")),
        *sorted((world.parent / "core").glob("*.py")),
        world.parent / "scenario/schema.py",
    ]
    libraries = " ".join(map(version, ("numpy", "scipy", "shapely", "osmium", "rasterio", "pyproj")))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + libraries.encode()).digest()


def stored(kind: str, kept: int, key: object, make: Callable[[], Made]) -> Made:
    """Always what `make` gives, if that depends only on the `repr` of the key and on the code of the world."""
    if (folder := cache_folder(f"sites/{kind}")) is None:
        return make()
    path = folder / hashlib.sha256(_recipe() + repr(key).encode()).hexdigest()[:32]
    with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        found: Made = pickle.load(file)
        path.touch()
        return found
    made, partial = make(), path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        try:
            with partial.open("wb") as file:
                pickle.dump(made, file, 5)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    keep_newest(folder, kept)
    return made
