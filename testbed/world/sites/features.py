"""A map's roads, rails, water and land, sorted out of its tags."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.world.sites import tags as osm
from testbed.world.sites.osm import Extract, Way
from testbed.world.sites.shapes import Mask, Shapes, as_array, polygons_in
from testbed.world.textures import Texture

RAILS = ("rail", "tram", "light_rail", "narrow_gauge", "subway")
SEA_BEYOND_M = 400.0  # the sea goes on this far past the map's edge


class Road(NamedTuple):
    tags: osm.Tags
    nodes: list[int]
    points: Array
    width_m: float
    surface: Texture
    users: dict[str, float]  # as in `tags.Class`

    @property
    def driven(self) -> bool:
        return "motor" in self.users or self.tags.get("highway") == "busway"

    @property
    def bridge(self) -> bool:
        return osm.says(self.tags, "bridge")


@dataclass(frozen=True)
class Features:
    roads: list[Road]  # and paths, at the surface
    tunnels: list[Road]
    rails: list[Way]
    lands: dict[str, list[tuple[osm.Tags, shapely.Geometry]]]  # by the names of `tags.land_of`
    buildings: list[tuple[osm.Tags, shapely.Geometry]]  # and their parts
    points: dict[str, list[tuple[osm.Tags, Array]]]  # tree, street_lamp and crossing
    tree_rows: list[Array]
    wires: Shapes  # which are not built
    covered: shapely.Polygon  # by the file

    def land(self, *names: str) -> Shapes:
        return polygons_in([shape for name in names for _, shape in self.lands.get(name, [])])[0]

    def spots(self, name: str) -> Array:
        return np.reshape([spot for _, spot in self.points.get(name, [])], (-1, 2))

    @cached_property
    def lines(self) -> Shapes:
        """Of the roads."""
        return as_array([shapely.linestrings(road.points) for road in self.roads])

    @cached_property
    def half_widths_m(self) -> Array:
        return np.array([road.width_m / 2 for road in self.roads])

    @cached_property
    def driven(self) -> Mask:
        return np.array([road.driven for road in self.roads], bool)

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.lines)

    def off_road_m(self, spots: Array, driven_only: bool = False) -> Array:
        """From the edge of the nearest road, up to 5 m."""
        points, found = shapely.points(spots), np.full(len(spots), 5.0)
        spot, road = self.index.query(points, "dwithin", 5 + self.half_widths_m.max(initial=0))
        spot, road = (spot[self.driven[road]], road[self.driven[road]]) if driven_only else (spot, road)
        np.minimum.at(found, spot, shapely.distance(points[spot], self.lines[road]) - self.half_widths_m[road])
        return found


def sorted_out(extract: Extract, covered: shapely.Polygon, read: shapely.Polygon) -> Features:
    """`read` is the box that the extract was read for."""
    roads, tunnels, rails, rows, coasts = list[Road](), list[Road](), [], list[Array](), list[Array]()
    lands, points = defaultdict(list), defaultdict(list)
    for tags, nodes, line in extract.ways:
        moved = np.r_[True, np.abs(np.diff(line, axis=0)).max(1) > 0.02]
        buried = osm.is_buried(tags)
        if moved.sum() < 2 or (buried and not osm.is_tunnel(tags)):
            continue
        nodes, line = np.array(nodes)[moved].tolist(), line[moved]
        if usual := osm.class_of(tags):
            surface = osm.SURFACES.get(tags.get("surface", ""), usual.surface)
            road = Road(tags, nodes, line, osm.width_m(tags, usual), surface, usual.users)
            (tunnels if buried else roads).append(road)
        if buried:
            continue
        if tags.get("railway") in RAILS:
            rails.append(Way(tags, nodes, line))
        elif usual_m := osm.STREAMS_M.get(tags.get("waterway", "")):
            half_m = min(osm.length_m(tags.get("width")) or usual_m, 200) / 2
            lands["water"].append((tags, shapely.linestrings(line).buffer(half_m, 2)))
        elif tags.get("natural") in ("tree_row", "coastline"):
            (rows if tags["natural"] == "tree_row" else coasts).append(line)
    buildings = []
    for tags, shape in extract.areas:
        if osm.is_buried(tags):
            continue
        if tags.get("man_made") in osm.TOWERS:
            buildings.append((tags | {"building": tags["man_made"]}, shape))
        elif osm.says(tags, "building") or osm.says(tags, "building:part"):
            buildings.append((tags, shape))
        elif land := osm.land_of(tags):
            lands[land].append((tags, shape))
    lands["water"] += [({}, shape) for shape in _seas(coasts, covered.buffer(SEA_BEYOND_M, join_style="mitre") & read)]
    for tags, spot in extract.points:
        points["tree" if tags.get("natural") == "tree" else tags.get("highway", "")].append((tags, spot))
    wires = as_array([shapely.linestrings(way.points) for way in extract.ways if osm.is_wire(way.tags)])
    return Features(roads, tunnels, rails, dict(lands), buildings, dict(points), rows, wires, covered)


def _seas(coasts: list[Array], frame: shapely.Polygon) -> list[shapely.Polygon]:
    """A coastline has the sea on its right. One that ends inside the frame is carried straight to its nearest side."""
    if not coasts or not frame.area:
        return []
    lines = list(shapely.get_parts(shapely.line_merge(shapely.MultiLineString(coasts), directed=True)))
    ends = [end for line in lines for end in shapely.get_parts(line.boundary) if frame.contains(end)]
    rim = frame.buffer(1, join_style="mitre").exterior
    faces = shapely.get_parts(
        shapely.polygonize([shapely.union_all([frame.exterior, *lines, *shapely.shortest_line(ends, rim)])])
    )
    starts, steps = (np.concatenate(each) for each in zip(*((c[:-1], np.diff(c, axis=0)) for c in coasts), strict=True))
    right = 0.2 * steps[:, ::-1] * (-1, 1) / np.hypot(*steps.T)[:, None]
    wet, dry = (starts + steps / 2 + way * right for way in (1, -1))
    return [face for face in faces if shapely.contains_xy(face, wet).sum() > shapely.contains_xy(face, dry).sum()]
