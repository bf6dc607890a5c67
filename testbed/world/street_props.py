"""What lines and crosses a city's streets. Each faces the street with its front, or spans it from left to right."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from testbed.world.mesh import COLOUR, POSITION, SQUARE_UV, UV, Finish, Mesh, box, join, quads, tube
from testbed.world.props import BUILDING, CONCRETE, STEEL, WALLS
from testbed.world.scenery import Part, Prop
from testbed.world.textures import FACADE_TILE_M, Texture

DEPTH_M, BAY_M, SHOP_M = 12.8, 3.2, 4.0
POLE_M, WIRE_M, SAG_M = 8.6, 8.3, 0.7
IRON, WIRE = (0.2, 0.22, 0.22), (0.1, 0.1, 0.1)
CLOTHS = ((0.55, 0.16, 0.14), (0.16, 0.32, 0.25), (0.17, 0.24, 0.42), (0.75, 0.68, 0.52), (0.25, 0.25, 0.26))
FRONTS = (
    (Texture.STONE, WALLS[0]),
    (Texture.BRICK, (0.66, 0.45, 0.37)),
    (Texture.STONE, WALLS[1]),
    (Texture.OFFICE, WALLS[4]),
    (Texture.STONE, WALLS[3]),
    (Texture.PLASTER, WALLS[2]),
)


def _block(low: ArrayLike, high: ArrayLike, colour: ArrayLike) -> Mesh:
    return box(low, high, colour, Texture.CONCRETE, 8, faces=6)


def _board(left: ArrayLike, right: ArrayLike, height_m: float, sign: int) -> Mesh:
    """One of the four signs, upright on that lower edge, and the same from behind."""
    corners = np.array((left, right, right, left), float) + np.outer((0, 0, 1, 1), (0, 0, height_m))
    uv, facing = (SQUARE_UV + divmod(sign, 2)) / 2, np.cross(corners[1] - corners[0], (0, 0, 1))
    return join(*(quads(corners, texture=Texture.SIGNS, uv=uv, inside=corners[0] + way * facing) for way in (1, -1)))


@cache
def tall_front(bays: int, storeys: int, variant: int) -> Prop:
    """Shops, with that many storeys over them. Its front is at the origin."""
    rng, half_m, eaves_m = np.random.default_rng([bays, storeys, variant]), bays * BAY_M / 2, SHOP_M + 3.0 * storeys
    facade, colour = FRONTS[variant % len(FRONTS)]
    shops = box((-DEPTH_M, -half_m, 0), (0, half_m, SHOP_M), colour, Texture.SHOPS, (4 * BAY_M, 4 * SHOP_M), faces=4)
    shops[..., UV] += rng.integers(4, size=(4, 1, 2)) / 4
    shops[..., COLOUR] = (shops[..., COLOUR] + 1) / 2
    walls = box((-DEPTH_M, -half_m, SHOP_M), (0, half_m, eaves_m), colour, facade, FACADE_TILE_M, faces=4)
    walls[..., UV] += rng.integers(4, size=(4, 1, 2)) / 4
    walls[..., COLOUR] *= np.where(walls[..., POSITION][..., 2:] == -SHOP_M, 0.88, 1)
    trim = np.multiply(colour, 0.9)
    cornice = _block((-DEPTH_M, -half_m, eaves_m), (0.45, half_m, eaves_m + 0.5), trim)
    cornice[4, :, COLOUR] = rng.uniform(0.4, 0.7)
    details = [_block((0, -half_m, SHOP_M - 0.1), (0.2, half_m, SHOP_M + 0.15), trim)]
    for bay_m in (np.arange(bays) + 0.5) * BAY_M - half_m:
        if rng.random() < 0.25:
            awning = [
                (x, bay_m + y, z) for x, y, z in ((0, -1.5, 3.1), (0, 1.5, 3.1), (1.3, 1.5, 2.6), (1.3, -1.5, 2.6))
            ]
            cloth = quads(awning, CLOTHS[rng.integers(len(CLOTHS))], Texture.ROOF_TILES, SQUARE_UV / 8)
            details += [cloth, cloth[:, ::-1]]
    if facade != Texture.OFFICE and variant % 2:
        for up_m in SHOP_M + 3.0 * np.arange(1, min(storeys, 4)):
            details.append(_block((0, -BAY_M, up_m), (0.9, BAY_M, up_m + 0.95), trim))
    side_m = rng.uniform(-half_m + 1, half_m - 1)
    details.append(_board((0, side_m, 4.5), (1.2, side_m, 4.5), 1.7, 2 + int(rng.integers(2))))
    parts = Part(join(shops, walls, cornice)), Part(join(*details), range_m=(0, 110))
    return Prop(parts, (((-DEPTH_M, -half_m, 0), (0, half_m, eaves_m + 0.5)),), BUILDING)


@cache
def signal(reach_m: float, with_sign: bool) -> Prop:
    """Traffic lights on an arm over the lane, from 5.3 m up. Traffic comes from its left."""
    parts = [
        tube((0, 0, 0), (0, 0, 6.4), (0.13, 0.09), IRON, 5),
        tube((0, 0, 5.9), (reach_m, 0, 6.2), (0.09, 0.06), IRON, 4),
    ]
    for out_m, up_m in ((reach_m - 0.3, 5.3), (0.3, 2.4)):
        parts.append(box((out_m - 0.2, -0.18, up_m), (out_m + 0.2, 0.18, up_m + 1.1), (0.1, 0.1, 0.1), faces=6))
        for place, colour in enumerate(((0.2, 0.95, 0.55), (0.3, 0.22, 0.08), (0.3, 0.08, 0.08))):
            low, high = (out_m - 0.11, -0.19, up_m + 0.1 + 0.33 * place), (out_m + 0.11, 0, up_m + 0.32 + 0.33 * place)
            parts.append(box(low, high, colour, finish=Finish.MATTE if place else Finish.LAMP)[2:3])
    if with_sign:
        parts.append(_board((reach_m - 3.3, -0.11, 5.4), (reach_m - 0.9, -0.11, 5.4), 1.5, 0))
    return Prop((Part(join(*parts), range_m=(0, 150)),), (), "a traffic signal")


@cache
def road_sign() -> Prop:
    mesh = join(tube((0, 0, 0), (0, 0, 2.3), 0.035, STEEL, 3), _board((-0.32, 0, 2.3), (0.32, 0, 2.3), 0.64, 1))
    return Prop((Part(mesh, range_m=(0, 80)),), (), "a sign")


@cache
def pole() -> Prop:
    return Prop((Part(tube((0, 0, 0), (0, 0, POLE_M), (0.14, 0.09), IRON, 5), range_m=(0, 150)),), (), "a pole")


@cache
def wires(span_m: float, count: int) -> Prop:
    """Forwards from a pole at the origin to one that far away."""
    share = np.linspace(0, 1, 5)
    line = np.c_[share * span_m, 0 * share, WIRE_M - 4 * SAG_M * share * (1 - share)]
    lengths = [
        tube(*ends, 0.022, WIRE, 3) for i in range(count) for ends in pairwise(line + np.array((0, 0, 0.25 * i)))
    ]
    return Prop((Part(join(*lengths), range_m=(0, 70)),), (), "a wire", drapes=True)


@cache
def bench() -> Prop:
    wood = (0.5, 0.36, 0.24)
    legs = [_block((-0.25, y - 0.05, 0), (0.2, y + 0.05, 0.4), CONCRETE)[:4] for y in (-0.7, 0.7)]
    mesh = join(
        _block((-0.25, -0.9, 0.4), (0.25, 0.9, 0.46), wood), _block((-0.3, -0.9, 0.5), (-0.25, 0.9, 0.85), wood), *legs
    )
    return Prop((Part(mesh, range_m=(0, 70)),), (), "a bench", leans=True)
