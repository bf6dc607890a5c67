"""Threads do not survive a fork, and a library that waits for its dead ones hangs."""

import os
import sys
from contextlib import suppress
from pathlib import Path


class Forks:
    """OpenCV's threads are stopped for each fork. An OpenGL driver cannot be, so its death is only noted."""

    def __init__(self) -> None:
        self.opengl_would_die = self.opengl_is_dead = False
        self._opencv_threads = 1

    def watch(self) -> None:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before, after_in_parent=self._after, after_in_child=self._after_in_child)

    def _before(self) -> None:
        with suppress(OSError):  # a thread may end meanwhile
            names = (path.read_bytes() for path in Path("/proc/self/task").glob("*/comm"))
            self.opengl_would_die |= any(name.startswith(b"llvmpipe-") for name in names)
        self._opencv_threads = sys.modules["cv2"].getNumThreads() if "cv2" in sys.modules else 1
        self._set_opencv_threads(1)

    def _after(self) -> None:
        self._set_opencv_threads(self._opencv_threads)

    def _after_in_child(self) -> None:
        self.opengl_is_dead = self.opengl_would_die
        self._after()

    def _set_opencv_threads(self, count: int) -> None:
        if self._opencv_threads > 1:
            sys.modules["cv2"].setNumThreads(count)


forks = Forks()
