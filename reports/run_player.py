"""What the player on a run's page draws: the timeline's values and the map."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from testbed.reports.boxes import latest
from testbed.reports.charts import svg_points
from testbed.reports.following import station_of
from testbed.reports.measures import MEASURES
from testbed.reports.obstacles import PREVENTED
from testbed.reports.record import Run
from testbed.reports.sight import Sight, padded
from testbed.reports.space_player import space_of
from testbed.reports.video import COLOURS
from testbed.tracker.labels import has_box

MAP_POINTS = 3000
BOX_COLOURS = {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in COLOURS.items()}


def timeline_of(run: Run, sight: Sight) -> dict[str, Any]:
    """Everything that scrubs, with a value for each stored frame."""
    info, station, count = run.info, station_of(run), len(run.frames)
    stands = latest(run.frames["tracked"].to_numpy())
    ticks = (np.arange(count) * info.control_hz / info.fps + 1e-6).astype(int).clip(max=run.planned_ticks - 1)

    def flown(column: str) -> Any:
        return padded(run.flight[column], run.planned_ticks, np.nan)[ticks]

    def until_next_frame(pick: np.ufunc, values: pd.Series, fill: float) -> Any:
        """For what must show even if it lasted one tick."""
        return pick.reduceat(padded(values, run.planned_ticks, fill), ticks)

    states = (run.flight["mode"] + " · " + run.flight["phase"]).astype("category")
    limits = (
        run.flight["envelope"].str.replace(PREVENTED, "", regex=True).str.strip().replace("", None).astype("category")
    )
    return {
        "fps": info.fps,
        "frames": count,
        "planned": run.planned_frames,
        "size": [info.width, info.height],
        "colours": BOX_COLOURS,
        "range_band_m": info.distance_m / 2,
        "height_band_m": abs(info.height_m) / 2,
        "clearance_sensed_m": MEASURES["follow.least_clearance_m"].high,
        "has_boxes": run.has_boxes,
        "overlap": rounded(np.where(sight.counted, sight.errors.iou, np.nan)[:count], 2),
        "confidence": rounded(run.frames["confidence"].to_numpy()[stands], 2),
        "visible": rounded(np.where(has_box(sight.truth), sight.visible_share, np.nan)[:count], 2),
        "range_error": rounded(station.range_error_m[ticks], 1),
        "height_error": rounded(station.height_error_m[ticks], 1),
        "clearance": rounded(until_next_frame(np.fmin, run.flight["clearance_m"], np.nan), 1),
        "heights": _heights(flown),
        "following": rounded(station.following[ticks], 0),
        "limited": rounded(flown("limited"), 0),
        "state": padded(states.cat.codes, run.planned_ticks, -1)[ticks].tolist(),
        "states": states.cat.categories.tolist(),
        "envelope": until_next_frame(np.maximum, limits.cat.codes, -1).tolist() if limits.notna().any() else None,
        "envelopes": limits.cat.categories.tolist(),
        **space_of(run.folder, run.flight, ticks),
        "boxes": {
            name: rounded(boxes.T, 0)
            for name, boxes in (
                ("truth", sight.truth[:count]),
                ("predicted", sight.predicted[:count]),
                ("tracked", sight.boxes[stands]),
            )
        },
        # The map's x is east and its y is south.
        "drone": [rounded(flown("east_m"), 1), rounded(-flown("north_m"), 1)],
        "target": [rounded(flown("target_east_m"), 1), rounded(-flown("target_north_m"), 1)],
    }


def map_of(flight: pd.DataFrame, shapes: dict[str, list[list[list[float]]]]) -> dict[str, Any] | None:
    """In metres, north up, and 4:3 around both paths."""
    drone, target = (flight[[f"{p}east_m", f"{p}north_m"]].to_numpy() * [1, -1] for p in ("", "target_"))
    both = np.vstack([drone, target])
    both = both[np.isfinite(both).all(axis=1)]
    if not len(both):
        return None
    low, high = both.min(axis=0), both.max(axis=0)
    size = np.array([4, 3]) * max(((high - low) / [4, 3]).max() * 1.25, 10)
    corner = (low + high - size) / 2
    stride = 1 + len(flight) // MAP_POINTS

    def outlines(kind: str) -> list[str]:
        return [svg_points(shape[:, 1], -shape[:, 0]) for shape in map(np.array, shapes.get(kind, [])) if len(shape)]

    trees = np.reshape([(shape[0][1], -shape[0][0]) for shape in shapes.get("trees", []) if shape], (-1, 2))
    in_sight = (np.abs(trees - (low + high) / 2) < size).all(axis=1)  # a wide window shows more than the view

    decade = 10 ** np.floor(np.log10(size[0] / 5))
    return {
        "view": [*corner.tolist(), *size.tolist()],
        "scale_m": max(step * decade for step in (1, 2, 5) if step * decade <= size[0] / 5),
        "roads": outlines("roads"),
        "buildings": outlines("buildings"),
        **{kind: outlines(kind) for kind in ("covers", "courtyards", "paths", "water", "greens")},
        "relief": _relief(shapes.get("contours", [])),
        "trees": svg_points(*trees[in_sight].T).split(),
        "drone": svg_points(*np.vstack([drone[::stride], drone[-1]]).T),
        "target": svg_points(*np.vstack([target[::stride], target[-1]]).T),
    }


def _heights(flown: Callable[[str], Any]) -> dict[str, list[Any]] | None:
    """Above home, for the profile. A flat world has none."""
    columns = {"ground": "ground_down_m", "target": "target_down_m", "drone": "down_m"}
    if not (np.abs(flown("ground_down_m")) > 0.05).any():
        return None
    return {name: rounded(-flown(column), 1) for name, column in columns.items()}


def _relief(contours: list[list[list[float]]]) -> dict[str, Any] | None:
    """The outlines at each height, the lowest first. Their tints add up, so that higher ground is darker."""
    levels: dict[float, list[str]] = {}
    for north, east, down in (np.array(line).T for line in contours if line):
        levels.setdefault(0.0 - float(down[0]), []).append(svg_points(east, -north))
    if not levels:
        return None
    steps_m = np.diff(sorted(levels))
    return {"levels": sorted(levels.items()), "step_m": float(steps_m.min()) if len(steps_m) else None}


def rounded(values: ArrayLike, decimals: int) -> list[Any]:
    """For JSON, where short numbers keep a long run's page small."""
    numbers = np.asarray(values, float).round(decimals)
    known = np.isfinite(numbers)
    spelled = np.where(known, numbers, 0) if decimals else np.where(known, numbers, 0).clip(-1e9, 1e9).astype(int)
    objects = spelled.astype(object)
    objects[~known] = None
    return list(objects.tolist())
