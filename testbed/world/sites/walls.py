"""The walls and roofs of a map's buildings."""

from itertools import pairwise

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.world.mesh import COLOUR, LAYER, SQUARE_UV, Mesh, quads
from testbed.world.props import BUILDING
from testbed.world.scenery import SUNK_M, SceneryBuilder
from testbed.world.sites.buildings import STOREY_M, Buildings
from testbed.world.sites.shapes import Owners, Shapes, polygons_in, sides, triangles
from testbed.world.street_props import BAY_M, SHOP_M
from testbed.world.textures import Texture

SHOPS_FROM_M = 13.0  # of height
ROOF_RUN = 1.7  # metres inwards for each of rise
DOME = ((1.0, 0.0), (0.88, 0.45), (0.55, 0.82), (0.0, 1.0))  # shares of its width and its height
Faces = tuple[Mesh, Owners]


def raise_buildings(built: SceneryBuilder, plan: Buildings, rng: np.random.Generator) -> None:
    """Heights count from the mean of the ground around each, and its walls go down to the lowest."""
    if not len(plan.outlines):
        return
    starts, ends, owners = sides(plan.outlines)
    ground_m, firsts = -built.ground.down_m(starts), np.flatnonzero(np.diff(owners, prepend=-1))
    lowest_m, highest_m = np.minimum.reduceat(ground_m, firsts), np.maximum.reduceat(ground_m, firsts)
    floor_m = np.maximum(np.bincount(owners, ground_m) / np.bincount(owners), highest_m + 2 - plan.eaves_m.clip(2))
    foot_m = np.where(plan.foot_m > 0, floor_m + plan.foot_m, lowest_m - SUNK_M - (not built.ground.flat))
    eaves_m, top_m = floor_m + plan.eaves_m, floor_m + plan.top_m
    shops = (plan.foot_m == 0) & (plan.eaves_m > SHOPS_FROM_M)
    split_m, shifts = np.where(shops, floor_m + SHOP_M, foot_m), rng.integers(4, size=(len(owners), 1, 2)) / 4
    upper = _walls(starts, ends, split_m[owners], eaves_m[owners], shifts)
    upper[..., LAYER], upper[..., COLOUR] = plan.facade[owners, None], plan.colour[owners, None]
    low = shops[owners]
    lower = _walls(starts[low], ends[low], foot_m[owners[low]], split_m[owners[low]], shifts[low], storeys=1)
    lower[..., LAYER], lower[..., COLOUR] = Texture.SHOPS, (plan.colour[owners[low], None] + 1) / 2
    raised, pointed = np.flatnonzero(plan.foot_m > 0), plan.pointed[owners]
    under, rows = _level(plan.outlines[raised], foot_m[raised], 0.6 * plan.colour[raised], upwards=False)
    faces = [(upper, owners), (lower, owners[low]), (under, raised[rows]), *_roofs(plan, eaves_m, top_m)]
    faces += _domes(plan, starts[pointed], ends[pointed], owners[pointed], eaves_m, top_m)
    mesh, owners = (np.concatenate(each) for each in zip(*faces, strict=True))
    built.add_solids(mesh, owners, BUILDING)


def _walls(starts: Array, ends: Array, foot_m: Array, top_m: Array, shifts: Array, storeys: int | None = None) -> Mesh:
    """Each has whole bays and storeys. One that is too small for a window has none."""
    corners = np.stack(
        [np.c_[spots, up_m] for spots, up_m in ((starts, foot_m), (ends, foot_m), (ends, top_m), (starts, top_m))],
        axis=1,
    )
    ways = ends - starts
    sizes = np.c_[
        np.hypot(*ways.T) / BAY_M, (top_m - foot_m) / STOREY_M if storeys is None else np.full(len(ways), storeys)
    ]
    tiles = np.where((sizes < 0.6).any(1, keepdims=True), (0.012, 0.03), np.rint(sizes) / 4)
    inside = corners.mean(1) + np.c_[-ways[:, 1], ways[:, 0], np.zeros(len(ways))]
    return quads(corners, uv=SQUARE_UV * tiles[:, None] + shifts, inside=inside)


def _level(outlines: Shapes, up_m: Array, colours: Array, upwards: bool = True) -> Faces:
    corners, owners = triangles(outlines)
    points = np.concatenate((corners, up_m[owners, None, None].repeat(4, 1)), axis=2)
    inside = points.mean(1) - (0, 0, 1 if upwards else -1)
    return quads(points, colours[owners, None], Texture.CONCRETE, corners / 14, inside=inside), owners


def _roofs(plan: Buildings, eaves_m: Array, top_m: Array) -> list[Faces]:
    """A slope from every wall up to a level top, which fits any outline and is a hipped roof on a narrow one."""
    rows = np.flatnonzero(~plan.pointed)
    outlines, rise_m = plan.outlines[rows], (top_m - eaves_m)[rows]
    run_m = np.minimum(ROOF_RUN * rise_m, 0.95 * shapely.area(outlines) / shapely.length(outlines) * 1.5)
    tops = np.where(rise_m > 0, shapely.buffer(outlines, -run_m, join_style="mitre", mitre_limit=2), outlines)
    for _ in range(3):  # where it is too narrow for that run
        run_m[thin := shapely.area(tops) < 0.3] /= 2
        tops[thin] = shapely.buffer(outlines[thin], -run_m[thin], join_style="mitre", mitre_limit=2)
    parts, owners = polygons_in(tops)
    level, part = _level(parts, top_m[rows[owners]], 0.9 * plan.roof_colour[rows[owners]] + 0.08)
    pitched = np.flatnonzero(rise_m > 0)
    kept = shapely.multipolygons(parts, indices=owners, out=np.full(len(rows), shapely.MultiPolygon()))
    rims, rim_of = polygons_in(shapely.difference(outlines[pitched], kept[pitched]))
    corners, rim = triangles(rims)
    mine = pitched[rim_of[rim]]
    high = shapely.distance(shapely.points(corners), shapely.boundary(outlines)[mine, None]) > 0.01
    points = np.dstack((corners, np.where(high, top_m[rows[mine], None], eaves_m[rows[mine], None])))
    uv = np.dstack((corners.sum(2), 2.5 * points[..., 2])) / 11
    slopes = quads(points, plan.roof_colour[rows[mine], None], Texture.ROOF_TILES, uv)
    return [(level, rows[owners[part]]), (slopes, rows[mine])]


def _domes(plan: Buildings, starts: Array, ends: Array, owners: Owners, eaves_m: Array, top_m: Array) -> list[Faces]:
    middles = shapely.get_coordinates(shapely.centroid(plan.outlines))[owners]
    rings = [
        [
            np.c_[middles + width * (spots - middles), (eaves_m + height * (top_m - eaves_m))[owners]]
            for spots in (starts, ends)
        ]
        for width, height in DOME
    ]
    colours, inside = plan.roof_colour[owners, None], np.c_[middles, eaves_m[owners] - 1]
    return [
        (quads(np.stack((*low, *high[::-1]), axis=1), colours, Texture.CONCRETE, SQUARE_UV / 8, inside=inside), owners)
        for low, high in pairwise(rings)
    ]
