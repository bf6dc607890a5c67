"""PX4's multicopter control cascade, compiled, over a batch of vehicles: position, velocity, attitude, rate, motors."""

import math

import numpy as np
from numba import njit

from testbed.autopilot.parameters import PARAMETERS
from testbed.controllers.geometry import Array
from testbed.flight.rotors import ARMS, ATTITUDE, GRAVITY, POSITION, RATES, STEP_S, VELOCITY, Vector, down_axis

GAINS = np.dtype([(name, np.float64) for name in PARAMETERS])
# A setpoint's row. NaN leaves a field out, as in PX4.
WANTED_POSITION, WANTED_VELOCITY, WANTED_ACCELERATION, WANTED_YAW, WANTED_YAW_RATE, SETPOINT_SIZE = 0, 3, 6, 9, 10, 11
# What a vehicle's controllers remember from step to step, three values each, and whether a limit was reached.
VELOCITY_SUM, LAST_VELOCITY, ACCELERATION, RATE_SUM, LAST_RATES, RATE_CHANGE = range(0, 18, 3)
YAW_TORQUE, LIMITED, MEMORY_SIZE = 18, 19, 20
RATE_SUM_LIMIT = 0.3
YAW_MARGIN = 0.15  # of throttle, which may be given up for yaw

Quaternion = tuple[float, float, float, float]


def _blend(cutoff_hz: float) -> float:
    return STEP_S / (STEP_S + 1 / (math.tau * cutoff_hz))


ACCELERATION_BLEND, RATE_CHANGE_BLEND, YAW_TORQUE_BLEND = _blend(5), _blend(20), _blend(2)


def _mixer() -> Array:
    """Motor commands for a unit of roll, pitch, yaw and thrust, scaled as PX4's allocator scales them."""
    mixer = np.linalg.inv(np.vstack((ARMS, np.ones(4))))
    tilt_scale = np.sqrt((mixer[:, :2] ** 2).sum(0) / 2).max()
    return np.asarray(mixer / (tilt_scale, tilt_scale, mixer[:, 2].max(), np.abs(mixer[:, 3]).mean()))


MIXER = _mixer()


def gains_row(parameters: dict[str, float]) -> Array:
    return np.array([tuple(parameters[name] for name in PARAMETERS)], GAINS)


@njit(cache=True)
def step_cascade(state: Array, setpoints: Array, gains: Array, memory: Array, motors: Array) -> None:
    """One step for every vehicle. `gains` has a row of GAINS for each. Fills `motors` with commands from 0 to 1."""
    for i in range(len(state)):
        q = state[i, ATTITUDE], state[i, ATTITUDE + 1], state[i, ATTITUDE + 2], state[i, ATTITUDE + 3]
        north, east, down = _position_loop(i, state, setpoints, gains, memory)
        thrust = math.sqrt(north * north + east * east + down * down)
        axis = -north / thrust, -east / thrust, -down / thrust
        rates = _attitude_loop(q, axis, setpoints[i, WANTED_YAW], setpoints[i, WANTED_YAW_RATE], gains[i])
        _allocate(i, _rate_loop(i, state, rates, gains, memory), thrust, motors)


@njit(cache=True, inline="always")
def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@njit(cache=True, inline="always")
def _or_zero(value: float) -> float:
    return 0.0 if math.isnan(value) else value


@njit(cache=True, inline="always")
def _wanted_velocity(i: int, axis: int, gain: float, state: Array, setpoints: Array) -> float:
    correction = (setpoints[i, WANTED_POSITION + axis] - state[i, POSITION + axis]) * gain
    return _or_zero(correction) + _or_zero(setpoints[i, WANTED_VELOCITY + axis])


@njit(cache=True, inline="always")
def _position_loop(i: int, state: Array, setpoints: Array, gains: Array, memory: Array) -> Vector:
    """The thrust that is wanted, in world axes, as a share of full thrust."""
    g = gains[i]
    north, east = (
        _wanted_velocity(i, 0, g.MPC_XY_P, state, setpoints),
        _wanted_velocity(i, 1, g.MPC_XY_P, state, setpoints),
    )
    down = _clamp(_wanted_velocity(i, 2, g.MPC_Z_P, state, setpoints), -g.MPC_Z_VEL_MAX_UP, g.MPC_Z_VEL_MAX_DN)
    slowed = min(1.0, g.MPC_XY_VEL_MAX / (math.sqrt(north * north + east * east) + 1e-9))
    for axis in range(3):
        change = (state[i, VELOCITY + axis] - memory[i, LAST_VELOCITY + axis]) / STEP_S
        memory[i, ACCELERATION + axis] += (change - memory[i, ACCELERATION + axis]) * ACCELERATION_BLEND
        memory[i, LAST_VELOCITY + axis] = state[i, VELOCITY + axis]
    error_n, error_e = north * slowed - state[i, VELOCITY], east * slowed - state[i, VELOCITY + 1]
    error_d = down - state[i, VELOCITY + 2]
    accel_n = _pid(i, 0, error_n, g.MPC_XY_VEL_P_ACC, g.MPC_XY_VEL_D_ACC, setpoints, memory)
    accel_e = _pid(i, 1, error_e, g.MPC_XY_VEL_P_ACC, g.MPC_XY_VEL_D_ACC, setpoints, memory)
    accel_d = _pid(i, 2, error_d, g.MPC_Z_VEL_P_ACC, g.MPC_Z_VEL_D_ACC, setpoints, memory)

    # The tilt comes from the horizontal acceleration against gravity. Vertical thrust has priority.
    sideways = math.sqrt(accel_n * accel_n + accel_e * accel_e) + 1e-9
    slope = min(sideways / GRAVITY, math.tan(math.radians(g.MPC_TILTMAX_AIR)))
    lift = max(g.MPC_THR_HOVER * (1 - accel_d / GRAVITY), g.MPC_THR_MIN / math.sqrt(1 + slope * slope))
    push = lift * slope
    if (lift <= g.MPC_THR_MIN and error_d >= 0) or (lift >= g.MPC_THR_MAX and error_d <= 0):
        error_d = 0.0
    lift = min(lift, math.sqrt(max(g.MPC_THR_MAX**2 - min(push, g.MPC_THR_XY_MARG) ** 2, 1e-4)))
    push = min(push, math.sqrt(max(g.MPC_THR_MAX**2 - lift * lift, 0.0)))
    memory[i, LIMITED] = slowed < 1 or slope < sideways / GRAVITY

    unwind = 2 / g.MPC_XY_VEL_P_ACC * max(0.0, 1 - push * GRAVITY / g.MPC_THR_HOVER / sideways)
    memory[i, VELOCITY_SUM] += (error_n - unwind * accel_n) * g.MPC_XY_VEL_I_ACC * STEP_S
    memory[i, VELOCITY_SUM + 1] += (error_e - unwind * accel_e) * g.MPC_XY_VEL_I_ACC * STEP_S
    summed = memory[i, VELOCITY_SUM + 2] + error_d * g.MPC_Z_VEL_I_ACC * STEP_S
    memory[i, VELOCITY_SUM + 2] = _clamp(summed, -GRAVITY, GRAVITY)
    return accel_n / sideways * push, accel_e / sideways * push, -lift


@njit(cache=True, inline="always")
def _pid(i: int, axis: int, error: float, p: float, d: float, setpoints: Array, memory: Array) -> float:
    fed_forward = _or_zero(setpoints[i, WANTED_ACCELERATION + axis])
    return float(fed_forward + p * error + memory[i, VELOCITY_SUM + axis] - d * memory[i, ACCELERATION + axis])


@njit(cache=True, inline="always")
def _attitude_loop(q: Quaternion, down: Vector, yaw: float, yaw_rate: float, g: np.record) -> Vector:
    """Body rates that turn the body's down axis to `down` first, and its heading to `yaw` with less weight."""
    w, x, y, z = q
    if math.isnan(yaw):
        cos, sin = 1 - 2 * (y * y + z * z), 2 * (w * z + x * y)
    else:
        cos, sin = math.cos(yaw), math.sin(yaw)
    # The shortest tilt, in body axes.
    d = _into_body(q, down)
    tilt_w = math.sqrt(max((1 + d[2]) / 2, 1e-9))
    tilt_x, tilt_y = -d[1] / (2 * tilt_w), d[0] / (2 * tilt_w)
    # The turn about the new down axis that remains: where the wanted nose lies once the tilt is made.
    nose = cos * down[2], sin * down[2], -cos * down[0] - sin * down[1]
    ahead, aside, _ = _into_body((tilt_w, tilt_x, tilt_y, 0.0), _into_body(q, nose))
    half = g.MC_YAW_WEIGHT * math.atan2(aside, ahead) / 2
    cos, sin = math.cos(half), math.sin(half)
    vertical, turn = down_axis(w, -x, -y, -z), _or_zero(yaw_rate)
    roll = 2 * (tilt_x * cos + tilt_y * sin) * g.MC_ROLL_P + vertical[0] * turn
    pitch = 2 * (tilt_y * cos - tilt_x * sin) * g.MC_PITCH_P + vertical[1] * turn
    heading = 2 * tilt_w * sin * g.MC_YAW_P / g.MC_YAW_WEIGHT + vertical[2] * turn
    return _within(roll, g.MC_ROLLRATE_MAX), _within(pitch, g.MC_PITCHRATE_MAX), _within(heading, g.MC_YAWRATE_MAX)


@njit(cache=True, inline="always")
def _within(rate: float, limit_dps: float) -> float:
    return _clamp(rate, -math.radians(limit_dps), math.radians(limit_dps))


@njit(cache=True, inline="always")
def _into_body(q: Quaternion, v: Vector) -> Vector:
    w, x, y, z = q
    a, b, c = 2 * (z * v[1] - y * v[2]), 2 * (x * v[2] - z * v[0]), 2 * (y * v[0] - x * v[1])
    return v[0] + w * a + z * b - y * c, v[1] + w * b + x * c - z * a, v[2] + w * c + y * a - x * b


@njit(cache=True, inline="always")
def _rate_loop(i: int, state: Array, wanted: Vector, gains: Array, memory: Array) -> Vector:
    g = gains[i]
    roll = _rate_pid(i, 0, wanted[0], g.MC_ROLLRATE_P, g.MC_ROLLRATE_I, g.MC_ROLLRATE_D, state, memory)
    pitch = _rate_pid(i, 1, wanted[1], g.MC_PITCHRATE_P, g.MC_PITCHRATE_I, g.MC_PITCHRATE_D, state, memory)
    yaw = _rate_pid(i, 2, wanted[2], g.MC_YAWRATE_P, g.MC_YAWRATE_I, g.MC_YAWRATE_D, state, memory)
    memory[i, YAW_TORQUE] += (yaw - memory[i, YAW_TORQUE]) * YAW_TORQUE_BLEND
    return roll, pitch, memory[i, YAW_TORQUE]


@njit(cache=True, inline="always")
def _rate_pid(i: int, axis: int, wanted: float, p: float, k_i: float, d: float, state: Array, memory: Array) -> float:
    rate = state[i, RATES + axis]
    change = (rate - memory[i, LAST_RATES + axis]) / STEP_S
    memory[i, RATE_CHANGE + axis] += (change - memory[i, RATE_CHANGE + axis]) * RATE_CHANGE_BLEND
    memory[i, LAST_RATES + axis] = rate
    error, summed = wanted - rate, memory[i, RATE_SUM + axis]
    fading = max(0.0, 1 - (error / math.radians(400)) ** 2)  # a large error is a manoeuvre, not a bias
    memory[i, RATE_SUM + axis] = _clamp(summed + fading * k_i * error * STEP_S, -RATE_SUM_LIMIT, RATE_SUM_LIMIT)
    return float(p * error + summed - d * memory[i, RATE_CHANGE + axis])


@njit(cache=True, inline="always")
def _allocate(i: int, torque: Vector, thrust: float, motors: Array) -> None:
    """When the motors saturate, thrust gives way first, though never upwards, then tilt. Yaw takes what is left."""
    for rotor in range(4):
        motors[i, rotor] = MIXER[rotor, 0] * torque[0] + MIXER[rotor, 1] * torque[1] + MIXER[rotor, 3] * thrust
    _desaturate(i, 3, 1.0, True, motors)
    _desaturate(i, 0, 1.0, False, motors)
    _desaturate(i, 1, 1.0, False, motors)
    for rotor in range(4):
        motors[i, rotor] += MIXER[rotor, 2] * torque[2]
    _desaturate(i, 2, 1 + YAW_MARGIN, False, motors)
    _desaturate(i, 3, 1.0, True, motors)
    for rotor in range(4):
        motors[i, rotor] = _clamp(motors[i, rotor], 0.0, 1.0)


@njit(cache=True, inline="always")
def _desaturate(i: int, axis: int, top: float, only_down: bool, motors: Array) -> None:
    """Shift the motors along one column of the mixer until the worst two excesses balance."""
    for share in (1.0, 0.5):
        least = most = 0.0
        for rotor in range(4):
            excess = motors[i, rotor] - _clamp(motors[i, rotor], 0.0, top)
            if excess:
                least, most = min(least, -excess / MIXER[rotor, axis]), max(most, -excess / MIXER[rotor, axis])
        if least == most or (only_down and share == 1 and least + most > 0):
            return
        for rotor in range(4):
            motors[i, rotor] += share * (least + most) * MIXER[rotor, axis]
