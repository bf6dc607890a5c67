"""`testbed fly` against a simulated vehicle on wall time."""

import math
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np
import pandas as pd
import pytest
from pymavlink.dialects.v20 import common as mav
from typer.testing import CliRunner

from testbed.cli import app
from testbed.controllers.types import Mission, Setpoint
from testbed.controllers.vehicle import feed as feed_module
from testbed.controllers.vehicle.feed import Feed, Picture
from testbed.controllers.vehicle.onboard import Plan
from testbed.controllers.vehicle.sortie import fly_sortie
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.tracker.types import Box, Track

LENS = Intrinsics.from_fov(640, 480, 90)
ORDERS = (mav.MAV_CMD_DO_SET_MODE, mav.MAV_CMD_COMPONENT_ARM_DISARM, mav.MAV_CMD_NAV_TAKEOFF)
GIMBAL_CONTROL = mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE


class Sortie:
    """Also the camera and the tracker: a "picture" is the box of a target that stands at `target`."""

    def __init__(self, it, consent, folder, pool):
        self.it, self.target, self.said, self.log = it, np.array((12.0, 4.0, -0.75)), [], folder / "fly.csv"
        self.ended, self.trouble = False, None
        gimbal = bool(it.drone.gimbal)
        mission = Mission(6, 4, LENS, from_euler(0, 0 if gimbal else math.radians(-30), 0), gimbal, 1.5, 2.7)
        plan = Plan(mission, "predictive", {}, 0.0)
        self.run = pool.submit(
            fly_sortie, plan, self, self, lambda box: box, it.address, consent, self.log, self.said.append
        )

    def after(self, last=None):
        time.sleep(0.03)
        true = self.it.drone.history[-1]
        seen = Pose(true.position, self.it.drone.camera_attitude(true)).to_local(self.target)
        size = 2.7 * LENS.focal_px / seen[0]
        return None if self.ended else Picture(Box.around(*LENS.project(seen), size, size), time.monotonic())

    def play(self):
        pass

    def init(self, image, box):
        pass

    def track(self, image, hint):
        if self.trouble:
            self.trouble()
        return Track(image, 1.0, True)

    def logged(self):
        return self.log.read_text().count("\n") if self.log.exists() else 0

    def range_m(self):
        return math.dist(self.it.drone.history[-1].position[:2], self.target[:2])

    def end(self):
        self.ended = True
        self.run.result(60)
        return " ".join(self.said)


@pytest.fixture
def sortie(vehicle, tmp_path):
    made = []

    def start(it, consent):
        it.commander.set_parameter("COM_OF_LOSS_T", 5)  # a loaded machine must not look like a lost link
        made.append(Sortie(it, consent, tmp_path, pool))
        return made[-1]

    with ThreadPoolExecutor(1) as pool:
        yield start
        for each in made:
            each.ended = True


def test_by_default_it_only_watches(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(flying=4, gimbal=True), "watch")
    eventually(lambda: flight.logged() > 40)
    flight.end()
    assert not it.setpoints
    assert not it.commanded(*ORDERS, GIMBAL_CONTROL)
    log = pd.read_csv(flight.log)
    assert not log.flown.any()
    assert log[["target_north_m", "target_east_m"]].iloc[-1].tolist() == pytest.approx((12, 4), abs=0.7)


def test_it_takes_off_closes_in_and_hands_back_in_hold(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(gimbal=True), "take-off")
    eventually(lambda: abs(flight.range_m() - 6) < 0.7 and np.linalg.norm(it.drone.history[-1].velocity) < 0.7)
    assert it.drone.history[-1].position[2] == pytest.approx(-4, abs=0.4)
    assert "in hold mode" in flight.end()
    assert it.commander.mode == "hold"
    assert it.commanded(GIMBAL_CONTROL)[-1].param1 == -3  # released


def test_an_offer_waits_for_the_pilot_and_ends_for_good_when_the_pilot_leaves(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(flying=4), "offer")
    eventually(lambda: any(text.startswith("Switch") for text in flight.said))
    assert set(it.setpoints) == {Setpoint()}
    it.commander.set_mode("offboard")
    eventually(lambda: flight.range_m() < 12)
    for mode in ("land", "offboard"):  # and straight back
        it.commander.set_mode(mode)
        it.port.send_status()
    flight.run.result(60)
    assert "Gave way to land mode" in flight.end()
    eventually(lambda: it.commander.mode == "hold")  # by its failsafe, as no setpoint comes any more
    assert not it.commanded(*ORDERS)


def test_an_offboard_mode_that_the_vehicle_remembers_is_not_the_pilots_consent(
    vehicle, sortie, eventually, monkeypatch
):
    monkeypatch.setattr("testbed.controllers.vehicle.authority.RESUMES_WITHIN_S", 60)
    it = vehicle(flying=4)
    it.commander.set_parameter("COM_OF_LOSS_T", 5)  # as the sortie will
    it.commander.set_offboard(Setpoint())
    assert it.commander.set_mode("offboard")
    eventually(lambda: it.commander.mode == "hold")  # by its failsafe
    with pytest.raises(CouldNotFinishError, match="before the pilot was asked"):
        sortie(it, "offer").run.result(60)
    assert set(it.setpoints) == {Setpoint()}
    assert it.commander.mode == "hold"


def test_it_gives_way_during_the_climb(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(), "take-off")
    eventually(lambda: it.commander.in_air)
    it.commander.set_mode("hold")
    flight.run.result(60)
    assert "Gave way" in flight.end()
    assert not it.setpoints


@pytest.mark.parametrize(
    ("flying", "mode", "consent", "problem"),
    [
        (0, "hold", "take-over", "needs a vehicle in flight"),
        (4, "return", "take-over", "Not taking over from return"),
        (4, "hold", "take-off", "needs a disarmed vehicle"),
    ],
)
def test_it_refuses_what_the_operator_did_not_allow(vehicle, sortie, flying, mode, consent, problem):
    it = vehicle(flying=flying)
    it.commander.set_mode(mode)
    with pytest.raises(CouldNotFinishError, match=problem):
        sortie(it, consent).run.result(60)
    assert not it.setpoints
    assert not it.commanded(*ORDERS)


def test_a_hung_tracker_stops_the_vehicle_and_a_broken_one_ends_in_hold(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(flying=4), "take-over")
    eventually(lambda: flight.range_m() < 12)

    def hang_then_break():
        eventually(lambda: ",stop," in flight.log.read_text() and set(it.setpoints[-5:]) == {Setpoint()})
        raise CouldNotFinishError("the tracker broke")

    flight.trouble = hang_then_break
    with pytest.raises(CouldNotFinishError, match="the tracker broke"):
        flight.run.result(90)
    assert it.commander.mode == "hold"


def test_lost_telemetry_stops_the_vehicle_and_ends_the_flight(vehicle, sortie, eventually):
    flight = sortie(it := vehicle(flying=4), "take-over")
    eventually(lambda: flight.range_m() < 12)
    it.sends = {"status"}
    with pytest.raises(CouldNotFinishError, match="No telemetry"):
        flight.run.result(60)
    assert pd.read_csv(flight.log).phase.iloc[-1] == "stop"
    assert it.commander.mode == "hold"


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
    camera = ["--fov-deg", "70", "--pitch-deg", "-20", "--height-m", "4", "--distance-m", "5"]
    return [sys.executable, "-m", "testbed", "fly", video, "--connect", it.address, *camera, "--out", out, *more]


def test_the_command_asks_for_a_box_and_hands_back_when_told_to_end(vehicle, video, tmp_path, eventually):
    it = vehicle(flying=4)
    it.commander.set_parameter("COM_OF_LOSS_T", 30)
    # The video does not answer the vehicle's tilt, so a follower that believed it would wander anywhere.
    (tmp_path / "north.py").write_text(
        "from testbed.controllers.types import Setpoint\n"
        "class North:\n"
        "    def __init__(self, mission): pass\n"
        "    def step(self, now): return Setpoint((3.0, 0.0, 0.0), frame='ned')\n"
    )
    more = "--take-over", "--max-speed-mps", "1", "--controller", f"{tmp_path / 'north.py'}:North"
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
    assert cv2.imread(str(tmp_path / "out" / "first.png")).shape == (120, 160, 3)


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
    assert "frozen.py" in said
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
