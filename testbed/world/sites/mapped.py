"""A world from a map: first what the journeys must keep clear of, and then all that stands around them."""

from pathlib import Path

import numpy as np
import shapely

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.core.seeds import stream
from testbed.scenario.schema import Scenario
from testbed.world.actors import Cast
from testbed.world.clearing import ELBOW_ROOM_M, START_ROOM_M
from testbed.world.grading import Heights, Way
from testbed.world.hills import ROAD_GRADE
from testbed.world.routes import distances
from testbed.world.scenery import VIEW_M
from testbed.world.sites import bridges, surfaces
from testbed.world.sites.buildings import plan_buildings
from testbed.world.sites.extents import SPREAD, Extent, corners_of
from testbed.world.sites.features import sorted_out
from testbed.world.sites.greenery import plant_map
from testbed.world.sites.kerbside import light_streets, park_along
from testbed.world.sites.network import Network
from testbed.world.sites.osm import read_map
from testbed.world.sites.plot import Plot
from testbed.world.sites.shapes import Shapes, as_array, polygons_in
from testbed.world.sites.store import stamp, stored
from testbed.world.sites.streets import street_network, user_of
from testbed.world.sites.tunnels import plan_tunnels
from testbed.world.sites.walls import raise_buildings
from testbed.world.terrain import lay_ground
from testbed.world.textures import Texture

PASSAGE_M = 4.5  # the headroom where the target goes through a building
BUILT_UP = 0.2  # of the ground near the route is under buildings, where the rest is paved
GRADED_M = 25.0  # roads this near to the route may get a bed
WIRES_M = 30.0
BASES = {"forest": Texture.LITTER, "field": Texture.EARTH}


class MappedSite:
    def __init__(self, scenario: Scenario, path: Path, place: Place, box: Array, track: Array | None) -> None:
        """The chase stays inside the box."""
        self._scenario, self._path, self._place, self._box, self._track = scenario, path, place, box, track
        seen = box + VIEW_M * SPREAD
        extract = stored("maps", 16, (stamp(path), place, seen.tolist()), lambda: read_map(path, place, seen))
        self._extent = extract.extent
        self._courtyards: list[shapely.LinearRing] = []
        wanted = place.to_degrees(corners_of(box) if track is None else track)
        self._share = float(extract.extent.holds(wanted).mean())
        edges = place.to_metres(corners_of(extract.extent.nearest(Extent.around(place.to_degrees(corners_of(seen))))))
        covered = shapely.convex_hull(shapely.multipoints(edges)).buffer(1, join_style="mitre")
        self.features = sorted_out(extract, covered, shapely.box(*seen.ravel()))
        reach = shapely.box(*box.ravel()) if track is None else shapely.linestrings(track)
        if not self.features.covered.dwithin(reach, 30):
            what = "the square of world.size_m around the origin" if track is None else "the target's route"
            raise BadInputError(
                f"The map and {what} do not overlap. {path} lies {self._extent}, and {what} {Extent.around(wanted)}."
            )
        self._buildings = plan_buildings(self.features.buildings, stream(scenario.seed, "buildings"))
        self._decks = bridges.plan_bridges(self.features, track)
        if track is not None and not scenario.target.altitude_m:
            self._decks += plan_tunnels(self.features, track, user_of(scenario) == "motor")

    def network(self) -> Network | None:
        """None if the target has a route of its own, and the map has no road for traffic."""
        low = self._buildings.outlines[self._buildings.foot_m < PASSAGE_M - 1]
        raised = {deck.line[deck.spans.argmax()].tobytes() for deck in self._decks if deck.lift_m.any()}
        roads = [road for road in self.features.roads if not (road.bridge and road.points[0].tobytes() in raised)]
        box = self._box if self._track is None else self._box + 0.7 * VIEW_M * SPREAD
        network = street_network(roads, self._scenario, box, np.r_[low, bridges.in_the_way(self._decks)])
        if self._track is None and not (network and network.lengths_m.sum() > 2 * 30):
            raise BadInputError(
                f"{self._path} has no road for a {self._scenario.target.kind} in the square of world.size_m around "
                f"{self._place}. The map lies {self._extent}. Change world.site.origin_deg or target.kind, or give "
                "target.route."
            )
        return network

    def beds(self, route: Array, natural: Heights) -> list[Way]:
        """Of the roads near the route, but not those over its tunnels."""
        near = shapely.linestrings(route).simplify(2).buffer(GRADED_M, 2)
        for deck in (each for each in self._decks if each.sunk):
            near -= shapely.linestrings(deck.line).buffer(2 * GRADED_M, 2, cap_style="flat")
        rows = np.flatnonzero(shapely.intersects(near, self.features.lines) & self.features.driven)
        lines, owners = shapely.get_parts(shapely.intersection(self.features.lines[rows], near), return_index=True)
        kept = shapely.length(lines) > 4
        lines, halves_m = shapely.segmentize(lines[kept], 4), self.features.half_widths_m[rows[owners[kept]]]
        spots, owners = shapely.get_coordinates(lines, return_index=True)
        points = np.split(np.c_[spots, self.carried(natural, spots)], np.flatnonzero(np.diff(owners)) + 1)
        return [Way(line, half_m + 0.5, ROAD_GRADE) for line, half_m in zip(points, halves_m.tolist(), strict=False)]

    def carried(self, natural: Heights, spots: Array) -> Array:
        return bridges.carried(self._decks, natural, spots)

    def furnish(self, site: Plot, cast: Cast, dark: Array) -> list[str]:
        """Returns notes on what was changed or made up."""
        features, scenario, notes = self.features, self._scenario, []
        middles = shapely.get_coordinates(shapely.centroid(self._buildings.outlines))
        plan = self._buildings[site.to_route_m(middles) < VIEW_M]
        near = shapely.linestrings(site.route).simplify(2).buffer(100, 2) & features.covered
        built_up = shapely.area(plan.outlines[shapely.intersects(near, plan.outlines)]).sum() > BUILT_UP * near.area
        base = Texture.PAVING if built_up else BASES.get(site.settings.kind, Texture.GRASS)
        lay_ground(site, base)
        surfaces.lay_land(site, features, base)
        surfaces.lay_streets(site, features, base, self._raised())
        if self._track is not None and not scenario.target.altitude_m:
            share = surfaces.lay_trail(site, features, site.route, user_of(scenario) == "motor")
            notes += [f"{share:.0%} of the route is off the map's roads."] * (share > 0.05)
        notes += [f"{1 - self._share:.0%} of the route is beyond the map."] * (
            self._track is not None and self._share < 0.99
        )
        if roofed_m := sum(distances(deck.line)[-1] for deck in self._decks if deck.sunk):
            notes.append(f"The route goes through {roofed_m:.0f} m of tunnel, which is built as a roofed cutting.")
        if shapely.dwithin(features.wires, shapely.linestrings(site.route), WIRES_M).any():
            notes.append(f"The map has overhead wires within {WIRES_M:.0f} m of the route, and they are not built.")
        if count := int(plan.guessed.sum()):
            notes.append(f"The map gives no height for {count:,} of {len(plan.guessed):,} buildings, so the seed does.")
        if site.settings.corridor_width_m:
            inside = shapely.dwithin(shapely.linestrings(site.route), plan.outlines, site.settings.corridor_width_m)
            if count := int((inside & (plan.top_m > site.settings.corridor_height_m)).sum()):
                notes.append(f"world.corridor_width_m is not 0, which lowers {count:,} of the map's buildings.")
            plan = plan.lowered(np.where(inside, site.settings.corridor_height_m, np.inf))
        passage, start = _room(cast, site.route)
        plan, passed = plan.opened(passage, max(PASSAGE_M, 1.25 * scenario.target.altitude_m + 2))
        plan, opened = plan.opened(start, np.inf)
        notes += [f"The route goes through buildings, so a passage is cut in {passed}."] * bool(passed)
        notes += ["A building is cut away where the drone takes off."] * bool(opened)
        raise_buildings(site.built, plan, site.rng)
        bridges.raise_bridges(site.built, self._decks, features, passage | start)
        outlines = shapely.orient_polygons(plan.outlines)
        site.built.outlines.extend(shapely.get_coordinates(each.exterior)[:-1] for each in outlines)
        plant_map(site, features, plan.outlines, built_up)
        park_along(site, features, plan.outlines, light_streets(site, features, plan.outlines, dark))
        self._courtyards = [ring for each in outlines for ring in each.interiors] * site.settings.obstacles
        return notes

    def _raised(self) -> Shapes:
        return as_array(
            [
                shapely.linestrings(deck.line).buffer(deck.half_width_m, 1, cap_style="flat")
                for deck in self._decks
                if deck.lift_m.any()
            ]
        )

    def outlines(self, route: Array) -> dict[str, list[Array]]:
        """For the report's map, once it is furnished."""
        frame = shapely.box(*(route.min(0) - VIEW_M), *(route.max(0) + VIEW_M))
        features, found = (
            self.features,
            {
                "courtyards": as_array(self._courtyards),
                "covers": shapely.get_exterior_ring(polygons_in(self._raised())[0]),
            },
        )
        for name, mine in (("roads", features.driven), ("paths", ~features.driven)):
            found[name] = shapely.get_parts(
                shapely.simplify(shapely.clip_by_rect(features.lines[mine], *frame.bounds), 0.2)
            )
        for name, lands in (("water", ("water",)), ("greens", ("wood", "park", "grass", "pitch", "scrub"))):
            shapes = shapely.simplify(shapely.intersection(features.land(*lands), frame), 0.3)
            found[name] = shapely.get_rings(shapely.orient_polygons(polygons_in(shapes)[0]))
        return {name: list(map(shapely.get_coordinates, lines)) for name, lines in found.items()}


def _room(cast: Cast, visited: Array) -> tuple[shapely.Geometry, shapely.Geometry]:
    """What the target sweeps, and what the drone needs to take off and see it."""
    length_m, width_m, _ = cast.models[0].size_m.tolist()
    journey = cast.journeys[:, 0]
    ahead = np.c_[np.cos(journey[:, 3]), np.sin(journey[:, 3])] * length_m / 2
    lines = [shapely.linestrings(journey[:, :2] + way * ahead).simplify(0.05) for way in (-1, 0, 1)]
    passage = shapely.union_all(shapely.buffer(lines, width_m / 2 + 2 * ELBOW_ROOM_M, quad_segs=2))
    return passage.simplify(0.1), shapely.linestrings([visited[0], journey[0, :2]]).buffer(START_ROOM_M + 0.4, 3)
