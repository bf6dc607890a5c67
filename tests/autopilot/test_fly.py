"""The command `testbed fly` through real MAVSDK, on wall time. Its logic is tested in test_fly_logic.py."""

import json
import math
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from pymavlink.dialects.v20 import common as mav
from typer.testing import CliRunner

from testbed.cli import app
from testbed.controllers.types import RangeFinder
from testbed.controllers.vehicle.feed import Feed
from testbed.controllers.vehicle.journal import Heard, Part, Ranged, Steered
from testbed.core.errors import BadInputError
from testbed.replay.playing import Choice, make_player, play
from testbed.replay.record import load_record

BOARD = Path(__file__).resolve().parents[2] / ".venv/board/bin/python"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
AIRFRAME = "--airframe-width-m", "0.7", "--airframe-height-m", "0.2"
ORDERS = (mav.MAV_CMD_DO_SET_MODE, mav.MAV_CMD_COMPONENT_ARM_DISARM, mav.MAV_CMD_NAV_TAKEOFF)
GIMBAL_CONTROL = mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE


def command(still_video, it, out, *more):
    mount = ["--gimbal"] if it.drone.gimbal else ["--pitch-deg", "-20"]
    camera = ["--fov-deg", "70", *mount, "--height-m", "4", "--distance-m", "5"]
    return [sys.executable, "-m", "testbed", "fly", still_video, "--connect", it.address, *camera, "--out", out, *more]


def test_the_command_asks_for_a_box_and_hands_back_when_told_to_end(vehicle, still_video, north, tmp_path, eventually):
    it = vehicle(gimbal=True)
    parameters = dict(it.commander.parameters)
    more = "--take-off", "--max-speed-mps", "1", "--controller", north
    arguments = command(still_video, it, tmp_path / "out", *more)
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
    assert it.commander.parameters == parameters
    assert it.commanded(GIMBAL_CONTROL)[-1].param1 == -3  # released
    assert pd.read_csv(tmp_path / "out" / "fly.csv").envelope.str.contains("speed").any()
    assert cv2.imread(str(tmp_path / "out" / "first.png")).shape == (120, 160, 3)


@pytest.mark.parametrize("python", [sys.executable, BOARD], ids=["here", "on the board's install"])
def test_by_default_the_command_only_watches(vehicle, still_video, tmp_path, eventually, python):
    if not Path(python).exists():
        pytest.skip("run .ci/setup-hil.sh")
    it, log = vehicle(flying=4, gimbal=True), tmp_path / "out" / "fly.csv"
    arguments = [python, *command(still_video, it, log.parent, "--box", "68,30,24,24")[1:]]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: (log.exists() and log.read_text().count("\n") > 20) or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert not it.setpoints
    assert not it.commanded(*ORDERS, GIMBAL_CONTROL)


def test_a_flight_that_is_killed_replays_to_the_same_commands(vehicle, still_video, tmp_path, eventually):
    it, out = vehicle(flying=4, gimbal=True), tmp_path / "out"
    it.port.device.most_hz = 5.0
    it.range_finders = [(mav.MAV_SENSOR_ROTATION_NONE, 900), (mav.MAV_SENSOR_ROTATION_PITCH_270, 400)]
    with subprocess.Popen(command(still_video, it, out, "--take-over", "--box", "68,30,24,24")) as process:
        try:
            eventually(lambda: len(it.setpoints) > 10 or process.poll() is not None)
            eventually(lambda: (out / "fly.csv").read_text().count("\n") > 75 or process.poll() is not None)
        finally:
            process.kill()
    record = load_record(out)
    assert not record.ended and record.header.mission.range_finder == RangeFinder(12.0, 0.03)
    assert {(each.reading.metres, abs(each.now_s - each.reading.t_s) < 1) for each in record.each(Ranged)} == {
        (4, True)
    }
    assert sum(each.flown for each in record.each(Steered)) > 50
    assert play(record, make_player(record, Choice(), None)).each(Steered) == record.each(Steered)
    assert next(record.pictures()).shape == (120, 160, 3)


def test_with_depth_it_is_held_back_by_a_wall_and_hands_back_when_the_class_fails(
    vehicle, still_video, north, tmp_path, eventually
):
    """The example plays a wall that stays 1.2 m ahead. Then one of its files becomes a colour picture."""
    it, out, frames = vehicle(flying=4), tmp_path / "out", tmp_path / "frames"
    frames.mkdir()
    for number in range(2):
        cv2.imwrite(str(frames / f"{number}.png"), np.full((480, 848), 1200 + number, np.uint16))
    depth = "--depth", f"{EXAMPLES / 'my_depth_camera.py'}:Recorded", "--depth-option", f"folder={frames}"
    more = "--take-over", "--box", "68,30,24,24", "--controller", north, *depth, *AIRFRAME
    with subprocess.Popen(command(still_video, it, out, *more), stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: len(it.setpoints) > 10 or process.poll() is not None)
            eventually(lambda: process.poll() is not None or (out / "fly.csv").read_text().count("obstacle") > 50)
            cv2.imwrite(str(tmp_path / "colour.png"), np.zeros((480, 848, 3), np.uint8))
            (tmp_path / "colour.png").replace(frames / "0.png")
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 3 and "not a picture of them" in said and "median of 1.20 m" in said, said
    record = load_record(out)
    assert it.commander.mode == "hold" and max(each.velocity[0] for each in record.each(Heard)) < 1.5  # it asks for 3
    assert (record.header.mission.airframe_m, next(record.depths()).shape) == ((0.35, 0.1), (80, 141))
    player = make_player(record, Choice(controller=Part(north)), None)
    assert play(record, player).each(Steered) == record.each(Steered)


def test_a_tracker_that_freezes_python_ends_the_setpoints(vehicle, still_video, tmp_path, eventually):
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
    with subprocess.Popen(
        command(still_video, it, tmp_path / "out", *more), stderr=subprocess.PIPE, text=True
    ) as process:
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
        ("--gimbal --size 640x480", "are 160x120, and the calibration is for 640x480"),
        ("--gimbal --calibration camera.yaml", "either --calibration"),
        ("--gimbal --kind dog --target-size-m 0.5", "size of a 'dog' is not known"),
        ("--gimbal --distance-m nan", "from 2 to 150"),
        ("--gimbal --clearance-m 2", "need --depth"),
        ("--gimbal --depth mine.py:Mine", "needs --airframe-width-m"),
        (f"--gimbal --tracker kcf --depth mine.py {' '.join(AIRFRAME)}", "names a class"),
        ("--pitch-deg 0 --gimbal-yaw-deg 45", "three axes"),
    ],
)
def test_bad_input_is_refused_before_connecting(still_video, tmp_path, more, problem):
    arguments = ["fly", str(still_video), "--connect", "raw://", "--fov-deg", "70", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments + more.split())
    assert isinstance(result.exception, BadInputError) or result.exit_code == 2
    assert problem in f"{result.exception} {result.output}"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("width", "more", "problem"),
    [(320, [], "the calibration is for 320x240"), (160, ["--size=320x240"], "is for 160x120, not for"), (160, [], "")],
)
def test_a_calibration_is_flown_only_at_its_own_size(still_video, tmp_path, monkeypatch, width, more, problem):
    height, plans = width * 3 // 4, []
    matrix = [width, 0, width / 2, 0, width, height / 2, 0, 0, 1]
    stored = {"image_width": width, "image_height": height, "camera_matrix": matrix, "d": [-0.1, 0, 0, 0, 0]}
    (tmp_path / "camera.yaml").write_text(json.dumps(stored))
    monkeypatch.setattr("testbed.controllers.vehicle.flight.fly_vehicle", lambda plan, *_: plans.append(plan))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    arguments = ["fly", str(still_video), "--connect=raw://", "--gimbal", "--tracker=kcf", f"--out={tmp_path / 'out'}"]
    result = CliRunner().invoke(app, [*arguments, f"--calibration={tmp_path / 'camera.yaml'}", *more])
    assert problem in str(result.exception)
    assert [(plan.mission.camera.focal_px, plan.mission.camera.k1) for plan in plans] == [(160, -0.1)] * (not problem)


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ("--box 10,10,20,20", (1.5, 2.7, 60, False)),
        ("--kind Person", (1.75, 0.95, 12, False)),
        ("--kind drone --target-size-m 0.4", (0.3, 0.4, 60, True)),
        ("--kind dog --target-size-m 0.5 --target-height-m 0.6", (0.6, 0.5, 60, False)),
    ],
)
def test_the_targets_size_is_that_of_its_kind_unless_given(still_video, tmp_path, monkeypatch, more, told):
    plans, tracker = [], f"{EXAMPLES / 'my_detector.py'}:ColourDetector" if "--kind" in more else "kcf"
    monkeypatch.setattr("testbed.controllers.vehicle.flight.fly_vehicle", lambda plan, *_: plans.append(plan))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    arguments = ["fly", str(still_video), "--connect=raw://", "--gimbal", "--fov-deg=70", f"--out={tmp_path / 'out'}"]
    assert CliRunner().invoke(app, [*arguments, f"--tracker={tracker}", *more.split()]).exception is None
    mission = plans[0].mission
    assert (mission.target_height_m, mission.target_size_m, mission.target_max_speed_mps, mission.target_flies) == told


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
