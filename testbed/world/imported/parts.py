"""What the reader of each format gives, and how it finds the files that a model names."""

import io
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from testbed.core.geometry import Array

MAX_BYTES, MAX_TRIANGLES = 200_000_000, 500_000
TEXTURE_PX = 512  # more would not show on a target
GREY = (0.4, 0.4, 0.4, 1.0)  # of a surface that has no colour

Pixels = NDArray[np.uint8]  # rows x columns x RGBA


class ModelError(ValueError):
    """Its text follows the words `Cannot use the model FILE:`."""


@dataclass(frozen=True)
class Part:
    """Triangles of one material."""

    corners: Array  # triangles x 3 x XYZ
    colours: Array  # triangles x 3 x RGBA, as the renderer takes them; they tint the texture
    uv: Array  # triangles x 3 x 2, from the texture's top left
    texture: Pixels | None = None
    repeats: bool = True
    see_through: bool = False  # otherwise alpha means nothing
    least_alpha: float = 0.1  # below it a surface is not there


@dataclass
class Files:
    """Reads a model's files, and keeps their names."""

    read_so_far: list[Path] = field(default_factory=list)

    def read(self, path: Path) -> bytes:
        if not path.is_file():
            raise ModelError("there is no such file")
        if path not in self.read_so_far:
            self.read_so_far.append(path)
        if sum(each.stat().st_size for each in self.read_so_far) > MAX_BYTES:
            raise ModelError(f"with the files that it names, it is over {MAX_BYTES // 10**6} MB")
        return path.read_bytes()


def find(name: str, folder: Path) -> Path | None:
    """A name may be escaped, be in the case or the slashes of Windows, or be a path on its author's computer."""
    for spelling in (name, unquote(name)):
        written = PureWindowsPath(spelling)
        for start in range(bool(written.anchor), len(written.parts)):
            path = folder
            for step in written.parts[start:]:
                alike = (each for each in sorted(path.glob("*")) if each.name.lower() == step.lower())
                path = path / step if (path / step).exists() else next(alike, path / step)
            if path.is_file():
                return path
    return None


def needed(name: str, folder: Path) -> Path:
    if path := find(name, folder):
        return path
    raise ModelError(f"it needs the file '{unquote(name)[:200]}', which is not in {folder}")


def read_texture(data: bytes, name: str) -> Pixels:
    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            image.draft("RGB", (TEXTURE_PX, TEXTURE_PX))
            eight_bits = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if "I" in image.mode else image
            size = (min(image.width, TEXTURE_PX), min(image.height, TEXTURE_PX))
            # Band by band, since resizing them together blackens what has no alpha, also where alpha means nothing.
            bands = (band.resize(size, PIL.Image.Resampling.BOX) for band in eight_bits.convert("RGBA").split())
            return np.dstack([np.asarray(band) for band in bands])
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise ModelError(f"its texture '{name}' cannot be decoded. Save it as PNG or JPEG") from error


def check_count(triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise ModelError(f"it has more than {MAX_TRIANGLES:,} triangles")
