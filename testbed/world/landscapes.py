"""What stands beside the roads in each kind of world."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.forest import plant_forest
from testbed.world.furnishing import ahead, blocks, bushes, farther_than, lamps, park_cars, roadside, shrunk, trees
from testbed.world.pasture import upland
from testbed.world.site import Site, apart, rectangle
from testbed.world.streets import build_campus, build_city
from testbed.world.terrain import lay_ground, lay_patch
from testbed.world.textures import ROAD_WIDTH_M, Texture


def _houses(site: Site, spots: Array, yaw: Array, tallest: int) -> None:
    middle = ahead(spots, yaw, -6.4)
    keep = site.clear_of_route(middle, 11) & site.free(spots)
    spots, yaw, middle = spots[keep], yaw[keep], middle[keep]
    wanted = np.clip(np.rint(2.2 + 1.3 * site.field(middle) + site.rng.exponential(0.8, len(spots))), 1, tallest)
    scale = site.rng.uniform(0.95, 1.02, len(spots))
    storeys = np.minimum(wanted, np.floor((site.headroom_m(middle, 11) / scale - 2.6) / 3)).astype(int)
    variants = site.rng.integers(6, size=len(spots))
    outlines = rectangle(middle, yaw, 6.4, np.where(variants % 2, 8.0, 6.4))
    fronts = spots[:, None]
    walls = fronts + (outlines - fronts) * scale[:, None, None]
    stood = apart(walls, np.reshape(site.built.outlines, (-1, 4, 2)))
    for level, variant in sorted(set(zip(storeys.tolist(), variants.tolist(), strict=True))):
        mine = (storeys == level) & (variants == variant)
        tint = site.rng.uniform(0.85, 1.08, (mine.sum(), 1)) * site.rng.uniform(0.97, 1.03, (mine.sum(), 3))
        tint, mine = tint[stood[mine]], mine & stood
        stood[mine] = site.built.stand(props.building(level, variant), spots[mine], yaw[mine], scale[mine], tint)
    site.built.outlines.extend(walls[stood])
    site.reserve(outlines)


def _town(site: Site, dark: Array) -> None:
    rng = site.rng
    lay_ground(site, Texture.GRASS)
    lamps(site, 15, 6.0, dark)
    spots, yaw = roadside(site, 6.2, 4.5, 19)
    if site.to_road_m(site.route).max() > 3.5:  # a route that swings out to the kerb needs the room
        keep = farther_than(2.6, spots, site.route)
        spots, yaw = spots[keep], yaw[keep]
    park_cars(site, spots, yaw + math.pi / 2, 0.25)
    spots, _ = roadside(site, 11, 7.6, 15)
    site.plant(trees(True), spots[site.field(spots, 1) + rng.normal(0, 0.6, len(spots)) > 0.3], (0.7, 1.05))
    for block in blocks(site):
        use, inner = rng.random(), shrunk(block, 8.5)
        if use < 0.12:  # a car park
            lay_patch(site, inner, Texture.ASPHALT)
            low, high = inner.min(0) + 4, inner.max(0) - 3
            bays = np.array(list(product(np.arange(low[0], high[0], 11), np.arange(low[1], high[1], 2.7))))
            park_cars(site, bays, rng.integers(2, size=len(bays)) * math.pi, 0.35)
        elif use < 0.24:  # a green
            site.plant(trees(), rng.uniform(inner.min(0) + 3, inner.max(0) - 3, (22, 2)), (0.8, 1.5))
        elif use < 0.65:
            lay_patch(site, inner, Texture.PAVING if use < 0.55 else Texture.EARTH)
        if use < 0.24:
            site.reserve(inner)
    spots, yaw = roadside(site, 16.5, 11, 18)
    wanted = rng.random(len(spots)) < 0.9
    for row in (np.abs(np.cos(yaw)) > 0.5, np.abs(np.cos(yaw)) <= 0.5):  # the first row takes the corners
        _houses(site, spots[row & wanted], yaw[row & wanted], 7)
    spots = site.scattered(13)
    site.plant(trees(), spots[(site.to_road_m(spots) > 22) & (rng.random(len(spots)) < 0.5)], (0.7, 1.5))
    spots, _ = roadside(site, 5, 9.7, 12)
    site.plant(bushes(), spots[rng.random(len(spots)) < 0.15], (0.6, 1.1))


def _countryside(site: Site, woods_above: float, ground: Texture, hedge_share: float) -> None:
    """Woods where the site's noise is high, with fields, farms, hedges and lone trees elsewhere."""
    rng, verge_m = site.rng, ROAD_WIDTH_M[site.roads.style.texture] / 2
    lay_ground(site, ground)
    spots, yaw = roadside(site, 60, verge_m + 10, 45)
    farm = rng.random(len(spots)) < 0.1
    _houses(site, spots[farm], yaw[farm], 2)
    for centre in site.scattered(75):
        outline = rectangle(centre, rng.choice((0, math.pi / 2)) + 0.1, rng.uniform(18, 22), rng.uniform(14, 22))
        if site.field(centre) < woods_above - 0.3:
            lay_patch(site, outline, (Texture.CROP, Texture.EARTH, Texture.CROP, Texture.GRASS)[rng.integers(4)])
    spots = site.scattered(6.5)
    wooded = (site.field(spots) > woods_above) | (rng.random(len(spots)) < 0.012)
    site.plant(trees(), spots[wooded & _off_road(site, spots, verge_m + 2.5)], (0.8, 1.6))
    spots = np.r_[site.scattered(22), roadside(site, 2.5, verge_m + 1.5, 12)[0]]
    hedge = site.field(spots, 1) + rng.normal(0, 0.5, len(spots)) > 1.5 - 2 * hedge_share
    site.plant(bushes(), spots[hedge & _off_road(site, spots, verge_m - 0.5)], (0.6, 1.5))


def _off_road(site: Site, spots: Array, metres: float) -> NDArray[np.bool_]:
    """Also clear of the corners that vehicles cut at junctions."""
    return (site.to_road_m(spots) > metres) & (site.to_route_m(spots) > 4.5)


def _country(site: Site, dark: Array) -> None:
    _countryside(site, 0.0, Texture.GRASS, 0.5)


def _field(site: Site, dark: Array) -> None:
    _countryside(site, 1.5, Texture.EARTH, 0.25)


def _highway(site: Site, dark: Array) -> None:
    spots, yaw = roadside(site, 8, 0, 2)
    site.built.stand(props.barrier(8.1), spots[: len(spots) // 2], yaw[: len(spots) // 2] + math.pi / 2)
    lamps(site, 17, 11.2, dark)
    _countryside(site, 0.4, Texture.GRASS, 0.5)


def _park(site: Site, dark: Array) -> None:
    rng = site.rng
    lay_ground(site, Texture.GRASS)
    lamps(site, 22, 2.6, dark)
    for block in blocks(site):
        if rng.random() < 0.25:
            lay_patch(site, shrunk(block, 6), Texture.PAVING if rng.random() < 0.7 else Texture.EARTH)
            site.reserve(shrunk(block, 7))
    spots = site.scattered(8)
    grown = site.field(spots) + rng.normal(0, 0.8, len(spots)) > 0.7
    site.plant(trees(), spots[grown & _off_road(site, spots, 4.5)], (0.7, 1.4))
    spots = site.scattered(7)
    site.plant(bushes(), spots[(rng.random(len(spots)) < 0.2) & _off_road(site, spots, 3.5)], (0.5, 1.3))


# Each takes the site and the points of the route that must stay unlit.
LANDSCAPES: dict[str, Callable[[Site, Array], None]] = {
    "town": _town,
    "country": _country,
    "field": _field,
    "highway": _highway,
    "park": _park,
    "forest": plant_forest,
    "city": build_city,
    "campus": build_campus,
    "upland": upland,
}
