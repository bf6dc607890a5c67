"""A forest: trails among trunks, low branches and undergrowth, under a closed canopy.

It grows around the route, and more coarsely with distance, so its cost follows the chase and not the size of the world.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.world import plants
from testbed.world.mesh import skin
from testbed.world.routes import at_distance, distances, rightward
from testbed.world.scenery import VIEW_M, Layer, Prop
from testbed.world.site import Site
from testbed.world.terrain import flat, lay_ground
from testbed.world.textures import ROAD_WIDTH_M, Texture

HEADROOM_M = 2.55  # over the middle of a trail
MOST_TREES = 24_000
USUAL_AREA_M2 = 25.0  # for each tree
TREES_WITHIN_M, BUSHES_WITHIN_M, FERNS_WITHIN_M = 52.0, 36.0, 14.0  # of the route


def plant_forest(site: Site, dark: Array) -> None:
    lay_ground(site, Texture.LITTER)
    rng, area_m2 = site.rng, site.settings.area_per_tree_m2
    _clear_trails(site)
    if site.own_route is not None and len(site.own_route) > 1:
        _lay_trail(site, site.own_route)
    trunks, from_route_m = _around_route(site, math.sqrt(area_m2), TREES_WITHIN_M)
    if len(trunks) * max(area_m2 / USUAL_AREA_M2, 1) > MOST_TREES:
        raise BadInputError(
            f"This chase passes {len(trunks) * area_m2 / 1e4:.0f} hectares of forest, and the limit is "
            f"{MOST_TREES * min(area_m2, USUAL_AREA_M2) / 1e4:.0f}. Lower duration_s or world.size_m."
        )
    spread = round(min(math.sqrt(area_m2 / USUAL_AREA_M2), 1.5), 1)
    stood = _sow(site, lambda variant: plants.tall_tree(variant, spread), 9, trunks, (0.85, 1.2), corridor=True)
    near = trunks[stood & (from_route_m < BUSHES_WITHIN_M)]
    _sow(site, plants.low_branch, 8, near.repeat(rng.integers(1, 3, len(near)), axis=0), (0.9, 1.1))
    for plant, spacing_m, within_m, sizes in (
        (plants.sapling, 6.5, BUSHES_WITHIN_M, (0.7, 1.5)),
        (plants.shrub, 4.2, BUSHES_WITHIN_M, (0.6, 1.5)),
        (plants.fern, 1.6, FERNS_WITHIN_M, (0.6, 1.25)),
        (plants.log, 11.0, BUSHES_WITHIN_M, (0.8, 1.2)),
    ):
        spots, _ = _around_route(site, spacing_m, within_m)
        patches = np.sin(spots @ rng.normal(0, 0.3, (2, 3)) + rng.uniform(0, math.tau, 3)).sum(1)
        _sow(site, plant, 6, spots[patches + rng.normal(0, 0.8, len(spots)) > -0.4], sizes)
    _sow(site, plants.thicket, 6, _around_route(site, plants.THICKET_M, TREES_WITHIN_M + 4, 0.15)[0], (0.95, 1.15))
    spots, from_route_m = _around_route(site, plants.GROVE_M, VIEW_M, 0.1)
    _sow(site, plants.grove, 6, spots[from_route_m > TREES_WITHIN_M], (0.95, 1.15))


def _lay_trail(site: Site, line: Array) -> None:
    width_m, side = ROAD_WIDTH_M[Texture.TRAIL], np.array((-0.5, 0.5))
    edges = line[:, None] + width_m * side[:, None] * rightward(line)[:, None]
    uv = np.stack(np.broadcast_arrays(0.5 + 0.996 * side, distances(line)[:, None] / width_m), axis=2)
    site.built.lay(flat(site, skin(edges), Texture.TRAIL, -0.01, skin(uv).reshape(-1, 4, 2)), Layer.ROAD)


def _clear_trails(site: Site) -> None:
    """As far as riders and those who look after a trail keep it clear, and no further."""
    roads, half_m = site.roads, site.roads.style.half_width_m
    every, balls = list(roads.lines.values()), []
    lines = [every[i] for i in site.lines_near_route(TREES_WITHIN_M)]
    for line in lines if site.own_route is None else [*lines, site.own_route]:
        along_m = distances(line)
        balls.append(at_distance(line, along_m, np.arange(0, along_m[-1] + 0.1, 0.5)))
    spots = np.concatenate(balls)
    site.built.keep_clear(np.r_[spots, spots], np.repeat((0.2, HEADROOM_M - half_m), len(spots)), half_m + 0.03)


def _around_route(site: Site, spacing_m: float, within_m: float, jitter: float = 0.45) -> tuple[Array, Array]:
    """One spot in each cell of a grid, and about how far it is from the route."""
    low = site.route.min(0) - within_m - spacing_m * site.rng.random(2)
    free = np.ones(((site.route.max(0) + within_m - low) / spacing_m).astype(int) + 2, np.uint8)
    cv2.polylines(free, [np.rint((site.route - low) / spacing_m).astype(np.int32)[:, ::-1].copy()], False, 0)
    from_route_m = cv2.distanceTransform(free, cv2.DIST_L2, 5) * spacing_m
    cells = np.argwhere(from_route_m < within_m)
    spots = low + (cells + site.rng.uniform(-jitter, jitter, cells.shape)) * spacing_m
    return spots, np.asarray(from_route_m[from_route_m < within_m], float)


def _sow(
    site: Site,
    plant: Callable[[int], Prop],
    variants: int,
    spots: Array,
    sizes: tuple[float, float],
    corridor: bool = False,
) -> NDArray[np.bool_]:
    """Returns where there was room."""
    rng, count = site.rng, len(spots)
    scale, chosen, yaw = rng.uniform(*sizes, count), rng.integers(variants, size=count), rng.uniform(0, math.tau, count)
    if corridor:
        scale = np.minimum(scale, site.headroom_m(spots, 4) / plants.HEIGHT_M)
    tint = rng.uniform(0.8, 1.12, (count, 1)) * (1 + rng.normal(0, 0.05, (count, 1)) * np.array((1, 0.2, -0.5)))
    stood = np.zeros(count, bool)
    for variant in range(variants):
        mine = chosen == variant
        stood[mine] = site.built.stand(plant(variant), spots[mine], yaw[mine], scale[mine], tint[mine])
    return stood
