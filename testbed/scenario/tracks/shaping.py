"""A smooth line through noisy fixes, and smooth heights along it."""

from typing import NamedTuple

import numpy as np
from scipy import interpolate, ndimage, sparse, spatial

from testbed.core.geometry import Array

STEP_M = 0.5
MOST_NOISE_M = 6.0
SPARSE_S, SPARSE_NOISES, SPARSE_MOVED_M = 2.5, 4.0, 1.5  # a fix that far from its neighbours is moved only this much
STILL_S, STILL_M, MOST_DRIFT_M = 10.0, 2.0, 15.0  # it stands if it stays that long that near, or within its noise
TAUTNESS = 0.002  # the pull of each metre of the straight line between two fixes, where a fix pulls with 1
HEIGHT_SMOOTH_M, SAME_PLACE_M, WILD_HEIGHT_M = 15.0, 6.0, 15.0


class Line(NamedTuple):
    points: Array  # about STEP_M apart
    along_m: Array  # of those points
    fixes_m: Array  # how far along it each fix is

    def at(self, along_m: Array) -> Array:
        return np.stack([np.interp(along_m, self.along_m, axis) for axis in self.points.T], axis=1)

    @property
    def curvature(self) -> Array:
        """Of each step, in radians a metre."""
        turns = np.abs(np.diff(np.unwrap(np.arctan2(*np.diff(self.points, axis=0).T)))) / STEP_M
        return np.asarray(ndimage.maximum_filter1d(np.r_[turns, 0], 4))


def noise_m(spots: Array, t_s: Array) -> float:
    """The standard deviation on each axis, from how far each fix is from a cubic through four neighbours."""
    if len(spots) < 20:
        return 0.0
    times = np.lib.stride_tricks.sliding_window_view(t_s, 5)
    weights = 1 / (times[:, :, None] - times[:, None] + np.eye(5)).prod(2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    misses = (np.lib.stride_tricks.sliding_window_view(spots, 5, axis=0) * weights[:, None]).sum(2)
    return min(float(np.median(np.hypot(*misses.T))) / 1.177, MOST_NOISE_M)


def steadied(spots: Array, t_s: Array, noise: float, unrest: float) -> Array:
    """The likeliest places of something whose acceleration has the spectral density `unrest`, in m²/s³.

    Among fixes that are far apart, what was measured as noise is mostly the corners of the route, so those are kept.
    """
    if noise < 0.02:
        return spots
    gaps_s = np.r_[0, np.diff(t_s).clip(0.05, 60).cumsum()]
    smooth = [interpolate.make_smoothing_spline(gaps_s, axis, lam=noise**2 / unrest)(gaps_s) for axis in spots.T]
    moves, along_m = np.stack(smooth, axis=1) - spots, np.r_[0, np.hypot(*np.diff(spots, axis=0).T).cumsum()]
    apart_m = ndimage.median_filter(np.gradient(along_m), 9, mode="mirror")
    far_apart = (np.gradient(gaps_s) > SPARSE_S) & (apart_m > SPARSE_NOISES * min(noise, MOST_NOISE_M))
    moves[far_apart] /= (np.hypot(*moves[far_apart].T) / SPARSE_MOVED_M).clip(1)[:, None]
    return np.asarray(spots + moves)


def stilled(spots: Array, t_s: Array, noise: float) -> Array:
    """With the drift of each stop gathered in one place."""
    spots, rows = spots.copy(), np.arange(len(spots))
    later = np.searchsorted(t_s, t_s + STILL_S)
    rows, later = rows[later < len(spots)], later[later < len(spots)]
    away_m = np.maximum(*(np.hypot(*(spots[other] - spots[rows]).T) for other in (later, (rows + later) // 2)))
    still = away_m < max(STILL_M, 1.2 * noise)
    marks = np.bincount(rows[still], minlength=len(spots)) - np.bincount(later[still], minlength=len(spots))
    for (steps,) in ndimage.find_objects(ndimage.label(marks.cumsum() > 0)[0]):
        stop = spots[steps.start : steps.stop + 1]
        if np.ptp(stop, axis=0).max() < MOST_DRIFT_M:
            stop[:] = np.median(stop, axis=0)
    return spots


def line_through(spots: Array, stiffness_m3: float, apart_m: float) -> Line:
    """Fixes that are less than `apart_m` from the last do not steer it, or it would follow their jitter."""
    places, steering = (spots @ (1, 1j)).tolist(), [0]
    for row, place in enumerate(places):
        if abs(place - places[steering[-1]]) >= apart_m:
            steering.append(row)
    steering = steering if len(steering) > 1 else [0, int(np.hypot(*(spots - spots[0]).T).argmax())]
    corners, legs = spots[steering], np.diff(spots[steering], axis=0)
    lengths_m = np.hypot(*legs.T)
    chords_m = np.r_[0, lengths_m.cumsum()]
    leg = (np.searchsorted(steering, np.arange(len(spots)), "right") - 1).clip(max=len(legs) - 1)
    onward_m = (((spots - corners[leg]) * legs[leg]).sum(1) / lengths_m[leg]).clip(0, lengths_m[leg])
    grid_m = np.linspace(0, chords_m[-1], max(4, round(chords_m[-1] / STEP_M)))
    straight = np.stack([np.interp(grid_m, chords_m, axis) for axis in corners.T], axis=1)
    pulls = TAUTNESS * STEP_M + np.bincount(np.rint(chords_m / grid_m[1]).astype(int), minlength=len(grid_m))
    pulls[[0, -1]] += 100
    points = _bent(straight, pulls, stiffness_m3 / grid_m[1] ** 3)
    along_m = np.r_[0, (np.hypot(*np.diff(points, axis=0).T) + 1e-9).cumsum()]
    return Line(points, along_m, np.interp(np.maximum.accumulate(chords_m[leg] + onward_m), grid_m, along_m))


def heights_along(line: Line, up_m: Array, noisy: bool, steepest: float) -> Array:
    """At the line's points. The ground has one height at each place, so passes over the same place must agree."""
    known = ~np.isnan(up_m)
    fixes_m, up_m = line.fixes_m[known], up_m[known]
    if not noisy:
        return np.interp(line.along_m, fixes_m, up_m)
    if len(up_m) > 20:
        sane = np.abs(up_m - ndimage.median_filter(up_m, 9, mode="mirror")) < WILD_HEIGHT_M + np.gradient(fixes_m)
        fixes_m, up_m = fixes_m[sane], up_m[sane]
    grid_m = np.linspace(0, line.along_m[-1], max(4, round(line.along_m[-1] / 3)))
    rows, others = np.arange(len(grid_m)), spatial.cKDTree(spots := line.at(grid_m))
    pairs = np.c_[rows.repeat(12), others.query(spots, 12, distance_upper_bound=SAME_PLACE_M)[1].ravel()]
    pairs = pairs[(pairs[:, 1] < len(rows)) & (pairs[:, 1] - pairs[:, 0] > 4)]
    same = sparse.csr_matrix(
        (np.tile((3, -3), len(pairs)), (np.arange(pairs.size) // 2, pairs.ravel())), (len(pairs), len(rows))
    )
    smooth = _bent(
        np.interp(grid_m, fixes_m, up_m), np.ones(len(rows)), (HEIGHT_SMOOTH_M / grid_m[1]) ** 4, same.T @ same
    )
    return np.interp(line.along_m, grid_m, _no_steeper(spots, smooth, steepest))


def _no_steeper(spots: Array, up_m: Array, steepest: float) -> Array:
    """Between any two spots, since a receiver's height can drift by tens of metres. Cuts and fills are equal."""
    eased = []
    for rows in np.array_split(np.arange(len(spots)), 1 + len(spots) // 200):
        rises_m = steepest * spatial.distance.cdist(spots[rows], spots)
        eased.append(((up_m + rises_m).min(1) + (up_m - rises_m).max(1)) / 2)
    return np.concatenate(eased)


def _bent(values: Array, pulls: Array, stiffness: float, ties: sparse.csr_matrix | float = 0) -> Array:
    """The shape of a stiff wire that springs pull towards evenly spaced values."""
    bends = sparse.diags((1.0, -2.0, 1.0), (0, 1, 2), (len(values) - 2, len(values)))
    system = sparse.diags(pulls) + min(stiffness, 1e9) * bends.T @ bends + ties
    return np.asarray(sparse.linalg.spsolve(system.tocsc(), ((values - values[0]).T * pulls).T) + values[0])
