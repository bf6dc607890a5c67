"""A user's trackers and controllers, good and bad."""

import ctypes
import os
import signal
import time
from pathlib import Path


class Still:
    def init(self, image, box):
        assert "MEDDLED" not in os.environ, "an earlier run was in this process"
        self.box, os.environ["MEDDLED"] = box, "yes"

    def update(self, image):
        return self.box


class Trouble(Still):
    def __init__(self, kind):
        self.kind, self.calls = kind, 0

    def update(self, image):
        self.calls += 1
        if self.calls == 2:
            getattr(self, self.kind)()
        return self.box

    def raises(self):
        raise RuntimeError("out of ideas")

    def hangs(self):
        time.sleep(3600)

    def segfaults(self):
        ctypes.string_at(0)

    def is_killed_once(self):
        if not (mark := Path("killed")).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)


class Weighted(Still):
    def __init__(self):
        self.offset = float(Path("offset.txt").read_text())

    def update(self, image):
        left, *rest = self.box
        return left + self.offset, *rest


class Held(Still):
    """Lets its first run through, and holds later ones while the file `hold` is in `folder`."""

    def __init__(self, folder):
        folder = Path(folder.removeprefix("at "))  # so that it is not taken for a folder to send to a cluster
        try:
            (folder / "first").mkdir()
        except FileExistsError:
            (folder / f"held-{os.getpid()}").touch()
            while (folder / "hold").exists():
                time.sleep(0.05)
