"""The newest picture from a camera, or from a video played at its own pace."""

import threading
import time
from pathlib import Path
from typing import NamedTuple

from testbed.controllers.vehicle.cameras import CameraMode, open_camera
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.footage import open_footage
from testbed.tracker.types import Image

SILENCE_S, STARTS_WITHIN_S = 5.0, 20.0  # a stream shows nothing before its next key frame
ANY_MODE = CameraMode()
IMAGES_FPS = 30.0  # for a folder of images, which has no rate of its own


class Capture(NamedTuple):
    image: Image
    arrived_s: float  # by time.monotonic
    number: int = 0


class Feed:
    """`source` is one of the cameras that `open_camera` knows, or else a video or a folder of images.

    A camera is read all the time, so that no old picture waits in a buffer. A video rests on its first frame until
    `play`.
    """

    def __init__(self, source: str, mode: CameraMode = ANY_MODE) -> None:
        camera = open_camera(source, mode)
        footage = None if camera else open_footage(Path(source))
        self.live, self.count, self._size = bool(camera), 0, mode.size
        self._images = camera or (image for image in footage or ())
        self._period_s = 1 / (mode.fps or footage.fps or IMAGES_FPS) if footage else 0.0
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
                if not shape:
                    self._check_size(image)
                if image.shape != (shape := shape or image.shape):
                    raise CouldNotFinishError("The camera changed the size of its picture.")
                if self._closed.wait(max(due_s - time.monotonic(), 0) if due_s else 0):
                    break
                with self._changed:
                    self._newest = Capture(image, time.monotonic(), self.count)
                    self.count += 1
                    self._changed.notify_all()
                if not self.live:
                    self._playing.wait()
                    due_s = (due_s or time.monotonic()) + self._period_s
        except (BadInputError, CouldNotFinishError) as error:
            self._error = error
        except Exception as error:  # or a camera's end would pass for a video's
            self._error = CouldNotFinishError(f"Cannot read pictures: {type(error).__name__}: {error}")
        finally:
            self._images.close()
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _check_size(self, image: Image) -> None:
        height, width = image.shape[:2]
        if self._size and self._size != (width, height):
            raise BadInputError(
                f"The pictures are {width}x{height}, and the calibration is for {self._size[0]}x{self._size[1]}. A "
                "camera may crop as well as scale, so calibrate it at a size that it really gives."
            )

    def after(self, last: Capture | None = None) -> Capture | None:
        """The newest picture, once there is one other than `last`. None when a video has ended."""
        patience_s = SILENCE_S if self._newest else STARTS_WITHIN_S
        with self._changed:
            if not self._changed.wait_for(lambda: self._newest is not last or self._ended, patience_s):
                raise CouldNotFinishError(f"No picture from the camera for {patience_s:g} s.")
            if self._error:
                raise self._error
            return None if self._newest is last else self._newest

    def close(self) -> None:
        self._closed.set()
        self._playing.set()
        self._thread.join(1.0)  # a read from a dead camera may never return
