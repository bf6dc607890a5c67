"""The painted textures, kept on disk beside Python's own bytecode, since painting them takes half a second."""

import hashlib
import os
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.world import textures

FOLDER = Path(cache_from_source(textures.__file__)).parent


def load_surfaces() -> NDArray[np.uint8]:
    """Always what `textures.paint_all` gives. Where nothing can be stored, they are painted each time."""
    recipe = Path(textures.__file__).read_bytes() + f"{np.__version__} {cv2.__version__}".encode()
    path = FOLDER / f"textures.{hashlib.sha256(recipe).hexdigest()[:16]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path))
    layers, partial = textures.paint_all(), path.with_suffix(f".{os.getpid()}.npy")
    with suppress(OSError):
        FOLDER.mkdir(parents=True, exist_ok=True)
        try:
            np.save(partial, layers)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return layers
