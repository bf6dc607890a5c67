"""Roofs of any outline, made of square cells: a concrete deck, a shelter, or the crowns of trees."""

import math
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.mesh import POSITION, Mesh, box, join, quads, tube
from testbed.world.props import BARK, BRIDGE, CONCRETE, ROOF, STEEL, TUNNEL
from testbed.world.scenery import Part, Prop
from testbed.world.textures import Texture

Cells = NDArray[np.int_]  # (n, 2): each reaches from its place to the next, forwards and to the right
CORNERS = np.array(((0, 0), (1, 0), (1, 1), (0, 1)))
BESIDE = np.array(((0, -1), (1, 0), (0, 1), (-1, 0)))  # the cell beyond the side that starts at each corner


class Roofing(NamedTuple):
    name: str
    under_m: float  # the headroom
    thick_m: float
    rim_m: float  # how far the edge rises above the top
    post_m: float  # radius
    top: tuple[tuple[float, float, float], Texture]
    edge: tuple[tuple[float, float, float], Texture]
    overhang_m: float = 0.0  # it hides this much more than its cells, all round


_DARK = (0.13, 0.16, 0.1), Texture.GRASS  # the inside of crowns
DECK = Roofing(BRIDGE, 5.4, 0.8, 0.9, 0.35, ((1, 1, 1), Texture.PAVING), (CONCRETE, Texture.CONCRETE))
SHELTER = Roofing(ROOF, 3.0, 0.25, 0.05, 0.08, ((0.5, 0.55, 0.58), Texture.ROOF_TILES), (STEEL, Texture.CONCRETE))
CROWNS = Roofing(TUNNEL, 4.7, 0.2, 0.0, 0.25, _DARK, _DARK, 1.3)


def outer_sides(cells: Cells) -> Cells:
    """Both ends of each side that has no cell beyond it, shape (n, 2, 2)."""
    taken = set(map(tuple, cells.tolist()))
    beyond = (cells[:, None] + BESIDE).reshape(-1, 2).tolist()
    sides = cells[:, None, None] + np.stack((CORNERS, np.roll(CORNERS, -1, axis=0)), axis=1)
    return np.asarray(sides.reshape(-1, 2, 2)[[tuple(each) not in taken for each in beyond]])


def roof(cells: Cells, cell_m: float, roofing: Roofing, rng: np.random.Generator) -> Prop:
    under_m, top_m = roofing.under_m, roofing.under_m + roofing.thick_m
    outlines, sides = (cells[:, None] + CORNERS) * cell_m, outer_sides(cells) * cell_m
    top, bottom = (np.concatenate((outlines, np.full((len(cells), 4, 1), z)), axis=2) for z in (top_m, under_m))
    heights_m = np.tile(
        np.array((under_m, under_m, top_m + roofing.rim_m, top_m + roofing.rim_m))[:, None], (len(sides), 1, 1)
    )
    edges = np.concatenate((sides[:, [0, 1, 1, 0]], heights_m), axis=2)
    uv, facing = (
        np.stack((edges[..., :2].sum(2), edges[..., 2]), axis=2) / 10,
        np.cross(edges[:, 1] - edges[:, 0], (0, 0, 1)),
    )
    parts = [
        Part(
            join(
                quads(top, *roofing.top, outlines / 12),
                quads(bottom, *roofing.edge, outlines / 10, inside=top.mean(1)),
                *(quads(edges, *roofing.edge, uv, inside=edges[:, 0] + way * facing) for way in (1, -1)),
            )
        )
    ]
    if roofing.name == TUNNEL:
        reach_m = float(np.hypot(*np.ptp(outlines, axis=(0, 1)))) / 2 + 5
        parts += props.leafy(_crowns(outlines.mean(1), cell_m, under_m, rng), backs_within_m=reach_m)
    blocks = [
        ((low[0], low[1], under_m), (high[0], high[1], top_m + roofing.rim_m)) for low, high in _rows(cells) * cell_m
    ]
    return Prop(tuple(parts), tuple(blocks), roofing.name, drapes=True)


def _crowns(spots: Array, cell_m: float, under_m: float, rng: np.random.Generator) -> Mesh:
    crowns = [
        props.foliage(rng, math.ceil(0.8 * cell_m**2), 3.6, under_m + rng.uniform(0.8, 1.5), (1.9, 1.9, 1.3))
        for _ in spots
    ]
    for crown, spot in zip(crowns, spots, strict=True):
        crown[..., POSITION] += (*spot, 0)
    return join(*crowns)


def _rows(cells: Cells) -> Cells:
    """The low and high corners of rectangles that make up the cells, shape (n, 2, 2)."""
    ordered = enumerate(sorted(cells[:, ::-1].tolist()))
    runs = [[cell for _, cell in run] for _, run in groupby(ordered, lambda each: (each[1][0], each[1][1] - each[0]))]
    return np.array([(run[0][::-1], np.add(run[-1][::-1], 1)) for run in runs])


@cache
def post(roofing: Roofing) -> Prop:
    radius_m, colour = roofing.post_m, BARK if roofing.name == TUNNEL else roofing.edge[0]
    mesh = tube((0, 0, 0), (0, 0, roofing.under_m + roofing.thick_m / 2), radius_m, colour, 6)
    return Prop((Part(mesh),), (), roofing.name, drapes=True)


@cache
def underpass(half_span_m: float) -> Prop:
    """A deck between the buildings on either side of a street, which runs along the forward axis."""
    cells = np.indices((4, 6)).reshape(2, -1).T - (2, 3)
    return roof(cells, half_span_m / 3, DECK, np.random.default_rng(0))


def as_blocks(prop: Prop) -> Prop:
    """As it is in the user's AirSim level, where a box stands in for each block."""
    mesh = join(*(box(low, high, CONCRETE, faces=6) for low, high in prop.blocks))
    return Prop((Part(mesh),), prop.blocks, prop.name)
