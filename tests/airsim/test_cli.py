import json
import signal
import socket
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from testbed.airsim.frames import LEVEL
from testbed.airsim.settings import check_exposure
from testbed.cli import app
from testbed.core.errors import BadInputError
from testbed.core.geometry import Pose
from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.scenario.loading import load_scenario


def as_options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def airsim(*arguments):
    return CliRunner().invoke(app, ["airsim", *map(str, arguments)])


def test_settings_size_every_picture_alike_and_never_overwrite(tmp_path):
    asked = "settings", "airsim_fast_motion", "--dialect", "cosys", "--out", tmp_path
    assert airsim(*asked).exit_code == 0
    written = json.loads((tmp_path / "settings.json").read_text())
    assert (written["SettingsVersion"], written["SimMode"], written["LocalHostIp"]) == (
        2.0,
        "ComputerVision",
        "127.0.0.1",
    )
    captures = written["CameraDefaults"]["CaptureSettings"]
    sizes = [tuple(each[key] for key in ("ImageType", "Width", "Height", "FOV_Degrees")) for each in captures]
    assert sizes == [(kind, 640, 480, 90) for kind in (-1, 0, 1, 5)]
    assert isinstance(airsim(*asked).exception, BadInputError)


@pytest.mark.parametrize(
    ("options", "bound"),
    [("", 0.64), ("--dialect colosseum", -0.64), ("--dialect colosseum --no-ev100", 0.64), ("--ev100", -0.64)],
)
def test_settings_hold_the_exposure_where_airsim_reads_it_and_in_the_projects_unit(options, bound):
    captures = json.loads(airsim("settings", *options.split()).output)["CameraDefaults"]["CaptureSettings"]
    (main,) = (each for each in captures if each["ImageType"] == -1)
    assert (main["AutoExposureMinBrightness"], main["AutoExposureMaxBrightness"]) == (bound, bound)
    assert main["MotionBlurAmount"] == 0


def test_check_refuses_an_exposure_that_airsim_would_overwrite(unreal):
    held = {"ImageType": 0, "AutoExposureMinBrightness": 0.64, "AutoExposureMaxBrightness": 0.64}
    settings = {"SimMode": "ComputerVision", "CameraDefaults": {"CaptureSettings": [held]}}
    unreal.handlers["getSettingsString"] = lambda: json.dumps(settings)
    refused = airsim("check", "airsim_fast_motion", *as_options(unreal.link()))
    assert (refused.exit_code, "testbed airsim settings" in refused.output) == (3, True)
    assert check_exposure(json.loads(airsim("settings").output)) == "held"
    assert check_exposure({"SimMode": "ComputerVision"}).startswith("not held")


def test_check_passes_step_by_step_and_names_each_fix(unreal):
    asked, client = ("check", "airsim_fast_motion", *as_options(unreal.link())), unreal.client()
    passed = airsim(*asked)
    assert passed.exit_code == 0, passed.output
    assert {"dialect", "camera", "ground", "light", "truth", "route", "restored"} < set(passed.output.split())
    assert "asset: 1M_Cube" in airsim(*asked, "--list").output

    tower = Pose(np.array((2.6, -125.0, -20)), LEVEL), (3, 3, 40), False, False
    client.call("simSpawnObject", "Testbed0a0a0an0x", "1M_Cube", *tower)
    left = airsim(*asked)
    assert (left.exit_code, "--tidy" in left.output) == (3, True)
    client.call("simSpawnObject", "Tower", "1M_Cube", *tower)
    blocked = airsim(*asked, "--tidy")
    assert "removed 1 objects" in blocked.output
    assert "comes within 0.8 m of the level, at north 0, east -12" in blocked.output


def test_an_absent_server_is_exit_3():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = airsim("check", "--port", unused.getsockname()[1])
    assert result.exit_code == 3
    assert "No AirSim server answers" in result.output


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
@pytest.mark.parametrize(("sent", "cause"), [("SIGKILL", "went away during"), ("SIGSTOP", "did not answer")])
def test_a_server_that_dies_or_stalls_leaves_the_partial_run(tmp_path, sent, cause):
    small = {"camera.width": 96, "camera.height": 72, "duration_s": 5, "world.traffic": 0, "world.size_m": 250}
    command = [sys.executable, "-m", "testbed", "airsim", "serve", "day_chase", "--port", "0", *as_options(small)]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def watch(simulation):
        if simulation.t_us == 1_000_000:
            simulation.camera.renderer.level.client.timeout_s = 0.5
            server.send_signal(getattr(signal, sent))

    try:
        with closing(server.stdout):
            link = {"renderer.backend": "airsim", "renderer.airsim.port": int(server.stdout.readline().split(":")[-1])}
        link |= {"renderer.airsim.timeout_s": 120, "autopilot.link": "direct"}
        folder = run_scenario(
            load_scenario("day_chase", tracker="truth", settings=small | link), tmp_path, False, watch
        )
    finally:
        server.kill()
        server.wait()
    assert publish(folder)["status"] == "failed"
    assert cause in json.loads((folder / "run.json").read_text())["cause"]
    assert len((folder / "frames.csv").read_text().splitlines()) > 20
