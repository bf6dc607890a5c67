"""`--stack mavlink`, with real programs over real sockets. No test needs the machine to keep real time."""

import json
import math
import os
import socket
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from numba import typeof

from testbed.core.errors import CouldNotFinishError
from testbed.core.stopwatch import Stopwatch
from testbed.loop.simulation import Simulation
from testbed.reports.metrics import score
from testbed.scenario.loading import load_scenario
from testbed.stacks.outside.video_stream import Shown, VideoStream
from testbed.stacks.pace import Pace
from testbed.world import solids

PYMAVLINK = [sys.executable, Path(__file__).with_name("pymavlink_program.py")]
EXAMPLE = [sys.executable, Path(__file__).parents[2] / "examples/my_mavsdk_program.py"]


@pytest.mark.parametrize("backend", ["embedded", "px4"])
def test_east_and_up_have_the_right_signs_out_and_in(fly, unhurry, backend):
    if backend == "px4" and not os.environ.get("PX4_BIN"):
        pytest.skip("$PX4_BIN is not set")
    unhurry()
    settings = {"duration_s": 3, "autopilot.backend": backend, "camera.gimbal_pitch_deg": [-90, 30]}
    run = fly("mavlink", [*PYMAVLINK, *["orbit"] * (backend == "embedded")], settings)
    assert run.status == "completed", run.cause
    first, *_, told, _ = map(json.loads, (run.folder / "stack.log").read_text().partition("Traceback")[0].splitlines())
    end = run.flight.iloc[-1]
    assert first["start"] == pytest.approx([0, 0, -12], abs=1) and first["mission"]["target_kind"] == "car"
    assert (end.north_mps, end.east_mps, end.down_mps) == pytest.approx((0, 3, -1), abs=0.6)
    assert (end.yaw_deg, end.camera_yaw_deg, end.camera_pitch_deg) == pytest.approx((90, 90, 10), abs=20)
    assert end.camera_pitch_deg > 5 and end.command_east_mps == 3
    local, globe = told["LOCAL_POSITION_NED"], told["GLOBAL_POSITION_INT"]
    assert local["y"] > 1 and local["z"] < -12.3 and local["vy"] > 1 and globe["vy"] > 100 and globe["vz"] < 0
    assert globe["relative_alt"] > 12_300 and told["ATTITUDE"]["yaw"] == pytest.approx(math.pi / 2, abs=0.6)
    assert told["size"] == [160, 120] and run.frames["tracked"].any() and score(run)["boxes_reported"]
    assert "median" in run.info.parts["stack"]["stream's delay"]
    assert backend == "px4" or "MAV_CMD_DO_ORBIT" in run.info.parts["autopilot"]["refused"]


def test_the_example_follows(fly, unhurry):
    unhurry(paced=True)
    run = fly("mavlink", EXAMPLE, {"duration_s": 3})
    assert run.status == "completed", run.cause
    first, last = run.flight.iloc[0], run.flight.iloc[-1]
    went = np.array([last[name] - first[name] for name in ("north_m", "east_m", "target_north_m", "target_east_m")])
    assert went[:2] @ went[2:] / np.linalg.norm(went[2:]) > 1 and not score(run)["boxes_reported"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo cannot find the model; exit 4", "exited with 4. stack.log ends: cannot find the model"),
        ("sleep 99", "did not connect"),
    ],
)
def test_a_program_that_never_takes_over_is_named(fly, command, said):
    run = fly("mavlink", command, timeout_s=60 if "exit" in command else 0.3)
    assert run.status == "failed" and said in run.cause


def test_a_program_that_freezes_has_hung_however_short_the_chase(fly, unhurry, monkeypatch):
    unhurry()
    monkeypatch.setattr("testbed.stacks.outside.program.QUIET_AT_THE_END_S", 0.2)
    run = fly("mavlink", [*PYMAVLINK, "freeze"], {"duration_s": 1, "start": "search"})
    assert run.status == "failed" and "hung" in run.cause
    told = json.loads((run.folder / "mission.json").read_text())
    assert told["first_box"] is None and Path(told["target_picture"]).is_file()
    assert 0 < run.info.head_start_s <= float(run.info.parts["stack"]["took over after"].split()[0])


def test_nothing_is_left_to_compile_when_the_drone_first_comes_near_something(monkeypatch):
    kinds = []
    monkeypatch.setattr(solids, "_gaps_m", lambda *given: kinds.append([*map(typeof, given)]) or np.full(1, np.inf))
    solids.Nearby.rehearse()
    with closing(Simulation(load_scenario("forest_trail", settings={"duration_s": 1}), pictures=False)) as simulation:
        simulation.drone.body.surround([])
    assert len(kinds) > 1 and all(each == kinds[0] for each in kinds)


def test_a_port_that_is_in_use_is_refused(fly):
    with socket.socket(type=socket.SOCK_DGRAM) as other, pytest.raises(CouldNotFinishError, match="Cannot use port"):
        other.bind(("127.0.0.1", 0))
        fly("mavlink", "true", port=other.getsockname()[1])


def test_a_chase_that_falls_behind_is_void_and_a_hover_is_not(monkeypatch):
    clock = iter([0.0, 0.0, 2.1, 2.5])
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    pace = Pace(100, Stopwatch(), "")
    pace.keep(0.0, in_chase=False)
    pace.keep(0.1, in_chase=False)
    assert pace.slipped_s == pytest.approx(2)
    with pytest.raises(CouldNotFinishError, match=r"void: at 0\.10 s the simulator was 400 ms behind"):
        pace.keep(0.1)


def test_the_stream_serves_its_one_peer_only():
    opener = build_opener(ProxyHandler({}))
    for peer in ("127.0.0.1", "127.0.0.2"):
        with closing(VideoStream("127.0.0.1", 0, peer)) as stream:
            stream.show(Shown(np.zeros((8, 8, 3), np.uint8), 0, 0.0))
            try:
                with opener.open(stream.url, timeout=60) as served:
                    heard = served.read(7)
            except OSError:
                heard = b""
            assert heard == (b"--frame" if peer == "127.0.0.1" else b"")
