"""Where the target really is in a frame, and how much of it shows."""

from dataclasses import dataclass

import numpy as np

from testbed.camera.lens import Lens
from testbed.controllers.geometry import Array
from testbed.render.shots import Renderer, Shot
from testbed.tracker.types import Box


@dataclass(frozen=True)
class Truth:
    box: Box | None  # the whole silhouette, hidden or not, clipped to the picture; None if it is outside
    visible_share: float  # of the silhouette within the picture


OUTSIDE = Truth(None, 0.0)


def find_truth(shot: Shot, lens: Lens, renderer: Renderer) -> Truth:
    ideal, local = lens.ideal, shot.pose.to_local(renderer.outline(shot))
    ahead = local[:, 0] > 1e-3
    if not ahead.any():
        return OUTSIDE
    low, high = np.zeros(2), np.array((ideal.width, ideal.height), float)
    if ahead.all():
        pinhole = ideal.project(local)
        low, high = np.maximum(pinhole.min(0), low), np.minimum(pinhole.max(0), high)
    if (high - low).min() <= 1e-3:
        return OUTSIDE
    silhouette = renderer.silhouette(shot, (low[0], low[1], high[0], high[1]))
    vertices = lens.project(local, shot.turn_rate)
    if lens.real.contains(vertices).all():
        whole = int(np.count_nonzero(silhouette.whole))
        return Truth(_bounds(vertices, 0.0, lens), int(np.count_nonzero(silhouette.seen)) / max(whole, 1))
    # The picture's edge cuts it, so go by the samples that are inside.
    rows, columns = np.nonzero(silhouette.whole)
    pitch_px = (high - low) / silhouette.whole.shape[::-1]
    samples = lens.to_real((np.stack((columns, rows), 1) + 0.5) * pitch_px + low, shot.turn_rate)
    inside = lens.real.contains(samples)
    if not inside.any():
        return OUTSIDE
    return Truth(_bounds(samples[inside], pitch_px / 2, lens), float(silhouette.seen[rows, columns][inside].mean()))


def other_boxes(shot: Shot, lens: Lens) -> list[tuple[int, Box]]:
    """The other actors in the picture, by their place in `shot.actors`, with the box around each one's cuboid."""
    if len(shot.actors) < 2:
        return []
    places = np.array([actor.position for actor in shot.actors[1:]])
    ahead = lens.real.contains(lens.real.project(shot.pose.to_local(places)))
    found = []
    for index in np.flatnonzero(ahead).tolist():
        actor = shot.actors[index + 1]
        pixels = lens.real.project(shot.pose.to_local(actor.to_world(actor.model.corners)))
        if not np.isnan(pixels).any():
            found.append((index + 1, _bounds(pixels, 0.0, lens)))
    return found


def _bounds(pixels: Array, margin_px: Array | float, lens: Lens) -> Box:
    (left, top), (right, bottom) = (pixels.min(0) - margin_px).tolist(), (pixels.max(0) + margin_px).tolist()
    left, top = max(left, 0.0), max(top, 0.0)
    return Box(left, top, min(right, lens.real.width) - left, min(bottom, lens.real.height) - top)
