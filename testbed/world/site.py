"""The plot that scenery is laid out on: where the roads and the route run, and what must stay clear."""

import math
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.scenario.world import WorldSettings
from testbed.world.ground import Ground
from testbed.world.roads import Roads
from testbed.world.scenery import Prop, SceneryBuilder

MARGIN_M = 70.0  # of scenery beyond the outermost road
CELL_M = 2.0


class Site:
    def __init__(
        self,
        settings: WorldSettings,
        roads: Roads,
        route: Array,
        rng: np.random.Generator,
        ground: Ground,
        own_route: Array | None = None,
    ) -> None:
        self.settings, self.roads, self.route, self.rng = settings, roads, route, rng
        self.own_route = own_route  # of a target on the ground that follows waypoints
        self.ground, self.built = ground, SceneryBuilder(ground)
        self.half_m = max(settings.size_m / 2, float(np.abs(route).max())) + MARGIN_M
        self._lay_out()

    def _lay_out(self) -> None:
        """The rasters, whose rows run north."""
        self._corner = np.full(2, -self.half_m)
        self._taken = np.zeros([math.ceil(2 * self.half_m / CELL_M) + 1] * 2, np.uint8)
        coarse = self.rng.normal(0, 1, (2, *[math.ceil(self.half_m / 30) + 1] * 2)).astype(np.float32)
        self._fields = [cv2.resize(each, self._taken.shape, interpolation=cv2.INTER_CUBIC) for each in coarse]

    @cached_property
    def _to_road(self) -> NDArray[np.float32]:
        return self._distance_map([self.roads.lines[edge] for edge in self.roads.edges])

    @cached_property
    def _to_route(self) -> NDArray[np.float32]:
        return self._distance_map([self.route])

    def _pixels(self, points: Array) -> NDArray[np.int32]:
        return np.rint((points - self._corner)[..., ::-1] / CELL_M).astype(np.int32)

    def _distance_map(self, lines: list[Array]) -> NDArray[np.float32]:
        free = np.ones_like(self._taken)
        cv2.polylines(free, [self._pixels(line) for line in lines], False, 0)
        return np.asarray(cv2.distanceTransform(free, cv2.DIST_L2, 5) * CELL_M, np.float32)

    def _read(self, raster: ArrayLike, spots: Array) -> Array:
        pixels = np.minimum(np.maximum(self._pixels(spots), 0), np.subtract(self._taken.shape[::-1], 1))
        return np.asarray(raster)[pixels[..., 1], pixels[..., 0]]

    def to_road_m(self, spots: Array) -> Array:
        return self._read(self._to_road, spots)

    def to_route_m(self, spots: Array) -> Array:
        return self._read(self._to_route, spots)

    def lines_near_route(self, within_m: float) -> NDArray[np.int_]:
        """By their place in `roads.lines`, and one way only: the nearest, and all that may come that near."""
        steps = np.array(list(self.roads.lines))
        lines = np.flatnonzero(steps[:, 0] < steps[:, 1])
        if within_m == math.inf:
            return lines
        middles = self.roads.junctions[steps[lines]].mean(1)
        apart_m = np.abs(middles @ (1, 1j) - (self.route[::8] @ (1, 1j))[:, None]).min(0)
        return np.asarray(lines[apart_m <= max(within_m + 0.6 * self.roads.style.block_m, apart_m.min())])

    def field(self, spots: Array, which: int = 0) -> Array:
        """Smooth noise of about unit variance, with features some 60 m across."""
        return self._read(self._fields[which], spots)

    def reserve(self, outline: Array) -> None:
        """One with four corners, or many."""
        for corners in self._pixels(outline).reshape(-1, 4, 2):
            cv2.fillConvexPoly(self._taken, corners, 1)

    def free(self, spots: Array) -> NDArray[np.bool_]:
        return self._read(self._taken, spots) == 0

    def headroom_m(self, spots: Array, radius_m: float) -> Array:
        if not self.settings.corridor_width_m:
            return np.full(len(spots), np.inf)
        inside = self.to_route_m(spots) < self.settings.corridor_width_m + radius_m
        return np.where(inside, self.settings.corridor_height_m, np.inf)

    def clear_of_route(self, spots: Array, radius_m: float) -> NDArray[np.bool_]:
        """Roadside things are placed clear of the lanes already, but waypoints go anywhere."""
        on_road = self.to_road_m(self.route).max() <= self.roads.style.half_width_m + 2 * CELL_M
        return self.free(spots) & (on_road | (self.to_route_m(spots) > radius_m + CELL_M))

    def scattered(self, spacing_m: float) -> Array:
        """Spots all over the site, roughly that far apart."""
        axis = np.arange(-self.half_m, self.half_m, spacing_m)
        grid = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)
        return grid + self.rng.uniform(-0.4, 0.4, grid.shape) * spacing_m

    def plant(self, kinds: list[Prop], spots: Array, sizes: tuple[float, float]) -> None:
        """Trees or bushes of mixed kinds, sizes and greens."""
        spots = spots[self.clear_of_route(spots, 3)]
        count, rng = len(spots), self.rng
        scale = np.minimum(rng.uniform(*sizes, count), self.headroom_m(spots, 4) / max(kind.height_m for kind in kinds))
        tint = rng.uniform(0.75, 1.15, (count, 1)) * (1 + rng.uniform(-0.1, 0.28, (count, 1)) * np.array((1, 0.1, 0.2)))
        chosen = rng.integers(len(kinds), size=count)
        for i, kind in enumerate(kinds):
            mine = chosen == i
            self.built.stand(kind, spots[mine], rng.uniform(0, math.tau, mine.sum()), scale[mine], tint[mine])


def rectangle(centre: Array, yaw: ArrayLike, half_length_m: ArrayLike, half_width_m: ArrayLike) -> Array:
    """Corners, shape (..., 4, 2), of one or of many."""
    cos, sin = np.cos(yaw)[..., None], np.sin(yaw)[..., None]
    ahead, aside = np.multiply.outer(half_length_m, (1, 1, -1, -1)), np.multiply.outer(half_width_m, (1, -1, -1, 1))
    return centre[..., None, :] + np.stack((ahead * cos - aside * sin, ahead * sin + aside * cos), axis=-1)


@jit()
def apart(outlines: Array, standing: Array) -> NDArray[np.bool_]:
    """Which rectangles to keep, first come first served, so that none overlaps another or one that is standing."""
    every, kept = np.concatenate((standing, outlines)), np.ones(len(standing) + len(outlines), np.bool_)
    for i in range(len(standing), len(every)):
        for j in range(i):
            near = kept[j] and abs(every[i, 0, 0] - every[j, 0, 0]) + abs(every[i, 0, 1] - every[j, 0, 1]) < 80
            if near and not (_beside(every[i], every[j]) or _beside(every[j], every[i])):
                kept[i] = False
                break
    return kept[len(standing) :]


@jit()
def _beside(outline: Array, other: Array) -> bool:
    """Whether the other lies wholly beyond one of this rectangle's sides."""
    for side in range(4):
        start, before, beyond = outline[side], outline[side - 1], True
        for corner in other:
            beyond &= (corner[0] - start[0]) * (start[0] - before[0]) + (corner[1] - start[1]) * (
                start[1] - before[1]
            ) >= 0
        if beyond:
            return True
    return False
