"""Flights that start with a search."""

from contextlib import closing
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest

import testbed.envs  # noqa: F401
from testbed.core.errors import BadInputError
from testbed.loop.run import run_scenario
from testbed.loop.simulation import Simulation
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

EXAMPLE = f"{Path(__file__).parents[2] / 'examples/my_detector.py'}:ColourDetector"
SMALL = {"duration_s": 4, "camera": {"width": 320, "height": 240, "fps": 15}, "autopilot.link": "direct"}
SMALL |= {"world": {"kind": "field", "traffic": 0, "size_m": 250}, "target.look": "red", "search.away": 0.9}


def chase(tracker, settings=None):
    return load_scenario("search", settings=SMALL | {"tracker": {"name": tracker, "latency_ms": 30}} | (settings or {}))


def fly(folder, tracker, settings=None):
    run = load_run(run_scenario(chase(tracker, settings), folder, video=False, pictures=tracker != "truth"))
    return run, score(run)


@pytest.mark.parametrize("tracker", ["ossl", EXAMPLE], ids=["ossl", "the example"])
def test_the_target_is_found_from_its_picture_and_followed(tmp_path, tracker):
    run, scores = fly(tmp_path, tracker, {"checks.tracking.on_target.min": 0.7})
    assert scores["passed"] and 0.2 < scores["tracking"]["acquired_s"] < 1.2
    assert run.frames.box_left[:3].isna().all()
    assert cv2.imread(str(tmp_path / "target.png")).shape[1] > 2 * run.frames.truth_width[0]
    run.info.head_start_s = 15
    assert [each["name"] for each in score(run)["checks"] if not each["passed"]] == ["tracking.acquired_s"]


def test_the_drone_hovers_and_turns_until_it_sees_the_target(tmp_path):
    waits = {"duration_s": 12, "search.turned_deg": 180, "events": [{"at_s": 0, "target": "stop"}]}
    run, scores = fly(tmp_path, "truth", waits)
    looking, found_s = run.flight[run.flight.phase == "look"], scores["tracking"]["acquired_s"]
    assert 3 < found_s < 7 and looking.t_s.max() == pytest.approx(found_s, abs=0.05)
    assert np.ptp(looking[["north_m", "east_m", "down_m"]].to_numpy(), axis=0).max() < 1
    assert scores["follow"]["following"] == pytest.approx(1 - found_s / 12, abs=0.05)
    assert scores["follow"]["success"] and looking.estimate_north_m.isna().all()


def test_a_stack_that_finds_nothing_fails_however_little_else_is_checked(tmp_path):
    easy = {"target.look": "grey", "duration_s": 1, "checks": {"follow.success": None}}
    _, scores = fly(tmp_path, EXAMPLE, easy)
    assert "tracking.acquired_s" in [each["name"] for each in scores["checks"] if each["safety"] and not each["passed"]]
    assert scores["tracking"]["on_target"] == scores["compensated"]["auc"] == 0 and not scores["passed"]


def test_the_picture_owes_nothing_to_the_flight():
    def picture(settings):
        with closing(Simulation(chase("ossl", settings))) as simulation:
            return simulation.wanted.picture

    at_night = picture({"world.light": "night"})
    assert np.array_equal(at_night, picture({"world.light": "dusk", "world.kind": "park", "follow.distance_m": 30}))
    assert at_night.mean() > 50


def test_what_cannot_search_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(BadInputError, match="needs a first box"):
        fly(tmp_path / "run", "csrt")
    assert not (tmp_path / "run").exists()
    for name in ("Chase", "Follow"):
        with pytest.raises(BadInputError, match="start: search"):
            gymnasium.make(f"testbed/{name}-v0", scenario="search")
