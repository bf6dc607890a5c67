"""What the player draws of a flight among obstacles. On the map, x is east and y is south."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from testbed.core.space_log import PLANS_NAME, SEEN_NAME, read_places
from testbed.reports.obstacles import PREVENTED, PREVENTIONS, STOPS

LEVEL_M = 1.0  # points further above or below the drone are not drawn, or the ground would cover the map
CELL_M = 0.25
MOST_CELLS, MOST_PLAN_POINTS = 40_000, 60_000  # a long flight is drawn more coarsely, to keep its page small


def space_of(folder: Path, flight: pd.DataFrame, rows: NDArray[np.intp]) -> dict[str, Any]:
    """`rows` has the first row of `flight` for each of the player's frames."""
    if flight.empty:
        return {}
    rows = rows.clip(max=len(flight) - 1)
    return {
        "prevention": _lane(flight["envelope"].str.extract(f"({PREVENTED})")[0], PREVENTIONS, rows),
        "stops": _lane(flight["phase"], STOPS, rows),
        "plans": _plans(folder / PLANS_NAME),
        "seen": _seen(folder / SEEN_NAME, flight),
    }


def _lane(names: pd.Series, sentences: dict[str, str], rows: NDArray[np.intp]) -> dict[str, Any] | None:
    """What lasted one tick shows too."""
    codes = pd.Index(sentences).get_indexer(pd.Index(names))
    if (codes < 0).all():
        return None
    return {"codes": np.maximum.reduceat(codes, rows).tolist(), "sentences": list(sentences.values())}


def _on_map(places: NDArray[np.float32], step_m: float) -> NDArray[np.int64]:
    return np.round(places[:, (1, 0)].clip(-1e6, 1e6) * (1, -1) / step_m).astype(np.int64)


def _plans(path: Path) -> dict[str, Any] | None:
    """Each is x, y, x, y... in decimetres."""
    plans = [(round(t_s, 3), _on_map(places, 0.1)) for t_s, places in read_places(path)]
    if not (points := sum(len(plan) for _, plan in plans)):
        return None
    stride = math.ceil(points / MOST_PLAN_POINTS)
    kept = [each for number, each in enumerate(plans) if number % stride == 0 or not len(each[1])]
    return {"t_s": [t_s for t_s, _ in kept], "paths": [plan.ravel().tolist() for _, plan in kept]}


def _seen(path: Path, flight: pd.DataFrame) -> dict[str, Any] | None:
    """The cells that held something at the drone's level, each with the first and last of a run of maps."""
    maps: list[NDArray[np.int64]] = []
    times_s, t_s, down_m = [], flight["t_s"].to_numpy(), flight["down_m"].to_numpy()
    for then_s, places in read_places(path):
        level = places[np.abs(places[:, 2] - np.interp(then_s, t_s, down_m)) < LEVEL_M]
        maps.append(np.column_stack((_on_map(level, CELL_M), np.full(len(level), len(maps)))))
        times_s.append(round(then_s, 3))
    if not maps:
        return None
    held, coarser = np.concatenate(maps), 1
    while len(runs := _runs(np.round(held / (coarser, coarser, 1)).astype(np.int64))) > MOST_CELLS and coarser < 64:
        coarser *= 2
    return {"t_s": times_s, "cell_m": CELL_M * coarser, "level_m": LEVEL_M, "cells": runs[:MOST_CELLS].T.tolist()}


def _runs(held: NDArray[np.int64]) -> NDArray[np.int64]:
    """From rows of a cell and a map's number, to rows of a cell and the first and last of its maps without a gap."""
    if not len(held):
        return np.empty((0, 4), np.int64)
    held = held[np.lexsort(held.T[::-1])]
    steps = np.diff(held, axis=0)
    breaks = steps[:, :2].any(axis=1) | (steps[:, 2] > 1)
    return np.column_stack((held[np.append(True, breaks)], held[np.append(breaks, True), 2]))
