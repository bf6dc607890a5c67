"""Tests that take `px4` run against a stand-in, and against PX4 itself when $PX4_BIN is set."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from testbed.autopilot import px4 as px4_module
from testbed.autopilot import px4_process, px4_simulator
from testbed.controllers.types import Setpoint
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.loop.run import run_scenario
from testbed.scenario.loading import load_scenario

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every process that a test starts has this in its command line. None may outlive the test."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    yield folder
    assert not processes(folder)
    assert not list(folder.glob("testbed-px4-*"))


def processes(scratch, word=""):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if f"{scratch}/testbed-px4-" in (line := path.read_text(errors="replace")) and word in line:
                found.append(int(path.parent.name))
    return found


def signal_px4(scratch, number):
    (pid,) = processes(scratch, "\0-w\0")
    os.kill(pid, number)


def chase(autopilot, quick):
    settings = quick | {"follow.height_m": 10} | {f"autopilot.{key}": value for key, value in autopilot.items()}
    return load_scenario("day_chase", tracker="truth", settings=settings)


def test_it_flies_in_the_worlds_frame_and_holds_while_the_link_is_cut(flight, px4):
    cut = {"kind": "link_lost", "at_s": 4, "lasts_s": 6}
    parameters = {"MPC_XY_VEL_MAX": 3.0}
    it = flight(north_east=(40, -70), yaw=2.0, autopilot=px4 | {"parameters": parameters}, faults=[cut]).launch(4)
    assert it.true.position == pytest.approx((40, -70, -4), abs=0.5)
    wanted = Setpoint((0.0, 5.0, 0.0), "ned", yaw=1.0, down_m=-6.0, gimbal=(-0.5, 1.2))
    track = it.fly(4, wanted)
    true, mode, told = track[-2]
    assert mode == "offboard"
    assert it.autopilot.limited
    assert true.velocity == pytest.approx((0, 3, 0), abs=0.3)
    assert true.position[2] == pytest.approx(-6, abs=0.3)
    assert to_euler(true.attitude)[2] == pytest.approx(1.0, abs=0.1)
    assert to_euler(told.gimbal)[1:] == pytest.approx((-0.5, 1.2), abs=0.01)
    assert told.position == pytest.approx(true.position, abs=0.4)
    assert min(true.t_us / 1e6 - told.t_s for true, _, told in track) == pytest.approx(0.02)

    began, (true, mode, _) = it.true, it.fly(5.9, wanted)[-1]
    assert mode == "hold"
    assert np.linalg.norm(true.velocity) < 0.3
    assert true.position - began.position == pytest.approx((0, 6.6, 0), abs=0.8)
    assert it.fly(1.5, wanted)[-1][1] == "offboard"


def test_a_run_names_px4_and_keeps_its_logs_when_it_is_killed(px4, quick, scratch, tmp_path):
    def watch(simulation):
        if simulation.t_us == 1_000_000:
            signal_px4(scratch, signal.SIGKILL)

    folder = run_scenario(chase(px4, quick), tmp_path / "run", video=False, watch=watch, pictures=False)
    info = json.loads((folder / "run.json").read_text())
    assert (info["status"], info["cause"]) == ("failed", "PX4 was ended by signal 9 (Killed).")
    assert info["parts"]["autopilot"]["name"] == "px4"
    version = info["parts"]["autopilot"]["version"]
    assert version == "1.16.3 (1234abcdef)" if "executable" in px4 else version != "unknown"
    assert len((folder / "flight.csv").read_text().splitlines()) > 50
    assert (folder / "px4.ulg").read_bytes().startswith(b"ULog")
    assert (folder / "px4.log").is_file()


def test_two_at_once_do_not_cross(flight, px4):
    def go(it, speed):
        return it.launch(2).fly(2.5, Setpoint((speed, 0.0, 0.0)))[-1][2].velocity[0]

    with ThreadPoolExecutor(2) as pool:
        speeds = pool.map(go, [flight(autopilot=px4), flight(autopilot=px4)], (2.0, -2.0))
        assert list(speeds) == pytest.approx([2, -2], abs=0.3)


def test_a_pause_causes_no_failsafe_but_a_px4_that_hangs_is_named(flight, px4, scratch, monkeypatch):
    it = flight(autopilot=px4).launch(2)
    time.sleep(5)
    assert {mode for _, mode, _ in it.fly(1.5, Setpoint((1.0, 0.0, 0.0)))} == {"offboard"}
    monkeypatch.setattr(px4_simulator, "SILENCE_S", 0.5)
    signal_px4(scratch, signal.SIGSTOP)
    with pytest.raises(CouldNotFinishError, match="not answered its sensors"):
        it.fly(1)


def test_suspending_the_whole_run_causes_no_failsafe(real_px4, tmp_path, eventually):
    """MAVSDK then finds the vehicle anew, and asks for things that PX4 answers only while its clock runs."""
    script = (
        "import sys, pathlib; from testbed.loop.run import run_scenario; from testbed.scenario.loading import *; "
        "scenario = load_scenario('day_chase', tracker='truth', settings=['autopilot.backend=px4', 'duration_s=10']); "
        "run_scenario(scenario, pathlib.Path(sys.argv[1]), video=False, pictures=False)"
    )
    table = tmp_path / "run/flight.csv"
    with subprocess.Popen([sys.executable, "-c", script, table.parent]) as run:
        eventually(lambda: table.exists() and table.stat().st_size > 5000)
        run.send_signal(signal.SIGSTOP)
        time.sleep(5)
        run.send_signal(signal.SIGCONT)
    info = json.loads((table.parent / "run.json").read_text())
    assert (info["status"], info["events"]) == ("completed", [])


def test_a_wrong_parameter_is_bad_input(flight, px4):
    with pytest.raises(BadInputError, match="no parameter MPC_XY_TYPO"):
        flight(autopilot=px4 | {"parameters": {"MPC_XY_TYPO": 1}}).launch()


def test_never_armable_gives_px4s_reason(flight, px4, monkeypatch):
    monkeypatch.setenv("STAND_IN", "unarmable")
    monkeypatch.setattr(px4_module, "ARMABLE_WITHIN_S", 3 if "executable" in px4 else 12)
    no_compass = {} if "executable" in px4 else {"parameters": {"SYS_HAS_MAG": 3}}
    with pytest.raises(CouldNotFinishError, match=r"never became armable.*Preflight Fail.*ompass"):
        flight(autopilot=px4 | no_compass).launch()


@pytest.mark.parametrize(
    ("behaviour", "cause"), [("broken", "status 1.*Error opening startup file"), ("free_running", "without lockstep")]
)
def test_a_px4_that_cannot_fly_says_why(flight, stand_in, monkeypatch, behaviour, cause):
    monkeypatch.setenv("STAND_IN", behaviour)
    with pytest.raises(CouldNotFinishError, match=cause):
        flight(autopilot=stand_in).launch()


def test_missing_px4_exits_3_and_keeps_the_run(tmp_path):
    command = [sys.executable, "-m", "testbed", "run", "day_chase", "--tracker", "truth", "--no-video"]
    command += ["--set", "autopilot.backend=px4", "--set", "world.size_m=250", "--set", "duration_s=1"]
    done = subprocess.run(
        [*command, "--out", tmp_path / "run"], env=os.environ | {"PX4_BIN": "/no/px4"}, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "Traceback" not in done.stderr
    assert "$PX4_BIN names /no/px4" in json.loads((tmp_path / "run/run.json").read_text())["cause"]


def test_a_program_that_is_not_px4_is_not_run():
    with pytest.raises(CouldNotFinishError, match="is not PX4 SITL"):
        px4_process.find_px4(sys.executable)


def test_no_network_of_its_own_is_an_error_and_no_fallback(flight, stand_in, monkeypatch):
    monkeypatch.setattr(px4_process, "OWN_NETWORK", ("unshare", "--no-such-option"))
    with pytest.raises(CouldNotFinishError, match=r"autopilot\.start=shared"):
        flight(autopilot=stand_in | {"start": "isolated"}).launch()


def test_isolated_px4_has_only_loopback_and_goes_when_the_testbed_is_killed(px4, scratch, eventually):
    if subprocess.run(" ".join((*px4_process.OWN_NETWORK, "true")), shell=True).returncode:
        pytest.skip("no network namespaces here")
    script = (
        "import sys; from testbed.autopilot.px4_process import *; "
        f"process = Px4Process(AutopilotSettings(**{px4 | {'start': 'isolated'}}), {{}}); "
        "ports = process.start(); ports[0].settimeout(60); ports[0].accept(); print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as testbed:
        testbed.stdout.readline()
        pid = min(processes(scratch, "\0-w\0"))
        assert Path(f"/proc/{pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        assert len(Path(f"/proc/{pid}/net/route").read_text().splitlines()) <= 1
        testbed.kill()
    eventually(lambda: not processes(scratch))


def test_an_external_px4_is_waited_for_and_left_running(flight, stand_in, tmp_path):
    it = flight(autopilot={"backend": "px4", "start": "external", "instance": 9})
    with subprocess.Popen([stand_in["executable"], "-i", "9", "-w", tmp_path]) as users:
        try:
            assert it.launch(2).autopilot.mode == "offboard"
            assert "program" not in it.autopilot.describe()
        finally:
            users.kill()
    with pytest.raises(CouldNotFinishError, match="closed its connection"):
        it.fly(1)


def test_an_external_px4_that_never_comes(flight, monkeypatch):
    monkeypatch.setattr(px4_module, "BOOT_S", 0.3)
    with pytest.raises(CouldNotFinishError, match=r"TCP port 4568.*px4 -i 8"):
        flight(autopilot={"backend": "px4", "start": "external", "instance": 8}).launch()
