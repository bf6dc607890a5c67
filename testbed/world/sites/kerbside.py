"""The lamps and parked cars beside a map's roads."""

import math

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.world.furnishing import park_cars, stand_lamps
from testbed.world.site import Site
from testbed.world.sites.features import Features
from testbed.world.sites.shapes import Mask, Shapes, across, as_array, inside, stations
from testbed.world.sites.tags import says

SEEN_M, PARKED_M = 260.0, 130.0  # from the route
LAMPS_EVERY_M, KERB_M, HOUSES_M = 28.0, 0.6, 30.0
PARKED_ON = ("residential", "unclassified", "tertiary", "living_street")


def _near(spots: Array, shapes: Shapes, within_m: float) -> Mask:
    found = np.zeros(len(spots), bool)
    found[shapely.STRtree(shapes).query(shapely.points(spots), "dwithin", within_m)[0]] = True
    return found


def light_streets(site: Site, features: Features, buildings: Shapes, dark: Array) -> Array:
    """The map's own lamps, and more along a road that is lit or among houses, where it has none. Returns all."""
    if not features.roads:
        return np.empty((0, 2))
    mapped, facing = _mapped_lamps(features)
    unlit = np.array([road.tags.get("lit") == "no" for road in features.roads])
    lit = np.array([says(road.tags, "lit") and road.tags.get("footway") is None for road in features.roads])
    for rows in (np.flatnonzero(features.driven & ~unlit), np.flatnonzero(~features.driven & lit)):
        middles, right, road = stations(features.lines[rows], LAMPS_EVERY_M, 4)
        right *= np.where(np.arange(len(right)) % 2, 1, -1)[:, None]
        spots = middles + right * (features.half_widths_m[rows[road], None] + KERB_M)
        kept = (site.to_route_m(spots) < SEEN_M) & (lit[rows[road]] | _near(spots, buildings, HOUSES_M))
        kept[kept] &= ~_near(spots[kept], shapely.points(mapped), 0.6 * LAMPS_EVERY_M) & (
            features.off_road_m(spots[kept], True) > 0.3
        )
        kept = np.flatnonzero(kept)
        kept = kept[np.unique(np.floor(spots[kept] / 16), axis=0, return_index=True)[1]]  # roads run side by side
        mapped, facing = np.r_[mapped, spots[kept]], np.r_[facing, -right[kept]]
    kept = (
        (site.to_route_m(mapped) < SEEN_M)
        & ~inside(mapped, np.r_[buildings, features.land("water")])
        & site.free(mapped)
    )
    stand_lamps(site, mapped[kept], np.arctan2(facing[kept, 1], facing[kept, 0]), dark)
    return mapped


def _mapped_lamps(features: Features) -> tuple[Array, Array]:
    """Each faces the nearest road. One that hangs over a carriageway is stood at its kerb."""
    spots = features.spots("street_lamp")
    points = shapely.points(spots)
    nearest = features.index.nearest(points)
    if features.driven.any():
        streets = np.flatnonzero(features.driven)[shapely.STRtree(features.lines[features.driven]).nearest(points)]
        beside = shapely.distance(points, features.lines[streets]) < features.half_widths_m[streets] + 3
        nearest = np.where(beside, streets, nearest)
    middles, right = across(features.lines[nearest], shapely.line_locate_point(features.lines[nearest], points))
    aside_m = ((spots - middles) * right).sum(1)
    right *= np.where(aside_m < 0, -1, 1)[:, None]
    short_m = (features.half_widths_m[nearest] + KERB_M - np.abs(aside_m)).clip(0) * features.driven[nearest]
    spots = spots + short_m[:, None] * right
    kept = features.off_road_m(spots, driven_only=True) > 0
    return spots[kept], -right[kept]


def park_along(site: Site, features: Features, buildings: Shapes, lamps: Array) -> None:
    """On side streets among houses, wherever the kerb has room."""
    rows = np.flatnonzero([road.tags.get("highway") in PARKED_ON and not road.bridge for road in features.roads])
    middles, right, road = stations(features.lines[rows], 6.2, 10)
    middles, right, halves_m = (
        np.r_[middles, middles],
        np.r_[right, -right],
        np.tile(features.half_widths_m[rows[road]], 2),
    )
    spots = middles + right * (halves_m[:, None] + 0.7)
    spots, right = spots[near := site.to_route_m(spots) < PARKED_M], right[near]
    rails = as_array([shapely.linestrings(way.points) for way in features.rails])
    others = np.r_[buildings, rails, shapely.points(np.r_[features.spots("tree"), features.spots("crossing")])]
    kept = _near(spots, buildings, HOUSES_M) & ~_near(spots, others, 2.6)
    kept &= ~_near(spots, shapely.points(lamps), 3.2) & ~_near(spots, features.lines[~features.driven], 1.3)
    for ahead_m in (-2.5, 2.5):
        kept &= features.off_road_m(spots + ahead_m * right[:, ::-1] * (1, -1), driven_only=True) > 0.4
    park_cars(site, spots[kept], np.arctan2(right[kept, 1], right[kept, 0]) - math.pi / 2, 0.4)
