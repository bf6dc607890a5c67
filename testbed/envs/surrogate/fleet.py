"""Many drones in free flight, on the full simulator's autopilot, rotors and gimbal.

They are stored in blocks, each quantity side by side for a block's drones. A block stays in the processor's cache for a
whole control step, and its fixed layout lets the compiler step several drones with each instruction.
"""

import math
from typing import Any

import numpy as np

from testbed.autopilot import cascade
from testbed.autopilot.base import SETTLE_S, SETTLED_M, SLOWEST_CLIMB_MPS, SPARE_S
from testbed.autopilot.cascade import WANTED_ACCELERATION, WANTED_POSITION, WANTED_VELOCITY, WANTED_YAW, G, step_cascade
from testbed.autopilot.commander import ARRIVED_M, smoothed
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, from_euler, nose_direction
from testbed.flight.body import HALF_SIZE_M
from testbed.flight.compiled import arctan2, clamp, cos_sin, inlined, kernel
from testbed.flight.drone import wind_share
from testbed.flight.gimbal import gimbal_limits, slewed
from testbed.flight.rotors import ATTITUDE, STATE_SIZE, STEP_S, VELOCITY, airframe_row, step_bodies, step_rotors
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

LANES = 16
WIDTHS = {
    "state": STATE_SIZE,
    "setpoints": cascade.SETPOINT_SIZE,
    "gains": cascade.GAINS_SIZE,
    "memory": cascade.MEMORY_SIZE,
    **{"motors": 4, "spin": 4, "wrench": 6, "wind": 3, "airframes": 4, "inertia": 3},
    "gimbal": 8,  # pitch and yaw, the wanted ones, and its limits
}
BLOCK = np.dtype([(name, float, (width, LANES)) for name, width in WIDTHS.items()])
DRONE = np.dtype([(name, float, (width,)) for name, width in WIDTHS.items()])  # one lane of a block
# What is kept of each step for the delays: position, velocity and attitude as in a state, then the gimbal's attitude.
PAST_GIMBAL, PAST_SIZE = 10, 14
PAST = np.dtype([("rows", np.float32, (PAST_SIZE, LANES))])
REST_M = HALF_SIZE_M[2]


def as_rows(blocks: Any) -> Array:
    """The same memory, with shape (blocks, quantities, LANES)."""
    return np.asarray(blocks.view(float).reshape(len(blocks), -1, LANES))


def on_the_ground(scenario: Scenario, home: Array, yaw: float) -> Array:
    drone, follow, limits = np.zeros(1, DRONE), scenario.follow, gimbal_limits(scenario.camera)
    pitch = -math.atan2(follow.height_m, follow.distance_m)
    drone["state"][0, :10] = (*home, -REST_M, 0, 0, 0, *from_euler(0, 0, yaw))
    drone["setpoints"] = np.nan
    drone["setpoints"][0, : WANTED_YAW + 1] = (*home, -REST_M, *[0] * 6, yaw)
    drone["gains"] = cascade.gains_row(DEFAULTS | scenario.autopilot.parameters)
    drone["airframes"], drone["inertia"] = airframe_row(scenario.airframe), scenario.airframe.inertia_kgm2
    drone["gimbal"] = (clamp(pitch, *limits[:2]), yaw, pitch, yaw, *limits)
    return drone.view(float)


@kernel
def fly(block: Any, past: Any) -> None:
    """One physics step of a block, which is then written to `past`."""
    state, airframes, motors, wrench = block.state.T, block.airframes.T, block.motors.T, block.wrench.T
    step_cascade(state, block.setpoints.T, block.gains.T, block.memory.T, motors)
    step_rotors(state, motors, block.wind.T, airframes, block.spin.T, wrench)
    step_bodies(state, wrench, airframes, block.inertia.T)
    gimbal = block.gimbal.T
    for i in range(LANES):
        north, east = nose_direction(attitude_of(block, i))
        limits = gimbal[i, 4], gimbal[i, 5], gimbal[i, 6], gimbal[i, 7]
        now, wanted = (gimbal[i, 0], gimbal[i, 1]), (gimbal[i, 2], gimbal[i, 3])
        gimbal[i, 0], gimbal[i, 1] = slewed(now, wanted, arctan2(east, north), limits)
    for i in range(LANES):
        remember(block, i, past)


@inlined
def attitude_of(block: Any, i: int) -> tuple[float, float, float, float]:
    state = block.state
    return state[ATTITUDE, i], state[ATTITUDE + 1, i], state[ATTITUDE + 2, i], state[ATTITUDE + 3, i]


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
    block.wind[0, i], block.wind[1, i], block.wind[2, i] = strength * wind[0], strength * wind[1], strength * wind[2]


def take_off(grounded: Array, heights_m: Array, winds: Array) -> Array:
    """The drones as a chase finds them. The autopilot has not quite learnt the wind by then, so the climb is flown."""
    order = np.arange(math.ceil(len(grounded) / LANES) * LANES) % len(grounded)
    blocks = np.zeros(len(order) // LANES, BLOCK)
    rows, hovering = as_rows(blocks), np.full((len(order), grounded.shape[1]), np.nan)
    rows[:] = grounded[order].reshape(len(blocks), LANES, -1).transpose(0, 2, 1)
    settled_at = np.full(len(order), math.inf)  # the step from which each may start its chase
    _climb(blocks, rows, np.zeros(1, PAST), heights_m[order], winds[order].astype(float), settled_at, hovering)
    if np.isnan(hovering[:, 0]).any():
        raise CouldNotFinishError("The drone cannot hold its take-off height. Check the airframe, gains and wind.")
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
                at, moving, pushing = WANTED_POSITION + 2, WANTED_VELOCITY + 2, WANTED_ACCELERATION + 2
                wanted[at, i], wanted[moving, i], wanted[pushing, i] = smoothed(
                    wanted[at, i], wanted[moving, i], wanted[pushing, i], speed, gains[G.MPC_ACC_HOR, i]
                )
                if state[2, i] > -REST_M:
                    state[2, i], state[VELOCITY + 2, i] = -REST_M, 0.0
                blow(block, i, (winds[n, 0], winds[n, 1], winds[n, 2]))
            if not climbing:
                break
            fly(block, past[0])
