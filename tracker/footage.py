"""RGB frames from a video file or a folder of images."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.tracker.deep_images import SAMPLES, to_8_bits, used_range
from testbed.tracker.display import as_shown, packets
from testbed.tracker.image_order import in_order
from testbed.tracker.types import Image

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MAX_SIDE_PX = 8192


class Frame(NamedTuple):
    t_s: float | None  # since the first frame; None where the rate is unknown
    image: Image


@dataclass(frozen=True)
class Footage:
    """Iterating decodes the frames in order, as a player shows them, each into an array of its own."""

    path: Path
    images: tuple[Path, ...] = ()  # empty for a video
    fps: float | None = None  # a video's mean; images have none

    @property
    def files(self) -> tuple[Path, ...]:
        return self.images or (self.path,)

    def count(self) -> int:
        """For a video this reads the packets, as the header's count may be absent or wrong."""
        return len(self.images or self._stamps_s())

    def is_steady(self) -> bool:
        """Whether `fps` puts every frame within one period of its time stamp."""
        stamps_s = [] if self.images else self._stamps_s()
        if not self.fps or not stamps_s or np.isnan(stamps_s).any():
            return True
        return bool(np.ptp(np.sort(stamps_s) * self.fps - np.arange(len(stamps_s))) <= 1)

    def __iter__(self) -> Iterator[Image]:
        return (frame.image for frame in self.timed())

    def timed(self, fps: float | None = None) -> Iterator[Frame]:
        """The frames at the video's own times, or at the steady rate `fps`."""
        first_shape, levels = None, None
        for index, (t_s, image) in enumerate(self._stored()):
            first_shape = first_shape or image.shape[:2]
            size = f"{self.path}: frame {index + 1} is {image.shape[1]}x{image.shape[0]}"
            if max(image.shape) > MAX_SIDE_PX:
                raise BadInputError(f"{size}; the limit is {MAX_SIDE_PX} pixels a side.")
            if image.shape[:2] != first_shape:
                raise BadInputError(f"{size}, but the first is {first_shape[1]}x{first_shape[0]}.")
            if image.dtype != np.uint8:
                levels = levels or used_range(self._samples())
                image = to_8_bits(image, *levels)
            if image.ndim == 2:
                image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
            yield Frame(index / fps if fps else t_s, image)

    def _stored(self) -> Iterator[tuple[float | None, NDArray[Any]]]:
        """Grey or RGB, at the file's own depth."""
        return ((None, _read_image(path)) for path in self.images) if self.images else _decode(self.path)

    def _samples(self) -> Iterator[NDArray[Any]]:
        step = 1 + self.count() // SAMPLES
        if self.images:
            return (image for image in map(_read_image, self.images[::step]) if image.dtype != np.uint8)
        return (image for _, image in islice(_decode(self.path), 0, None, step))

    def _stamps_s(self) -> list[float]:
        with _open_video(self.path) as stream:
            shown = (packet for packet in packets(stream) if packet.size and not packet.is_discard)
            tick_s = float(stream.time_base or 0)
            return [np.nan if packet.pts is None else packet.pts * tick_s for packet in shown]


def open_footage(path: Path) -> Footage:
    if not path.is_dir() and not path.is_file():
        raise BadInputError(f"There is no video or image folder at {path}.")
    files = list_images(path) if path.is_dir() else [path]
    if not files:
        raise BadInputError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    if len(files) == 1 and files[0].suffix.lower() in (".tif", ".tiff") and (pages := cv2.imcount(str(files[0]))) > 1:
        raise BadInputError(f"{files[0]} holds {pages} pages. Save each as an image of its own, and name their folder.")
    if path.is_dir():
        return Footage(path, in_order(files))
    with _open_video(path) as stream:
        return Footage(path, fps=float(stream.average_rate) if stream.average_rate else None)


def list_images(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))


def _container(path: Path) -> InputContainer:
    name = str(path.resolve())  # absolute, so that FFmpeg never takes the start of a name for a protocol
    try:
        return av.open(name)
    except UnicodeDecodeError:  # of a tag. Only the releases of PyAV that raise this have the option
        return av.open(name, metadata_errors="replace")  # type: ignore[call-overload]


@contextmanager
def _open_video(path: Path) -> Iterator[VideoStream]:
    try:
        with _container(path) as container:
            stream = container.streams.best("video")  # not the thumbnail that a camera stores beside it
            # FFmpeg would draw a text file as a terminal recording.
            if not isinstance(stream, VideoStream) or container.format.name == "tty":
                raise BadInputError(f"{path} holds no video.")
            yield stream
    except av.FFmpegError as error:
        raise BadInputError(f"Cannot read {path} as a video: {error.strerror}.") from error


def _decode(path: Path) -> Iterator[tuple[float, NDArray[Any]]]:
    with _open_video(path) as stream:
        # AVI keeps the place of a dropped frame, but stores no times of showing for frames that are out of order.
        stamped = stream.container.format.name != "avi" or not stream.codec_context.has_b_frames
        t_s, last_stamp_s, period_s = None, None, 1 / float(stream.average_rate or 30)
        for frame in as_shown(stream):
            stamp_s = frame.time if stamped else None
            step_s = 0.0 if stamp_s is None or last_stamp_s is None else stamp_s - last_stamp_s
            t_s, last_stamp_s = 0.0 if t_s is None else t_s + (step_s if step_s > 0 else period_s), stamp_s
            yield t_s, np.ascontiguousarray(frame.to_ndarray(format=_pixel_format(frame)))


def _pixel_format(frame: av.VideoFrame) -> str:
    """Colour of 10 or 12 bits is graded for a screen. Anything else beyond 8 bits is a sensor's readings."""
    parts = frame.format.components
    if len(parts) == 1:
        return "gray16le" if parts[0].bits > 8 else "rgb24"
    return "rgb48le" if parts[0].bits > 12 else "rgb24"


def _read_image(path: Path) -> NDArray[Any]:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise BadInputError(f"Cannot read {path} as an image.")
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.dtype == np.uint8 else image[..., 2::-1].copy()
