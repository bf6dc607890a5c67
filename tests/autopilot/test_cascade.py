import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.autopilot import cascade
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.parameters import DEFAULTS

IRIS = AirframeSettings()


def step(state, setpoints):
    n = len(state)
    memory, motors = np.zeros((n, cascade.MEMORY_SIZE)), np.zeros((n, 4))
    for _ in range(3):
        cascade.step_cascade(state, setpoints, cascade.gains_row(DEFAULTS, IRIS).repeat(n, 0), memory, motors)
    return motors


@settings(max_examples=30)
@given(st.integers(0, 2**32))
def test_any_batch_gives_each_vehicle_its_own_motors_within_range(seed):
    rng = np.random.default_rng(seed)
    state, setpoints = rng.normal(0, 5, (16, 13)), rng.normal(0, 30, (16, cascade.SETPOINT_SIZE))
    state[:, 6:10] /= np.linalg.norm(state[:, 6:10], axis=1, keepdims=True)
    setpoints[:, : cascade.WANTED_RATES][rng.random((16, cascade.WANTED_RATES)) < 0.4] = np.nan
    setpoints[:, cascade.WANTED_THRUST] = np.where(rng.random(16) < 0.7, np.nan, rng.random(16))
    motors = step(state, setpoints)
    assert ((motors >= 0) & (motors <= 1)).all()
    assert np.array_equal(motors[5:6], step(state[5:6], setpoints[5:6]))


def test_a_level_vehicle_at_rest_gets_hover_thrust_and_no_torque():
    state, setpoints = np.zeros((1, 13)), np.zeros((1, cascade.SETPOINT_SIZE))
    state[0, 6], setpoints[0, cascade.WANTED_THRUST] = 1, np.nan
    motors = step(state, setpoints)[0]
    np.testing.assert_allclose((motors.mean(), *IRIS.effectiveness[:3] @ motors), (0.5, 0, 0, 0), atol=1e-6)
