import errno
import os
import threading
from contextlib import closing

import numpy as np

from testbed.controllers.types import Mission
from testbed.controllers.vehicle.journal import Asked, Header, Part
from testbed.controllers.vehicle.recorder import MOST_WAITING, Recorder
from testbed.core.geometry import Intrinsics
from testbed.core.video import VideoFile
from testbed.replay.record import load_record
from testbed.tracker.footage import open_footage

MISSION = Mission(15, 12, Intrinsics.from_fov(64, 48, 70), (1, 0, 0, 0), True, 1.5, 2.7)
HEADER = Header(MISSION, 0.02, 0.06, Part("ossl"), Part("predictive"), "watch", {}, "today", {})
IMAGE = np.zeros((48, 64, 3), np.uint8)


def test_an_encoder_that_stalls_loses_pictures_and_holds_up_nothing(tmp_path, monkeypatch):
    released, write = threading.Event(), VideoFile.write
    monkeypatch.setattr(VideoFile, "write", lambda *arguments: released.wait(60) and write(*arguments))
    with closing(Recorder(tmp_path, HEADER, True, print)) as recorder:
        filmed = [t_s for number in range(40) if (t_s := recorder.film(IMAGE, number / 30)) is not None]
        recorder.note(Asked(1.0))
        released.set()
    assert len(filmed) - MOST_WAITING in (0, 1) and recorder.left_out == 40 - len(filmed)
    assert open_footage(tmp_path / "camera.mp4").count() == len(filmed)
    assert load_record(tmp_path).events == [Asked(1.0)]


def test_what_is_noted_reaches_the_disk_unasked_and_a_full_disk_is_said_and_not_raised(tmp_path, monkeypatch):
    said, failed = [], threading.Event()

    def full(handle):
        if os.fstat(handle).st_size:
            raise OSError(errno.ENOSPC, "No space left on device")

    with closing(Recorder(tmp_path, HEADER, False, lambda text: (said.append(text), failed.set()))) as recorder:
        monkeypatch.setattr(os, "fsync", full)
        recorder.note(Asked(1.0))
        assert failed.wait(60)
        recorder.note(Asked(2.0))
    assert len(said) == 1 and "the flight goes on" in said[0] and "No space" in said[0]
    assert load_record(tmp_path).events == [Asked(1.0)]
