"""The stack with a rig that is not as described, and with a target or a tracker that does not cooperate."""

import math

import numpy as np
import pytest

from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

CHEAP = {"autopilot.link": "direct", "camera.width": 320, "camera.height": 240, "camera.fps": 15, "world.traffic": 0}
CHEAP |= {"rig": "ideal"}  # each test gives the errors that it is about
CREEPING = """
from testbed.tracker.registry import make_tracker

class Creeping:
    def __init__(self):
        self.inner, self.calls = make_tracker("ossl"), 0

    def init(self, image, box):
        self.inner.init(image, box)

    def update(self, image):
        self.calls += 1
        self.box = self.inner.track(image).box if self.calls < 60 else self.box._replace(top=self.box.top - 0.5)
        return self.box
"""


def flown(folder, name, tracker="truth", **settings):
    scenario = load_scenario(name, tracker=tracker, settings=CHEAP | {"tracker.latency_ms": 30} | settings)
    return load_run(run_scenario(scenario, folder, video=False, pictures=False))


def estimated(run, name):
    return float(run.info.parts["rig as estimated"][name].split()[0])


@pytest.mark.parametrize("error_ms", [-25, 25])
def test_a_fixed_cameras_stamp_error_is_found_from_the_boxes(tmp_path, error_ms):
    run = flown(tmp_path, "fast_motion", duration_s=20, **{"telemetry.clock_offset_ms": error_ms})
    assert estimated(run, "stamp_error_ms") == pytest.approx(error_ms, abs=4)
    assert run.info.parts["rig as estimated"]["stamp_error_ms"].endswith(f"truly {error_ms}.0")
    assert score(run)["follow"]["following"] == 1


def test_the_mount_is_found_from_the_pictures(tmp_path):
    run = flown(tmp_path, "day_chase", "ossl", duration_s=12, **{"telemetry.mount_error_deg": 2.5})
    assert [estimated(run, f"mount_{name}_deg") for name in ("pitch", "yaw")] == pytest.approx((2.5, 2.5), abs=0.9)


@pytest.mark.parametrize("axes", [1, 3])
def test_a_gimbal_that_reports_five_times_a_second_is_predicted(tmp_path, axes):
    settings = {"duration_s": 12, "rig": "typical", "camera.gimbal_axes": axes}
    often, seldom = (
        score(flown(tmp_path / str(rate_hz), "day_chase", **settings, **{"telemetry.gimbal_report_hz": rate_hz}))
        for rate_hz in (50, 5)
    )
    assert seldom["follow"]["following"] == 1
    assert seldom["follow"]["range_rmse_m"] < 1.1 * often["follow"]["range_rmse_m"]


@pytest.mark.parametrize("mount", ["gimbal", "fixed"])
def test_a_cyclist_who_turns_and_comes_at_the_drone_is_given_room(tmp_path, mount):
    target = {"kind": "cyclist", "speed_mps": 6, "route": [[0, 0], [40, 0], [-30, 0.5]]}
    close = {"follow": {"distance_m": 5, "height_m": 2}, "camera.mount": mount, "camera.pitch_deg": -15}
    run = flown(tmp_path, "day_chase", duration_s=14, target=target, **close, **{"world.kind": "field"})
    assert run.status == "completed" and score(run)["follow"]["least_target_distance_m"] > 1.5


def test_a_box_that_creeps_to_the_horizon_stops_the_drone(tmp_path):
    (tmp_path / "mine.py").write_text(CREEPING)
    flight = flown(tmp_path / "run", "day_chase", f"{tmp_path / 'mine.py'}:Creeping", duration_s=16).flight
    places = flight[["north_m", "east_m"]].to_numpy()
    assert math.dist(places[200], places[-1]) < 60
    assert np.hypot(flight.north_mps, flight.east_mps).iloc[-100:].max() < 0.5 and flight.phase.iloc[-1] == "hold"


def test_a_slow_walker_is_followed_again_after_the_camera_froze(tmp_path):
    target = {"kind": "person", "speed_mps": 1, "route": [[0, 0], [100, 0]]}
    faults = [{"kind": "camera_frozen", "at_s": 2, "lasts_s": 1.3}]
    phases = flown(tmp_path, "person", "ossl", duration_s=5, target=target, faults=faults).flight.phase
    assert phases[150] == "coast" and phases.iloc[-1] == "follow"
