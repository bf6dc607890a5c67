"""The simulator's own cascade, rotors and body, flown by a log's setpoints."""

from collections.abc import Sequence

import numpy as np

from testbed.autopilot import cascade
from testbed.core.geometry import Array
from testbed.flight import rotors
from testbed.identify.ulog import Log
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.parameters import DEFAULTS

EVERY = 5  # of the physics steps, this one is kept
Vehicle = tuple[AirframeSettings, dict[str, float]]  # with its PX4 parameters


def full_torques(airframe: AirframeSettings) -> Array:
    """About each axis, for a unit of the rate loop's output."""
    shares = np.diag(airframe.effectiveness @ cascade.mixer_of(airframe))[:3]
    return np.asarray(shares * rotors.airframe_row(airframe)[rotors.FULL_THRUST])


def step_times(starts_s: Array, lasts_s: float) -> Array:
    """Shape (steps, stretches)."""
    return np.asarray(starts_s + np.arange(round(lasts_s / rotors.STEP_S))[:, None] * rotors.STEP_S)


def rate_setpoints(log: Log, t_s: Array) -> Array:
    assert log.wanted_rates
    wanted = np.full((*t_s.shape, cascade.SETPOINT_SIZE), np.nan)
    wanted[..., cascade.WANTED_RATES :] = np.concatenate((log.wanted_rates.at(t_s), log.thrust.at(t_s)), axis=-1)
    return wanted


def velocity_setpoints(log: Log, t_s: Array) -> Array:
    """With the heading that was flown, which the velocity hardly depends on."""
    assert log.wanted_velocity
    wanted = np.full((*t_s.shape, cascade.SETPOINT_SIZE), np.nan)
    wanted[..., cascade.WANTED_VELOCITY : cascade.WANTED_ACCELERATION] = log.wanted_velocity.at(t_s)
    if log.fed_forward:
        wanted[..., cascade.WANTED_ACCELERATION : cascade.WANTED_YAW] = log.fed_forward.at(t_s)
    w, x, y, z = np.moveaxis(log.attitude.at(t_s), -1, 0)
    wanted[..., cascade.WANTED_YAW] = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return wanted


def fly(vehicles: Sequence[Vehicle], log: Log, starts_s: Array, setpoints: Array, wind_mps: Array) -> Array:
    """Each vehicle flies each stretch, from the logged state at its start. All have the same number of rotors.

    Nothing would correct the attitude of one that is flown by rates, so that and its velocity stay as logged.
    Returns states, with shape (vehicles, kept steps, stretches, STATE_SIZE).
    """

    def each(rows: list[Array]) -> Array:
        return np.repeat(np.vstack(rows).astype(float), len(starts_s), axis=0)

    attitude = log.attitude.at(t_s := step_times(starts_s, len(setpoints) * rotors.STEP_S))
    logged = np.concatenate((log.velocity.at(t_s), attitude / np.linalg.norm(attitude, axis=-1, keepdims=True)), -1)
    first = np.hstack((np.zeros((len(starts_s), 3)), logged[0], log.rates.at(starts_s)))
    state, by_rates = np.tile(first, (len(vehicles), 1)), not np.isnan(setpoints[0, 0, cascade.WANTED_THRUST])
    gains = each([cascade.gains_row(DEFAULTS | parameters, airframe) for airframe, parameters in vehicles])
    airframes = each([rotors.airframe_row(airframe) for airframe, _ in vehicles])
    inertia = each([np.array(airframe.inertia_kgm2) for airframe, _ in vehicles])
    spin = each([cascade.mixer_of(airframe)[:, 3] / airframe.thrust_to_weight for airframe, _ in vehicles])
    velocity, memory = state[:, rotors.VELOCITY : rotors.ATTITUDE], np.zeros((len(state), cascade.MEMORY_SIZE))
    memory[:, cascade.LAST_VELOCITY :][:, :3], memory[:, cascade.LAST_RATES :][:, :3] = velocity, state[:, -3:]
    # The velocity loop has had time to learn the drag and the weight.
    memory[:, cascade.VELOCITY_SUM :][:, :3] = airframes[:, rotors.DRAG, None] * (velocity - wind_mps)
    memory[:, cascade.VELOCITY_SUM + 2] += rotors.GRAVITY * (1 - spin.mean(1) / gains[:, cascade.G.MPC_THR_HOVER])
    wind, motors, wrench = np.tile(wind_mps, (len(state), 1)), np.zeros_like(spin), np.zeros((len(state), 6))
    # And the rate loop the torque of the air.
    rotors.step_rotors(state, spin, wind, airframes, spin, wrench)
    memory[:, cascade.RATE_SUM :][:, :3] = -wrench[:, 3:] / each([full_torques(airframe) for airframe, _ in vehicles])
    wanted, kept = np.empty((len(vehicles), *setpoints.shape[1:])), []
    for step, wanted[:] in enumerate(setpoints):
        if by_rates:
            state.reshape(len(vehicles), *first.shape)[..., rotors.VELOCITY : rotors.RATES] = logged[step]
        if step % EVERY == 0:
            kept.append(state.copy())
        cascade.step_cascade(state, wanted.reshape(len(state), -1), gains, memory, motors)
        rotors.step_rotors(state, motors, wind, airframes, spin, wrench)
        rotors.step_bodies(state, wrench, airframes, inertia)
    return np.array(kept).reshape(len(kept), len(vehicles), len(starts_s), -1).swapaxes(0, 1)
