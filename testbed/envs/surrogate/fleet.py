"""Many drones in free flight, on the full simulator's autopilot, rotors and gimbal.

They are stored in blocks, each quantity side by side for a block's drones. A block stays in the processor's cache for a
whole control step, and its fixed layout lets the compiler step several drones with each instruction.
"""

import math
from typing import Any

import numpy as np

from testbed.autopilot import cascade
from testbed.autopilot.base import SETTLE_S, SETTLED_M, SLOWEST_CLIMB_MPS, SPARE_S
from testbed.autopilot.cascade import WANTED_POSITION, WANTED_VELOCITY, WANTED_YAW, G, from_heading, step_cascade
from testbed.autopilot.commander import ARRIVED_M, smoothed
from testbed.controllers import envelope
from testbed.controllers.envelope import confine_level, confine_vertical, heading_lead, may_swing_out, overrule_rates
from testbed.controllers.types import Mission, Vector
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, Quaternion, from_euler, nose_direction
from testbed.flight import rotors
from testbed.flight.compiled import arctan2, clamp, cos_sin, inlined, kernel
from testbed.flight.drone import wind_share
from testbed.flight.gimbal import gimbal_limits, slewed
from testbed.flight.rotors import ATTITUDE, POSITION, STATE_SIZE, STEP_S, VELOCITY
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

LANES, HEARD_AGE = 16, 10
WIDTHS = {
    "state": STATE_SIZE,
    "setpoints": cascade.SETPOINT_SIZE,
    "memory": cascade.MEMORY_SIZE,
    **{"wrench": 6, "wind": 3, "inertia": 3, "rest": 1},
    "gimbal": 8,  # pitch and yaw, the wanted ones, and its limits
    **{"command": 4, "limits": len(envelope.Limits._fields), "envelope": envelope.MEMORY_SIZE},
    "heard": HEARD_AGE + 1,  # position, velocity and attitude as in a state, but as late as the telemetry
}
# What is kept of each step for the delays: position, velocity and attitude as in a state, then the gimbal's attitude.
PAST_GIMBAL, PAST_SIZE = 10, 14
PAST = np.dtype([("rows", np.float32, (PAST_SIZE, LANES))])

for _function in envelope.COMPILED:
    inlined(_function)


def _widths(count: int) -> dict[str, int]:
    sized = {"gains": cascade.MIXER + 8 * count, "airframes": rotors.ARMS + 3 * count, "motors": count, "spin": count}
    return WIDTHS | sized


def block_type(rotor_count: int) -> Any:
    """Each number of rotors is compiled on its own, which lets the compiler unroll the loops over them."""
    return np.dtype([(name, float, (width, LANES)) for name, width in _widths(rotor_count).items()])


def _drone_type(rotor_count: int) -> Any:
    """One lane of a block."""
    return np.dtype([(name, float, (width,)) for name, width in _widths(rotor_count).items()])


def as_rows(blocks: Any) -> Array:
    """The same memory, with shape (blocks, quantities, LANES)."""
    return np.asarray(blocks.view(float).reshape(len(blocks), -1, LANES))


def on_the_ground(scenario: Scenario, mission: Mission, yaw: float) -> Array:
    airframe, follow, limits = scenario.airframe, scenario.follow, gimbal_limits(scenario.camera)
    drone, rest_m = np.zeros(1, _drone_type(len(airframe.places))), airframe.half_size_m[2]
    pitch = -math.atan2(follow.height_m, follow.distance_m)
    drone["state"][0, :10] = (*mission.home, -rest_m, 0, 0, 0, *from_euler(0, 0, yaw))
    drone["setpoints"] = np.nan
    drone["setpoints"][0, : WANTED_YAW + 1] = (*mission.home, -rest_m, *[0] * 6, yaw)
    drone["gains"] = cascade.gains_row(DEFAULTS | scenario.autopilot.parameters, airframe)
    drone["airframes"], drone["inertia"] = rotors.airframe_row(airframe), airframe.inertia_kgm2
    drone["rest"] = rest_m
    drone["gimbal"] = (clamp(pitch, *limits[:2]), yaw, pitch, yaw, *limits)
    drone["limits"] = envelope.limits_of(mission)
    return drone.view(float)


@inlined
def hear(block: Any, i: int, rows: Array, lagging: Array, late_steps: int) -> None:
    for row in range(HEARD_AGE):
        block.heard[row, i] = rows[row, i] if row < ATTITUDE else lagging[row, i]
    block.heard[HEARD_AGE, i] = late_steps * STEP_S


@kernel
def send(block: Any, rates: bool, dt_s: float) -> None:
    """One tick's setpoints: each command, through the envelope."""
    _send(block, True, dt_s) if rates else _send(block, False, dt_s)  # or vector instructions would work out both


@inlined
def _send(block: Any, rates: bool, dt_s: float) -> None:
    wanted, heard = block.setpoints, block.heard
    for i in range(LANES):
        limits, memory, stale_s = _limits(block, i), block.envelope.T[i], heard[HEARD_AGE, i] + 2 * dt_s
        at, moving, attitude = vector(heard, POSITION, i), vector(heard, VELOCITY, i), quaternion(heard, ATTITUDE, i)
        x, y, z, last = quaternion(block.command, 0, i)
        if rates:
            north, east, down, acted = overrule_rates(limits, memory, dt_s, stale_s, at, moving, attitude, (x, y, z))
            put(wanted, cascade.WANTED_RATES, i, (x, y, z))
            yaw_rate, wanted[cascade.WANTED_THRUST, i] = 0.0, math.nan if acted else last
        else:
            asked, unfed = (*from_heading(x, y, attitude), z), (0.0, 0.0, 0.0)
            north, east, _, _, _ = confine_level(limits, memory, dt_s, stale_s, at, moving, asked, unfed)
            down, _, _, _ = confine_vertical(limits, stale_s, at[2], moving[2], z, 0.0, math.nan)
            yaw_rate = last
        turning = envelope.FASTEST_TURN if rates else yaw_rate
        swings = may_swing_out(limits, memory, dt_s, stale_s, at, moving, (north, east, down), turning)
        nose_n, nose_e = nose_direction(attitude)
        wanted[WANTED_YAW, i] = arctan2(nose_e, nose_n) + heading_lead(yaw_rate, stale_s) if swings else math.nan
        wanted[cascade.WANTED_YAW_RATE, i] = 0.0 if swings else yaw_rate
        right, forward = from_heading(east, north, attitude)  # mirrored, it turns the other way
        turned_n, turned_e = from_heading(forward, right, quaternion(block.state, ATTITUDE, i))
        put(wanted, WANTED_VELOCITY, i, (north if swings else turned_n, east if swings else turned_e, down))


@inlined
def _limits(block: Any, i: int) -> envelope.Limits:
    return envelope.Limits(*(vector(block.limits, 0, i) + vector(block.limits, 3, i) + vector(block.limits, 6, i)))


@kernel
def fly(block: Any, past: Any) -> None:
    """One physics step of a block, which is then written to `past`."""
    state, airframes, motors, wrench = block.state.T, block.airframes.T, block.motors.T, block.wrench.T
    step_cascade(state, block.setpoints.T, block.gains.T, block.memory.T, motors)
    rotors.step_rotors(state, motors, block.wind.T, airframes, block.spin.T, wrench)
    rotors.step_bodies(state, wrench, airframes, block.inertia.T)
    gimbal = block.gimbal.T
    for i in range(LANES):
        north, east = nose_direction(quaternion(block.state, ATTITUDE, i))
        limits = gimbal[i, 4], gimbal[i, 5], gimbal[i, 6], gimbal[i, 7]
        now, wanted = (gimbal[i, 0], gimbal[i, 1]), (gimbal[i, 2], gimbal[i, 3])
        gimbal[i, 0], gimbal[i, 1] = slewed(now, wanted, arctan2(east, north), limits)
    for i in range(LANES):
        remember(block, i, past)


@inlined
def vector(rows: Array, first: int, i: int) -> Vector:
    return np.float64(rows[first, i]), np.float64(rows[first + 1, i]), np.float64(rows[first + 2, i])


@inlined
def quaternion(rows: Array, first: int, i: int) -> Quaternion:
    w, x, y = vector(rows, first, i)
    return w, x, y, np.float64(rows[first + 3, i])


@inlined
def put(rows: Array, first: int, i: int, values: Vector) -> None:
    rows[first, i], rows[first + 1, i], rows[first + 2, i] = values


@inlined
def remember(block: Any, i: int, past: Any) -> None:
    (cp, sp), (cy, sy), rows = cos_sin(block.gimbal[0, i] / 2), cos_sin(block.gimbal[1, i] / 2), past.rows
    for row in range(PAST_GIMBAL):
        rows[row, i] = block.state[row, i]
    rows[PAST_GIMBAL, i], rows[PAST_GIMBAL + 1, i] = cp * cy, -sp * sy
    rows[PAST_GIMBAL + 2, i], rows[PAST_GIMBAL + 3, i] = sp * cy, cp * sy


@inlined
def blow(block: Any, i: int, wind: tuple[float, float, float]) -> None:
    strength = wind_share(block.state[2, i])
    put(block.wind, 0, i, (strength * wind[0], strength * wind[1], strength * wind[2]))


def take_off(grounded: Array, rotor_count: int, heights_m: Array, winds: Array) -> Array:
    """The drones as a chase finds them. The autopilot has not quite learnt the wind by then, so the climb is flown."""
    order = np.arange(math.ceil(len(grounded) / LANES) * LANES) % len(grounded)
    blocks = np.zeros(len(order) // LANES, block_type(rotor_count))
    rows, hovering = as_rows(blocks), np.full((len(order), grounded.shape[1]), np.nan)
    rows[:] = grounded[order].reshape(len(blocks), LANES, -1).transpose(0, 2, 1)
    settled_at = np.full(len(order), math.inf)  # the step from which each may start its chase
    _climb(blocks, rows, np.zeros(1, PAST), heights_m[order], winds[order].astype(float), settled_at, hovering)
    if np.isnan(hovering[:, 0]).any():
        raise CouldNotFinishError("The drone cannot hold its take-off height. Check the airframe, gains and wind.")
    hovering.view(_drone_type(rotor_count))["setpoints"] = np.nan
    return hovering[: len(grounded)]


@kernel
def _climb(
    blocks: Any, rows: Array, past: Any, heights_m: Array, winds: Array, settled_at: Array, hovering: Array
) -> None:
    most_steps = int((max(heights_m) / SLOWEST_CLIMB_MPS + SPARE_S) / STEP_S)
    for b in range(len(blocks)):
        block, climbing = blocks[b], LANES
        state, wanted, gains = block.state, block.setpoints, block.gains
        for step in range(most_steps):
            for i in range(LANES):
                n = b * LANES + i
                ready = step >= settled_at[n] and abs(state[2, i] + heights_m[n]) <= SETTLED_M
                if ready and math.isnan(hovering[n, 0]):
                    climbing -= 1
                    for row in range(rows.shape[1]):
                        hovering[n, row] = rows[b, row, i]
                down_m, speed = -heights_m[n] - wanted[WANTED_POSITION + 2, i], 0.0
                if settled_at[n] == math.inf:
                    speed = clamp(down_m, -gains[G.MPC_TKO_SPEED, i], gains[G.MPC_LAND_SPEED, i])
                    if abs(down_m) < ARRIVED_M:
                        settled_at[n] = step + 1 + SETTLE_S / STEP_S
                at, moving, pushing = WANTED_POSITION + 2, WANTED_VELOCITY + 2, cascade.WANTED_ACCELERATION + 2
                wanted[at, i], wanted[moving, i], wanted[pushing, i] = smoothed(
                    wanted[at, i], wanted[moving, i], wanted[pushing, i], speed, gains[G.MPC_ACC_HOR, i]
                )
                if state[2, i] > -block.rest[0, i]:
                    state[2, i], state[VELOCITY + 2, i] = -block.rest[0, i], 0.0
                blow(block, i, (winds[n, 0], winds[n, 1], winds[n, 2]))
            if not climbing:
                break
            fly(block, past[0])
