"""Footage with boxes drawn, as H.264 that browsers play."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from testbed.core.errors import CouldNotFinishError
from testbed.tracker.types import Box, Image

# RGB. The report's key uses the same three.
COLOURS = {"truth": (0, 220, 130), "tracked": (255, 160, 0), "predicted": (80, 170, 255)}

_SUBPIXEL_BITS = 3
_FAR_PX = 1e5  # OpenCV draws in 32-bit fixed point
_TICK_S = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with


def draw_boxes(image: Image, truth: Box | None, tracked: Box | None, predicted: Box | None) -> Image:
    """A copy of `image` with the boxes on it."""
    canvas = np.array(image, order="C")
    thickness = 1 + min(image.shape[:2]) // 700
    for name, box in (("truth", truth), ("predicted", predicted), ("tracked", tracked)):
        if box is None or not np.isfinite(box).all():
            continue
        # OpenCV puts whole numbers at the middle of a pixel, and a box puts them at its corner.
        corners = np.array([box.left, box.top, box.left + box.width, box.top + box.height]) - 0.5
        left, top, right, bottom = np.rint(corners.clip(-_FAR_PX, _FAR_PX) * 2**_SUBPIXEL_BITS).astype(int).tolist()
        weight = thickness + (name == "tracked")
        cv2.rectangle(canvas, (left, top), (right, bottom), COLOURS[name], weight, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas


class VideoWriter:
    """Frame i of the file is the i-th image added. An odd width or height grows by one pixel, as H.264 needs."""

    def __init__(self, path: Path, fps: float, width: int, height: int) -> None:
        self._path, self._frames = path, 0
        self._padding = (0, height % 2, 0, width % 2)
        # Fragments keep a killed run's video playable; closing turns them into a plain file that seeks everywhere.
        options = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
        with self._writing():
            self._container = av.open(str(path.resolve()), "w", format="mp4", options=options)
            self._stream = self._container.add_stream(
                "libx264",
                rate=Fraction(fps).limit_denominator(1001),
                options={"preset": "ultrafast", "tune": "zerolatency", "crf": "27", "g": str(max(1, round(fps)))},
            )
        self._stream.width, self._stream.height = width + width % 2, height + height % 2
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _BT601
        self._stream.codec_context.thread_count = 1  # more would compete with a tracker that is being timed

    def add(
        self, image: Image, truth: Box | None, tracked: Box | None, predicted: Box | None, t_s: float | None = None
    ) -> None:
        """Give `t_s` with every image or with none. Without it they come at the steady rate."""
        canvas: np.ndarray = draw_boxes(image, truth, tracked, predicted)
        if any(self._padding):
            canvas = cv2.copyMakeBorder(canvas, *self._padding, cv2.BORDER_REPLICATE)
        planes = np.asarray(cv2.cvtColor(canvas, cv2.COLOR_RGB2YUV_I420), dtype=np.uint8)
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
