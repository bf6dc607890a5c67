"""`--stack ros2`, with real rclpy in a Python of its own."""

import json
import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from testbed.autopilot.base import TurningSetpoint
from testbed.controllers.types import Setpoint
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.record import load_run
from testbed.stacks.outside import ros2_messages as ros
from testbed.stacks.outside.ros2_link import claim_domain, discovery, find_python, topic_names

NODE, EXAMPLE = Path(__file__).with_name("ros2_node.py"), Path(__file__).parents[2] / "examples/my_ros2_node.py"
REMAPS = ["--remap=cmd_vel:=/drone/velocity", "--remap=/camera/image_raw:=drone/image", "--timeout-s=100"]
SENSORS = [
    "--set=depth={width: 32, height: 24, pitch_deg: -45, range_m: 40}",
    "--set=range_finder={}",
    "--set=rig=ideal",
]


def test_east_and_up_have_the_right_signs_out_and_in(testbed_alone, ros_python, small, tmp_path):
    """In lockstep and in real time, side by side."""
    common = ["run", "day_chase", "--stack=ros2", *small, *SENSORS, *REMAPS, "--set=duration_s=3", "--no-video"]
    common += ["--set=camera.gimbal_pitch_deg=[-90, 30]", "--set=camera.gimbal_yaw_deg=180"]
    clocks = {
        "lockstep": [f"--launch={ros_python} {NODE}", "--set=controller.compute_ms=20"],
        "realtime": [f"--launch={ros_python} {NODE} timer", "--clock=realtime"],
    }
    started = {name: testbed_alone(*common, *words, f"--out={name}", unhurried=True) for name, words in clocks.items()}
    for name, process in started.items():
        assert process.wait() == 1, process.stdout.read()
        run = load_run(tmp_path / name)
        told = [json.loads(line) for line in (run.folder / "stack.log").read_text().splitlines() if line[0] == "{"]
        start, end, first, last = run.flight.iloc[0], run.flight.iloc[-1], told[0], told[-1]
        assert (end.north_mps, end.east_mps, end.down_mps) == pytest.approx((0, 3, -1), abs=0.6)
        assert -45 < math.remainder(end.yaw_deg - start.yaw_deg, 360) < -10
        assert (end.camera_yaw_deg, end.camera_pitch_deg) == pytest.approx((90, 10), abs=3)
        assert last["position"][0] > 2 and last["position"][2] > 13 and abs(last["position"][1]) < 1
        assert last["velocity"] == pytest.approx((3, 0, 1), abs=0.7) and last["turning"] > 0.05
        assert last["colour"][2] > last["colour"][0]  # the sky
        assert int(last["domain"]) > 60
        if name == "lockstep":
            true = np.array((start.target_east_m - start.east_m, start.target_north_m - start.north_m, start.down_m))
            assert np.array(first["to the box"]) / np.linalg.norm(first["to the box"]) == pytest.approx(
                true / np.linalg.norm(true), abs=0.1
            )
            assert first["by tf"] == pytest.approx(first["to the box"], abs=0.1)
            assert first["depth ahead"] == pytest.approx((0.707, 0, -0.707), abs=0.01)
            assert first["range below"] == pytest.approx((0, 0, -1), abs=0.01)
            assert first["range"] == pytest.approx(12, abs=0.5) and 8 < first["depth"] < 14
            assert 0 < np.median([each["age"] for each in told]) < 0.07


def test_the_example_passes_in_a_suite_and_repeats_exactly(testbed_alone, ros_python, small, tmp_path):
    (tmp_path / "twice.yaml").write_text(
        "scenarios: [{name: day_chase, label: a}, {name: day_chase, label: b}]\nseeds: 1"
    )
    options = [*small, "--set=duration_s=7", "--set=controller.compute_ms=20", "--jobs=2", "--timeout-s=100"]
    process = testbed_alone(
        "suite", "twice.yaml", "--stack=ros2", f"--launch={ros_python} {EXAMPLE}", *options, "--out=out"
    )
    assert process.wait() == 0, process.stdout.read()
    one, other = map(load_run, (tmp_path / "out/runs").glob("*/seed-1"))
    assert one.flight.equals(other.flight) and one.frames.equals(other.frames) and one.frames["tracked"].mean() > 0.9


def stamped(frame, **fields):
    return {"header": {"frame_id": frame}, **fields}


def test_a_command_is_read_in_the_frame_that_it_names():
    twist = {"linear": {"x": 1.0, "y": 2.0, "z": 3.0}, "angular": {"z": 0.5}}
    assert ros.read_velocity(stamped("base_link", twist=twist)) == Setpoint((1, -2, -3), "body", -0.5)
    assert ros.read_velocity(stamped("map", twist=twist)) == TurningSetpoint((2, 1, -3), "ned", -0.5)
    left = {"w": math.cos(0.2), "x": 0.0, "y": 0.0, "z": math.sin(0.2)}
    assert ros.read_gimbal(stamped("base_link", quaternion=left)) == pytest.approx((0, -0.4, True))
    with pytest.raises(CouldNotFinishError, match="frame 'camera'"):
        ros.read_velocity(stamped("camera", twist=twist))
    with pytest.raises(CouldNotFinishError, match="not finite"):
        ros.read_velocity(stamped("", twist=twist | {"angular": {"z": math.nan}}))


def test_runs_get_domains_of_their_own_and_never_the_users(monkeypatch):
    with ExitStack() as parts:
        first, second = claim_domain(parts, True), claim_domain(parts, True)
    monkeypatch.setenv("ROS_DOMAIN_ID", str(first))
    with ExitStack() as parts:
        assert second != first != claim_domain(parts, True)
    alone = discovery(first, None)
    assert (alone["ROS_AUTOMATIC_DISCOVERY_RANGE"], alone["ROS_LOCALHOST_ONLY"]) == ("LOCALHOST", "1")
    assert alone["ROS_STATIC_PEERS"] == alone["ROS_DISCOVERY_SERVER"] == ""


@pytest.mark.parametrize("remap", [("cmd_val", "a"), ("cmd_vel", "1 a"), ("cmd_vel", "/odom")])
def test_a_bad_remap_is_refused(remap):
    with pytest.raises(BadInputError, match="--remap"):
        topic_names((remap,))


def test_a_missing_ros_is_named(monkeypatch):
    monkeypatch.setenv("TESTBED_ROS_PYTHON", "/nowhere/python")
    with pytest.raises(CouldNotFinishError, match="ROS 2 was not found"):
        find_python()
