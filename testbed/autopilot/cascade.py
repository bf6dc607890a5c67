"""PX4's multicopter control cascade, compiled, over a batch of vehicles: position, velocity, attitude, rate, motors.

It keeps to the rules of `flight/compiled.py`, so that `Follow-v0` steps several vehicles with each instruction.
"""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from testbed.core.geometry import Array, Quaternion, into_body, nose_direction
from testbed.flight.compiled import arctan2, batched, clamp, cos_sin, inlined
from testbed.flight.rotors import ATTITUDE, GRAVITY, POSITION, RATES, STEP_S, VELOCITY, Vector, down_axis
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.parameters import PARAMETERS

# The columns of a row of gains, by name: PX4's parameters, and the tangent of the steepest tilt. From MIXER on, each
# rotor has eight: its command for a unit of roll, pitch, yaw and thrust, and the inverses of those.
Columns = namedtuple("Columns", [*PARAMETERS, "TILT_SLOPE"])  # type: ignore[misc]
MIXER = len(PARAMETERS) + 1
G: Any = Columns(*range(MIXER))
# A setpoint's row. NaN leaves a field out, as in PX4.
WANTED_POSITION, WANTED_VELOCITY, WANTED_ACCELERATION, WANTED_YAW, WANTED_YAW_RATE = 0, 3, 6, 9, 10
WANTED_RATES, WANTED_THRUST, SETPOINT_SIZE = 11, 14, 15  # with a thrust, these two replace all the others
# What a vehicle's controllers remember from step to step, three values each, and whether a limit was reached.
VELOCITY_SUM, LAST_VELOCITY, ACCELERATION, RATE_SUM, LAST_RATES, RATE_CHANGE = range(0, 18, 3)
YAW_TORQUE, LIMITED = 18, 19
HANDED_ON, THRUST, MEMORY_SIZE = 20, 23, 24  # from each loop to the next: a direction, body rates, then torques
RATE_SUM_LIMIT = 0.3
YAW_MARGIN = 0.15  # of throttle, which may be given up for yaw
WEAKEST = 0.2  # PX4 relieves no motor along an axis on which it has less effect than this


def _blend(cutoff_hz: float) -> float:
    return STEP_S / (STEP_S + 1 / (math.tau * cutoff_hz))


ACCELERATION_BLEND, RATE_CHANGE_BLEND, YAW_TORQUE_BLEND = _blend(5), _blend(20), _blend(2)


def mixer_of(airframe: AirframeSettings) -> Array:
    """Motor commands for a unit of roll, pitch, yaw and thrust, scaled as PX4's allocator scales them."""
    effectiveness = airframe.effectiveness
    mixer = np.linalg.inv(effectiveness) if effectiveness.shape[1] == 4 else np.linalg.pinv(effectiveness)
    tilt_scale = np.sqrt((mixer[:, :2] ** 2).sum(0) / ((np.abs(mixer[:, :2]) > 1e-3).sum(0) / 2)).max()
    return np.asarray(mixer / (tilt_scale, tilt_scale, mixer[:, 2].max(), np.abs(mixer[:, 3]).mean()))


def gains_row(parameters: dict[str, float], airframe: AirframeSettings) -> Array:
    """A batch of one."""
    slope, mixer = math.tan(math.radians(parameters["MPC_TILTMAX_AIR"])), mixer_of(airframe)
    inverses = np.divide(1, mixer, out=np.zeros_like(mixer), where=np.abs(mixer) >= WEAKEST)
    return np.array([(*(parameters[name] for name in PARAMETERS), slope, *np.hstack((mixer, inverses)).flat)])


@inlined
def from_heading(forward: float, right: float, q: Quaternion) -> tuple[float, float]:
    """North and east. PX4 turns a setpoint in body axes by the heading alone, once, on arrival."""
    cos, sin = nose_direction(q)
    scale = 1 / (math.sqrt(cos * cos + sin * sin) + 1e-300)
    return (forward * cos - right * sin) * scale, (forward * sin + right * cos) * scale


@batched
def step_cascade(state: Array, setpoints: Array, gains: Array, memory: Array, motors: Array) -> None:
    """One step for every vehicle. Fills `motors` with commands from 0 to 1."""
    for i in range(len(state)):  # several short loops are quicker than one long one
        north, east, down = _position_loop(i, state, setpoints, gains, memory)
        memory[i, THRUST] = thrust = math.sqrt(north * north + east * east + down * down)
        scale = -1 / thrust
        _hand_on(i, (north * scale, east * scale, down * scale), memory)
    for i in range(len(state)):
        q = state[i, ATTITUDE], state[i, ATTITUDE + 1], state[i, ATTITUDE + 2], state[i, ATTITUDE + 3]
        yaw, yaw_rate = setpoints[i, WANTED_YAW], setpoints[i, WANTED_YAW_RATE]
        _hand_on(i, _attitude_loop(i, q, _handed(i, memory), yaw, yaw_rate, gains), memory)
    for i in range(len(state)):
        if not math.isnan(setpoints[i, WANTED_THRUST]):
            memory[i, THRUST], memory[i, LIMITED] = setpoints[i, WANTED_THRUST], 0.0
            for axis in range(3):  # PX4 starts its velocity loop afresh when that is next used
                memory[i, HANDED_ON + axis], memory[i, VELOCITY_SUM + axis] = setpoints[i, WANTED_RATES + axis], 0.0
    for i in range(len(state)):
        _hand_on(i, _rate_loop(i, state, _handed(i, memory), gains, memory), memory)
    _allocate(gains, memory, motors)


@inlined
def _hand_on(i: int, vector: Vector, memory: Array) -> None:
    memory[i, HANDED_ON], memory[i, HANDED_ON + 1], memory[i, HANDED_ON + 2] = vector


@inlined
def _handed(i: int, memory: Array) -> Vector:
    return memory[i, HANDED_ON], memory[i, HANDED_ON + 1], memory[i, HANDED_ON + 2]


@inlined
def _or_zero(value: float) -> float:
    return 0.0 if math.isnan(value) else value


@inlined
def _wanted_velocity(i: int, axis: int, gain: float, state: Array, setpoints: Array) -> float:
    correction = (setpoints[i, WANTED_POSITION + axis] - state[i, POSITION + axis]) * gain
    return _or_zero(correction) + _or_zero(setpoints[i, WANTED_VELOCITY + axis])


@inlined
def _position_loop(i: int, state: Array, setpoints: Array, gains: Array, memory: Array) -> Vector:
    """The thrust that is wanted, in world axes, as a share of full thrust."""
    north, east = (
        _wanted_velocity(i, 0, gains[i, G.MPC_XY_P], state, setpoints),
        _wanted_velocity(i, 1, gains[i, G.MPC_XY_P], state, setpoints),
    )
    down = clamp(
        _wanted_velocity(i, 2, gains[i, G.MPC_Z_P], state, setpoints),
        -gains[i, G.MPC_Z_VEL_MAX_UP],
        gains[i, G.MPC_Z_VEL_MAX_DN],
    )
    slowed = min(1.0, gains[i, G.MPC_XY_VEL_MAX] / (math.sqrt(north * north + east * east) + 1e-9))
    for axis in range(3):
        change = (state[i, VELOCITY + axis] - memory[i, LAST_VELOCITY + axis]) * (1 / STEP_S)
        memory[i, ACCELERATION + axis] += (change - memory[i, ACCELERATION + axis]) * ACCELERATION_BLEND
        memory[i, LAST_VELOCITY + axis] = state[i, VELOCITY + axis]
    error_n, error_e = north * slowed - state[i, VELOCITY], east * slowed - state[i, VELOCITY + 1]
    error_d = down - state[i, VELOCITY + 2]
    accel_n = _pid(i, 0, error_n, gains[i, G.MPC_XY_VEL_P_ACC], gains[i, G.MPC_XY_VEL_D_ACC], setpoints, memory)
    accel_e = _pid(i, 1, error_e, gains[i, G.MPC_XY_VEL_P_ACC], gains[i, G.MPC_XY_VEL_D_ACC], setpoints, memory)
    accel_d = _pid(i, 2, error_d, gains[i, G.MPC_Z_VEL_P_ACC], gains[i, G.MPC_Z_VEL_D_ACC], setpoints, memory)

    # The tilt comes from the horizontal acceleration against gravity. Vertical thrust has priority.
    sideways = math.sqrt(accel_n * accel_n + accel_e * accel_e) + 1e-9
    slope = min(sideways * (1 / GRAVITY), gains[i, G.TILT_SLOPE])
    lift = max(
        gains[i, G.MPC_THR_HOVER] * (1 - accel_d * (1 / GRAVITY)),
        gains[i, G.MPC_THR_MIN] / math.sqrt(1 + slope * slope),
    )
    push = lift * slope
    if ((lift <= gains[i, G.MPC_THR_MIN]) & (error_d >= 0)) | ((lift >= gains[i, G.MPC_THR_MAX]) & (error_d <= 0)):
        error_d = 0.0
    lift = min(lift, math.sqrt(max(gains[i, G.MPC_THR_MAX] ** 2 - min(push, gains[i, G.MPC_THR_XY_MARG]) ** 2, 1e-4)))
    push = min(push, math.sqrt(max(gains[i, G.MPC_THR_MAX] ** 2 - lift * lift, 0.0)))
    memory[i, LIMITED] = (slowed < 1) | (slope < sideways * (1 / GRAVITY))

    unwind = 2 / gains[i, G.MPC_XY_VEL_P_ACC] * max(0.0, 1 - push * GRAVITY / gains[i, G.MPC_THR_HOVER] / sideways)
    memory[i, VELOCITY_SUM] += (error_n - unwind * accel_n) * gains[i, G.MPC_XY_VEL_I_ACC] * STEP_S
    memory[i, VELOCITY_SUM + 1] += (error_e - unwind * accel_e) * gains[i, G.MPC_XY_VEL_I_ACC] * STEP_S
    summed = memory[i, VELOCITY_SUM + 2] + error_d * gains[i, G.MPC_Z_VEL_I_ACC] * STEP_S
    memory[i, VELOCITY_SUM + 2] = clamp(summed, -GRAVITY, GRAVITY)
    return accel_n / sideways * push, accel_e / sideways * push, -lift


@inlined
def _pid(i: int, axis: int, error: float, p: float, d: float, setpoints: Array, memory: Array) -> float:
    fed_forward = _or_zero(setpoints[i, WANTED_ACCELERATION + axis])
    return float(fed_forward + p * error + memory[i, VELOCITY_SUM + axis] - d * memory[i, ACCELERATION + axis])


@inlined
def _attitude_loop(i: int, q: Quaternion, down: Vector, yaw: float, yaw_rate: float, gains: Array) -> Vector:
    """Body rates that turn the body's down axis to `down` first, and its heading to `yaw` with less weight."""
    w, x, y, z = q
    cos, sin = cos_sin(yaw)
    if math.isnan(yaw):
        cos, sin = nose_direction(q)
    # The shortest tilt, in body axes.
    d = into_body(q, down)
    tilt_w = math.sqrt(max((1 + d[2]) / 2, 1e-9))
    tilt_x, tilt_y = -d[1] / (2 * tilt_w), d[0] / (2 * tilt_w)
    # The turn about the new down axis that remains: where the wanted nose lies once the tilt is made.
    nose = cos * down[2], sin * down[2], -cos * down[0] - sin * down[1]
    ahead, aside, _ = into_body((tilt_w, tilt_x, tilt_y, 0.0), into_body(q, nose))
    half = gains[i, G.MC_YAW_WEIGHT] * arctan2(aside, ahead) / 2
    cos, sin = cos_sin(half)
    vertical, turn = down_axis(w, -x, -y, -z), _or_zero(yaw_rate)
    roll = 2 * (tilt_x * cos + tilt_y * sin) * gains[i, G.MC_ROLL_P] + vertical[0] * turn
    pitch = 2 * (tilt_y * cos - tilt_x * sin) * gains[i, G.MC_PITCH_P] + vertical[1] * turn
    heading = 2 * tilt_w * sin * gains[i, G.MC_YAW_P] / gains[i, G.MC_YAW_WEIGHT] + vertical[2] * turn
    return (
        _within(roll, gains[i, G.MC_ROLLRATE_MAX]),
        _within(pitch, gains[i, G.MC_PITCHRATE_MAX]),
        _within(heading, gains[i, G.MC_YAWRATE_MAX]),
    )


@inlined
def _within(rate: float, limit_dps: float) -> float:
    return clamp(rate, -math.radians(limit_dps), math.radians(limit_dps))


@inlined
def _rate_loop(i: int, state: Array, wanted: Vector, gains: Array, memory: Array) -> Vector:
    roll = _rate_pid(
        i, 0, wanted[0], gains[i, G.MC_ROLLRATE_P], gains[i, G.MC_ROLLRATE_I], gains[i, G.MC_ROLLRATE_D], state, memory
    )
    pitch = _rate_pid(
        i,
        1,
        wanted[1],
        gains[i, G.MC_PITCHRATE_P],
        gains[i, G.MC_PITCHRATE_I],
        gains[i, G.MC_PITCHRATE_D],
        state,
        memory,
    )
    yaw = _rate_pid(
        i, 2, wanted[2], gains[i, G.MC_YAWRATE_P], gains[i, G.MC_YAWRATE_I], gains[i, G.MC_YAWRATE_D], state, memory
    )
    memory[i, YAW_TORQUE] += (yaw - memory[i, YAW_TORQUE]) * YAW_TORQUE_BLEND
    return roll, pitch, memory[i, YAW_TORQUE]


@inlined
def _rate_pid(i: int, axis: int, wanted: float, p: float, k_i: float, d: float, state: Array, memory: Array) -> float:
    rate = state[i, RATES + axis]
    change = (rate - memory[i, LAST_RATES + axis]) * (1 / STEP_S)
    memory[i, RATE_CHANGE + axis] += (change - memory[i, RATE_CHANGE + axis]) * RATE_CHANGE_BLEND
    memory[i, LAST_RATES + axis] = rate
    error, summed = wanted - rate, memory[i, RATE_SUM + axis]
    fading = max(0.0, 1 - (error * (1 / math.radians(400))) ** 2)  # a large error is a manoeuvre, not a bias
    memory[i, RATE_SUM + axis] = clamp(summed + fading * k_i * error * STEP_S, -RATE_SUM_LIMIT, RATE_SUM_LIMIT)
    return float(p * error + summed - d * memory[i, RATE_CHANGE + axis])


@inlined
def _mixer(i: int, rotor: int, axis: int, gains: Array) -> float:
    return float(gains[i, MIXER + 8 * rotor + axis])


@inlined
def _allocate(gains: Array, memory: Array, motors: Array) -> None:
    """When the motors saturate, thrust gives way first, though never upwards, then tilt. Yaw takes what is left."""
    saturated = False
    for i in range(len(motors)):
        for rotor in range(motors.shape[1]):
            motors[i, rotor] = level = _without_yaw(i, rotor, gains, memory)
            motors[i, rotor] += _mixer(i, rotor, 2, gains) * memory[i, HANDED_ON + 2]
            saturated |= (abs(level - 0.5) > 0.5) | (abs(motors[i, rotor] - 0.5) > 0.5)
    if saturated:
        _share_out(gains, memory, motors)


@inlined
def _without_yaw(i: int, rotor: int, gains: Array, memory: Array) -> float:
    roll, pitch, _ = _handed(i, memory)
    tilting = _mixer(i, rotor, 0, gains) * roll + _mixer(i, rotor, 1, gains) * pitch
    return float(tilting + _mixer(i, rotor, 3, gains) * memory[i, THRUST])


@inlined
def _share_out(gains: Array, memory: Array, motors: Array) -> None:
    for i in range(len(motors)):
        for rotor in range(motors.shape[1]):
            motors[i, rotor] = _without_yaw(i, rotor, gains, memory)
    for axis in (3, 0, 1):
        _desaturate(axis, 1.0, gains, motors)
    for i in range(len(motors)):
        for rotor in range(motors.shape[1]):
            motors[i, rotor] += _mixer(i, rotor, 2, gains) * memory[i, HANDED_ON + 2]
    for axis, top in ((2, 1 + YAW_MARGIN), (3, 1.0)):
        _desaturate(axis, top, gains, motors)
    for i in range(len(motors)):
        for rotor in range(motors.shape[1]):
            motors[i, rotor] = clamp(motors[i, rotor], 0.0, 1.0)


@inlined
def _desaturate(axis: int, top: float, gains: Array, motors: Array) -> None:
    """Shift the motors along one column of the mixer until the worst two excesses balance."""
    for i in range(len(motors)):
        shift = _balancing_shift(i, axis, top, 0.0, gains, motors)
        raises_thrust = (axis == 3) & (shift > 0)
        shift += _balancing_shift(i, axis, top, shift, gains, motors) / 2
        for rotor in range(motors.shape[1]):
            motors[i, rotor] += (0.0 if raises_thrust else shift) * _mixer(i, rotor, axis, gains)


@inlined
def _balancing_shift(i: int, axis: int, top: float, shifted: float, gains: Array, motors: Array) -> float:
    least = most = 0.0
    for rotor in range(motors.shape[1]):
        command = motors[i, rotor] + shifted * _mixer(i, rotor, axis, gains)
        shift = (clamp(command, 0.0, top) - command) * _mixer(i, rotor, 4 + axis, gains)
        least, most = min(least, shift), max(most, shift)
    return least + most
