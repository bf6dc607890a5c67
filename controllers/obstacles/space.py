"""What is known of the space around the drone at one moment. Places are NED, with a row for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.obstacles.blocks import Blocks
from testbed.core.geometry import Array

Singles = NDArray[np.float32]
Mask = NDArray[np.bool_]
FAR_M, _ONES = 1e3, np.ones(3)
AT_ONCE = 60_000  # pairs. OpenBLAS would share more between threads, which wait for each other on a busy machine
_MINUS_HALVES = np.full(3, -0.5, np.float32)


def dot(a: Array | Singles, b: Array | Singles) -> Array:
    """Along the last axis. A product with ones is the quickest sum of two or three numbers."""
    return np.asarray((a * b) @ _ONES[: a.shape[-1]])


def squares(vectors: Array | Singles) -> Array:
    return dot(vectors, vectors)


def leading(places: Array, velocities: Array, by_m: float) -> Array:
    """The front of a drone that moves so. What is next to unseen space may be next to anything."""
    return np.asarray(places + velocities * by_m / (np.sqrt(squares(velocities))[..., None] + 0.3))


class Cloud:
    """Points, laid out so that one product gives the distances to all of them. A metre of height counts `stretch`."""

    def __init__(self, points: Array | Singles, origin: Array, stretch: float = 1.0) -> None:
        self._origin, self._scale = origin, np.array((1.0, 1.0, stretch))
        self._columns = columns = np.empty((4, max(len(points), 1)), np.float32)
        columns[:3] = (points if len(points) else origin[None] + FAR_M).T - origin.astype(points.dtype)[:, None]
        columns[2] *= stretch
        columns[3] = _MINUS_HALVES @ (columns[:3] * columns[:3])

    def nearest(self, places: Array) -> tuple[NDArray[np.intp], Array]:
        """For each place, the row of the nearest point, and the way from that point to it."""
        scaled = ((places - self._origin) * self._scale).reshape(-1, 3)
        rows = np.ones((len(scaled), 4), np.float32)
        rows[:, :3] = scaled
        step = max(AT_ONCE // self._columns.shape[1], 1)
        found = np.concatenate([(rows[n : n + step] @ self._columns).argmax(1) for n in range(0, len(rows) or 1, step)])
        return found.reshape(places.shape[:-1]), (scaled - self._columns[:3].take(found, 1).T).reshape(places.shape)

    def distances(self, places: Array) -> Array:
        return np.sqrt(squares(self.nearest(places)[1]))


@dataclass(frozen=True, eq=False)
class Views:
    """Some depth frames, made coarse. Each cell says how far its rays were free, and a rim of zeros surrounds them."""

    projections: Singles  # (n, 3, 4): from a place and a 1, to its depth, and its depth times its column and its row
    free_m: Singles  # (n, rows, columns)

    def read(self, places: Array | Singles) -> tuple[Singles, NDArray[np.int32]]:
        """For each view and each place: its depth, and its cell in the flattened `free_m`."""
        count, rows, columns = self.free_m.shape
        seen = self.projections[:, :, :3] @ places.T.astype(np.float32, copy=False) + self.projections[:, :, 3:]
        depths = seen[:, 0]
        nearness = 1 / np.maximum(depths, 1e-3)
        column = np.minimum(np.maximum(seen[:, 1] * nearness, 0), columns - 1).astype(np.int32)
        row = np.minimum(np.maximum(seen[:, 2] * nearness, 0), rows - 1).astype(np.int32)
        return depths, (row + np.arange(0, count * rows, rows, dtype=np.int32)[:, None]) * columns + column

    def show_free(self, places: Array) -> Mask:
        depths, cells = self.read(places)
        return np.asarray(((depths > 0) & (depths < self.free_m.take(cells))).any(0))


@dataclass(frozen=True, eq=False)
class Space:
    """It never changes. Each depth frame makes a new one."""

    t_s: float  # of the newest frame that could be believed
    origin: Array  # where the drone then was
    points: Singles  # on the surfaces that were seen, but for the target's
    grain_m: float  # they are about this far apart, near by
    views: Views
    reach_m: float  # how far the camera is seen to read
    flown: Array  # where the drone has been and had looked, the oldest first
    trail: Array  # likewise for the target's centre, after the drone's own start
    trail_width_m: float  # a place that is this near to the trail is free, and likewise for the next
    flown_width_m: float
    target_reach_m: float  # what is this near to its centre may be the target itself

    @cached_property
    def _passed(self) -> tuple[Cloud, Array]:
        widths_m = np.repeat((self.flown_width_m, self.trail_width_m), (len(self.flown), len(self.trail)))
        return Cloud(np.concatenate((self.flown, self.trail)), self.origin), widths_m

    def known_free(self, places: Array) -> Mask:
        """A ray has passed through it, or the drone has, or the target."""
        flat = places.reshape(-1, 3)
        free = self.views.show_free(flat)
        if not free.all():
            passed, widths_m = self._passed
            rows, away = passed.nearest(flat)
            free |= squares(away) < widths_m[rows] ** 2
        return free.reshape(places.shape[:-1])

    @cached_property
    def _newest(self) -> Views:
        return Views(self.views.projections[:1], self.views.free_m[:1])

    def faces(self, ways: Array) -> Mask:
        """Whether the newest frame looked each way, as seen from above. A covered side did not."""
        (depths,), (cells,) = self._newest.read(self.origin + ways * (1, 1, 0))
        return np.asarray((depths > 0.01) & self.views.free_m[0].any(0).take(cells % self.views.free_m.shape[2]))

    def beyond(self, places: Array) -> tuple[Mask, Singles]:
        """Whether the newest frame has each place in its view and reach, and how far behind it that frame read."""
        (depths,), (cells,) = self._newest.read(places)
        free_m = self._newest.free_m.take(cells)
        return (depths > 0) & (free_m > 0) & (depths < self.reach_m), free_m - depths

    def near(self, places: Array, within_m: float) -> Singles:
        """The points in a box that holds those places with that much to spare."""
        flat, across = places.reshape(-1, 3), self.points.T
        low, high = (flat.min(0) - within_m).astype(np.float32), (flat.max(0) + within_m).astype(np.float32)
        return across.compress(((across > low[:, None]) & (across < high[:, None])).all(0), axis=1).T

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.points, self.origin, self.grain_m)

    def hides(self, eyes: Array, targets: Array) -> Mask:
        """Whether something stands between each eye and a target with its centre there."""
        return self.blocks.hide(eyes, targets, self.target_reach_m + self.grain_m)
