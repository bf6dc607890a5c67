"""Trees, buildings, lamps, bridges and parked cars. A prop that belongs by a road faces it with its front."""

from functools import cache

import numpy as np

from testbed.world.mesh import COLOUR, FINISH, NORMAL, POSITION, SQUARE_UV, UV, Finish, Mesh, box, join, quads, tube
from testbed.world.models import PAINTS
from testbed.world.scenery import VIEW_M, Layer, Part, Prop
from testbed.world.textures import FACADE_TILE_M, Texture
from testbed.world.vehicles import vehicle

DETAIL_M = 75.0
LAMP_HEIGHT_M, LAMP_REACH_M = 6.5, 1.9
BARK, STEEL, CONCRETE = (0.3, 0.25, 0.2), (0.55, 0.56, 0.58), (0.68, 0.67, 0.64)
WALLS = ((0.95, 0.92, 0.85), (0.9, 0.8, 0.65), (0.8, 0.8, 0.8), (0.85, 0.72, 0.62), (0.72, 0.76, 0.78))
ROOFS = ((0.55, 0.33, 0.26), (0.33, 0.34, 0.37), (0.45, 0.36, 0.31), (0.6, 0.42, 0.32))
GREEN = (0.50, 0.62, 0.33)
TREE, TUNNEL, BRIDGE, ROOF, BUILDING = "a tree", "a tunnel of trees", "a bridge", "a roof", "a building"
COVERS = TUNNEL, BRIDGE, ROOF


def foliage(
    rng: np.random.Generator, count: int, card_m: float, centre_m: float, radii_m: tuple[float, ...], cone: bool = False
) -> Mesh:
    """Leaf cards over an ellipsoid or a cone, shaded as if they were its surface."""
    up = 1 - 1.6 * (np.arange(count) + 0.3) / count  # from the top down, which is front to back from the air
    around = np.arange(count) * 2.4 + rng.uniform(0, 6)
    out = (1 - up) / 1.6 if cone else np.sqrt(1 - up * up)
    direction = np.c_[out * np.cos(around), out * np.sin(around), up]
    centres = direction * radii_m * rng.uniform(0.7, 1, (count, 1)) + (0, 0, centre_m)
    facing = direction * (1, 1, 0 if cone else 1) + (0, 0, 0.35) + rng.normal(0, 0.25, (count, 3))
    first = np.cross(facing, rng.normal(size=(count, 3)))
    second = np.cross(facing, first)
    axes = np.stack([axis / np.linalg.norm(axis, axis=1, keepdims=True) for axis in (first, second)], axis=1)
    size = card_m * (0.5 + 0.6 * out if cone else np.ones(count))
    corners = centres[:, None] + (SQUARE_UV - 0.5) @ axes * size[:, None, None]
    mesh = quads(corners, GREEN, Texture.NEEDLES if cone else Texture.LEAVES, inside=centres - facing)
    outward = (mesh[..., POSITION] + (0, 0, centre_m - radii_m[2] / 2)) / radii_m
    mesh[..., NORMAL] = outward / np.linalg.norm(outward, axis=2, keepdims=True)
    mesh[..., COLOUR] *= ((0.85 + 0.2 * up) * rng.uniform(0.85, 1.15, count) * (0.72 if cone else 1))[:, None, None]
    return mesh


def leafy(cards: Mesh, seen_m: float = VIEW_M, backs_within_m: float = 9.0) -> tuple[Part, Part]:
    """Cards face outwards. Their backs matter only from among the leaves, and add nothing to shadows or collisions."""
    return Part(cards, Layer.FOLIAGE, (0, seen_m)), Part(cards[:, ::-1], Layer.FOLIAGE, (1e-3, backs_within_m))


@cache
def tree(variant: int) -> Prop:
    """About 8 m tall. Every third variant is a conifer."""
    rng, cone = np.random.default_rng(variant), variant % 3 == 2
    centre_m, radii_m = (3.7, (2.3, 2.3, 3.6)) if cone else (4.9, (2.3, 2.3, 2.1))
    return Prop(
        (
            Part(tube((0, 0, 0), (0, 0, centre_m + 1), (0.22, 0.08), BARK, 4), range_m=(0, DETAIL_M)),
            *leafy(foliage(rng, 22, 2.7, centre_m, radii_m, cone), DETAIL_M),
            Part(foliage(rng, 8, 4.0, centre_m, tuple(r * 0.7 for r in radii_m), cone), Layer.FOLIAGE, (DETAIL_M, 260)),
        ),
        (((-0.2, -0.2, 0), (0.2, 0.2, 3)), ((-2.4, -2.4, 3), (2.4, 2.4, 8))),
        TREE,
    )


@cache
def bush(variant: int) -> Prop:
    mesh = foliage(np.random.default_rng(variant), 7, 1.7, 0.6, (0.7, 0.7, 0.6))
    return Prop(leafy(mesh, 110, 5), (((-0.9, -0.9, 0), (0.9, 0.9, 1.5)),), "a bush")


def tree_tunnel(length_m: float, half_width_m: float, rng: np.random.Generator) -> Prop:
    """Trees on both sides whose crowns meet over the road and let nothing through."""
    parts = []
    for x in np.linspace(2 - length_m / 2, length_m / 2 - 2, max(2, round(length_m / 3.2))):
        for y in np.linspace(-half_width_m, half_width_m, max(3, round(half_width_m * 0.7) + 1)):
            crown = foliage(rng, 8, 3.6, rng.uniform(5.5, 6.2), (1.9, 1.9, 1.3))
            crown[..., POSITION] += (x + rng.normal(0, 0.3), y, 0)
            parts.append(crown)
    trunks = [
        tube((x, y, 0), (x, y * 0.85, 5.5), (0.3, 0.15), BARK)
        for x in (1.5 - length_m / 2, length_m / 2 - 1.5)
        for y in (-half_width_m - 1, half_width_m + 1)
    ]
    low, high = (1 - length_m / 2, -half_width_m - 1, 4.7), (length_m / 2 - 1, half_width_m + 1, 4.9)
    depths = box(low, high, (0.13, 0.16, 0.1), Texture.GRASS, faces=6)  # the dark inside of the crowns
    return Prop(
        (Part(join(*trunks, depths)), *leafy(join(*parts), VIEW_M, length_m / 2 + half_width_m + 3)),
        ((low, (*high[:2], 8)),),
        TUNNEL,
        drapes=True,
    )


def bridge(length_m: float, half_span_m: float, ramp_m: float) -> Prop:
    """A deck across the road, which runs along the forward axis. With ramps it carries a road; without, a plaza."""
    x, y, top = length_m / 2, half_span_m, 5.4
    solids = [((-x, -y, 4.6), (x, y, top))]
    solids += [((edge - 0.15, -y, top), (edge + 0.15, y, top + 0.9)) for edge in (-x, x)]
    solids += [((0.5 - x, side - 0.4, 0), (x - 0.5, side + 0.4, 4.6)) for side in (0.5 - y, y - 0.5)]
    meshes = [box(low, high, CONCRETE, Texture.CONCRETE, 10, faces=6) for low, high in solids]
    stations = [(-y - ramp_m, 0.1), (-y, top + 0.03), (y, top + 0.03), (y + ramp_m, 0.1)]
    for (y0, z0), (y1, z1) in [stations[1:3]] + ([stations[:2], stations[2:]] if ramp_m else []):
        u = (0.14, 0.86) if ramp_m else (0, length_m / 12)
        uv = [(u[0], y0 / 12), (u[1], y0 / 12), (u[1], y1 / 12), (u[0], y1 / 12)]
        deck = [(-x, y0, z0), (x, y0, z0), (x, y1, z1), (-x, y1, z1)]
        meshes.append(quads(deck, texture=Texture.LANE if ramp_m else Texture.PAVING, uv=uv))
        if z0 != z1:
            banks = [
                [(s * x, y0, z0), (s * x, y1, z1), (s * (x + z1 * 1.5), y1, 0), (s * (x + z0 * 1.5), y0, 0)]
                for s in (-1, 1)
            ]
            meshes.append(quads(banks, texture=Texture.GRASS, uv=np.array(banks)[..., :2] / 14))
            high_end, reach = (y0, y1) if z0 > z1 else (y1, y0)
            face = [
                (-x, high_end, top),
                (x, high_end, top),
                (x + top * 1.5, high_end, 0),
                (-x - top * 1.5, high_end, 0),
            ]
            meshes.append(quads(face, CONCRETE, Texture.CONCRETE, inside=(0, reach, 0)))
            solids.append(((-x, min(high_end, (y0 + y1) / 2), 0), (x, max(high_end, (y0 + y1) / 2), top)))
    return Prop((Part(join(*meshes)),), tuple(solids), BRIDGE, drapes=True)


@cache
def building(storeys: int, variant: int) -> Prop:
    """Its front is at the origin, it is 12 m deep, and it is 12.8 or 16 m wide."""
    rng = np.random.default_rng([storeys, variant])
    half, eaves = (6.4, 8.0)[variant % 2], 3.0 * storeys
    facade = (Texture.PLASTER, Texture.BRICK, Texture.PLASTER, Texture.OFFICE)[rng.integers(3 + (storeys > 2))]
    colour = (0.66, 0.45, 0.37) if facade == Texture.BRICK else WALLS[rng.integers(len(WALLS))]
    walls = box((-12.8, -half, 0), (0, half, eaves), colour, facade, FACADE_TILE_M, faces=4)
    walls[..., UV] += rng.integers(4, size=(4, 1, 2)) / 4  # other windows are lit
    walls[..., COLOUR] *= np.where(walls[..., POSITION][..., 2:] == 0, 0.8, 1)
    inside = (-6.4, 0, 0)
    if storeys <= 3 and variant % 3:
        top, y = eaves + 2.3, half + 0.4
        slopes = [
            [(x, -y, eaves - 0.1), (x, y, eaves - 0.1), (-6.4, y - 3, top), (-6.4, 3 - y, top)] for x in (0.4, -13.2)
        ]
        slopes += [
            [(0.4, s * y, eaves - 0.1), (-13.2, s * y, eaves - 0.1), *[(-6.4, s * (y - 3), top)] * 2] for s in (-1, 1)
        ]
        uv = np.concatenate((np.array(slopes)[:2, :, 1::-1], np.array(slopes)[2:, :, :2])) / 11
        roof = quads(slopes, ROOFS[rng.integers(len(ROOFS))], Texture.ROOF_TILES, uv, inside=inside)
        details = [box((-5.2, 1, eaves), (-4.5, 1.9, top + 0.3), colour, Texture.CONCRETE)]
        if variant % 4 == 1:
            panels = [
                (-1.5, -3, eaves + 0.7),
                (-1.5, 0.5, eaves + 0.7),
                (-4.5, 0.5, eaves + 1.72),
                (-4.5, -3, eaves + 1.72),
            ]
            details.append(quads(panels, (0.14, 0.17, 0.27), Texture.CONCRETE, finish=Finish.GLOSS))
    else:
        top, grey = eaves + 1.6, rng.uniform(0.45, 0.85)
        roof = box((-12.8, -half, 0), (0, half, eaves), (grey, grey, grey * 0.98), Texture.CONCRETE, 14)[4:]
        rims = [((x - 0.15, -half, eaves), (x + 0.15, half, eaves + 0.5)) for x in (-12.7, -0.1)]
        rims += [((-12.8, y - 0.15, eaves), (0, y + 0.15, eaves + 0.52)) for y in (0.1 - half, half - 0.1)]
        details = [box(low, high, np.multiply(colour, 0.85)) for low, high in rims]
        for _ in range(3):  # plant and stair heads
            corner = np.array((rng.uniform(-11, -4), rng.uniform(1 - half, half - 4), eaves))
            details.append(box(corner, corner + rng.uniform((0.8, 0.8, 0.5), (2.8, 2.8, 1.6)), STEEL, Texture.CONCRETE))
    return Prop(
        (Part(join(roof, walls)), Part(join(*details), range_m=(0, 130))),
        (((-13.2, -half, 0), (0.4, half, top + 0.3)),),
        BUILDING,
    )


@cache
def street_lamp() -> Prop:
    height, reach = LAMP_HEIGHT_M, LAMP_REACH_M
    mesh = join(
        tube((0, 0, 0), (0, 0, height - 0.4), (0.1, 0.065), STEEL, 4),
        tube((0, 0, height - 0.4), (reach, 0, height), 0.05, STEEL, 3),
        box((reach - 0.3, -0.16, height - 0.1), (reach + 0.5, 0.16, height + 0.08), STEEL, faces=6),
    )
    blocks = ((-0.1, -0.1, 0), (0.1, 0.1, height)), ((0, -0.16, height - 0.4), (reach + 0.5, 0.16, height + 0.1))
    return Prop((Part(mesh, range_m=(0, 120)),), blocks, "a street lamp")


@cache
def parked_car(body: str, paint: str) -> Prop:
    near = vehicle(body, PAINTS[paint], 0, detailed=False)
    near[..., FINISH] = np.minimum(near[..., FINISH], Finish.GLOSS)  # its lights are off
    cabin = box((-1.5, -0.75, 0.95), (0.7, 0.75, 1.45), (0.12, 0.14, 0.17))
    cabin[4, :, COLOUR] = PAINTS[paint]
    far = join(box((-2.2, -0.9, 0.1), (2.2, 0.9, 0.95), PAINTS[paint]), cabin)
    parts = Part(near, range_m=(0, DETAIL_M)), Part(far, range_m=(DETAIL_M, VIEW_M / 2))
    return Prop(parts, (((-2.3, -0.95, 0), (2.3, 0.95, 1.6)),), "a parked car", leans=True)


@cache
def barrier(length_m: float) -> Prop:
    low, high = (-length_m / 2, -0.3, 0), (length_m / 2, 0.3, 0.85)
    return Prop(
        (Part(box(low, high, CONCRETE, Texture.CONCRETE, 12)[2:], range_m=(0, 250)),),
        ((low, high),),
        "a barrier",
        leans=True,
    )
