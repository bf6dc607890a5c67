import numpy as np
import pytest
from pydantic import ValidationError

from testbed.autopilot.faults import Faults
from testbed.controllers.types import Setpoint
from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.scenario.loading import load_scenario
from testbed.scenario.schema import Scenario


def test_a_cut_link_freezes_telemetry_and_the_gimbal(flight):
    it = flight(autopilot={"link": "direct"}, faults=[{"kind": "link_lost", "at_s": 1, "lasts_s": 0.5}]).launch()
    it.fly(1, Setpoint(gimbal=(-0.2, 0.0)))
    assert len({told.t_s for _, _, told in it.fly(0.48, Setpoint(gimbal=(-1.0, 0.0)))}) == 1
    assert it.drone.gimbal.wanted[0] == pytest.approx(-0.2, abs=1e-3)
    assert it.fly(0.1, Setpoint())[-1][2].t_s == pytest.approx(it.true.t_us / 1e6 - 0.02)


def test_gps_error_comes_and_goes_smoothly_with_its_own_velocity():
    faults = Faults(Scenario(faults=[{"kind": "gps_degraded", "at_s": 5, "lasts_s": 20, "error_m": 3}]))
    assert faults.gps_error(5) is None
    assert faults.gps_error(29) is None
    assert faults.gps_error(15).sigma_m == 3
    times = np.arange(5.01, 28.99, 0.01)
    motion = np.array([faults.gps_error(t_s).motion for t_s in times])
    assert np.abs(motion[[0, -1], :3]).max() < 1e-3
    np.testing.assert_allclose(np.gradient(motion[:, :3], times, axis=0), motion[:, 3:], atol=0.02)


@pytest.mark.parametrize("backend", ["embedded", "real_px4"])
def test_degraded_gps_moves_a_vehicle_that_believes_it_stands_still(flight, backend, request):
    autopilot = {"link": "direct"} if backend == "embedded" else request.getfixturevalue(backend)
    it = flight(autopilot=autopilot, faults=[{"kind": "gps_degraded", "at_s": 1}]).launch(10)
    true, mode, told = it.fly(12, Setpoint(frame="ned", down_m=-10.0))[-1]
    error = Faults(it.scenario).gps_error(12).motion[:3]
    assert mode == "offboard"
    assert np.linalg.norm(error) > 1.5
    assert told.position - true.position == pytest.approx(error, abs=0.9)
    assert told.position[2] == pytest.approx(-10, abs=0.3)


@pytest.mark.parametrize("backend", ["embedded", "real_px4"])
def test_a_gps_jump_moves_the_estimate_and_not_the_vehicle(flight, backend, request):
    """PX4 takes seven seconds to believe each jump."""
    autopilot = {"link": "direct"} if backend == "embedded" else request.getfixturevalue(backend)
    it = flight(autopilot=autopilot, faults=[{"kind": "gps_jump", "at_s": 0.5, "lasts_s": 9}]).launch()
    for seconds, error_m in ((0.4, 0), (8.6, 10), (9, 0)):
        true, mode, told = it.fly(seconds, Setpoint(frame="ned", down_m=-5.0))[-1]
        assert np.linalg.norm(told.position - true.position) == pytest.approx(error_m, abs=0.4)
        assert mode == "offboard" and np.linalg.norm(true.position[:2]) < 1


def test_the_report_shows_the_fault_and_the_failsafe(quick, tmp_path):
    faults = [{"kind": "link_lost", "at_s": 0.5, "lasts_s": 2}]
    scenario = load_scenario("day_chase", tracker="truth", settings=quick | {"faults": faults})
    publish(run_scenario(scenario, tmp_path, video=False, pictures=False))
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("fault: link_lost", "autopilot: hold", "autopilot: offboard"))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"faults": [{"kind": "link_lost", "at_s": 1, "error_m": 2}]}, "gps_degraded and gps_jump only"),
        ({"autopilot": {"parameters": {"EKF2_EN": 1}}}, "not a parameter of the embedded"),
        ({"autopilot": {"backend": "px4", "parameters": {"A; reboot": 1}}}, "not a PX4 parameter's name"),
        ({"autopilot": {"backend": "px4", "parameters": {"COM_OBL_RC_ACT": 9}}}, "from 0 to 7"),
    ],
)
def test_bad_settings_are_refused(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        Scenario.model_validate(settings)
