"""AirSim's API (our own server), the agent and real PX4, all at once."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from testbed.hil.client import RemoteTracker
from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario
from testbed.stacks.board_settings import BoardSettings

pytestmark = pytest.mark.skipif(not os.environ.get("PX4_BIN"), reason="set PX4_BIN to PX4 SITL")
SMALL = {"duration_s": 2, "camera.width": 320, "camera.height": 240, "camera.fps": 10, "world.size_m": 250}


@pytest.fixture(scope="module")
def settings():
    command = [sys.executable, "-m", "testbed", "airsim", "serve", "full_stack", "--port=0"]
    with subprocess.Popen([*command, *(f"--set={k}={v}" for k, v in SMALL.items())], stdout=subprocess.PIPE) as server:
        try:
            yield SMALL | {"renderer.airsim.port": int(server.stdout.readline().rpartition(b":")[2])}
        finally:
            server.terminate()


def test_a_run(agent, settings, tmp_path):
    scenario = load_scenario("full_stack", settings=settings)
    run = load_run(run_scenario(scenario, tmp_path, video=False, board=BoardSettings(agent, placement="onboard")))
    assert run.status == "completed", run.cause
    assert [run.info.parts[part]["name"] for part in ("renderer", "tracker", "autopilot")] == ["airsim", "ossl", "px4"]
    assert set(run.flight["mode"]) == {"offboard"}
    assert run.flight.in_view.all()


def test_an_episode(agent, settings):
    with (
        RemoteTracker(agent) as remote,
        gymnasium.make("testbed/Chase-v0", scenario="full_stack", settings=settings, tracker=remote) as env,
    ):
        start = env.reset(seed=1)[1]["position"]
        infos = [env.step(np.array((0.3, 0, 0, 0), np.float32))[4] for _ in range(100)]
    assert infos[-1]["ending"] == "completed"
    assert np.linalg.norm(infos[-1]["position"] - start) > 2
