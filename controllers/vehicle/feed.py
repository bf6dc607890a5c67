"""The newest picture from a camera, or from a video played at its own pace."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.footage import open_footage
from testbed.tracker.types import Image

SILENCE_S = 5.0
IMAGES_FPS = 30.0  # for a folder of images, which has no rate of its own


class Capture(NamedTuple):
    image: Image
    arrived_s: float  # by time.monotonic


def _camera(source: str) -> Iterator[Image]:
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    try:
        if not capture.isOpened():
            raise CouldNotFinishError(f"Cannot open the camera {source}.")
        while (read := capture.read())[0]:
            yield np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), np.uint8)
        raise CouldNotFinishError(f"The camera {source} stopped sending pictures.")
    finally:
        capture.release()


class Feed:
    """`source` is a camera's number, device or URL, or else a video or a folder of images.

    A camera is read all the time, so that no old picture waits in a buffer. A video rests on its first frame until
    `play`.
    """

    def __init__(self, source: str) -> None:
        self.live = source.isdecimal() or source.startswith("/dev/") or "://" in source
        if source.isdecimal() and len(source) > 4:
            raise BadInputError(f"{source} is not a camera's number. For a file of that name, write ./{source}.")
        footage = None if self.live else open_footage(Path(source))
        self._images = iter(footage) if footage else _camera(source)
        self._period_s = 1 / (footage.fps or IMAGES_FPS) if footage else 0.0
        self._changed, self._closed, self._playing = threading.Condition(), threading.Event(), threading.Event()
        self._newest: Capture | None = None
        self._error: Exception | None = None
        self._ended = False
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def play(self) -> None:
        self._playing.set()

    def _read(self) -> None:
        due_s, shape = None, None
        try:
            for image in self._images:
                if image.shape != (shape := shape or image.shape):
                    raise CouldNotFinishError("The camera changed the size of its picture.")
                if self._closed.wait(max(due_s - time.monotonic(), 0) if due_s else 0):
                    break
                with self._changed:
                    self._newest = Capture(image, time.monotonic())
                    self._changed.notify_all()
                if not self.live:
                    self._playing.wait()
                    due_s = (due_s or time.monotonic()) + self._period_s
        except (BadInputError, CouldNotFinishError) as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def after(self, last: Capture | None = None) -> Capture | None:
        """The newest picture, once there is one other than `last`. None when a video has ended."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._newest is not last or self._ended, SILENCE_S):
                raise CouldNotFinishError(f"No picture from the camera for {SILENCE_S:g} s.")
            if self._error:
                raise self._error
            return None if self._newest is last else self._newest

    def close(self) -> None:
        self._closed.set()
        self._playing.set()
        self._thread.join(1.0)  # a read from a dead camera may never return
