"""What the link adds to a 640x480 frame on loopback: the round trip, less the tracker's own time on the agent.

python benchmarks/hil_transport.py
"""

import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from hil_agent import PARTS, serving

from testbed.hil.client import RemoteTracker
from testbed.hil.keys import write_key
from testbed.hil.profile import summarise
from testbed.tracker.types import Box, Hint

FRAMES = 1000
BOX = Box(300, 220, 40, 40)


def measure(title, key=None, jpeg_quality=None):
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8), (640, 480))
    with (
        serving(f"--allow=echo={PARTS}:Echo", *(["--key", key] if key else [])) as agent,
        RemoteTracker(agent.address, "echo", key=key, jpeg_quality=jpeg_quality) as remote,
    ):
        remote.init(image, BOX)
        added_ms = []
        for _ in range(FRAMES):
            began = time.perf_counter()
            remote.track(image, Hint(BOX, 2.0))
            added_ms.append((time.perf_counter() - began) * 1000 - remote.compute_us / 1000)
    print(f"{title:22}{summarise(added_ms)}; mean {np.mean(added_ms):.2f} ms; load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_key(path := Path(folder) / "key")
        measure("lossless")
        measure("lossless, encrypted", path)
        measure("JPEG 90, encrypted", path, 90)
