"""A user's trackers and controllers, good and bad."""

import ctypes
import math
import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from testbed.controllers.registry import make_controller
from testbed.tracker.registry import make_tracker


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

    def carries_on(self):
        pass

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


class Forgetful:
    """OSSL, until it first loses sight of the target."""

    def init(self, image, box):
        self.inner = make_tracker("ossl")
        self.inner.init(image, box)

    def update(self, image):
        if self.inner and (track := self.inner.track(image)).visible:
            return track.box
        self.inner = None
        return None


class Native(Still):
    """A program of its own says where the target is."""

    def __init__(self):
        self.offset = float(subprocess.check_output(["sh", "detector.sh"]))

    def update(self, image):
        left, *rest = self.box
        return left + self.offset, *rest


class Low:
    def __init__(self, mission):
        self.inner, self.height_m = make_controller("predictive", mission), 0.78 * mission.height_m

    def step(self, now):
        return replace(self.inner.step(now), down_m=-self.height_m)


class Wobble(Low):
    def step(self, now):
        wanted = self.inner.step(now)
        north, east, down = wanted.velocity
        return replace(wanted, velocity=(north + 1.5 * math.sin(3 * math.pi * now.t_s), east, down))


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
