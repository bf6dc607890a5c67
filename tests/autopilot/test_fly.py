"""The command `testbed fly` through real MAVSDK, on wall time. Its logic is tested in test_fly_logic.py."""

import math
import signal
import subprocess
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import pandas as pd
import pytest
from pymavlink.dialects.v20 import common as mav
from typer.testing import CliRunner

from testbed.cli import app
from testbed.controllers.vehicle import feed as feed_module
from testbed.controllers.vehicle.feed import Feed
from testbed.core.errors import BadInputError, CouldNotFinishError

ORDERS = (mav.MAV_CMD_DO_SET_MODE, mav.MAV_CMD_COMPONENT_ARM_DISARM, mav.MAV_CMD_NAV_TAKEOFF)
GIMBAL_CONTROL = mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A minute of a patch that stands still."""
    path, rng = tmp_path_factory.mktemp("video") / "still.avi", np.random.default_rng(0)
    image = np.full((120, 160, 3), 90, np.uint8)
    image[30:54, 68:92] = rng.integers(0, 255, (6, 6, 3)).repeat(4, 0).repeat(4, 1)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 120))
    for _ in range(600):
        writer.write(image)
    writer.release()
    return path


def command(video, it, out, *more):
    mount = ["--gimbal"] if it.drone.gimbal else ["--pitch-deg", "-20"]
    camera = ["--fov-deg", "70", *mount, "--height-m", "4", "--distance-m", "5"]
    return [sys.executable, "-m", "testbed", "fly", video, "--connect", it.address, *camera, "--out", out, *more]


def test_the_command_asks_for_a_box_and_hands_back_when_told_to_end(vehicle, video, tmp_path, eventually):
    it = vehicle(gimbal=True)
    it.commander.set_parameter("COM_OF_LOSS_T", 30)
    # The video does not answer the vehicle's tilt, so a follower that believed it would wander anywhere.
    (tmp_path / "north.py").write_text(
        "from testbed.controllers.types import Setpoint\n"
        "class North:\n"
        "    def __init__(self, mission): pass\n"
        "    def step(self, now): return Setpoint((3.0, 0.0, 0.0), frame='ned')\n"
    )
    more = "--take-off", "--max-speed-mps", "1", "--controller", f"{tmp_path / 'north.py'}:North"
    arguments = command(video, it, tmp_path / "out", *more)
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            print("68,30,24,24", file=process.stdin, flush=True)
            eventually(lambda: it.drone.history[-1].position[0] > 0.5 or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert it.commander.mode == "hold"
    assert 0.5 < max(math.hypot(*each.velocity[:2]) for each in it.setpoints) < 1.01
    assert it.drone.history[-1].position[2] == pytest.approx(-4, abs=0.5)
    assert it.commanded(GIMBAL_CONTROL)[-1].param1 == -3  # released
    assert pd.read_csv(tmp_path / "out" / "fly.csv").envelope.str.contains("speed").any()
    assert cv2.imread(str(tmp_path / "out" / "first.png")).shape == (120, 160, 3)


def test_by_default_the_command_only_watches(vehicle, video, tmp_path, eventually):
    it, log = vehicle(flying=4, gimbal=True), tmp_path / "out" / "fly.csv"
    arguments = command(video, it, log.parent, "--box", "68,30,24,24", "--tracker", "kcf")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: (log.exists() and log.read_text().count("\n") > 20) or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert not it.setpoints
    assert not it.commanded(*ORDERS, GIMBAL_CONTROL)


def test_a_tracker_that_freezes_python_ends_the_setpoints(vehicle, video, tmp_path, eventually):
    (tmp_path / "frozen.py").write_text(
        "import ctypes, pathlib\n"
        "class Frozen:\n"
        "    def init(self, image, box): self.box = box\n"
        "    def update(self, image):\n"
        f"        if pathlib.Path({str(tmp_path / 'now')!r}).exists(): ctypes.PyDLL(None).sleep(600)\n"
        "        return self.box\n"
    )
    it = vehicle(flying=4)
    more = "--take-over", "--box", "68,30,24,24", "--tracker", f"{tmp_path / 'frozen.py'}:Frozen"
    with subprocess.Popen(command(video, it, tmp_path / "out", *more), stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: it.commander.mode == "offboard")
            (tmp_path / "now").touch()
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert "frozen.py" in said and process.returncode == -signal.SIGALRM
    eventually(lambda: it.commander.mode == "hold")


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("", "either --pitch-deg"),
        ("--gimbal --offer --take-off", "only one of"),
        ("--gimbal --box 900,900,5,5 --tracker kcf", "outside the 160x120"),
        ("--gimbal --controller nobody --tracker kcf", "nobody"),
        ("--gimbal --height-m 90", "above --max-height-m"),
        ("--gimbal --distance-m nan", "from 2 to 150"),
    ],
)
def test_bad_input_is_refused_before_connecting(video, tmp_path, more, problem):
    arguments = ["fly", str(video), "--connect", "raw://", "--fov-deg", "70", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments + more.split())
    assert isinstance(result.exception, BadInputError) or result.exit_code == 2
    assert problem in f"{result.exception} {result.output}"
    assert not (tmp_path / "out").exists()


def test_a_video_rests_until_played_and_then_ends(tmp_path):
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((8, 8, 3), number, np.uint8))
    with closing(Feed(str(tmp_path))) as feed:
        time.sleep(0.2)
        seen = [feed.after()]
        feed.play()
        while picture := feed.after(seen[-1]):
            seen.append(picture)
    assert (seen[0].image.max(), seen[-1].image.max()) == (0, 2)


def test_a_camera_gives_rgb_and_its_end_is_an_error(monkeypatch, eventually):
    class Camera:
        plugged, blue = True, np.full((8, 8, 3), (255, 0, 0), np.uint8)
        isOpened = release = lambda self: True

        def read(self):
            time.sleep(0.01)
            return self.plugged, self.blue

    monkeypatch.setattr(feed_module.cv2, "VideoCapture", lambda number: {2: Camera()}[number])
    with closing(Feed("2")) as feed:
        picture = feed.after()
        assert picture.image[0, 0].tolist() == [0, 0, 255]
        Camera.plugged = False
        with pytest.raises(CouldNotFinishError, match="stopped sending"):
            while True:
                picture = feed.after(picture)
