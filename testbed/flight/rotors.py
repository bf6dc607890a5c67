"""Forces on a batch of quadrotors, compiled. The layout is that of PX4's Iris airframe."""

import math

import numpy as np

from testbed.core.geometry import Array, multiply
from testbed.flight.compiled import batched, inlined
from testbed.scenario.schema import PHYSICS_HZ, AirframeSettings

GRAVITY = 9.80665
STEP_S = 1 / PHYSICS_HZ
# A vehicle's state is one row: NED position and velocity, attitude (w, x, y, z), and body rates.
POSITION, VELOCITY, ATTITUDE, RATES, STATE_SIZE = 0, 3, 6, 10, 13
# Torque about forward, right and down for each newton of each rotor: front right, rear left, front left, rear right.
ARMS = np.array(((-0.245, 0.1875, 0.245, -0.1875), (0.1515, -0.1515, 0.1515, -0.1515), (0.05, 0.05, -0.05, -0.05)))
MASS, FULL_THRUST, MOTOR_BLEND, DRAG = range(4)  # the columns of an airframe's row

Vector = tuple[float, float, float]


def airframe_row(settings: AirframeSettings) -> Array:
    full_thrust = settings.thrust_to_weight * settings.mass_kg * GRAVITY / 4
    blend = -math.expm1(-STEP_S * 1000 / settings.motor_lag_ms)
    return np.array((settings.mass_kg, full_thrust, blend, settings.drag_per_s))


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
        for rotor in range(4):
            spin[i, rotor] += (commands[i, rotor] - spin[i, rotor]) * airframes[i, MOTOR_BLEND]
            thrust = spin[i, rotor] * airframes[i, FULL_THRUST]
            total += thrust
            roll += ARMS[0, rotor] * thrust
            pitch += ARMS[1, rotor] * thrust
            yaw += ARMS[2, rotor] * thrust
        down = down_axis(state[i, ATTITUDE], state[i, ATTITUDE + 1], state[i, ATTITUDE + 2], state[i, ATTITUDE + 3])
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
