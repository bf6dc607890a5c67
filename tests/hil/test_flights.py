"""Whole runs, with the agent in another process."""

import json
import math
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

from testbed.cli import app
from testbed.controllers.stack import OnboardStack
from testbed.core.errors import BadInputError
from testbed.core.space_log import PLANS_NAME, SEEN_NAME
from testbed.hil.client import RemoteTracker
from testbed.hil.profile import read_profile
from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.stacks.board_settings import BoardSettings


def fly(scenario, folder, board=None):
    return load_run(run_scenario(scenario, folder, video=False, board=board))


def troubled(**options):
    return {"tracker.name": "troubled", "tracker.options": options}


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), env={"TESTBED_HIL_KEY": None}, catch_exceptions=False)


def stored(scenario, tmp_path):
    (path := tmp_path / "chase.yaml").write_text(dump_scenario(scenario))
    return path


@pytest.fixture(scope="module")
def local(small, tmp_path_factory):
    return fly(small(), tmp_path_factory.mktemp("local"))


@pytest.mark.parametrize("placement", ["tracker", "onboard"])
def test_a_fixed_latency_gives_the_local_flight(agent, small, local, tmp_path, placement):
    run = fly(small(), tmp_path, BoardSettings(agent, placement=placement))
    assert run.status == "completed"
    assert run.frames.equals(local.frames)
    assert run.flight.equals(local.flight)
    assert run.info.command[-2:] == ["--set", "tracker.latency_ms=30.0"]


def test_the_onboard_link_outlasts_a_long_pause(agent, small, local, tmp_path):
    """MAVSDK gives a vehicle up after 3 s of wall time without a heartbeat."""
    scenario = small(troubled(trouble="pause", at=3, pause_s=4) | {"tracker.latency_ms": 30})
    assert fly(scenario, tmp_path, BoardSettings(agent, placement="onboard")).flight.equals(local.flight)


def test_a_fixed_camera_and_body_setpoints_on_board(agent, small, tmp_path):
    scenario = small({"tracker.name": "truth", "controller.name": "ibvs", "camera.mount": "fixed"})
    assert fly(scenario, tmp_path / "a", BoardSettings(agent, placement="onboard")).flight.equals(
        fly(scenario, tmp_path / "b").flight
    )


def test_depth_and_ranges_reach_the_board(agent, small, tmp_path):
    settings = {"tracker.name": "truth", "depth.pitch_deg": -40, "range_finder": {}, "controller.compute_ms": 0}
    aboard = fly(
        small(settings | {"controller.name": "ranging"}), tmp_path / "a", BoardSettings(agent, placement="onboard")
    )
    here = fly(
        small(settings | {"controller.name": f"{Path(__file__).with_name('slow_parts.py')}:Ranging"}), tmp_path / "b"
    )
    assert aboard.status == "completed", aboard.cause
    assert aboard.flight.equals(here.flight)


def test_a_flight_among_obstacles_is_the_local_one(agent, forest, tmp_path):
    here = fly(forest, tmp_path / "here")
    assert here.flight.envelope.str.contains("depth").any() and here.frames.box_left[8:].isna().all()
    for placement in ("tracker", "onboard"):
        there = fly(forest, tmp_path / placement, BoardSettings(agent, placement=placement))
        assert there.frames.equals(here.frames) and there.flight.equals(here.flight)
        for name in (PLANS_NAME, SEEN_NAME):
            assert (there.folder / name).read_bytes() == (here.folder / name).read_bytes()


@pytest.mark.parametrize(("lost", "status"), [(True, "completed"), (False, "failed")])
def test_with_depth_the_two_estimates_may_part_once_the_target_is_lost(
    agent, small, tmp_path, monkeypatch, lost, status
):
    """Ours is moved by 5 cm, as another processor's rounding might."""
    situation = OnboardStack.situation

    def moved(stack, now_s):
        now = situation(stack, now_s)
        target = replace(now.target, position=np.add(now.target.position, (0.05, 0, 0)), unseen_s=float(lost))
        return replace(now, target=target) if now_s > 0.1 else now

    monkeypatch.setattr(OnboardStack, "situation", moved)
    monkeypatch.setattr("testbed.loop.run.HOLD_WALL_S", 0)
    scenario = small({"tracker.name": "truth", "duration_s": 0.5, "depth": {}})
    board = BoardSettings(agent, placement="onboard")
    run = load_run(run_scenario(scenario, tmp_path, video=False, pictures=False, board=board))
    assert run.status == status
    assert "0.05 m from" in (run.cause or run.info.parts["agent"]["recorded estimate"])


def test_the_command_charges_the_boards_time_and_reports_its_state(agent, small, tmp_path):
    scenario = stored(small(troubled(extra_ms=80) | {"tracker.latency_ms": 1}), tmp_path)
    assert command("run", scenario, "--hil", agent, "--out", tmp_path / "run", "--no-video").exit_code in (0, 1)
    run = load_run(tmp_path / "run")
    assert run.frames.tracker_ms[1:].min() >= 80
    assert run.frames.tracked.mean() < 0.7
    report = (run.folder / "report.html").read_text()
    for fact in ("Orin Nano", "7W (mode 1)", "99.5 °C", "6.5 W", "throttled by heat", "shipping, not charged"):
        assert fact in report
    assert "306.0" in (run.folder / "board.csv").read_text()


def test_a_profile_replays_with_no_board(agent, small, tmp_path):
    scenario, out = stored(small(troubled(extra_ms=80)), tmp_path), tmp_path / "board.json"
    assert command("hil", "profile", agent, "--scenario", scenario, "--out", out).exit_code == 0
    profile = read_profile(out)
    assert min(profile.track_ms) >= 80
    assert profile.recorded["power mode"] == "7W (mode 1)"
    first = fly(small({"tracker.latency_ms": str(out)}), tmp_path / "first")
    assert set(first.frames.tracker_ms.dropna()) <= {profile.init_ms, *profile.track_ms}
    out.unlink()
    assert fly(load_scenario(first.folder / "scenario.yaml"), tmp_path / "again").frames.equals(first.frames)


def test_a_slow_controller_on_the_board_misses_ticks(agent, small, tmp_path):
    changes = {"tracker.name": "truth", "tracker.latency_ms": "measured", "controller.name": "ponderous"}
    flight = fly(small(changes), tmp_path, BoardSettings(agent, placement="onboard")).flight
    assert 1 < flight.command_north_mps.nunique() <= len(flight) / 4 + 2


@pytest.mark.parametrize("placement", ["tracker", "onboard"])
def test_real_time_is_paced_and_goes_on_while_the_board_works(agent, small, tmp_path, placement):
    board = BoardSettings(agent, placement=placement, clock="realtime", max_lag_ms=600_000)
    run = fly(small(troubled(extra_ms=150)), tmp_path, board)
    assert run.status == "completed"
    assert run.info.wall_s >= 1.49
    assert (run.frames.tracker_ms[1:].dropna() >= 150).all()
    assert run.frames.tracked.mean() < 0.45


def test_real_time_is_void_when_the_simulator_is_late(agent, small, tmp_path):
    run = fly(
        small({"tracker.latency_ms": "measured"}), tmp_path, BoardSettings(agent, clock="realtime", max_lag_ms=1e-3)
    )
    assert run.status == "failed"
    assert "void" in run.cause


@pytest.mark.parametrize(
    ("placement", "column", "holding"), [("tracker", "phase", "stop"), ("onboard", "mode", "hold")]
)
def test_the_vehicle_holds_when_the_agent_is_killed(
    start_agent, small, tmp_path, monkeypatch, placement, column, holding
):
    monkeypatch.setattr("testbed.loop.run.HOLD_WALL_S", math.inf)
    scenario = stored(small(troubled(trouble="kill_agent", at=12) | {"duration_s": 30, "camera.fps": 8}), tmp_path)
    words = "--hil", start_agent().address, "--placement", placement, "--set", "tracker.latency_ms=30", "--no-video"
    assert command("run", scenario, "--out", tmp_path / "run", *words).exit_code == 3
    run = load_run(tmp_path / "run")
    speed_mps = np.hypot(run.flight.north_mps, run.flight.east_mps)
    assert speed_mps.max() > 2
    assert speed_mps.iloc[-1] < 0.6
    assert run.flight[column].iloc[-1] == holding
    assert "was lost" in run.cause
    assert not json.loads((run.folder / "metrics.json").read_text())["passed"]


def test_a_loss_just_before_the_end_is_no_pass(agent, small, tmp_path):
    run = fly(small(troubled(trouble="raise", at=28) | {"tracker.latency_ms": 30}), tmp_path, BoardSettings(agent))
    assert run.status == "failed"
    assert "out of cheese" in run.cause


def test_an_environment_takes_a_remote_tracker(agent, small, tmp_path):
    scenario = stored(small(), tmp_path)
    with RemoteTracker(agent) as remote:
        observations = []
        for tracker in (remote, None):
            with gymnasium.make("testbed/Chase-v0", scenario=scenario, tracker=tracker) as env:
                env.reset(seed=1)
                observations.append([env.step(np.full(4, 0.1, np.float32))[0] for _ in range(20)])
        assert remote.compute_us > 0
    np.testing.assert_array_equal(*observations)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--clock", "realtime"], "need --hil"),
        (["--hil", "AGENT", "--max-lag-ms", "5"], "needs --clock realtime"),
        (["--hil", "AGENT", "--tracker", "truth"], "only with --placement onboard"),
        (["--hil", "AGENT", "--clock", "realtime", "--set", "tracker.latency_ms=5"], "cannot be set"),
        (["--hil", "AGENT", "--key", __file__], "is not a key"),
    ],
)
def test_options_that_contradict_are_refused(agent, tmp_path, words, complaint):
    with pytest.raises(BadInputError, match=complaint):
        command("run", "day_chase", "--out", tmp_path / "run", *(word.replace("AGENT", agent) for word in words))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("tracker", "placements"), [("ossl", ["tracker", "onboard"]), ("truth", ["onboard"])])
def test_a_search_on_the_board_gives_the_local_flight(agent, small, tmp_path, tracker, placements):
    scenario = small(
        {"start": "search", "duration_s": 1, "search.turned_deg": 5, "target.look": "red", "tracker.name": tracker}
    )
    here = fly(scenario, tmp_path / "here")
    assert set(here.flight.phase) >= {"look", "follow"}
    for placement in placements:
        there = fly(scenario, tmp_path / placement, BoardSettings(agent, placement=placement))
        assert there.frames.equals(here.frames) and there.flight.equals(here.flight)
