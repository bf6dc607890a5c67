"""The part of a track that is flown."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.target import TrackSettings
from testbed.scenario.tracks.fixes import Fixes, counted

BREAK_M, BREAK_MPS = 300.0, 100.0  # a step longer and faster than these was not travelled
WAITS_WITHIN_M, WAITS_S, LEAD_S = 10.0, 30.0, 5.0
PAUSE_S = 60.0  # with no fix, where they are usually far more frequent
GAP_S, GAP_M = 15.0, 50.0


def stretch_of(
    fixes: Fixes, asked: TrackSettings, most_s: float, most_m: float, origin: Place | None
) -> tuple[Fixes, Place | None]:
    """In metres from the origin, which is its start unless one is given. It is no longer than the chase needs."""
    by_time = asked.from_s is not None or asked.to_s is not None
    if by_time and not fixes.timed:
        raise BadInputError(f"{fixes.source} has no times. Pick its stretch with target.track.from_m and to_m.")
    along_m = fixes.along_m
    scale, unit, start, end = (
        (fixes.t_s, "s", asked.from_s, asked.to_s) if by_time else (along_m, "m", asked.from_m, asked.to_m)
    )
    if start is not None and start >= scale[-1]:
        raise BadInputError(
            f"target.track.from_{unit} is {start:g}, and {fixes.source} ends at {scale[-1]:.0f} {unit}."
        )
    rows = np.arange(len(fixes), dtype=float)
    first = float(np.interp(start, scale, rows)) if start else 0.0 if start == 0 else _after_waiting(fixes)
    last = float(np.interp(end, scale, rows)) if end else rows[-1]
    limit, needed = (fixes.t_s, most_s) if fixes.timed and asked.times else (along_m, most_m)
    last = min(last, float(np.interp(np.interp(first, rows, limit) + needed, limit, rows)))
    last = min(last, _first_break(fixes, int(first), last))
    if last <= first:
        raise BadInputError(f"The stretch of {fixes.source} that target.track picks is empty.")
    _note(fixes, first, last)
    fixes = fixes[int(first) : int(np.ceil(last)) + 1]
    picks = np.unique(np.arange(len(fixes), dtype=float).clip(first - int(first), last - int(first)))
    if fixes.in_degrees:
        beside = Place(*fixes.spots[0])
        origin = origin or Place(
            *beside.to_degrees(_at(beside.to_metres(fixes.spots[:2]), picks[:1])[0]).round(7).tolist()
        )
        fixes = replace(fixes, spots=origin.to_metres(fixes.spots), in_degrees=False)
    cut: dict[str, Any] = {name: _at(getattr(fixes, name), picks) for name in ("spots", "up_m", "t_s", "speed_mps")}
    return replace(fixes, **cut | {"t_s": cut["t_s"] - cut["t_s"][0]}), origin


def _at(values: Array, rows: Array) -> Array:
    before, after = values[np.floor(rows).astype(int)], values[np.ceil(rows).astype(int)]
    return np.asarray(before + ((after - before).T * (rows % 1)).T)


def _after_waiting(fixes: Fixes) -> float:
    """A recording often begins long before the ride does, or with where the receiver was last switched on."""
    if not (fixes.in_degrees and fixes.timed):
        return 0.0
    points, t_s, first = fixes.points, fixes.t_s, 0
    pauses = np.diff(t_s) > max(PAUSE_S, 10 * float(np.median(np.diff(t_s))))
    for row in np.flatnonzero((pauses | _breaks(fixes))[:-1]).tolist():
        if np.linalg.norm(points[first : row + 1] - points[first], axis=1).max() > GAP_M:
            break
        first = row + 1
    begins = np.median(points[first:][t_s[first:] <= t_s[first] + LEAD_S], axis=0)
    leaves = first + int((np.linalg.norm(points[first + 1 :] - begins, axis=1) > WAITS_WITHIN_M).argmax())
    start_s = t_s[leaves] - LEAD_S if t_s[leaves] - t_s[first] > WAITS_S else t_s[first]
    if start_s:
        fixes.notes.append(
            f"It waits for its first {start_s:.0f} s, which is skipped. target.track.from_s: 0 keeps that."
        )
    return float(np.interp(start_s, t_s, np.arange(len(fixes))))


def _breaks(fixes: Fixes) -> NDArray[np.bool_]:
    """Of each step."""
    return np.asarray(fixes.steps_m > np.maximum(BREAK_M, BREAK_MPS * np.diff(fixes.t_s)))


def _first_break(fixes: Fixes, first: int, last: float) -> float:
    steps_m, broken = fixes.steps_m, np.flatnonzero(_breaks(fixes))
    for row in broken[(broken >= first) & (broken < last)][:1]:
        jump = f"jumps {steps_m[row] / 1000:,.1f} km in {np.diff(fixes.t_s)[row]:.3g} s, at {fixes.t_s[row]:.0f} s"
        if row == first:
            raise BadInputError(f"{fixes.source} {jump}. Set target.track.from_s to later, or its times to false.")
        fixes.notes.append(f"It {jump}, so the target stops there.")
        return float(row)
    return last


def _note(fixes: Fixes, first: float, last: float) -> None:
    along_m = fixes.along_m
    (start_m, end_m), (start_s, end_s) = (_at(each, np.array((first, last))) for each in (along_m, fixes.t_s))
    times = f", or {start_s:.0f} to {end_s:.0f} s of {fixes.t_s[-1]:.0f}" if fixes.timed else ""
    fixes.notes.append(f"The stretch taken is {start_m:.0f} to {end_m:.0f} m of {along_m[-1]:.0f}{times}.")
    flown = fixes[int(first) : int(np.ceil(last)) + 1]
    gaps_m = flown.steps_m[(np.diff(flown.t_s) > GAP_S) & (flown.steps_m > GAP_M)]
    if len(gaps_m) and fixes.in_degrees:
        fixes.notes.append(f"Crossed directly: {counted(len(gaps_m), 'gap')} of up to {gaps_m.max():.0f} m.")
