"""The painted textures, kept in the user's cache folder, since painting them takes half a second."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.caches import cache_folder, keep_newest
from testbed.world import textures

KEPT = 8


def load_surfaces() -> NDArray[np.uint8]:
    """Always what `textures.paint_all` gives. Where nothing can be stored, they are painted each time."""
    if (folder := cache_folder("textures")) is None:
        return textures.paint_all()
    recipe = Path(textures.__file__).read_bytes() + f"{np.__version__} {cv2.__version__}".encode()
    path = folder / f"{hashlib.sha256(recipe).hexdigest()[:16]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path))
    layers, partial = textures.paint_all(), path.with_suffix(f".{os.getpid()}.npy")
    with suppress(OSError):
        try:
            np.save(partial, layers)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    keep_newest(folder, KEPT)
    return layers
