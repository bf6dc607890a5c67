"""The part of an OpenStreetMap file that lies in a box, in metres."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
import shapely

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.world.sites.extents import Extent, beside, check_file, corners_of
from testbed.world.sites.tags import KEYS, Tags, class_of, is_area, is_buried

MOST_BYTES = {"pbf": 50_000_000, "osm": 300_000_000, "osm.gz": 30_000_000, "osm.bz2": 10_000_000}
MOST_KEPT = 100_000  # ways in the box
CUT = "Cut out your site, as with `osmium extract`."
POINTS = ("natural", "tree"), ("highway", "street_lamp"), ("highway", "crossing")
EMPTY_MIDDLE_M = 150.0


class Way(NamedTuple):
    tags: Tags
    nodes: list[int]
    points: Array


@dataclass
class Extract:
    extent: Extent  # of the whole file
    points: list[tuple[Tags, Array]] = field(default_factory=list)
    ways: list[Way] = field(default_factory=list)  # one that the file's edge cuts gives the pieces that are there
    areas: list[tuple[Tags, shapely.Geometry]] = field(default_factory=list)


def middle_of(path: Path, user: str | None) -> Place:
    """Or, if that user has no road near the middle, the nearest point of one."""
    with _reading(path) as file:
        roads = [degrees for way, degrees in file.ways() if user and "highway" in way.tags and _serves(way, user)]
        middle = file.extent().middle
    lines = [line[rows] for line in _in_metres(roads, middle) for rows in _known_runs(line)]
    way_there = shapely.shortest_line(shapely.MultiLineString(lines), shapely.Point(0, 0))
    if way_there is None or way_there.length < EMPTY_MIDDLE_M:
        return middle
    return Place(*middle.to_degrees(way_there.coords[0]).round(7).tolist())


def _serves(way: Any, user: str) -> bool:
    usual = class_of(tags := dict(way.tags))
    return bool(usual and user in usual.users and not is_buried(tags))


def read_map(path: Path, place: Place, box: Array) -> Extract:
    wanted = Extent.around(place.to_degrees(corners_of(box)))
    ways, members = [], {}
    with _reading(path, wanted) as file:
        needed = {way for _, parts in file.relations for way in parts}
        for way, degrees in file.ways():
            if way.id in needed:
                members[way.id] = degrees, file.meets(wanted)
            if file.meets(wanted) and (tags := dict(way.tags)).keys() & KEYS:
                outline = way.is_closed() and is_area(tags)  # which joins nothing, and its nodes are slow to list
                ways.append(Way(tags, [] if outline else [node.ref for node in way.nodes], degrees))
            if len(ways) > MOST_KEPT:
                raise BadInputError(f"This site has over {MOST_KEPT:,} ways. Lower world.size_m or duration_s.")
        extract, bounds = Extract(file.extent()), shapely.box(*box.ravel())
    spots = place.to_metres(np.reshape([degrees for _, degrees in file.points], (-1, 2)))
    extract.points = [(tags, spot) for (tags, _), spot in zip(file.points, spots, strict=True)]
    for way, points in zip(ways, _in_metres([way.points for way in ways], place), strict=True):
        if not way.nodes:
            _add_area(extract, way.tags, [points], bounds)
        else:
            extract.ways += [Way(way.tags, way.nodes[rows], points[rows]) for rows in _known_runs(points)]
    for tags, parts in file.relations:
        found = [members[way] for way in parts if way in members]
        if found and (any(meets for _, meets in found) or _surround(found, place)):
            _add_area(extract, tags, _in_metres([degrees for degrees, _ in found], place), bounds)
    return extract


def _in_metres(lines: list[Array], place: Place) -> list[Array]:
    metres = place.to_metres(np.concatenate([np.empty((0, 2)), *lines]))
    return np.split(metres, np.cumsum(list(map(len, lines)), dtype=int))[:-1]


def _surround(members: list[tuple[Array, bool]], place: Place) -> bool:
    degrees = np.concatenate([each for each, _ in members])
    return bool(Extent.around(degrees[~np.isnan(degrees[:, 0])]).holds(np.array(place[:2])))


def _known_runs(points: Array) -> list[slice]:
    if not math.isnan(points.sum()):
        return [slice(None)]
    edges = np.flatnonzero(np.diff(~np.isnan(points[:, 0]), prepend=False, append=False)).reshape(-1, 2)
    return [slice(first, end) for first, end in edges.tolist() if end - first > 1]


def _add_area(extract: Extract, tags: Tags, lines: list[Array], bounds: shapely.Polygon) -> None:
    """A ring inside another is a hole. One that the file's edge cuts is closed straight across what is missing."""
    known = [kept for line in lines if len(kept := line[~np.isnan(line[:, 0])]) > 1]
    rings = [line for line in known if len(lines) == 1 or (line[0] == line[-1]).all()]
    if len(rings) < len(known):
        loose = shapely.MultiLineString([line for line in known if (line[0] != line[-1]).any()])
        rings += _closed([shapely.get_coordinates(each) for each in shapely.get_parts(shapely.line_merge(loose))])
    shapes = [shapely.polygons(ring) for ring in rings if len(ring) > 3 - (ring[0] != ring[-1]).any()]
    shapes = [each if each.is_valid else shapely.make_valid(each).buffer(0) for each in shapes]
    if shapes and (area := reduce(shapely.symmetric_difference, shapes)).intersects(bounds):
        extract.areas.append((tags, area if "building" in tags or bounds.contains(area) else area & bounds))


def _closed(lines: list[Array]) -> list[Array]:
    """Each open line goes on with the nearest loose end, until its own start is the nearest."""
    rings = []
    while lines:
        ring = lines.pop()
        while lines:
            gap_m, number, way = min(
                (math.dist(ring[-1], line[::way][0]), number, way)
                for number, line in enumerate(lines)
                for way in (1, -1)
            )
            if gap_m >= math.dist(ring[-1], ring[0]):
                break
            ring = np.r_[ring, lines.pop(number)[::way]]
        rings.append(ring)
    return rings


@contextmanager
def _reading(path: Path, wanted: Extent | None = None) -> Iterator["_File"]:
    check_file(path, "map", max(MOST_BYTES.values()), CUT)
    try:
        with path.open("rb") as file:
            head = file.read(32)
        magic = {b"\x1f\x8b": "osm.gz", b"BZ": "osm.bz2"}
        kind = "pbf" if b"OSMHeader" in head else magic.get(head[:2], "osm")
        check_file(path, "map", MOST_BYTES[kind], CUT)
        yield _File(path, kind, wanted)
    except BadInputError:
        raise
    except (RuntimeError, OSError, ValueError, osmium.InvalidLocationError) as error:
        raise BadInputError(f"{path} is not a whole .osm or .osm.pbf file: {error}") from error


class _File:
    """It is read twice, for nodes and relations and then for ways, since some files give the ways first."""

    def __init__(self, path: Path, kind: str, wanted: Extent | None) -> None:
        self._path, self._file = path, osmium.io.File(str(path.resolve()), kind)
        self._locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
        self._locations.ignore_errors()
        self.points: list[tuple[Tags, tuple[float, float]]] = []
        self.relations: list[tuple[Tags, list[int]]] = []
        self._bounds: list[tuple[float, ...]] = []  # of each way so far
        reader = osmium.FileProcessor(self._file, osmium.osm.NODE | osmium.osm.RELATION).with_filter(self._locations)
        self._box = reader.header.box()
        for each in reader.with_filter(osmium.filter.TagFilter(*POINTS, ("type", "multipolygon"))):
            if isinstance(each, osmium.osm.Relation) and (tags := dict(each.tags)).keys() & KEYS:
                self.relations.append((tags, list(dict.fromkeys(way.ref for way in each.members if way.type == "w"))))
            elif wanted and isinstance(each, osmium.osm.Node) and each.location.valid():
                degrees = each.lat, each.lon
                if wanted.meets(*degrees, *degrees):
                    self.points.append((dict(each.tags), degrees))

    def ways(self) -> Iterator[tuple[Any, Array]]:
        """Each with its latitudes and longitudes, which are NaN for nodes that the file lacks."""
        factory = osmium.geom.WKBFactory()
        for way in osmium.FileProcessor(self._file, osmium.osm.WAY).with_filter(self._locations):
            assert isinstance(way, osmium.osm.Way)
            try:
                text = factory.create_linestring(way.nodes, osmium.geom.ALL)
                known = degrees = np.frombuffer(bytes.fromhex(text[18:])).reshape(-1, 2)[:, ::-1]
            except (osmium.InvalidLocationError, RuntimeError):
                degrees = np.reshape([self._place(node) for node in way.nodes], (-1, 2))
                known = degrees[~np.isnan(degrees[:, 0])]
            if len(known) > 1:
                latitudes, longitudes = known.T.tolist()
                bounds = min(latitudes), min(longitudes), max(latitudes), max(longitudes)
                self._bounds.append(bounds if bounds[3] - bounds[1] < 180 else Extent.around(known))
                yield way, degrees

    def meets(self, wanted: Extent) -> bool:
        """Whether the last way's bounds do."""
        return wanted.meets(*self._bounds[-1])

    def extent(self) -> Extent:
        """Once the ways have been read."""
        if not self._bounds:
            raise BadInputError(f"{self._path} has no ways with their nodes. From Overpass, ask for `(._;>;); out;`.")
        found = Extent.around(np.reshape(self._bounds, (-1, 2)))
        if not self._box.valid() or self._box.top_right.lon - self._box.bottom_left.lon > 180:
            return found
        low, high = self._box.bottom_left, self._box.top_right
        west, east = beside(np.array((low.lon, high.lon)), found.west).tolist()
        both = Extent(
            max(low.lat, found.south), max(west, found.west), min(high.lat, found.north), min(east, found.east)
        )
        return both if both.south < both.north and both.west < both.east else found

    def _place(self, node: Any) -> tuple[float, float]:
        with suppress(osmium.InvalidLocationError):
            return self._drawn.get(node.ref, (math.nan,) * 2) if node.ref < 0 else (node.lat, node.lon)
        return math.nan, math.nan

    @cached_property
    def _drawn(self) -> dict[int, tuple[float, float]]:
        """Nodes that were drawn in an editor have negative numbers, which osmium's index does not hold."""
        nodes: Any = osmium.FileProcessor(self._file, osmium.osm.NODE)
        return {node.id: (node.lat, node.lon) for node in nodes if node.id < 0 and node.location.valid()}
