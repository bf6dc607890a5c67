"""A whole world from a scenario's seed."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.core.seeds import stream
from testbed.scenario.schema import Scenario
from testbed.scenario.world import UNCLEARED
from testbed.world.actors import Cast, make_cast
from testbed.world.clearing import make_room
from testbed.world.covers import place_covers
from testbed.world.ground import FLAT, Ground
from testbed.world.landscapes import LANDSCAPES
from testbed.world.mapping import outlines
from testbed.world.roads import Roads, make_roads
from testbed.world.routes import PATH_STEP_M, SAMPLE_S, TRAVELLED
from testbed.world.scenery import Scenery
from testbed.world.settling import on_ground
from testbed.world.site import Site
from testbed.world.terrain import lay_roads

WORLD_VERSION = 2  # raised whenever a seed stops giving the world that it gave, since results then do not compare
DARK_CYCLE_M = 260.0  # lit and unlit stretches alternate over about this distance


@dataclass(frozen=True)
class World:
    roads: Roads
    cast: Cast
    scenery: Scenery
    sun_azimuth: float
    home: Array  # north and east of the take-off point, `follow.distance_m` behind the target
    own_level: bool = False  # see in_own_level
    place: Place | None = None  # of a site
    notes: list[str] = field(default_factory=list)  # on what was changed or made up there
    mapped: dict[str, list[Array]] = field(default_factory=dict)  # the lines of its map, in place of `roads`

    @property
    def ground(self) -> Ground:
        return self.scenery.ground

    def outlines(self, also: Array | None = None) -> dict[str, list[list[list[float]]]]:
        """For the report's map, around the target's journey and `also`."""
        lines = [self.roads.lines[edge] for edge in self.roads.edges if not self.own_level]
        return outlines(
            self.mapped or {"roads": [np.r_[line[:-1:3], line[-1:]] for line in lines]},
            self.scenery,
            np.vstack((self.cast.journeys[:, 0, :2], self.home if also is None else also)),
        )


def in_own_level(scenario: Scenario) -> bool:
    """Whether the scenery is that of the user's AirSim level, of which the testbed knows nothing but the ground."""
    level = scenario.renderer.airsim.level
    return scenario.renderer.backend == "airsim" and (
        level == "own" or (level == "auto" and bool(scenario.target.route))
    )


class Chase(NamedTuple):
    """The journeys, as they are planned on the flat."""

    cast: Cast
    route: Array  # a point every metre of what the target covers, and 30 m to spare
    driven_m: float
    home: Array

    @classmethod
    def on(cls, scenario: Scenario, roads: Roads) -> "Chase":
        cast = make_cast(scenario, roads)
        driven_m = cast.journeys[math.ceil(scenario.duration_s / SAMPLE_S), 0, TRAVELLED]
        route, yaw = cast.route.points[: int(driven_m / PATH_STEP_M) + 120 : 4], cast.route.yaw[0]
        home = route[0] - scenario.first_place()[0] * np.array((math.cos(yaw), math.sin(yaw)))
        return cls(cast, route, driven_m, home)

    @property
    def visited(self) -> Array:
        return np.r_[np.linspace(self.home, self.route[0], 30), self.route]

    def unlit(self, share: float) -> Array:
        """The end of each cycle is dark, so that the chase starts under a lamp unless there are none."""
        cycles = max(1, round(self.driven_m / DARK_CYCLE_M))
        return self.route[np.arange(len(self.route)) * cycles / max(self.driven_m, 1) % 1 >= 1 - share]

    def world(self, scenario: Scenario, site: Site, wooded: bool) -> World:
        sun_azimuth = stream(scenario.seed, "sun").uniform(0, math.tau)
        cast, scenery = on_ground(self.cast, site.ground), replace(site.built.finish(), wooded=wooded)
        return World(site.roads, cast, scenery, sun_azimuth, self.home, in_own_level(scenario))


def build_world(scenario: Scenario, ground: Ground = FLAT) -> World:
    """`ground` is that of the user's own level, once it has been measured."""
    if scenario.target.route_has_heights and in_own_level(scenario):
        raise BadInputError(
            "In your own AirSim level the target follows its ground. Leave out target.route's heights, "
            "or for a track set target.track.heights to false."
        )
    if scenario.world.site:
        from testbed.world.sites.assembly import site_world  # SciPy is slow to import

        return site_world(scenario, ground)
    return seeded_world(scenario, ground)


def seeded_world(scenario: Scenario, ground: Ground, roads: Roads | None = None, chase: Chase | None = None) -> World:
    """The roads, the chase and their ground are made here, unless all are given."""
    settings = scenario.world
    if not (roads and chase):
        roads = make_roads(settings.kind, settings.size_m, stream(scenario.seed, "roads"))
        chase = Chase.on(scenario, roads)
        if (settings.relief_m or scenario.target.route_has_heights) and not in_own_level(scenario):
            from testbed.world.hills import hilly_ground  # SciPy is slow to import

            ground = hilly_ground(scenario, roads, chase.route, chase.home)
    own_route = chase.route if scenario.target.route and not scenario.target.altitude_m else None
    site = Site(settings, roads, chase.visited, stream(scenario.seed, "scenery"), ground, own_route)
    lay_roads(site)
    uncleared = settings.kind in UNCLEARED or not settings.corridor_width_m
    if uncleared or scenario.events or scenario.target.behaviour == "dodge":
        make_room(site, chase.cast, scenario, chase.home)
    place_covers(site, chase.cast, scenario, in_own_level(scenario))
    site.built.bare = not settings.obstacles
    if not in_own_level(scenario):  # there, nothing may stand in the physics that AirSim does not draw
        LANDSCAPES[settings.kind](site, chase.unlit(settings.unlit_share))
    return chase.world(scenario, site, wooded=settings.kind == "forest")
