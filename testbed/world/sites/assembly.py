"""A whole world from a site's track, map and elevation model, each of which may be missing."""

from dataclasses import replace
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.extras import needing
from testbed.core.geometry import Array
from testbed.core.seeds import stream
from testbed.scenario.fields import LONGEST_TRACK_M
from testbed.scenario.schema import Scenario
from testbed.scenario.world import SiteSettings
from testbed.world import hills
from testbed.world.actors import make_cast
from testbed.world.build import Chase, World, in_own_level, seeded_world
from testbed.world.clearing import make_room
from testbed.world.covers import place_covers
from testbed.world.grading import Heights, Way
from testbed.world.ground import FLAT, Ground
from testbed.world.landscapes import LANDSCAPES
from testbed.world.roads import STYLES, Roads, make_roads
from testbed.world.routes import PATH_STEP_M, TRAVELLED, Path, distances, rightward
from testbed.world.scenery import VIEW_M
from testbed.world.sites.extents import SPREAD
from testbed.world.sites.plot import Plot
from testbed.world.sites.store import stamp, stored
from testbed.world.sites.trackside import lay_road, road_under
from testbed.world.sites.woods import plant_far_woods
from testbed.world.surveying import surveyed, through

if TYPE_CHECKING:
    from testbed.world.sites.elevation import Elevation
    from testbed.world.sites.mapped import MappedSite

STEEPEST = 0.5  # of a route on real ground
TILTED, ASTRAY_M = 0.08, 0.3  # a map's road gets a bed where it would lean this much, or is this far off the ground
NOT_SHAPING: dict[str, Any] = {"world": {"light", "weather", "wind"}} | dict.fromkeys(
    ("name", "description", "tracker", "controller", "autopilot", "telemetry", "faults", "checks"), True
)


def site_world(scenario: Scenario, ground: Ground) -> World:
    site = scenario.world.site
    assert site
    if in_own_level(scenario):
        if site.files:
            raise BadInputError("Your own AirSim level brings its scenery and ground. Leave out world.site's files.")
        return replace(seeded_world(scenario, ground), place=site.origin_deg and Place(*site.origin_deg))
    if not site.files or scenario.target.model:  # a model may name further files, which the key would not hold
        return _assembled(scenario, site)
    key = scenario.model_dump_json(exclude=NOT_SHAPING), list(map(stamp, site.files.values()))
    with needing("site", "A map or an elevation model"):
        return stored("worlds", 4, key, lambda: _assembled(scenario, site))


def _assembled(scenario: Scenario, settings: SiteSettings) -> World:
    world, target = scenario.world, scenario.target
    with needing("site", "A map or an elevation model"):
        place, path = _origin(scenario, settings), _target_path(scenario) if target.route else None
        track = None if path is None else np.r_[path.points[::4], path.points[-1:]]
        box = world.size_m / 2 * SPREAD.repeat(2, 1) if track is None else np.array((track.min(0), track.max(0)))
        mapped, elevation = _mapped(scenario, settings, place, box, track), _elevation(settings, place, box)
    roads: Roads | None = mapped.network() if mapped else None
    if path and not roads:  # on a map, only for the traffic
        trail = "forest" if target.kind in ("person", "cyclist") else "field"
        roads = road_under(path, STYLES[trail if mapped else world.kind])
    roads = roads or make_roads(world.kind, world.size_m, stream(scenario.seed, "roads"))
    chase = Chase.on(scenario, roads)
    notes = elevation.notes_on(chase.route) if elevation else []
    if elevation and target.route_has_heights:
        notes.append("The elevation model's heights take the place of the route's.")
        if not settings.elevation_unit:
            elevation.check_unit(np.array(target.route, float))
    ground, altitude_m = _ground(scenario, roads, chase, mapped, elevation)
    place = place and place._replace(altitude_m=round(altitude_m, 2))
    if not (mapped or path):
        return replace(seeded_world(scenario, ground, roads, chase), place=place, notes=notes)
    site = Plot(world, roads, chase.visited, stream(scenario.seed, "scenery"), ground)
    if not mapped:
        lay_road(site)
    make_room(site, chase.cast, scenario, chase.home)
    place_covers(site, chase.cast, scenario, False)
    site.built.bare, dark = not world.obstacles, chase.unlit(world.unlit_share)
    if mapped:
        notes += mapped.furnish(site, chase.cast, dark)
    else:
        LANDSCAPES[world.kind](site, dark)
        plant_far_woods(site)
    built = chase.world(scenario, site, wooded=world.kind == "forest" and not mapped)
    return replace(built, place=place, notes=notes, mapped=mapped.outlines(chase.visited) if mapped else {})


def _origin(scenario: Scenario, settings: SiteSettings) -> Place | None:
    if settings.origin_deg:
        return Place(*settings.origin_deg)
    if path := settings.map:
        from testbed.world.sites import osm, streets

        user = None if scenario.target.route else streets.user_of(scenario)
        return stored("middles", 16, (stamp(path), user), lambda: osm.middle_of(FilePath(path), user))
    if settings.elevation:
        from testbed.world.sites import elevation

        return elevation.middle_of(FilePath(settings.elevation))
    return None


def _mapped(
    scenario: Scenario, settings: SiteSettings, place: Place | None, box: Array, track: Array | None
) -> "MappedSite | None":
    if not (settings.map and place):
        return None
    from testbed.world.sites.mapped import MappedSite

    return MappedSite(scenario, FilePath(settings.map), place, box, track)


def _elevation(settings: SiteSettings, place: Place | None, box: Array) -> "Elevation | None":
    if not (settings.elevation and place):
        return None
    from testbed.world.sites.elevation import Elevation

    return Elevation(FilePath(settings.elevation), settings.elevation_unit, place, box + VIEW_M * SPREAD)


def _target_path(scenario: Scenario) -> Path:
    """As much of its route as it can cover, before any swerve or turn."""
    target, kind = scenario.target, scenario.world.kind
    alone = {
        "target": target.model_copy(update={"lookalikes": 0, "behaviour": "cruise"}),
        "world": scenario.world.model_copy(update={"traffic": 0}),
        "events": [],
    }
    cast = make_cast(scenario.model_copy(update=alone), Roads(STYLES[kind], np.empty((0, 2)), {}))
    fastest_mps = max([target.speed_mps[1], *(e.sprint_mps(target) for e in scenario.events if e.target == "sprint")])
    most_m = cast.journeys[-1, 0, TRAVELLED] if target.times_s else fastest_mps * scenario.duration_s
    rows = int((most_m + 50) / PATH_STEP_M)
    if (length_m := len(cast.route.points[:rows]) * PATH_STEP_M) > LONGEST_TRACK_M + 100:
        raise BadInputError(
            f"This chase may cover {length_m / 1000:.1f} km of its route, and on a site the limit is "
            f"{LONGEST_TRACK_M // 1000} km. Lower duration_s."
        )
    return Path(cast.route.points[:rows], cast.route.yaw[:rows])


def _ground(
    scenario: Scenario, roads: Roads, chase: Chase, mapped: "MappedSite | None", elevation: "Elevation | None"
) -> tuple[Ground, float]:
    """With the height of home above sea level, which is 0 if nothing says."""
    target, route = scenario.target, chase.route
    if not (elevation or scenario.world.relief_m or target.route_has_heights):
        return FLAT, target.route[0][-1] if target.route and len(target.route[0]) > 2 else 0.0
    if not (elevation or mapped or target.route):
        return hills.hilly_ground(scenario, roads, route, chase.home), 0.0
    half_m = hills.reach_m(roads, route, chase.home)
    natural, datum_m = elevation or hills.rolling(scenario, half_m), 0.0
    is_surveyed = target.route_has_heights and not elevation
    if target.route and is_surveyed:
        route, datum_m = surveyed(route, np.array(target.route, float)), target.route[0][-1]
        natural = through(route, natural)
    elif mapped:
        route = np.c_[route, mapped.carried(natural, route)]
    ways = mapped.beds(chase.route, natural) if mapped else hills.road_ways(roads)
    if target.route or mapped:
        ways = [replace(way, steepest=STEEPEST) for way in ways]
        ways.append(Way(route, 1.5 if target.kind in ("person", "cyclist") else 2.5, STEEPEST, surveyed=is_surveyed))
    if mapped and not is_surveyed:
        ways = [part for way in ways for part in _awkward(way, natural)]
    ground, up_m = hills.graded_from_home(natural, ways, half_m, route, chase.home, chase.route[0], sparing=True)
    return ground, (datum_m + up_m) * bool(elevation or is_surveyed)


def _awkward(way: Way, natural: Heights) -> list[Way]:
    """The stretches that need a bed. The rest lies on the ground as it is, which takes far fewer triangles."""
    spots = np.ascontiguousarray(way.line[:, :2])
    aside = way.half_width_m * np.nan_to_num(rightward(spots))
    left_m, middle_m, right_m = natural(np.r_[spots - aside, spots, spots + aside]).reshape(3, -1)
    needs = (np.abs(left_m - right_m) > 2 * TILTED * way.half_width_m) | (np.abs(way.line[:, 2] - middle_m) > ASTRAY_M)
    needs = ndimage.maximum_filter1d(needs, 1 + 2 * round(12 * len(spots) / max(distances(spots)[-1], 1)))
    runs = ndimage.find_objects(ndimage.label(needs)[0])
    return [replace(way, line=way.line[rows]) for (rows,) in runs if rows.stop - rows.start > 2]
