"""Forces on a batch of multicopters, compiled. Those of one batch have the same number of rotors."""

import math

import numpy as np

from testbed.core.geometry import Array, into_body, multiply
from testbed.flight.compiled import batched, inlined
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.schema import PHYSICS_HZ

GRAVITY = 9.80665
STEP_S = 1 / PHYSICS_HZ
# A vehicle's state is one row: NED position and velocity, attitude (w, x, y, z), and body rates.
POSITION, VELOCITY, ATTITUDE, RATES, STATE_SIZE = 0, 3, 6, 10, 13
# The columns of an airframe's row. From ARMS on, each rotor has three: its torque about each axis for a newton.
MASS, FULL_THRUST, MOTOR_BLEND, DRAG, FLAPPING, ARMS = range(6)

Vector = tuple[float, float, float]


def airframe_row(settings: AirframeSettings) -> Array:
    arms = settings.effectiveness[:3].T
    full_thrust = settings.thrust_to_weight * settings.mass_kg * GRAVITY / len(arms)
    blend = -math.expm1(-STEP_S * 1000 / settings.motor_lag_ms)
    return np.array(
        (settings.mass_kg, full_thrust, blend, settings.drag_per_s, settings.flapping_nm_per_mps, *arms.flat)
    )


@inlined
def down_axis(w: float, x: float, y: float, z: float) -> Vector:
    """The body's down axis, in the world."""
    return 2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)


@batched
def step_rotors(state: Array, commands: Array, wind: Array, airframes: Array, spin: Array, wrench: Array) -> None:
    """Move `spin`, each rotor's share of full thrust, towards its command for one step.

    Fills `wrench` with the force in world axes, gravity aside, and the torque in body axes.
    """
    for i in range(len(state)):
        total = roll = pitch = yaw = 0.0
        for rotor in range(spin.shape[1]):
            spin[i, rotor] += (commands[i, rotor] - spin[i, rotor]) * airframes[i, MOTOR_BLEND]
            thrust = spin[i, rotor] * airframes[i, FULL_THRUST]
            total += thrust
            roll += airframes[i, ARMS + 3 * rotor] * thrust
            pitch += airframes[i, ARMS + 3 * rotor + 1] * thrust
            yaw += airframes[i, ARMS + 3 * rotor + 2] * thrust
        w, x, y, z = state[i, ATTITUDE], state[i, ATTITUDE + 1], state[i, ATTITUDE + 2], state[i, ATTITUDE + 3]
        north, east = state[i, VELOCITY] - wind[i, 0], state[i, VELOCITY + 1] - wind[i, 1]
        forward, right, _ = into_body((w, x, y, z), (north, east, state[i, VELOCITY + 2] - wind[i, 2]))
        roll, pitch = roll - airframes[i, FLAPPING] * right, pitch + airframes[i, FLAPPING] * forward
        down = down_axis(w, x, y, z)
        drag = airframes[i, DRAG] * airframes[i, MASS]
        for axis in range(3):
            wrench[i, axis] = drag * (wind[i, axis] - state[i, VELOCITY + axis]) - total * down[axis]
        wrench[i, 3], wrench[i, 4], wrench[i, 5] = roll, pitch, yaw


@batched
def step_bodies(state: Array, wrench: Array, airframes: Array, inertia: Array) -> None:
    """One step of free flight, by the semi-implicit Euler rule that Bullet uses."""
    for i in range(len(state)):
        per_kg = STEP_S / airframes[i, MASS]
        for axis in range(3):
            state[i, VELOCITY + axis] += wrench[i, axis] * per_kg + (GRAVITY * STEP_S if axis == 2 else 0.0)
            state[i, POSITION + axis] += state[i, VELOCITY + axis] * STEP_S
        p, q, r = state[i, RATES], state[i, RATES + 1], state[i, RATES + 2]
        about_x, about_y, about_z = inertia[i, 0], inertia[i, 1], inertia[i, 2]
        p, q, r = (
            p + (wrench[i, 3] + (about_y - about_z) * q * r) * STEP_S / about_x,
            q + (wrench[i, 4] + (about_z - about_x) * r * p) * STEP_S / about_y,
            r + (wrench[i, 5] + (about_x - about_y) * p * q) * STEP_S / about_z,
        )
        state[i, RATES], state[i, RATES + 1], state[i, RATES + 2] = p, q, r
        half = STEP_S / 2 + (p * p + q * q + r * r) * (STEP_S**3 / 24)  # the tangent of half the turn, over its rate
        before = state[i, ATTITUDE], state[i, ATTITUDE + 1], state[i, ATTITUDE + 2], state[i, ATTITUDE + 3]
        w, x, y, z = multiply(before, (1.0, p * half, q * half, r * half))
        scale = 1 / math.sqrt(w * w + x * x + y * y + z * z)
        state[i, ATTITUDE], state[i, ATTITUDE + 1] = w * scale, x * scale
        state[i, ATTITUDE + 2], state[i, ATTITUDE + 3] = y * scale, z * scale
