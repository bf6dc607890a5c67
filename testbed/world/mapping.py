"""The world from above, as the lines that a run stores for its map."""

import math

import cv2
import numpy as np

from testbed.core.geometry import Array
from testbed.world.ground import Ground
from testbed.world.props import COVERS, TREE
from testbed.world.scenery import Scenery
from testbed.world.site import rectangle

MAPPED_M = 100.0  # the map has the trees this far beyond a square around the flight
CONTOUR_CELLS, MOST_CONTOURS = 400, 32


def outlines(lines: dict[str, list[Array]], scenery: Scenery, visited: Array) -> dict[str, list[list[list[float]]]]:
    """In the form of `RunInfo.map`. Trees and contours are many, so only those around the visited spots are given."""
    boxes, names, ground = scenery.obstacles, np.array(scenery.names, str), scenery.ground
    middle, across_m = (visited.min(0) + visited.max(0)) / 2, float(np.ptp(visited, axis=0).max())
    near = np.abs(boxes[:, :2] - middle).max(1) < 0.6 * across_m + MAPPED_M
    covers = [rectangle(box[:2], box[6], box[3], box[4]) for box in boxes[np.isin(names, COVERS)]]
    shapes = lines | {
        "buildings": scenery.outlines,
        "covers": lines.get("covers", []) + covers,
        "trees": list(np.unique(boxes[near & (names == TREE), :2], axis=0)[:, None]),
    }
    if not ground.flat:
        shapes = {name: [np.c_[line, ground.down_m(line)] for line in each] for name, each in shapes.items()}
        shapes["contours"] = contours(ground, middle, 1.25 * across_m + 50)
    return {name: [line.round(1).tolist() for line in each] for name, each in shapes.items()}


def contours(ground: Ground, middle: Array, half_m: float) -> list[Array]:
    """Closed lines, in NED, around the parts of a square that are above each round height."""
    axis = np.linspace(-half_m, half_m, CONTOUR_CELLS)
    down_m = ground.down_m(middle + np.stack(np.meshgrid(axis, axis), axis=2))
    least_m = max(float(np.ptp(down_m)) / MOST_CONTOURS, 1.0)
    step_m = min(each for step in (1, 2, 5, 10) if (each := step * 10 ** math.floor(math.log10(least_m))) >= least_m)
    lines = []
    for level_m in step_m * np.arange(math.ceil(down_m.min() / step_m), down_m.max() / step_m):
        for rim in cv2.findContours((down_m < level_m).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            if len(cells := cv2.approxPolyDP(rim, 0.9, True)[:, 0]) > 3:
                lines.append(np.c_[middle + axis[cells], np.full(len(cells), level_m)])
    return lines
