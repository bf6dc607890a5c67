"""What several kinds of world share: spots beside the roads, blocks between them, lamps and parked cars."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.models import CARS, PAINT_SHARES, PAINTS
from testbed.world.roads import counted_off
from testbed.world.routes import nearest
from testbed.world.site import Site

SODIUM, LED = (1.0, 0.68, 0.3), (0.85, 0.92, 1.0)
LAMP_POOL_M = 17.0  # a lamp lights nothing beyond this
STEEPEST_PARKING = 0.25


def roadside(site: Site, every_m: float, aside_m: float, end_gap_m: float) -> tuple[Array, Array]:
    """Spots on both sides of every road, and the yaw that faces the road from each."""
    lengths_m = site.roads.lengths_m
    counts = np.maximum(((lengths_m - 2 * end_gap_m) / every_m).astype(int) + 1, 0)
    line, place = counted_off(counts)
    middle, right = site.roads.stations(line, (place - (counts[line] - 1) / 2) * every_m + lengths_m[line] / 2)
    return middle + aside_m * right, np.arctan2(-right[:, 1], -right[:, 0])


def farther_than(metres: float, spots: Array, line: Array) -> NDArray[np.bool_]:
    if not len(line):
        return np.ones(len(spots), bool)
    line = np.ascontiguousarray(line)
    return np.asarray(np.hypot(*(line[[nearest(line, spot) for spot in spots]] - spots).T) > metres)


def ahead(spots: Array, yaw: Array, metres: float) -> Array:
    return spots + metres * np.c_[np.cos(yaw), np.sin(yaw)]


def blocks(site: Site) -> list[Array]:
    """The four corners of each area that a grid of roads encloses."""
    if not site.roads.style.block_m:
        return []
    side = math.isqrt(len(site.roads.junctions))
    grid = site.roads.junctions.reshape(side, side, 2)
    return [grid[[i, i, i + 1, i + 1], [j, j + 1, j + 1, j]] for i, j in product(range(side - 1), repeat=2)]


def shrunk(block: Array, metres: float) -> Array:
    return block - metres * np.sign(block - block.mean(0))


def trees(broadleaf_only: bool = False) -> list[props.Prop]:
    return [props.tree(variant) for variant in range(6) if not (broadleaf_only and variant % 3 == 2)]


def bushes() -> list[props.Prop]:
    return [props.bush(variant) for variant in range(3)]


def park_cars(site: Site, spots: Array, yaw: Array, share: float) -> None:
    keep = (site.rng.random(len(spots)) < share) & site.clear_of_route(spots, 3)
    keep &= -site.built.ground.normals(spots)[:, 2] > math.cos(math.atan(STEEPEST_PARKING))
    spots, yaw = spots[keep], yaw[keep] + site.rng.normal(0, 0.02, keep.sum())
    paints = site.rng.choice(len(PAINTS), len(spots), p=PAINT_SHARES)
    for i, paint in enumerate(PAINTS):
        site.built.stand(props.parked_car(CARS[i % 3], paint), spots[paints == i], yaw[paints == i])


def lamps(site: Site, every_m: float, aside_m: float, dark: Array, scale: float = 1.0) -> None:
    spots, yaw = roadside(site, every_m, aside_m, 10)
    keep = (np.arange(len(spots)) % 2 == 0) & site.clear_of_route(spots, 1)
    stand_lamps(site, spots[keep], yaw[keep], dark, scale)


def stand_lamps(site: Site, spots: Array, yaw: Array, dark: Array, scale: float = 1.0) -> None:
    stood = site.built.stand(props.street_lamp(), spots, yaw, scale)
    heads = ahead(spots, yaw, props.LAMP_REACH_M * scale)
    on = farther_than(LAMP_POOL_M, heads, dark)
    colours = np.where(site.field(heads)[:, None] < 0.5, SODIUM, LED) * site.rng.uniform(0.75, 1, (len(heads), 1))
    site.built.lamps.append(np.c_[heads, np.full(len(heads), -props.LAMP_HEIGHT_M * scale), colours][on & stood])
