"""A map's trees and woods, and those that the seed adds."""

import math
from functools import cache

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.furnishing import bushes, trees
from testbed.world.scenery import VIEW_M, Part, Prop
from testbed.world.sites.features import Features
from testbed.world.sites.plot import Plot
from testbed.world.sites.shapes import Mask, Shapes, as_array, inside, stations
from testbed.world.sites.tags import length_m
from testbed.world.sites.woods import CLUMP_M, WOODED_ABOVE, plant_clumps

SINGLE_M = 70.0  # from the route. Beyond, a tree has fewer leaves
TREE_M, WOOD_SPACING_M = 8.0, 6.5
PLANTED_M = 18.0  # the seed plants no tree this near to one that is mapped


@cache
def _plain_tree(variant: int) -> Prop:
    near = props.tree(variant)
    crown = near.parts[-1]
    return Prop((near.parts[0], Part(crown.mesh, crown.layer, (0, crown.range_m[1]))), near.blocks, near.name)


def _plant_trees(site: Plot, spots: Array, sizes: tuple[float, float]) -> None:
    near = site.to_route_m(spots) < SINGLE_M
    site.plant(trees(), spots[near], sizes)
    site.plant(list(map(_plain_tree, range(6))), spots[~near], sizes)


def plant_map(site: Plot, features: Features, buildings: Shapes, built_up: bool) -> None:
    rng, solid = site.rng, np.r_[buildings, features.land("water")]
    taken = np.r_[solid, features.land("square", "parking", "crop", "bare", "pitch", "yard")]
    rails = shapely.STRtree([shapely.linestrings(way.points) for way in features.rails])

    def with_room(spots: Array, room_m: float, off: Shapes = taken) -> Array:
        spots = spots[~inside(spots, off)]
        points, free = shapely.points(spots), features.off_road_m(spots) > min(room_m, 4.9)
        for index in (rails, shapely.STRtree(buildings)):
            free[index.query(points, "dwithin", room_m + 1.5)[0]] = False
        return spots[free]

    def wooded(spots: Array) -> Mask:
        """Also by the seed: beyond the map, and in open country of which it says nothing."""
        blank = ~inside(spots, np.r_[taken, features.land("park", "grass", "scrub")]) & (not built_up)
        beyond = ~shapely.contains_xy(features.covered.buffer(30), spots)
        seeded = site.field(spots) > WOODED_ABOVE.get(site.settings.kind, 1.3)
        return np.asarray(inside(spots, features.land("wood")) | ((blank | beyond) & seeded))

    mapped = _plant_mapped(site, features)
    single_m = 0.6 * site.detailed_m
    spots = site.scattered(WOOD_SPACING_M, single_m)
    site.plant(trees(), with_room(spots[wooded(spots)], 2.0, solid), (1.1, 1.9))
    spots = site.scattered(CLUMP_M, VIEW_M)
    plant_clumps(site, with_room(spots[(site.to_route_m(spots) > single_m) & wooded(spots)], 8, solid))
    spots = site.scattered(11, 260)
    in_park = inside(spots, features.land("park"))
    spots = spots[rng.random(len(spots)) < np.where(in_park, 0.45, 0 if built_up else 0.07)]
    lone = np.ones(len(spots), bool)
    lone[shapely.STRtree(shapely.points(mapped)).query(shapely.points(spots), "dwithin", PLANTED_M)[0]] = False
    _plant_trees(site, with_room(spots[lone], 2.0), (0.9, 1.6))
    spots = site.scattered(2.5, SINGLE_M)
    spots = spots[inside(spots, features.land("scrub"))]
    site.plant(bushes(), with_room(spots[rng.random(len(spots)) < 0.4], 0.5, solid), (0.6, 1.3))


def _plant_mapped(site: Plot, features: Features) -> Array:
    """One whose trunk would stand in a carriageway is left out."""
    rows = stations(as_array([shapely.linestrings(line) for line in features.tree_rows]), 7)[0]
    tags = [each for each, _ in features.points.get("tree", [])] + [{}] * len(rows)
    spots = np.r_[features.spots("tree"), rows]
    kept = (site.to_route_m(spots) < VIEW_M) & (features.off_road_m(spots, driven_only=True) > -0.5)
    heights_m = np.array([length_m(each.get("height")) for each in tags], float)
    scale = np.where(heights_m > 0, heights_m.clip(2, 45) / TREE_M, site.rng.uniform(1.0, 1.55, len(spots)))
    scale = np.minimum(scale, site.headroom_m(spots, 4) / TREE_M)
    conifer = np.array([each.get("leaf_type") == "needleleaved" for each in tags], bool)
    variants = np.where(conifer, site.rng.choice((2, 5), len(spots)), site.rng.choice((0, 1, 3, 4), len(spots)))
    yaw, tint = site.rng.uniform(0, math.tau, len(spots)), site.rng.uniform(0.8, 1.1, (len(spots), 1))
    near = site.to_route_m(spots) < 2 * SINGLE_M
    for variant in range(6):
        for prop, mine in ((props.tree(variant), near), (_plain_tree(variant), ~near)):
            mine = mine & kept & (variants == variant)
            site.built.stand(prop, spots[mine], yaw[mine], scale[mine], tint[mine])
    return spots
