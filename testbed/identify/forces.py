"""Thrust, drag and wind, from the force on the body.

Rotors push along the body's down axis alone. So whatever acts across that axis is drag, however the throttle moved.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.flight.rotors import GRAVITY
from testbed.identify.signals import Signal, rotations

BIN_S = 0.25  # samples are averaged over this, so that their rate does not count
MOST_MPS2 = 50.0  # more is a reset of the estimate, or a crash
PARTS = 8  # each is left out in turn, to see how far a fit can be trusted
NOISE_MPS2, BIAS_MPS2 = 0.2, 0.05  # of a bin, and of an autopilot that is not quite square to the rotors
KNOT_S, MOST_KNOTS, WIND_WANDERS_MPS2 = 10.0, 60, 0.05  # the wind's push changes by this much in a root second
LEAST_SPREAD_MPS = 0.5  # with less, the speed changed because of the gusts


class Estimate(NamedTuple):
    value: float
    sigma: float


class Bins(NamedTuple):
    t_s: Array
    force: Array  # for each kilogram, in body axes, like the next
    velocity: Array
    axes: Array  # (n, 3, 3): from the world's axes into the body's


class Air(NamedTuple):
    drag_per_s: Estimate | None  # None if the flight does not tell
    wind_mps: Array  # the mean of where it blows to, north, east and down
    wind_sigma_mps: float
    gust_mps: float  # on each level axis. The errors of the sensors count as gusts too


def binned(velocity: Signal, attitude: Signal, is_used: Callable[[Array], NDArray[np.bool_]]) -> Bins:
    """The force is found from the changes of the velocity. A logged accelerometer may show little but vibration."""
    t_s = (velocity.t_s[1:] + velocity.t_s[:-1]) / 2
    force = np.diff(velocity.values, axis=0) / np.diff(velocity.t_s)[:, None] - (0, 0, GRAVITY)
    used = is_used(t_s) & (np.linalg.norm(force, axis=1) < MOST_MPS2)
    t_s, force = t_s[used], force[used]
    axes = rotations(attitude, t_s).inv().as_matrix()
    firsts = np.flatnonzero(np.diff(t_s // BIN_S, prepend=-np.inf))
    counts = np.diff(firsts, append=len(t_s))
    columns = t_s, *(np.einsum("nij,nj->ni", axes, each) for each in (force, velocity.at(t_s))), axes
    return Bins(*((np.add.reduceat(each, firsts).T / counts).T for each in columns))


def fit_air(bins: Bins, usual_drag_per_s: float, fits_drag: bool = True) -> Air:
    """Where the drag cannot be told, the wind is the one that would push as hard with the usual drag."""
    knots_s = np.linspace(bins.t_s[0], bins.t_s[-1], min(int(np.ptp(bins.t_s) / KNOT_S) + 2, MOST_KNOTS))
    shares = np.column_stack([np.interp(bins.t_s, knots_s, each) for each in np.eye(len(knots_s))])
    # The unknowns: the drag, the bias forward and right, and the wind's push north and east at each knot.
    pushes = np.einsum("nk,nij->nikj", shares, bins.axes[:, :2, :2]).reshape(len(shares), 2, -1)
    rows = np.concatenate((-bins.velocity[:, :2, None], np.broadcast_to(np.eye(2), (len(shares), 2, 2)), pushes), 2)
    steps = np.kron(np.diff(np.eye(len(knots_s)), axis=0), np.eye(2)) / math.sqrt(knots_s[1] - knots_s[0])
    prior = np.zeros((rows.shape[2],) * 2)
    prior[1:3, 1:3], prior[3:, 3:] = np.eye(2) / BIAS_MPS2**2, steps.T @ steps / WIND_WANDERS_MPS2**2

    def solve(kept: NDArray[np.bool_], drag_per_s: float | None) -> Array:
        weighted = rows[kept].reshape(-1, rows.shape[2]) / NOISE_MPS2
        normal, known = weighted.T @ weighted + prior, weighted.T @ bins.force[kept, :2].ravel() / NOISE_MPS2
        if drag_per_s is not None:
            normal[0], known[0] = np.eye(len(known))[0], drag_per_s
        return np.asarray(np.linalg.lstsq(normal, known, rcond=None)[0])

    found, sigmas = _jackknife(lambda kept: solve(kept, None), len(shares))
    over_ground = np.einsum("nji,nj->ni", bins.axes, bins.velocity)[:, :2]
    told = fits_drag and math.hypot(*over_ground.std(axis=0)) >= LEAST_SPREAD_MPS and 3 * sigmas[0] < found[0] <= 2
    drag_per_s = float(found[0]) if told else max(usual_drag_per_s, 0.01)

    def mean_wind(kept: NDArray[np.bool_]) -> Array:
        return np.asarray(shares.mean(axis=0) @ solve(kept, drag_per_s)[3:].reshape(-1, 2) / drag_per_s)

    wind, wind_sigmas = _jackknife(mean_wind, len(shares))
    steady = np.r_[solve(np.ones(len(shares), bool), drag_per_s)[:3], np.tile(wind * drag_per_s, len(knots_s))]
    left = bins.force[:, :2] - rows @ steady
    lasting = max(float((left[1:] * left[:-1]).mean()), 0.0)  # noise is new in each bin, and a gust is not
    return Air(
        Estimate(drag_per_s, float(sigmas[0])) if told else None,
        np.append(wind, 0.0),
        math.hypot(*wind_sigmas),
        math.sqrt(lasting) / drag_per_s,
    )


def fit_thrust(bins: Bins, throttle: Array, drag_per_s: float, wind_mps: Array) -> Estimate:
    """Thrust over weight at full throttle. It is a ratio of sums, so the motors' lag does not enter."""
    lift = -bins.force[:, 2] - drag_per_s * (bins.velocity - bins.axes @ wind_mps)[:, 2]
    found, sigmas = _jackknife(lambda kept: np.array([lift[kept].sum() / throttle[kept].sum() / GRAVITY]), len(lift))
    return Estimate(float(found[0]), float(sigmas[0]))


def _jackknife(fit: Callable[[NDArray[np.bool_]], Array], count: int) -> tuple[Array, Array]:
    """The fit to all, and its standard deviations."""
    part = np.arange(count) * PARTS // count
    return fit(part >= 0), np.std([fit(part != each) for each in range(PARTS)], axis=0) * math.sqrt(PARTS - 1)


def compass(wind_mps: Array) -> tuple[float, float]:
    """Its speed, and the direction that it comes from in degrees."""
    return math.hypot(*wind_mps[:2]), math.degrees(math.atan2(-wind_mps[1], -wind_mps[0])) % 360
