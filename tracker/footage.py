"""RGB frames from a video file or a folder of images."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from testbed.core.errors import BadInputError
from testbed.tracker.types import Image

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MAX_SIDE_PX = 8192


@dataclass(frozen=True)
class Footage:
    """Iterating decodes the frames in order, upright, each into an array of its own."""

    path: Path
    images: tuple[Path, ...] = ()  # empty for a video
    fps: float | None = None  # images have none

    @property
    def files(self) -> tuple[Path, ...]:
        return self.images or (self.path,)

    def count(self) -> int:
        """For a video this reads the packets, as the header's count may be absent or wrong."""
        if self.images:
            return len(self.images)
        with _open_video(self.path) as container:
            return sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video=0))

    def __iter__(self) -> Iterator[Image]:
        first_shape = None
        for number, image in enumerate(map(_read_image, self.images) if self.images else _decode(self.path), 1):
            first_shape = first_shape or image.shape
            size = f"{self.path}: frame {number} is {image.shape[1]}x{image.shape[0]}"
            if max(image.shape) > MAX_SIDE_PX:
                raise BadInputError(f"{size}; the limit is {MAX_SIDE_PX} pixels a side.")
            if image.shape != first_shape:
                raise BadInputError(f"{size}, but the first is {first_shape[1]}x{first_shape[0]}.")
            yield image


def open_footage(path: Path) -> Footage:
    if path.is_dir():
        images = list_images(path)
        if not images:
            raise BadInputError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
        return Footage(path, images)
    if not path.is_file():
        raise BadInputError(f"There is no video or image folder at {path}.")
    with _open_video(path) as container:
        rate = container.streams.video[0].average_rate
    return Footage(path, fps=float(rate) if rate else None)


def list_images(folder: Path) -> tuple[Path, ...]:
    images = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))
    return tuple(sorted(images, key=lambda path: natural_order(path.name)))


def natural_order(name: str) -> list[int | str]:
    """A sort key that puts `2.jpg` before `10.jpg`."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


@contextmanager
def _open_video(path: Path) -> Iterator[InputContainer]:
    try:
        # An absolute path, so that FFmpeg never takes the start of a name for a protocol.
        with av.open(str(path.resolve())) as container:
            # FFmpeg would draw a text file as a terminal recording.
            if not container.streams.video or container.format.name == "tty":
                raise BadInputError(f"{path} holds no video.")
            yield container
    except av.FFmpegError as error:
        raise BadInputError(f"Cannot read {path} as a video: {error.strerror}.") from error


def _decode(path: Path) -> Iterator[Image]:
    with _open_video(path) as container:
        for frame in container.decode(video=0):
            # Phones store the sensor's picture, and the turn that makes it upright beside it.
            upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            yield np.ascontiguousarray(upright, dtype=np.uint8)


def _read_image(path: Path) -> Image:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise BadInputError(f"Cannot read {path} as an image.")
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), dtype=np.uint8)
