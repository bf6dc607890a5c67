"""A glTF or OBJ file as coloured triangles."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.target import Axis
from testbed.world.imported.axes import check_stance, turn
from testbed.world.imported.gltf import read_gltf
from testbed.world.imported.obj import read_obj
from testbed.world.imported.painting import painted
from testbed.world.imported.parts import Files, ModelError, Part

READERS = {".gltf": read_gltf, ".glb": read_gltf, ".obj": read_obj}


def read_model(path: Path, body: str, forward: Axis | None, up: Axis | None) -> tuple[Array, Array]:
    """Corners as forward, right and up, and their colours. Whoever names both axes is believed."""
    matrix = turn(forward, up)
    with _explained(path):
        corners, colours = painted([replace(part, corners=part.corners @ matrix) for part in _parts(path, Files())])
        if not np.ptp(corners, axis=(0, 1)).max() > 0:
            raise ModelError("it has no size")
        if not (forward and up):
            check_stance(corners.reshape(-1, 3), body, matrix)
    return corners, colours


def model_files(path: Path) -> list[Path]:
    """The model's own file, and the buffers, materials and textures that it needs."""
    with _explained(path):
        _parts(path, files := Files())
    return files.read_so_far


def _parts(path: Path, files: Files) -> list[Part]:
    if path.suffix.lower() not in READERS:
        raise ModelError(f"its name ends in none of {', '.join(READERS)}. Export it as one of those")
    parts = [part for part in READERS[path.suffix.lower()](path, files) if len(part.corners)]
    if not parts:
        raise ModelError("it has no triangles")
    if not all(np.isfinite(part.corners).all() and np.isfinite(part.colours).all() for part in parts):
        raise ModelError("some of its vertices or colours are not numbers")
    return parts


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError) as error:
        raise BadInputError(f"Cannot use the model {path}: {error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as error:
        raise BadInputError(f"Cannot use the model {path}: it is damaged, or of another format ({error}).") from error
