"""The ground and the roads on it, as they are drawn."""

import math
from typing import NamedTuple

import numpy as np

from testbed.core.geometry import Array
from testbed.world.hillsides import hillsides
from testbed.world.mesh import LAYER, Mesh, join, quads, skin
from testbed.world.roads import counted_off
from testbed.world.scenery import SUNK_M, VIEW_M, Layer
from testbed.world.site import Site
from testbed.world.textures import ROAD_WIDTH_M, Texture

CELL_M = 24.0
TILE_M = 15.0
FINE_TILES_M = {Texture.LITTER: 5.0, Texture.SOIL: 4.0}  # of ground that is seen from close by
CROSSING_M = 5.0
TRAILS_SEEN_M = 100.0  # from the route. The forest hides the rest


class _Strip(NamedTuple):
    line: int  # its place in Roads.lines
    start_m: float
    end_m: float
    texture: Texture
    repeat_m: float
    height_m: float


def flat(site: Site, corners: Array, texture: Texture, height_m: float | Array, uv: Array | None = None) -> Mesh:
    """Level quads, shaded by one smooth field so that neighbours match. The heights only settle which lies on top."""
    corners = corners.reshape(-1, 4, 2)
    shade = 1 + 0.07 * site.field(corners, 1)[..., None]
    points = np.concatenate((corners, np.full((len(corners), 4, 1), height_m)), axis=2)
    return quads(points, shade, texture, corners / FINE_TILES_M.get(texture, TILE_M) if uv is None else uv)


def _cells(north: Array, east: Array) -> Array:
    return skin(np.stack(np.meshgrid(north, east, indexing="ij"), axis=2)).reshape(-1, 4, 2)


def lay_ground(site: Site, texture: Texture) -> None:
    if not site.ground.flat:
        site.built.add_sheet(hillsides(site, texture, FINE_TILES_M.get(texture, TILE_M)), Layer.GROUND)
        return
    inner = np.linspace(-site.half_m, site.half_m, math.ceil(2 * site.half_m / CELL_M) + 1)
    outer = site.half_m + np.arange(1, 9) * VIEW_M / 6
    axis = np.r_[-outer[::-1], inner, outer]
    site.built.lay(flat(site, _cells(axis, axis), texture, -SUNK_M), Layer.GROUND)


def lay_patch(site: Site, outline: Array, texture: Texture) -> None:
    """A field, yard or square with four corners."""
    count = math.ceil(math.dist(outline[0], outline[2]) / CELL_M / 1.4) + 1
    share = np.arange(count)[:, None] / (count - 1)
    near, far = outline[0] + share * (outline[1] - outline[0]), outline[3] + share * (outline[2] - outline[3])
    grid = near + share[:, None] * (far - near)
    site.built.lay(flat(site, skin(grid), texture, -0.04), Layer.ROAD)


def lay_roads(site: Site) -> None:
    roads, texture = site.roads, site.roads.style.texture
    half_m, town = ROAD_WIDTH_M[texture] / 2, texture == Texture.STREET
    lines = site.lines_near_route(TRAILS_SEEN_M if texture == Texture.TRAIL else math.inf)
    strips = []
    for number, (line, length_m) in enumerate(zip(lines.tolist(), roads.lengths_m[lines].tolist(), strict=True)):
        if town:
            inset_m = half_m + CROSSING_M
            strips.append(_Strip(line, inset_m, length_m - inset_m, texture, 2 * half_m, -0.02))
            for start_m in (half_m, length_m - inset_m):
                strips.append(_Strip(line, start_m, start_m + CROSSING_M, Texture.CROSSING, CROSSING_M, -0.02))
        else:
            strips.append(_Strip(line, 0, length_m, texture, 2 * half_m, -0.02 - 0.001 * (number % 8)))
    meshes = [_paved(site, strips, 16 if town else 8 if roads.style.spacing_m > 2 else 2)]
    if roads.style.block_m:
        meshes += _junctions(site, town, half_m)
    site.built.lay(join(*meshes), Layer.ROAD)


def _paved(site: Site, strips: list[_Strip], step_m: float) -> Mesh:
    line, start_m, end_m, texture, repeat_m, height_m = np.array(strips).T
    counts = np.ceil((end_m - start_m) / step_m).astype(int)
    strip, place = counted_off(counts)
    from_start_m = (place[:, None] + (0, 0, 1, 1)) * ((end_m - start_m) / counts)[strip, None]  # of each corner
    middle, right = site.roads.stations(
        line[strip].astype(int).repeat(4), (start_m[strip, None] + from_start_m).ravel()
    )
    side = np.tile((-0.5, 0.5, 0.5, -0.5), len(strip))
    corners = middle + right * side[:, None] * ROAD_WIDTH_M[site.roads.style.texture]
    uv = np.c_[0.5 + 0.996 * side, (from_start_m / repeat_m[strip, None]).ravel()].reshape(-1, 4, 2)
    mesh = flat(site, corners, Texture.PLAIN, height_m[strip, None, None], uv)
    mesh[..., LAYER] = texture[strip, None]
    return mesh


def _junctions(site: Site, town: bool, half_m: float) -> list[Mesh]:
    centres, style = site.roads.junctions[:, None], site.roads.style
    square = np.array(((1, 1), (1, -1), (-1, -1), (-1, 1)), float)
    if town:
        kerbs = [np.array(((5.5, half_m), (half_m, half_m), (half_m, 5.5), (6.4, 6.4))) * sign for sign in square]
        paving = [flat(site, centres + kerb, Texture.PAVING, -0.005) for kerb in kerbs]
        return [*paving, flat(site, centres + square * half_m, Texture.ASPHALT, -0.02)]
    surface = {
        Texture.LANE: Texture.ASPHALT,
        Texture.PATH: Texture.PAVING,
        Texture.TRACK: Texture.EARTH,
        Texture.TRAIL: Texture.SOIL,
    }[style.texture]
    angle = np.array(((0, 1, 2, 3), (0, 3, 4, 7), (4, 5, 6, 7))) * math.tau / 8
    octagon = (
        np.stack((np.cos(angle), np.sin(angle)), axis=2)
        * style.half_width_m
        * (1.6 if surface == Texture.SOIL else 2.3)
    )
    return [flat(site, centres[:, None] + octagon, surface, -0.005)]
