"""Built-up worlds in which nothing is cleared for the drone: a city's streets, and footpaths among buildings."""

import math
from itertools import pairwise, product

import numpy as np

from testbed.core.geometry import Array
from testbed.world import props, roofs, street_props
from testbed.world.furnishing import blocks, bushes, lamps, park_cars, roadside, shrunk, trees
from testbed.world.site import Site, rectangle
from testbed.world.street_props import BAY_M, DEPTH_M, SHOP_M
from testbed.world.terrain import lay_ground, lay_patch
from testbed.world.textures import ROAD_WIDTH_M, Texture

FRONT_M = ROAD_WIDTH_M[Texture.STREET] / 2  # from the middle of a street
POLES_M = 7.4  # likewise
SPAN_M = 16.0  # between poles along a street
OUTER_BLOCK_M = 62.0
STOREYS = (4, 5, 7, 9)
SET_BACK_M = 3.2  # of a building, from the middle of a footpath


def build_city(site: Site, dark: Array) -> None:
    rng = site.rng
    lay_ground(site, Texture.PAVING)
    _fronts(site)
    _underpasses(site)
    lamps(site, 13, 6.0, dark)
    _overhead(site)
    spots, yaw = roadside(site, 6.2, 4.5, 19)
    park_cars(site, spots, yaw + math.pi / 2, 0.3)
    spots, yaw = roadside(site, 9, 6.3, 14)
    use = rng.random(len(spots))
    site.built.stand(street_props.road_sign(), spots[use < 0.2], yaw[use < 0.2])
    site.plant(trees(True), spots[use > 0.9], (0.65, 0.85))


def _fronts(site: Site) -> None:
    rng = site.rng
    lots = _round_blocks(site) if site.roads.style.block_m else _along_the_road(site)
    spots, (yaw, bays, scale) = lots[:, :2], lots[:, 2:].T
    middle = spots - (DEPTH_M / 2 * scale)[:, None] * np.c_[np.cos(yaw), np.sin(yaw)]
    most = np.floor((site.headroom_m(middle, 12) / scale - SHOP_M - 0.5) / 3).clip(0)
    kinds = np.c_[bays, np.minimum(rng.choice(STOREYS, len(lots)), most), rng.integers(6, size=len(lots))].astype(int)
    tint = rng.uniform(0.85, 1.08, (len(lots), 1)) * rng.uniform(0.97, 1.03, (len(lots), 3))
    stood = site.clear_of_route(middle, 12) | ~site.free(middle)
    for kind in np.unique(kinds, axis=0):
        mine = (kinds == kind).all(1) & stood
        prop = street_props.tall_front(*kind.tolist())
        stood[mine] = site.built.stand(prop, spots[mine], yaw[mine], scale[mine], tint[mine])
    site.built.outlines.extend(rectangle(middle, yaw, DEPTH_M / 2 * scale, bays * BAY_M / 2 * scale)[stood])


def _round_blocks(site: Site) -> Array:
    """A ring of buildings, wall to wall, round each block, and a further row of blocks to close the streets' ends."""
    lots = []
    lines = [np.unique(each) for each in site.roads.junctions.T]
    edges = [pairwise(np.r_[each[0] - OUTER_BLOCK_M, each, each[-1] + OUTER_BLOCK_M].tolist()) for each in lines]
    for (south, north), (west, east) in product(*edges):
        south, north, west, east = south + FRONT_M, north - FRONT_M, west + FRONT_M, east - FRONT_M
        places_m, bays, scale = _lots(west, east)
        lots += [(at, each, yaw, bays, scale) for at, yaw in ((south, math.pi), (north, 0)) for each in places_m]
        places_m, bays, scale = _lots(south + DEPTH_M * scale, north - DEPTH_M * scale)
        lots += [(each, at, way * math.pi / 2, bays, scale) for at, way in ((west, -1), (east, 1)) for each in places_m]
    return np.array(lots)


def _along_the_road(site: Site) -> Array:
    """North, east, yaw, bays and scale of each building."""
    spots, yaw = roadside(site, 5 * BAY_M, FRONT_M, 2.5 * BAY_M)
    return np.c_[spots, yaw, np.tile((5, 1.0), (len(yaw), 1))]


def _lots(start_m: float, end_m: float) -> tuple[list[float], int, float]:
    """The middles of equal buildings that fill that length, with their bays and their scale."""
    count = max(1, round((end_m - start_m) / 15))
    width_m = (end_m - start_m) / count
    bays = max(1, round(width_m / BAY_M))
    return [start_m + (i + 0.5) * width_m for i in range(count)], bays, width_m / (bays * BAY_M)


def _underpasses(site: Site) -> None:
    """Bridges from front to front, over the middle of one street in six."""
    lines = site.lines_near_route(math.inf)
    lines = lines[site.rng.random(len(lines)) < 1 / 6]
    spots, right = site.roads.stations(lines, site.roads.lengths_m[lines] / 2)
    yaw, prop = np.arctan2(-right[:, 0], right[:, 1]), roofs.underpass(FRONT_M)
    outlines = rectangle(spots, yaw, prop.boxes[0, 3] + 2, FRONT_M)
    free = site.free(outlines).all(1) & site.free(spots) & (site.headroom_m(spots, FRONT_M) >= prop.height_m)
    site.reserve(outlines[free][site.built.stand(prop, spots[free], yaw[free])])


def _overhead(site: Site) -> None:
    """Signals before the junctions, and wires along and across the streets."""
    rng, built, lengths_m = site.rng, site.built, site.roads.lengths_m
    lines = np.arange(len(lengths_m))
    middle, right = site.roads.stations(lines, lengths_m - FRONT_M - 6)
    spots, yaw, use = middle + 6.1 * right, np.arctan2(-right[:, 1], -right[:, 0]), rng.random(len(lines))
    for with_sign, mine in ((False, use < 0.25), (True, use > 0.75)):
        mine &= site.free(spots) & site.free(middle)
        built.stand(street_props.signal(5.0, with_sign), spots[mine], yaw[mine])
    lines = lines[rng.random(len(lines)) < 0.4]
    middle, right = site.roads.stations(lines, lengths_m[lines] / 2)
    along, facing = np.c_[right[:, 1], -right[:, 0]], np.arctan2(-right[:, 1], -right[:, 0])
    ends = middle + POLES_M * right + np.array((-1, 0, 1))[:, None, None] * SPAN_M * along
    across = ends[0] - 2 * POLES_M * right
    free = (site.free(ends) & site.free(ends - POLES_M * right)).all(0) & site.free(across)
    free &= site.headroom_m(middle, SPAN_M + POLES_M) > street_props.POLE_M
    up = np.zeros((4, len(lines)), bool)
    for number, spots in enumerate((*ends, across)):
        up[number, free] = built.stand(street_props.pole(), spots[free])
    for first, second, span_m, turn in ((0, 1, SPAN_M, 1), (1, 2, SPAN_M, 1), (0, 3, 2 * POLES_M, 0)):
        mine = up[first] & up[second]
        built.stand(street_props.wires(span_m, 2), ends[first, mine], facing[mine] + turn * math.pi / 2)


def build_campus(site: Site, dark: Array) -> None:
    """Most corners have a building hard by the path, and the others have lawns and trees."""
    rng, half_m = site.rng, DEPTH_M / 2
    lay_ground(site, Texture.GRASS)
    if site.roads.style.block_m:
        corners = np.concatenate([shrunk(block, SET_BACK_M + half_m) for block in blocks(site)])
    else:
        corners = roadside(site, 26, SET_BACK_M + math.sqrt(2) * half_m, 13)[0]
    middle = corners[rng.random(len(corners)) < 0.65]
    middle = middle[site.clear_of_route(middle, 10) | ~site.free(middle)]
    yaw, variants = rng.integers(4, size=len(middle)) * math.pi / 2, 2 * rng.integers(6, size=len(middle))
    storeys = np.minimum(rng.integers(2, 5, len(middle)), np.floor((site.headroom_m(middle, 11) - 2.6) / 3)).astype(int)
    spots, tint = middle + half_m * np.c_[np.cos(yaw), np.sin(yaw)], rng.uniform(0.85, 1.08, (len(middle), 1))
    stood = np.zeros(len(middle), bool)
    for level, variant in sorted(set(zip(storeys.tolist(), variants.tolist(), strict=True))):
        mine = (storeys == level) & (variants == variant)
        stood[mine] = site.built.stand(props.building(level, variant), spots[mine], yaw[mine], 1.0, tint[mine])
    site.built.outlines.extend(rectangle(middle[stood], 0.0, half_m, half_m))
    site.reserve(rectangle(middle[stood], 0.0, half_m + 1, half_m + 1))
    for block in blocks(site):
        if rng.random() < 0.4:
            lay_patch(site, shrunk(block, 2.5), Texture.PAVING)
    lamps(site, 18, 2.6, dark, 0.6)
    spots, yaw = roadside(site, 9, 3.4, 8)  # behind the lamps
    mine = (rng.random(len(spots)) < 0.15) & site.clear_of_route(spots, 1)
    site.built.stand(street_props.bench(), spots[mine], yaw[mine])
    spots = site.scattered(7)
    use, off_m = rng.random(len(spots)), site.to_road_m(spots)
    site.plant(trees(), spots[(use < 0.3) & (off_m > 5)], (0.7, 1.3))
    site.plant(bushes(), spots[(use > 0.7) & (off_m > 3.5)], (0.5, 1.2))
