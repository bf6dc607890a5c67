"""Fixes from a GPX file: its tracks, or else its routes, or else its waypoints."""

import math
from datetime import timezone
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.earth import from_centre
from testbed.core.errors import BadInputError
from testbed.core.extras import needing
from testbed.core.geometry import Array
from testbed.scenario.tracks.fixes import Fixes, counted

MOST_BYTES = 25_000_000
CONTINUES_WITHIN_M = 200.0  # of the end of the track before


def read_gpx(path: Path, number: int | None = None) -> Fixes:
    """`number` picks one of several tracks, from 1. Without it, they are joined for as long as each continues."""
    gpx, notes = _parsed(path), []
    tracks = [[segment.points for segment in track.segments] for track in gpx.tracks]
    kinds = {"track": tracks, "route": [[route.points] for route in gpx.routes], "list of waypoints": [[gpx.waypoints]]}
    kind = next((name for name, each in kinds.items() if any(map(any, each))), None)
    if kind is None:
        raise BadInputError(f"{path} has no track, route or waypoints.")
    lines = [[_rows(points) for points in segments if points] for segments in kinds[kind] if any(segments)]
    if kind != "track":
        notes.append(f"The file has no track, so its {kind} is followed.")
    if number and number > len(lines):
        raise BadInputError(f"target.track.number is {number}, and {path} has {counted(len(lines), kind)}.")
    chosen = lines[number - 1 : number] if number else _continuing(lines)
    if not number and len(chosen) < len(lines):
        notes.append(f"It follows {len(chosen)} of {len(lines)} {kind}s. target.track.number picks another.")
    segments = _in_order([segment for line in chosen for segment in line])
    if len(segments) > 1:
        notes.append(f"{len(segments)} segments were joined.")
    rows = np.concatenate(segments)
    return Fixes(str(path), True, rows[:, :2], rows[:, 2], rows[:, 3], rows[:, 4], notes)


def _parsed(path: Path) -> Any:
    with needing("site", "Reading GPX"):
        import gpxpy
    try:
        if path.stat().st_size > MOST_BYTES:
            raise BadInputError(
                f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB. Cut out the part to fly."
            )
        return gpxpy.parse(path.read_text(encoding="utf-8-sig", errors="replace").lstrip())  # names are not used
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise BadInputError(f"{path} is not a whole GPX file in UTF-8: {str(error)[:200]}") from error


def _rows(points: list[Any]) -> Array:
    def seconds(time: Any) -> float:
        return float(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp()) if time else math.nan

    rows = [(p.latitude, p.longitude, p.elevation, seconds(p.time), getattr(p, "speed", None)) for p in points]
    return np.array(rows, float)


def _in_order(segments: list[Array]) -> list[Array]:
    if any(np.isnan(each[:, 3]).all() for each in segments):
        return segments
    return sorted(segments, key=lambda each: np.nanmedian(each[:, 3]))


def _continuing(lines: list[list[Array]]) -> list[list[Array]]:
    for count in range(1, len(lines)):
        last, first = lines[count - 1][-1][-1], lines[count][0][0]
        if math.dist(from_centre(last[:2]), from_centre(first[:2])) > CONTINUES_WITHIN_M or first[3] < last[3]:
            return lines[:count]
    return lines
