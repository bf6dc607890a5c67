"""Where the target really is in a frame, and how much of it shows."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np

from testbed.compiler import jit
from testbed.core.geometry import Array, Intrinsics, Pose
from testbed.render.shots import Renderer, Shot, Window
from testbed.sensors.lens import Lens
from testbed.tracker.types import Box
from testbed.world.actors import Actor


@dataclass(frozen=True)
class TrueBox:
    box: Box | None  # the whole silhouette, hidden or not, clipped to the picture; None if it is outside
    visible_share: float  # of the silhouette within the picture


OUTSIDE = TrueBox(None, 0.0)


def find_truth(shot: Shot, lens: Lens, renderer: Renderer) -> TrueBox:
    ideal, local = lens.ideal, shot.pose.to_local(renderer.outline(shot))
    nearest_m, _, farthest_m, _ = _extent(local)
    if farthest_m <= 1e-3:
        return OUTSIDE
    pinhole = ideal.project(local)
    whole_picture = 0.0, 0.0, float(ideal.width), float(ideal.height)
    window = _clipped(_extent(pinhole), ideal) if nearest_m > 1e-3 else whole_picture
    if min(window[2] - window[0], window[3] - window[1]) <= 1e-3:
        return OUTSIDE
    extent = _extent(lens.project(local, shot.turn_rate) if lens.warps else pinhole)
    uncut = extent[0] >= 0 and extent == _clipped(extent, lens.real)
    if uncut and renderer.in_the_open(shot, window):
        return TrueBox(_box(extent, lens), 1.0)
    silhouette = renderer.silhouette(shot, window)
    if uncut:
        whole = int(np.count_nonzero(silhouette.whole))
        return TrueBox(_box(extent, lens), int(np.count_nonzero(silhouette.seen)) / max(whole, 1))
    # The picture's edge cuts it, so go by the samples that are inside.
    rows, columns = np.nonzero(silhouette.whole)
    low, high = np.reshape(window, (2, 2))
    pitch_px = (high - low) / silhouette.whole.shape[::-1]
    samples = lens.to_real((np.stack((columns, rows), 1) + 0.5) * pitch_px + low, shot.turn_rate)
    inside = lens.real.contains(samples)
    if not inside.any():
        return OUTSIDE
    left, top, right, bottom = (_extent(samples[inside]) + np.r_[-pitch_px, pitch_px] / 2).tolist()
    return TrueBox(_box((left, top, right, bottom), lens), float(silhouette.seen[rows, columns][inside].mean()))


def boxes_of(actors: list[Actor], pose: Pose, lens: Lens) -> list[Box]:
    """Around the cuboid of each of those actors that stands in the picture."""
    if not actors:
        return []
    shows = lens.real.contains(lens.real.project(pose.to_local(np.array([actor.position for actor in actors]))))
    corners = [actor.to_world(actor.model.corners) for actor in compress(actors, shows.tolist())]
    extents = map(_extent, lens.real.project(pose.to_local(np.array(corners)))) if corners else ()
    return [_box(extent, lens) for extent in extents if not math.isnan(extent[0])]


@jit()
def _extent(points: Array) -> Window:
    """The least and the most of the first two columns. NaN if any point is."""
    left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        if math.isnan(x):
            return math.nan, math.nan, math.nan, math.nan
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left, top, right, bottom


def _clipped(extent: Window, camera: Intrinsics) -> Window:
    left, top, right, bottom = extent
    return max(left, 0.0), max(top, 0.0), min(right, float(camera.width)), min(bottom, float(camera.height))


def _box(extent: Window, lens: Lens) -> Box:
    left, top, right, bottom = _clipped(extent, lens.real)
    return Box(left, top, right - left, bottom - top)
