import numpy as np
import pytest

from testbed.controllers.followers.predictive import Predictive
from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_euler
from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.scenario.rig import TYPICAL, drawn, rigged
from testbed.sensors.rig import Rig
from testbed.tracker.types import Box

CHEAP = {"autopilot.link": "direct", "camera.width": 320, "camera.height": 240, "camera.fps": 15, "world.traffic": 0}


def typical(seed=1, name="day_chase", **settings):
    return load_scenario(name, seed=seed, tracker="truth", settings=CHEAP | {"rig": "typical"} | settings)


def flown(scenario, folder):
    return load_run(run_scenario(scenario, folder, video=False, pictures=False))


def test_the_draw_is_the_seeds_and_within_its_bounds():
    draws = [drawn(typical().model_copy(update={"seed": seed})) for seed in range(200)]
    assert draws[1] == drawn(typical(1)) != draws[2]
    for name, (low, high) in TYPICAL.items():
        values = [each["telemetry"][name] for each in draws]
        assert low <= min(values) <= low + (high - low) / 10 and high - (high - low) / 10 <= max(values) <= high, name
    assert 1.6 <= min(each["airframe"]["thrust_to_weight"] for each in draws) < 1.65


def test_what_is_given_is_not_drawn_and_a_stored_scenario_still_draws_the_rest(tmp_path):
    given = {"telemetry.clock_offset_ms": 0, "telemetry.mount_error_deg": 1, "airframe.drag_per_s": 0.3}
    for scenario in (typical(), typical(**given)):
        (path := tmp_path / "stored.yaml").write_text(dump_scenario(scenario))
        assert rigged(load_scenario(path, seed=2)) == rigged(scenario.model_copy(update={"seed": 2}))
    errors, others = rigged(scenario).telemetry, rigged(typical()).telemetry
    assert (errors.clock_offset_ms, errors.mount_errors_deg[1:]) == (0, (1, 1))
    assert errors.focal_error == others.focal_error != 0


def test_stamps_jitter_and_frames_keep_their_order():
    rig = Rig(rigged(typical(**{"telemetry.delay_jitter_ms": 50})))
    exposed_us = np.arange(600) * 33_333
    stamps_s, arrivals_us = np.array([rig.timing(each) for each in exposed_us.tolist()]).T
    errors_s = stamps_s - exposed_us / 1e6 - [rig.stamp_error_s(each / 1e6) for each in exposed_us]
    assert errors_s.std() == pytest.approx(0.003, rel=0.15)
    assert (np.diff(arrivals_us) >= 0).all() and (arrivals_us >= exposed_us).all()
    assert 0.55 < rig.first_box(true := Box(50, 60, 40, 20)).iou(true) < 0.85


def test_the_record_holds_the_draw_and_the_height_drifts(tmp_path, monkeypatch):
    monkeypatch.setattr(Predictive, "step", lambda *_: Setpoint(frame="ned", down_m=-12))  # by the autopilot alone
    scenario = typical(duration_s=15, **{"telemetry.height_drift_m": 4, "telemetry.position_noise_m": 0})
    run = flown(scenario, tmp_path)
    assert float(run.info.parts["rig"]["focal_error"]) == rigged(scenario).telemetry.focal_error
    assert -run.flight.down_m.iloc[-1] == pytest.approx(12 - 2, abs=0.3)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_about_an_axis_that_a_gimbal_lacks_the_camera_moves_with_the_body(tmp_path, axes):
    run = flown(typical(name="storm", rig="ideal", duration_s=8, **{"camera.gimbal_axes": axes}), tmp_path)
    rolls = [to_euler(each)[0] for each in run.frames[[f"camera_q{part}" for part in "wxyz"]].to_numpy()]
    off_the_nose_deg = (run.flight.camera_yaw_deg - run.flight.yaw_deg + 180) % 360 - 180
    assert (np.abs(rolls).max() > 0.1) == (axes == 1)
    assert (off_the_nose_deg.abs().max() < 1e-6) == (axes == 2)
    assert run.flight.camera_pitch_deg.diff().abs().max() < 1 and score(run)["follow"]["following"] == 1
