"""A policy file as a controller."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from testbed.controllers.followers.learned import METADATA_KEY, metadata_for
from testbed.controllers.registry import make_controller
from testbed.controllers.spaces import TRACK, Interface
from testbed.controllers.types import Sighting
from testbed.controllers.vehicle.control_loop import FlightPlan
from testbed.controllers.vehicle.preflight import Demands
from testbed.core.errors import BadInputError
from testbed.loop.briefing import brief
from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

MISSION = brief(load_scenario("day_chase"), (0, 0))
QUICK = {"duration_s": 2, "world.size_m": 250, "world.traffic": 0, "camera.width": 128, "camera.height": 96}


def fly(controller, folder, settings=None):
    scenario = load_scenario(
        "day_chase",
        tracker="truth",
        controller=str(controller),
        settings=QUICK | {"controller.compute_ms": 0} | (settings or {}),
    )
    return load_run(run_scenario(scenario, folder / "run", video=False, pictures=False))


def test_a_run_through_mavsdk_is_the_flight_of_the_environment(chase, write_policy, gains, tmp_path):
    run = fly(write_policy(), tmp_path)
    with chase(QUICK, tracker="truth", action="velocity_change", control_hz=10) as env:
        track, info = env.reset(seed=1)
        for row in run.flight[["north_m", "east_m", "down_m"]].to_numpy()[::5]:
            np.testing.assert_allclose(info["position"], row, atol=1e-4)
            track, *_, info = env.step(track @ gains)
    assert run.info.parts["controller"]["sha256"] == hashlib.sha256(write_policy().read_bytes()).hexdigest()
    assert "mavsdk" in run.info.parts["autopilot"]["link"]
    assert np.linalg.norm(info["velocity"]) > 2


def test_the_shipped_policy_follows(tmp_path):
    scores = score(fly("ppo", tmp_path, {"duration_s": 12, "autopilot.link": "direct", "camera.latency_ms": 160}))
    assert scores["follow"]["following"] == 1
    assert scores["follow"]["range_rmse_m"] < 2


def test_a_stored_policy_of_format_1_follows(tmp_path):
    run = fly(Path(__file__).with_name("format_1") / "policy.onnx", tmp_path, {"duration_s": 6})
    assert score(run)["passed"]


def test_a_rate_that_does_not_fit_is_refused(write_policy, tmp_path):
    with pytest.raises(BadInputError, match=r"trained at 10 Hz.*25 Hz.*controller\.rate_hz"):
        fly(write_policy(), tmp_path, {"controller.rate_hz": 25, "autopilot.link": "direct"})


def test_a_real_flight_refuses_before_arming(write_policy):
    with pytest.raises(BadInputError, match="125 Hz"):
        FlightPlan(MISSION, str(write_policy(control_hz=125)), {}, 0.1, Demands())
    with pytest.raises(BadInputError, match="velocities only"):
        FlightPlan(MISSION, str(write_policy(action="rates")), {}, 0.1, Demands())


def test_it_keeps_its_rate_on_a_jittery_clock_and_holds_when_blind(chase, write_policy):
    with chase(tracker="truth") as env:
        env.reset(seed=1)
        policy, first, rng = make_controller(str(write_policy()), env.mission), env.situation, np.random.default_rng(0)
    setpoints = [policy.step(first)]
    for tick in range(1, 250):
        t_s = tick / 50 + rng.uniform(-0.004, 0.004)
        setpoints.append(policy.step(replace(first, t_s=t_s, sighting=Sighting(t_s, None))))
    assert len({id(each) for each in setpoints}) == 50
    assert (setpoints[195].phase, setpoints[210].phase, setpoints[210].velocity) == ("follow", "hold", (0, 0, 0))


def test_files_that_do_not_suit_are_refused(write_policy, gains, tmp_path, monkeypatch):
    def refused(path, said, mission=MISSION, options=None):
        with pytest.raises(BadInputError, match=said):
            make_controller(str(path), mission, options)

    stored = json.loads(metadata_for(Interface("velocity", "auto", 10, 12))[METADATA_KEY])
    refused(tmp_path / "none.onnx", "no policy file")
    refused(write_policy(), "no options", options={"gain": 1})
    refused(write_policy(gains[:15]), rf"input of shape \[1, {len(TRACK)}\]")
    refused(write_policy(gimbal="agent"), r"output of shape \[1, 6\]")
    refused(write_policy(np.tile(gains, 2)[:, :6], gimbal="agent"), "fixed", replace(MISSION, gimbal=False))
    refused(write_policy(metadata={METADATA_KEY: "[]"}), "save_policy")
    refused(write_policy(metadata={METADATA_KEY: json.dumps(stored | {"observation": TRACK[::-1]})}), "observation")
    refused(write_policy(metadata={METADATA_KEY: json.dumps(stored | {"control_hz": "fast"})}), "control_hz")
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(write_policy()), "split.onnx", save_as_external_data=True, size_threshold=0)
    refused("split.onnx", "in one file")  # the hash would not cover the weights
    (path := write_policy()).write_bytes(path.read_bytes()[:100])
    refused(path, "not a whole ONNX model")


def test_an_action_that_is_not_finite_fails_the_run(write_policy, gains, tmp_path):
    run = fly(write_policy(gains * np.nan), tmp_path, {"autopilot.link": "direct"})
    assert run.status == "failed"
    assert "policy.onnx" in run.cause and "nan" in run.cause
