import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from testbed.controllers.types import Setpoint
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import to_euler

DIRECT = {"link": "direct"}
FORWARD = Setpoint((3.0, 0.0, 0.0))


@pytest.fixture(scope="module")
def fidelity():
    return runpy.run_path(Path(__file__).parents[2] / "benchmarks/px4_fidelity.py")


def test_steps_match_recorded_px4(shared_data, fidelity):
    flown = fidelity["replay"](pd.read_csv(shared_data / "px4/px4_steps.csv"))
    errors = fidelity["rms"](flown, fidelity["SPEED_STEPS"])
    assert 0 < errors.velocity_mps < 0.15
    assert 0 < errors.tilt_deg < 1.5


def test_a_cut_link_matches_recorded_px4(shared_data, fidelity):
    recorded = pd.read_csv(shared_data / "px4/px4_loss_hold.csv")
    flown = fidelity["replay"](recorded)
    assert fidelity["after_the_cut"](flown) == pytest.approx(fidelity["after_the_cut"](recorded), abs=0.4)
    assert fidelity["rms"](flown, "no_setpoints").velocity_mps < 0.15


def test_a_step_rises_and_tilts_as_px4s_does(flight):
    track = flight(autopilot=DIRECT).launch().fly(3, FORWARD)
    speeds = np.array([true.velocity[0] for true, _, _ in track])
    assert np.argmax(speeds > 0.63 * 3) * 0.02 == pytest.approx(0.72, abs=0.06)
    assert math.degrees(min(to_euler(true.attitude)[1] for true, _, _ in track)) == pytest.approx(-23.9, abs=1.5)


def test_body_setpoints_turn_with_the_heading_and_are_clamped(flight):
    it = flight(yaw=math.pi / 2, autopilot=DIRECT).launch()
    assert it.fly(8, Setpoint((20.0, 0.0, -6.0)))[-1][0].velocity == pytest.approx((0, 12, -3), abs=0.3)
    assert it.autopilot.limited


def test_silence_ends_in_hold_and_setpoints_end_that(flight):
    it = flight(autopilot=DIRECT).launch()
    it.fly(3, FORWARD)
    track = it.fly(7)
    assert [mode for _, mode, _ in track].index("hold") == 49
    assert np.linalg.norm(it.true.velocity) < 0.1
    assert it.true.position[2] == pytest.approx(-5, abs=0.1)
    assert it.fly(0.1, FORWARD)[-1][1] == "offboard"


@pytest.mark.parametrize(("action", "mode"), [(0, "return"), (3, "return"), (4, "land"), (6, "terminate")])
def test_the_other_failsafes_end_on_the_ground(flight, action, mode):
    it = flight(autopilot=DIRECT | {"parameters": {"COM_OBL_RC_ACT": action, "RTL_RETURN_ALT": 5}}).launch(3)
    it.fly(2, FORWARD)
    track = it.fly(25)
    assert track[60][1] == mode
    assert it.true.position[2] > -0.4
    assert not it.drone.commands.any()
    assert (math.hypot(*it.true.position[:2]) < 0.5) == (mode == "return")


def test_offboard_needs_a_setpoint_and_a_flying_vehicle_is_not_disarmed(flight):
    it = flight(autopilot=DIRECT)
    assert not it.autopilot.commander.set_mode("offboard")
    assert not it.launch().autopilot.commander.arm(False)


def test_a_take_off_that_cannot_settle_is_an_error(flight):
    with pytest.raises(CouldNotFinishError, match="cannot hold its take-off height"):
        flight(autopilot=DIRECT | {"parameters": {"MPC_THR_MAX": 0.5}}, airframe={"thrust_to_weight": 1.2}).launch(1)


def test_the_attitude_lags_its_stamp_as_px4s_does(flight):
    it = flight(autopilot=DIRECT).launch()
    told = it.fly(0.2, FORWARD)[-1][2]
    (true,) = (each for each in it.drone.history if each.t_us == round(told.t_s * 1e6) - 8000)
    assert told.attitude == pytest.approx(true.attitude, abs=1e-6)


def test_telemetry_is_as_late_as_asked(flight):
    it = flight(autopilot=DIRECT, telemetry={"latency_ms": 100, "position_noise_m": 0}).launch()
    track = it.fly(2, FORWARD)
    assert track[-1][2].t_s == pytest.approx(track[-6][0].t_us / 1e6)
    assert track[-1][2].position == pytest.approx(track[-6][0].position, abs=1e-5)


def test_body_rates_and_thrust_are_flown_and_a_velocity_takes_over_again(flight):
    flown = flight(autopilot={"link": "direct"}).launch(10)
    flown.fly(1, Setpoint(frame="rates", rates=(0.3, 0.0, 0.0), thrust=0.6))
    assert flown.drone.body.state[0, 10:] == pytest.approx((0.3, 0, 0), abs=0.03)
    assert flown.true.velocity[2] < -1 < 1 < flown.true.velocity[1]
    flown.fly(4, Setpoint())
    assert flown.true.velocity == pytest.approx((0, 0, 0), abs=0.25)
