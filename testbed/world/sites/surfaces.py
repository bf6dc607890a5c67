"""What lies flat on a map's ground: land, water, squares, roads, their markings and rails.

Each kind has a height of its own, which settles what lies on top. Within a kind the texture is fixed to the world, so
an overlap does not show.
"""

import math

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.world.mesh import COLOUR
from testbed.world.scenery import VIEW_M, Layer
from testbed.world.site import Site, rectangle
from testbed.world.sites.features import Features
from testbed.world.sites.shapes import Mask, Shapes, across, as_array, polygons_in, stations, strips, triangles
from testbed.world.sites.tags import SURFACES, one_way, says
from testbed.world.terrain import flat
from testbed.world.textures import Texture

TILE_M = 64.0
LANDS = {  # from the lowest
    "yard": (Texture.PAVING, -0.055),
    "crop": (Texture.CROP, -0.052),
    "park": (Texture.GRASS, -0.049),
    "wood": (Texture.LITTER, -0.046),
    "bare": (Texture.EARTH, -0.043),
    "parking": (Texture.ASPHALT, -0.04),
    "grass": (Texture.GRASS, -0.031),
    "pitch": (Texture.GRASS, -0.031),
    "scrub": (Texture.GRASS, -0.031),
    "water": (Texture.WATER, -0.028),
}
SQUARE_M, KERB_M, PATH_M, ROAD_M, PAINT_M = -0.037, -0.025, -0.022, -0.014, -0.004
ORDER = Texture.SOIL, Texture.EARTH, Texture.PAVING, Texture.SETTS, Texture.ASPHALT  # each lies 1 mm over the last
PATHS_SEEN_M, DETAILS_SEEN_M = 220.0, 110.0
MARKED_FROM_M, GAUGE_M, BALLAST_M = 6.0, 1.43, 2.0
TRAIL_M, OFF_ROAD_M = {True: 3.5, False: 1.8}, 1.5  # by whether it is driven
_OCTAGON = np.exp(1j * np.array(((0, 1, 2, 3), (0, 3, 4, 7), (4, 5, 6, 7))) * math.tau / 8)[..., None].view(float)


def _lay(
    site: Site, corners: Array, texture: Texture, height_m: float, shade: float = 1.0, seen_m: float | None = None
) -> None:
    corners = corners.reshape(-1, 4, 2)
    corners = corners[site.to_route_m(corners.mean(1)) < (seen_m or VIEW_M) + 30]
    if len(corners):
        mesh = flat(site, corners, texture, height_m)
        mesh[..., COLOUR] *= shade
        site.built.lay(mesh, Layer.ROAD, seen_m or VIEW_M + TILE_M)


def _tiled(site: Site, polygons: Shapes) -> Array:
    """In triangles that are small enough to be hazed and culled."""
    axes = (
        np.arange(low, high, TILE_M)
        for low, high in zip(site.route.min(0) - VIEW_M, site.route.max(0) + VIEW_M, strict=True)
    )
    lows = np.stack(np.meshgrid(*axes), axis=2).reshape(-1, 2)
    lows = lows[site.to_route_m(lows + TILE_M / 2) < VIEW_M]
    tiles, polygons = shapely.box(*lows.T, *(lows + TILE_M).T), shapely.simplify(polygons, 0.25)
    polygon, tile = shapely.STRtree(tiles).query(polygons, "intersects")
    return triangles(polygons_in(shapely.intersection(shapely.make_valid(polygons)[polygon], tiles[tile]))[0])[0]


def lay_land(site: Site, features: Features, base: Texture) -> None:
    for name, (texture, height_m) in LANDS.items():
        if texture != base or name in ("grass", "pitch", "scrub"):  # which may lie on a square or a yard
            _lay(site, _tiled(site, features.land(name)), texture, height_m)
    squares = features.lands.get("square", [])
    surfaces = np.array([SURFACES.get(tags.get("surface", ""), Texture.PAVING) for tags, _ in squares])
    shapes = as_array([shape for _, shape in squares])
    for rank, texture in enumerate(ORDER):
        _lay(site, _tiled(site, polygons_in(shapes[surfaces == texture])[0]), texture, SQUARE_M + rank / 1000)


def lay_streets(site: Site, features: Features, base: Texture, raised: Shapes) -> None:
    """`raised` has the outlines of the bridges that are not at the ground."""
    roads, halves_m, driven = features.roads, features.half_widths_m, features.driven
    lines, surfaces = shapely.simplify(features.lines, 0.15), np.array([road.surface for road in roads])
    shown = np.array(
        [
            not (road.tags.get("footway") == "crossing" or _is_aloft(road.tags, line, raised))
            for road, line in zip(roads, lines, strict=True)
        ],
        bool,
    )
    if base == Texture.PAVING:  # a pavement would only be drawn over the same
        sidewalks = np.array([road.tags.get("footway") == "sidewalk" for road in roads], bool)
        shown &= ~(sidewalks & (surfaces == base))
    for rank, texture in enumerate(ORDER):
        mine = shown & (surfaces == texture) & ~driven
        _lay(
            site,
            strips(lines[mine], -halves_m[mine], halves_m[mine])[0],
            texture,
            PATH_M + rank / 1000,
            1.08,
            PATHS_SEEN_M,
        )
        mine = shown & (surfaces == texture) & driven
        corners = np.r_[
            strips(lines[mine], -halves_m[mine], halves_m[mine], 24)[0], _joints(lines[mine], halves_m[mine])
        ]
        _lay(site, corners, texture, ROAD_M + rank / 1000)
    paved = shown & driven & np.isin(surfaces, (Texture.ASPHALT, Texture.SETTS))
    for side in (-1, 1):
        kerbs = strips(lines[paved], side * halves_m[paved], side * (halves_m[paved] + 0.3), 24)[0]
        _lay(site, kerbs, Texture.CONCRETE, KERB_M, 0.82, DETAILS_SEEN_M)
    both_ways = np.array([not one_way(road.tags) for road in roads], bool)
    marked = shown & driven & (surfaces == Texture.ASPHALT) & (2 * halves_m >= np.where(both_ways, MARKED_FROM_M, 7))
    spots, right, _ = stations(lines[marked], 8, 7)
    dashes = rectangle(
        spots, np.arctan2(-right[:, 0], right[:, 1]), np.full(len(spots), 1.5), np.full(len(spots), 0.07)
    )
    _lay(site, np.r_[dashes, _zebras(features, paved)], Texture.PLAIN, PAINT_M, 0.78, DETAILS_SEEN_M)
    _lay_rails(site, features, raised)


def _is_aloft(tags: dict[str, str], line: shapely.LineString, raised: Shapes) -> bool:
    return says(tags, "bridge") and bool(shapely.intersects(raised, line.interpolate(0.5, normalized=True)).any())


def _joints(lines: Shapes, halves_m: Array) -> Array:
    """A round patch where ends meet, to fill the outside of the corner."""
    ends = shapely.get_coordinates(np.r_[shapely.get_point(lines, 0), shapely.get_point(lines, -1)])
    spots, first, counts = np.unique(ends, axis=0, return_index=True, return_counts=True)
    radii_m = np.tile(halves_m, 2)[first[counts > 1], None, None, None]
    return np.asarray(spots[counts > 1, None, None] + radii_m * _OCTAGON).reshape(-1, 4, 2)


def _zebras(features: Features, paved: Mask) -> Array:
    marked = [
        spot for tags, spot in features.points.get("crossing", []) if tags.get("crossing") not in ("unmarked", "no")
    ]
    points, lines = shapely.points(np.reshape(marked, (-1, 2))), features.lines[paved]
    point, road = shapely.STRtree(lines).query_nearest(points, 0.5, all_matches=False)
    spots, right = across(lines[road], shapely.line_locate_point(lines[road], points[point]))
    aside_m = np.arange(-12, 13.0)
    crossing, stripe = np.nonzero(np.abs(aside_m) < features.half_widths_m[paved][road, None] - 0.4)
    yaw, sizes = np.arctan2(-right[crossing, 0], right[crossing, 1]), np.ones(len(stripe))
    return rectangle(spots[crossing] + aside_m[stripe, None] * right[crossing], yaw, 1.5 * sizes, 0.25 * sizes)


def _lay_rails(site: Site, features: Features, raised: Shapes) -> None:
    rails = [(way.tags, shapely.linestrings(way.points).simplify(0.1)) for way in features.rails]
    rails = [(tags, line) for tags, line in rails if not _is_aloft(tags, line, raised)]
    lines, trains = (as_array([line for tags, line in rails if tags["railway"] != but]) for but in ("", "tram"))
    _lay(site, strips(trains, -BALLAST_M, BALLAST_M, 32)[0], Texture.EARTH, KERB_M - 0.001, 0.7)
    for aside_m in (-GAUGE_M / 2, GAUGE_M / 2):
        _lay(
            site,
            strips(lines, aside_m - 0.06, aside_m + 0.06, 24)[0],
            Texture.PLAIN,
            PAINT_M + 0.002,
            0.2,
            DETAILS_SEEN_M,
        )


def lay_trail(site: Site, features: Features, track: Array, driven: bool) -> float:
    """Under the parts of a track that are off the map's roads and squares. Returns their share."""
    paved = shapely.STRtree(features.land("square", "parking", "yard")).query(shapely.points(track), "intersects")[0]
    off = features.off_road_m(track) > OFF_ROAD_M
    off[paved] = False
    edges = np.flatnonzero(np.diff(np.convolve(off, np.ones(7))[3:-3] > 0, prepend=False, append=False)).reshape(-1, 2)
    lines = as_array([shapely.linestrings(track[first:end]).simplify(0.1) for first, end in edges if end - first > 12])
    half_m = TRAIL_M[driven] / 2
    _lay(site, strips(lines, -half_m, half_m)[0], Texture.EARTH if driven else Texture.SOIL, PATH_M - 0.001)
    return float(off.mean())
