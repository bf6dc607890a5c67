"""The faults of a recording: fixes that are missing or wild, and times that are missing or out of order."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.fields import HIGHEST_M
from testbed.scenario.tracks.fixes import MOST_FIXES, Fixes, counted

JUMP_M, JUMP_FACTOR, JUMP_SPARE_MPS = 12.0, 2.5, 3.0  # a jump is longer than the first, and that much over the pace
AROUND, LONGEST_BURST = 21, 10  # fixes that set the pace, and wild ones in a row
LOST_M = 1000.0  # with no times, only a first or last fix that is further off than this is surely wild
SLOWEST_MPS = 0.2
INLAND_M = 20.0


def mended(fixes: Fixes) -> Fixes:
    """Afterwards either every fix has a time, rising from 0, or none has."""
    if len(fixes) > MOST_FIXES:
        raise BadInputError(f"{fixes.source} has {len(fixes):,} fixes, and the limit is {MOST_FIXES:,}.")
    placed = np.asarray(np.isfinite(fixes.spots).all(1))
    if fixes.in_degrees:
        placed &= (np.abs(fixes.spots) <= (90, 360)).all(1) & (fixes.spots.any(1) | _near_zero(fixes.spots[placed]))
    fixes = _kept(fixes, placed, "with no position")
    fixes = _timed(replace(fixes, up_m=np.where(_has_height(fixes), fixes.up_m, np.nan)))
    if not fixes.in_degrees and len(fixes) < AROUND:  # someone wrote these
        return fixes
    fixes = _kept(fixes, ~_wild(fixes), "that jumped away from the rest")
    return replace(fixes, t_s=fixes.t_s - fixes.t_s[0])


def _near_zero(spots: Array) -> bool:
    """Anywhere else, 0, 0 is what a receiver writes when it has no fix."""
    return bool((np.abs(spots) < 0.1).all())


def _has_height(fixes: Fixes) -> NDArray[np.bool_]:
    """Far from the sea's level, 0 is what a receiver writes when it has no height."""
    known = np.abs(fixes.up_m) <= HIGHEST_M
    others_m = np.abs(fixes.up_m[known & (fixes.up_m != 0)])
    inland = fixes.in_degrees and len(others_m) > 0 and others_m.min() > INLAND_M
    return np.asarray(known & ~(inland & (fixes.up_m == 0)))


def _kept(fixes: Fixes, kept: NDArray[np.bool_], why: str) -> Fixes:
    if kept.sum() < 2 or not fixes[kept].steps_m.any():
        raise BadInputError(f"{fixes.source} needs at least two different places for a route.")
    if not kept.all():
        fixes.notes.append(f"Left out: {counted(int((~kept).sum()), 'fix', 'fixes')} {why}.")
    return fixes[kept]


def _timed(fixes: Fixes) -> Fixes:
    steps_s = np.diff(known := fixes.t_s[np.isfinite(fixes.t_s)])
    if not steps_s.any():
        if len(known):
            fixes.notes.append("The times are all the same, so they are not used.")
        return fixes.without("t_s")
    if (steps_s < 0).sum() > 4 * (steps_s > 0).sum():
        fixes.notes.append("The newest fix came first, so the order was turned round.")
        fixes = fixes[::-1]
    fixes = fixes[np.r_[True, (np.diff(fixes.t_s) != 0) | (fixes.steps_m > 0)]]
    good, repeated = _rising(fixes.t_s), np.diff(fixes.t_s) == 0
    if len(good) < 2:
        raise BadInputError(f"{fixes.source} has no two times that rise. Set target.track.times to false.")
    if len(good) < len(fixes):
        count = counted(len(fixes) - len(good), "time")
        fixes.notes.append(f"Estimated: {count} missing, repeated or out of order.")
    # A receiver that repeats a time keeps its rate. Where there is no time, the target is taken to keep its speed.
    steps_m = fixes.steps_m
    by_rate = ndimage.maximum_filter1d(repeated, 3)
    ticks = np.r_[0, np.where(by_rate, 1, 0.01 + steps_m / np.median(steps_m[steps_m > 0])).cumsum()]
    rate = (fixes.t_s[good[-1]] - fixes.t_s[good[0]]) / (ticks[good[-1]] - ticks[good[0]])
    t_s = np.interp(ticks, ticks[good], fixes.t_s[good] - fixes.t_s[good[0]])
    t_s += rate * (ticks - ticks.clip(ticks[good[0]], ticks[good[-1]]))
    if (steps_m / np.diff(t_s)).max() < SLOWEST_MPS:
        raise BadInputError(
            f"By the times in {fixes.source}, the target never reaches {SLOWEST_MPS} m/s. If they are not seconds, "
            "put their unit in the heading, as in time_ms. Or set target.track.times to false."
        )
    return replace(fixes, t_s=t_s - t_s[0])


def _rising(t_s: Array) -> NDArray[np.int_]:
    """The most rows whose times rise."""
    ends: list[float] = []
    rows: list[int] = []
    before = {}
    for row, t in enumerate(t_s.tolist()):
        place = bisect_left(ends, t)
        if np.isfinite(t) and ends[place : place + 1] != [t]:
            ends[place : place + 1], rows[place : place + 1] = [t], [row]
            before[row] = rows[place - 1] if place else -1
    chain = rows[-1:]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return np.array(chain[::-1])


def _wild(fixes: Fixes) -> NDArray[np.bool_]:
    """A few fixes that are reached by a jump, and left by one that leads back. Or a few before or after one jump."""
    points, steps_m, wild = fixes.points, fixes.steps_m, np.zeros(len(fixes), bool)
    clock = fixes.t_s if fixes.timed else np.arange(len(fixes), dtype=float)
    paces = steps_m / np.diff(clock)
    most = JUMP_FACTOR * ndimage.median_filter(paces, AROUND, mode="mirror") + JUMP_SPARE_MPS
    jumps = np.flatnonzero((paces > most) & (steps_m > JUMP_M)).tolist()
    alone = set(jumps)
    for place, out in enumerate(jumps):
        for back in jumps[place + 1 : place + 1 + LONGEST_BURST] if not wild[out] else ():
            across_m = float(np.linalg.norm(points[back + 1] - points[out]))
            returns = across_m < min(most[out] * (clock[back + 1] - clock[out]), 0.9 * (steps_m[out] + steps_m[back]))
            if back - out <= LONGEST_BURST and returns and (fixes.timed or 3 * across_m < steps_m[out]):
                wild[out + 1 : back + 1] = True
                alone -= set(range(out, back + 1))
                break
    for jump in alone if len(fixes) > 2 * LONGEST_BURST else ():
        if steps_m[jump] > (3 * JUMP_M if fixes.timed else LOST_M) and paces[jump] > 2 * most[jump]:
            wild[: jump + 1] |= jump < LONGEST_BURST // 2
            wild[jump + 1 :] |= jump >= len(steps_m) - LONGEST_BURST // 2
    return wild
