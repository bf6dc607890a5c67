import cv2
import numpy as np
import pytest

# Finds the white square.
TRACKER = """
import os, time
from pathlib import Path
import numpy as np
from testbed.tracker.types import Box, Track

class Bright:
    def __init__(self, fault=""):
        self.fault, self.calls = fault, 0
        self.late_shift = float(Path(__file__).with_name("shift.cfg").read_text())

    def init(self, image, box):
        pass

    def update(self, image):
        self.calls += 1
        if self.calls == 3 and self.fault:
            {"raise": lambda: 1 / 0, "crash": lambda: os._exit(9), "hang": lambda: time.sleep(60)}[self.fault]()
        ys, xs = np.nonzero(image[..., 0] > 128)
        shift = self.late_shift * (self.calls > 5)
        return (xs.min() + shift, ys.min(), 16, 16) if len(xs) else None

class Spots:
    columns = "x1 y1 x2 y2 score"

    def detect(self, image):
        ys, xs = np.nonzero(image[..., 0] > 128)
        return np.array([[80, 1, 95, 7, 0.9]] + ([[xs.min(), 8, xs.max() + 1, 24, 0.8]] if len(xs) else []))

class Blind(Bright):
    def update(self, image):
        return None

class Doubting(Bright):
    def track(self, image, hint=None):
        return Track(Box(*self.update(image)), 0.0, visible=False)
"""


@pytest.fixture
def bright(tmp_path):
    """The spec of a user's tracker."""
    folder = tmp_path / "my tracker"
    folder.mkdir()
    (folder / "bright.py").write_text(TRACKER)
    (folder / "shift.cfg").write_text("0")
    return f"{folder / 'bright.py'}:Bright"


@pytest.fixture
def make_sequence():
    """A white square that moves 4 px a frame, and its labels."""

    def make(frames_folder, labels, frames=10, hidden=()):
        frames_folder.mkdir(parents=True, exist_ok=True)
        labels.parent.mkdir(parents=True, exist_ok=True)
        for i in range(frames):
            image = np.zeros((32, 96, 3), np.uint8)
            image[8:24, 4 + 4 * i : 20 + 4 * i] = 0 if i in hidden else 255
            cv2.imwrite(str(frames_folder / f"{i + 1:06}.png"), image)
        labels.write_text("".join(f"{4 + 4 * i},8,16,16\n" for i in range(frames)))

    return make
