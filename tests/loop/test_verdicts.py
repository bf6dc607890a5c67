"""Flights that nobody should be told to repeat on a real drone."""

import pytest

from testbed.core.errors import BadInputError
from testbed.loop.run import run_scenario
from testbed.reports.files import sole_use
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.reports.rows import Collision
from testbed.reports.verdict import verdict
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.scenario.safety import SAFETY

CONTROLLERS = """
from dataclasses import replace
from testbed.controllers.registry import make_controller
from testbed.controllers.types import Setpoint

class Hover:
    def __init__(self, mission): pass
    def step(self, now): return Setpoint()

class Dying:
    def __init__(self, mission, at_s): self.inner, self.at_s = make_controller("predictive", mission), at_s
    def step(self, now): return self.inner.step(now) if now.t_s < self.at_s else None

class Askew:
    def __init__(self, mission, height=1.0, distance=1.0):
        wrong = replace(mission, height_m=mission.height_m * height, distance_m=mission.distance_m * distance)
        self.step = make_controller("predictive", wrong).step
    def step(self, now): ...
"""
CHEAP = {"autopilot.link": "direct", "camera.width": 160, "camera.height": 120, "camera.fps": 10, "duration_s": 10}
CHEAP |= {"controller.compute_ms": 0, "rig": "ideal"}
EMPTY = {"world.kind": "field", "world.traffic": 0}


@pytest.fixture
def flown(tmp_path):
    (tmp_path / "mine.py").write_text(CONTROLLERS)

    def fly(settings, controller=None, name="day_chase", out="run", **arguments):
        controller = controller and f"{tmp_path / 'mine.py'}:{controller}"
        scenario = load_scenario(name, tracker="truth", controller=controller, settings=CHEAP | settings, **arguments)
        return score(load_run(run_scenario(scenario, tmp_path / out, video=False, pictures=False)))

    return fly


def failed(metrics):
    assert not metrics["passed"]
    return {each["name"] for each in metrics["checks"] if not each["passed"]}


def test_flying_low_past_an_obstacle_fails(flown):
    metrics = flown({"controller.options.height": 0.56}, "Askew", seed=2)
    assert metrics["follow"]["following"] > 0.9
    assert failed(metrics) == {"follow.height_rmse_m", "follow.least_clearance_m"}


def test_keeping_the_wrong_range_fails(flown):
    metrics = flown({"controller.options.distance": 1.26, "duration_s": 20}, "Askew")
    assert metrics["follow"]["following"] > 0.9
    assert failed(metrics) == {"follow.range_rmse_m"}


@pytest.mark.parametrize("route", [None, [[0, 0], [60, 0]]], ids=["driving", "parked by then"])
def test_a_tracker_that_is_dead_at_the_end_fails(flown, route):
    hung = {"duration_s": 60, "faults": [{"kind": "tracker_hung", "at_s": 53}]}
    metrics = flown(EMPTY | hung | ({"target.route": route} if route else {}))
    assert metrics["follow"]["following"] > 0.9 and metrics["tracking"]["on_target"] > 0.8
    assert "tracking.final_loss_s" in failed(metrics)


@pytest.mark.parametrize(
    ("settings", "controller"),
    [({"controller.options.at_s": 10}, "Dying"), ({"faults": [{"kind": "link_lost", "at_s": 10}]}, None)],
    ids=["controller", "link"],
)
def test_a_drone_that_nothing_flies_any_more_fails_beside_a_parked_target(flown, settings, controller):
    metrics = flown(EMPTY | {"target.route": [[0, 0], [30, 0]], "duration_s": 17} | settings, controller)
    assert failed(metrics) == {"follow.final_failsafe_s"}
    assert metrics["follow"]["final_failsafe_s"] == pytest.approx(6.5, abs=0.2)


def test_standing_still_is_named_beside_a_failed_check(flown):
    metrics = flown(
        EMPTY | {"target.route": [[0, 0], [1.5, 0]], "duration_s": 5, "controller.options.at_s": 0}, "Dying"
    )
    assert failed(metrics) and "Standing still" in verdict(metrics)[1]


@pytest.mark.parametrize(
    ("settings", "controller"),
    [
        ({"target.route": [[0, 0], [1.5, 0]]}, "Hover"),
        ({"target.route": [[0, 0], [1.5, 0]]}, None),
        ({"duration_s": 1}, None),
        (dict.fromkeys(f"checks.{name}" for name in (*SAFETY, "follow.following")), None),
    ],
    ids=["hover", "parked target", "one second", "no check of the place"],
)
def test_no_pass_where_standing_still_would_do(flown, settings, controller):
    metrics = flown(settings, controller)
    assert failed(metrics) == set()
    assert verdict(metrics)[0] == "FAIL" and "Standing still" in verdict(metrics)[1]


def van_at_a_hovering_drone(flown, rate_hz, height_m):
    van = {"kind": "van", "route": [[0, 0], [35.5, 0], [-80, 0]], "speed_mps": 30, "accel_mps2": 15, "brake_mps2": 15}
    settings = {"target": van, "follow": {"distance_m": 10, "height_m": height_m}, "controller.rate_hz": rate_hz}
    return flown(EMPTY | settings | {"duration_s": 8}, "Hover", out=f"at {rate_hz}")


def test_a_van_does_not_drive_through_a_drone_between_two_ticks(flown):
    slow, quick = (van_at_a_hovering_drone(flown, rate_hz, 1.5)["collision"] for rate_hz in (2, 50))
    assert "east 0.0 m" in Collision(**slow | {"east_m": -0.01}).sentence()
    assert slow["what"] == quick["what"] == "the target"
    assert slow["t_s"] == pytest.approx(quick["t_s"], abs=0.02) and slow["t_s"] == pytest.approx(5.6, abs=0.05)
    assert (slow["north_m"], slow["down_m"]) == pytest.approx((-10, -1.5), abs=0.5)


def test_a_near_miss_is_measured_between_two_ticks(flown):
    slow, quick = (van_at_a_hovering_drone(flown, rate_hz, 3) for rate_hz in (2, 50))
    for name in ("least_clearance_m", "least_target_distance_m"):
        assert slow["follow"][name] == pytest.approx(quick["follow"][name], abs=0.05)
        assert 0.2 < slow["follow"][name] < 1
    assert {"follow.least_clearance_m", "follow.least_target_distance_m"} <= failed(slow)


def test_flying_close_to_a_person_fails(flown):
    close = {"follow": {"distance_m": 2, "height_m": 2.5}, "world.traffic": 0, "checks.follow.range_rmse_m": None}
    metrics = flown(close, name="person")
    assert metrics["follow"]["least_person_distance_m"] == metrics["follow"]["least_target_distance_m"] < 2
    assert "follow.least_person_distance_m" in failed(metrics)


def test_a_scenarios_checks_add_to_the_safety_checks_and_only_null_removes_one(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "checks: {tracking.auc: {min: 0.5}, follow.success: null, follow.least_clearance_m: {max: 9}}"
    )
    scenario = load_scenario(path, settings=["checks.follow.range_rmse_m.max=6"])
    checks = scenario.all_checks()
    assert set(checks) == SAFETY - {"follow.success", "tracking.acquired_s"} | {"tracking.auc"}
    assert (checks["follow.least_clearance_m"].min, checks["follow.range_rmse_m"].max) == (1, 6)
    path.write_text(dump_scenario(scenario))
    assert load_scenario(path).all_checks() == checks
    for text in ("checks: {}", "extends: day_chase\nchecks: null"):
        path.write_text(text)
        assert set(load_scenario(path).all_checks()) >= SAFETY - {"tracking.acquired_s"}
    with pytest.raises(BadInputError, match="no such check"):
        load_scenario("day_chase", settings=["checks.tracking.auc=null"])


def test_two_runs_cannot_share_a_folder(flown, tmp_path):
    with sole_use(tmp_path / "run"), pytest.raises(BadInputError, match="Another"):
        flown({"duration_s": 1})
    assert not list((tmp_path / "run").iterdir())
