"""A depth camera for `testbed fly`. This one plays a folder of 16-bit PNGs, so it is for the bench or SITL only.

testbed fly VIDEO --connect udpin://127.0.0.1:14540 --fov-deg 70 --pitch-deg -20 --no-pilot \
    --depth examples/my_depth_camera.py:Recorded --depth-option folder=frames \
    --airframe-width-m 0.7 --airframe-height-m 0.25
"""

import time
from itertools import cycle
from pathlib import Path

import cv2


class Recorded:
    fov_deg = 87  # horizontal. Or intrinsics = (fx, fy, cx, cy)
    range_m = 10  # no reading within this counts as free space, so give less than the data sheet does

    def __init__(self, folder: str, fps: float = 15) -> None:
        if not (paths := sorted(Path(folder).glob("*.png"))):
            raise FileNotFoundError(f"{folder} has no PNG files")
        self.paths, self.fps = cycle(paths), fps

    def read(self):
        """Wait for the next frame: rows x columns of integer millimetres, with 0 where there is no reading."""
        time.sleep(1 / self.fps)
        return cv2.imread(str(next(self.paths)), cv2.IMREAD_UNCHANGED)
