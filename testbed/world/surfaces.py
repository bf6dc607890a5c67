"""The painted textures, kept in the user's cache folder, since painting them takes half a second."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.caches import cache_folder, keep_newest
from testbed.world import textures

KEPT = 32


def load_surfaces() -> NDArray[np.uint8]:
    """Always what `textures.paint_all` gives."""
    return _kept("all", textures.paint_all)


def load_opaque_share(texture: textures.Texture, cells: int) -> NDArray[np.float32]:
    return _kept(f"{texture.name}-{cells}", lambda: textures.opaque_share(texture, cells))


def _kept(name: str, paint: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Where nothing can be stored, it is painted each time."""
    if (folder := cache_folder("textures")) is None:
        return paint()
    recipe = Path(textures.__file__).read_bytes() + f"{np.__version__} {cv2.__version__}".encode()
    path = folder / f"{name}-{hashlib.sha256(recipe).hexdigest()[:16]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path))
    painted, partial = paint(), path.with_suffix(f".{os.getpid()}.npy")
    with suppress(OSError):
        try:
            np.save(partial, painted)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    keep_newest(folder, KEPT)
    return painted
