"""From a route's file to the settings that stand in for it, so that a stored scenario needs no file."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.fields import LONGEST_TRACK_M, SITE_REACH_M
from testbed.scenario.schema import Scenario
from testbed.scenario.target import TrackSettings, looks_like_degrees
from testbed.scenario.tracks.fixes import Fixes, counted
from testbed.scenario.tracks.gpx import read_gpx
from testbed.scenario.tracks.table import read_table

SPARE_S, SPARE_M = 10.0, 100.0  # of track beyond what the chase covers
SPRINT_FACTOR = 2.0
NOT_READ = {".fit", ".tcx", ".kml", ".kmz", ".geojson", ".json", ".nmea", ".xlsx", ".xls", ".ods"}
PACKED = {".gz", ".zip"}
UNTIMED_MPS = 5.0  # only to judge the noise of fixes that have no times
LATE_M, FLYING_START_MPS = 6.0, 5.0


class Route(NamedTuple):
    waypoints: list[list[float]]
    notes: list[str]
    times_s: list[float] | None = None
    is_track: bool = False  # so that the world grows around it
    origin: Place | None = None


def read_route(path: Path, scenario: Scenario, asked: TrackSettings | None) -> Route:
    """`scenario` has all else. Plain waypoints in metres stay as they are written."""
    if path.suffix.lower() in NOT_READ:
        raise BadInputError(f"{path}: a route's file is GPX or CSV. Export it as one of those.")
    if path.suffix.lower() in PACKED:
        raise BadInputError(f"{path} is packed. Unpack it, and name the GPX or CSV file.")
    fixes = read_gpx(path, asked.number if asked else None) if path.suffix.lower() == ".gpx" else read_table(path)
    plain = not (fixes.in_degrees or asked or fixes.timed or np.isfinite(fixes.speed_mps).any())
    if plain or (not fixes.in_degrees and looks_like_degrees(fixes.spots.tolist())):  # the schema refuses the latter
        points = fixes.spots if np.isnan(fixes.up_m).all() else np.c_[fixes.spots, fixes.up_m]
        return Route(points.tolist(), fixes.notes)
    return _smoothed(fixes, scenario, asked or TrackSettings())


def _smoothed(fixes: Fixes, scenario: Scenario, asked: TrackSettings) -> Route:
    from testbed.scenario.tracks import pacing, shaping  # SciPy is slow to import
    from testbed.scenario.tracks.mending import mended
    from testbed.scenario.tracks.stretch import stretch_of

    target, site, recorded = scenario.target, scenario.world.site, fixes.in_degrees
    able, for_s = pacing.ABILITIES.get(target.kind, pacing.CAR), scenario.duration_s + SPARE_S
    if not asked.times:
        fixes = fixes.without("speed_mps") if asked.from_s or asked.to_s else fixes.without("speed_mps").without("t_s")
    by_speeds = not fixes.timed and bool((fixes.speed_mps > 0).any())
    own_mps = target.speed_mps[1] * (SPRINT_FACTOR if scenario.events else 1)
    fastest_mps = float(np.nanmax(fixes.speed_mps)) if by_speeds else own_mps
    given = Place(*site.origin_deg) if site and site.origin_deg else None
    fixes, origin = stretch_of(mended(fixes), asked, for_s, fastest_mps * for_s + SPARE_M, given)
    _check_size(fixes, given)
    if fixes.timed:
        noise_m = shaping.noise_m(fixes.spots, fixes.t_s)
        spots = shaping.steadied(fixes.spots, fixes.t_s, noise_m, able.unrest)
        spots = shaping.stilled(spots, fixes.t_s, noise_m) if recorded or noise_m > 0.1 else spots
    else:
        clock_s = fixes.along_m / UNTIMED_MPS + 1e-3 * np.arange(len(fixes))
        noise_m = shaping.noise_m(fixes.spots, clock_s)
        spots = shaping.steadied(fixes.spots, clock_s, 1.5 * noise_m, able.unrest)
    if np.ptp(spots, axis=0).max() < 1:
        raise BadInputError(f"The target does not move in this stretch of {fixes.source}. Set target.track.from_s.")
    line = shaping.line_through(spots, able.stiffness_m3, max(1.0, min(noise_m, 2.0)))
    _note_smoothing(fixes, np.hypot(*(line.at(line.fixes_m) - fixes.spots).T), noise_m)
    times_s = None
    if asked.times and (fixes.timed or by_speeds):
        timetable = pacing.timetable_of_speeds(line, fixes.speed_mps) if by_speeds else (fixes.t_s, line.fixes_m)
        if recorded and not by_speeds:
            able = able._replace(speed_mps=min(able.speed_mps, pacing.credible_mps(*timetable)))
        done_m, wanted_m = pacing.paced(line, *timetable, able, for_s)
        times_s, along_m = pacing.as_waypoints(done_m)
        _note_pace(fixes, target.kind, done_m, wanted_m, pacing.TICK_S)
    else:
        along_m = _bends_m(line.points, line.along_m)
    if target.kind not in ("person", "drone") and (turns := _count_runs(line.curvature > 1.5)):
        fixes.notes.append(f"The target cannot reverse, so it turns on the spot in {counted(turns, 'place')}.")
    points = line.at(along_m)
    if _keeps_heights(fixes, scenario, asked):
        up_m = shaping.heights_along(line, fixes.up_m, recorded, able.steepest)
        points = np.c_[points, np.interp(along_m, line.along_m, up_m)]
        if (moved_m := np.nanmax(np.abs(np.interp(line.fixes_m, line.along_m, up_m) - fixes.up_m))) > 0.5:
            fixes.notes.append(f"Heights were smoothed by up to {moved_m:.1f} m.")
    times: Any = None if times_s is None else times_s.round(2).tolist()
    return Route((points.round(3) + 0.0).tolist(), fixes.notes, times, True, origin)


def _check_size(fixes: Fixes, given: Place | None) -> None:
    if given and np.abs(fixes.spots[0]).max() > SITE_REACH_M:
        raise BadInputError(
            f"{fixes.source} starts {np.hypot(*fixes.spots[0]) / 1000:,.0f} km from world.site.origin_deg, which is "
            f"{given}, and the limit is {SITE_REACH_M // 1000} km. Leave out origin_deg."
        )
    length_m = fixes[:: 1 + len(fixes) // 1000].along_m[-1]  # thinned, or its noise would count
    reach_m = np.abs(fixes.spots).max()
    if length_m > LONGEST_TRACK_M or reach_m > SITE_REACH_M:
        raise BadInputError(
            f"This stretch of {fixes.source} is {length_m / 1000:,.1f} km long, and goes {reach_m / 1000:,.1f} km from "
            f"the origin. The limits are {LONGEST_TRACK_M // 1000} and {SITE_REACH_M // 1000} km. Lower duration_s, "
            "or pick a shorter stretch in target.track."
        )


def _keeps_heights(fixes: Fixes, scenario: Scenario, asked: TrackSettings) -> bool:
    if np.isnan(fixes.up_m).all() or not asked.heights:
        return False
    if scenario.target.kind == "drone":
        fixes.notes.append("Its heights are not used: a drone flies at target.altitude_m.")
    return scenario.target.kind != "drone"


def _bends_m(points: Array, along_m: Array) -> Array:
    """How far along are the points that give the line's shape, with one at least every 10 m for the heights."""
    kept = cv2.approxPolyDP(points.astype(np.float32), 0.05, False)[:, 0] @ (1, 1j)
    shaping = np.isin(points.astype(np.float32) @ (1, 1j), kept)
    shaping[::20] = shaping[-1] = True
    return along_m[shaping]


def _count_runs(marks: Any) -> int:
    return int((np.diff(np.flatnonzero(marks), prepend=-100) > 10).sum())


def _note_smoothing(fixes: Fixes, moved_m: Array, noise_m: float) -> None:
    if moved_m.max() > 0.25:
        fixes.notes.append(
            f"Smoothing moved {counted(len(fixes), 'fix', 'fixes')} by {np.median(moved_m):.1f} m at the median, and "
            f"{moved_m.max():.1f} m at most. Their noise is about {noise_m:.1f} m."
        )


def _note_pace(fixes: Fixes, kind: str, done_m: Array, wanted_m: Array, tick_s: float) -> None:
    if (start_mps := done_m[1] / tick_s) > FLYING_START_MPS:
        fixes.notes.append(f"It starts at {start_mps:.0f} m/s, so the hovering drone first has to catch up.")
    late_m = wanted_m - done_m
    if late_m.max() > LATE_M:
        fixes.notes.append(
            f"A {kind} cannot keep its times. It is up to {late_m.max():.0f} m behind, at "
            f"{late_m.argmax() * tick_s:.0f} s."
        )
