"""Pictures into an H.264 file that browsers play."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from testbed.core.errors import CouldNotFinishError

FRAGMENT_US = 250_000
_TICK_S = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with


class VideoFile:
    """Frame i of the file is the i-th image written. An odd width or height grows by one pixel, as H.264 needs."""

    def __init__(self, path: Path, fps: float, width: int, height: int, crf: int = 27) -> None:
        """A lower `crf` loses less, in a larger file."""
        self._path, self._frames = path, 0
        self._padding = (0, height % 2, 0, width % 2)
        # Fragments keep a killed run's video playable; closing turns them into a plain file that seeks everywhere.
        options = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
        options["frag_duration"] = str(FRAGMENT_US)
        with self._writing():
            self._container = av.open(str(path.resolve()), "w", format="mp4", options=options)
            self._stream = self._container.add_stream(
                "libx264",
                rate=Fraction(fps).limit_denominator(1001),
                options={"preset": "ultrafast", "tune": "zerolatency", "crf": str(crf), "g": str(max(1, round(fps)))},
            )
        codec = self._stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        codec.thread_count = 1  # more would compete with a tracker that is being timed

    def write(self, image: np.ndarray, t_s: float | None = None) -> None:
        """Give `t_s` with every image or with none. Without it they come at the steady rate."""
        if any(self._padding):
            image = cv2.copyMakeBorder(image, *self._padding, cv2.BORDER_REPLICATE)
        planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), dtype=np.uint8)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        if t_s is None:
            frame.pts = self._frames
        else:
            if not self._frames:
                self._stream.codec_context.time_base = _TICK_S
            frame.pts, frame.time_base = round(t_s / _TICK_S), _TICK_S
        self._frames += 1
        with self._writing():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._writing(), self._container:
            if self._frames:
                self._container.mux(self._stream.encode(None))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise CouldNotFinishError(f"Cannot write {self._path}: {error.strerror}.") from error
