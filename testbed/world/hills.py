"""Seeded hills, and the ground that a scenario's roads and route make of them."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from testbed.core.geometry import Array
from testbed.core.seeds import stream
from testbed.scenario.schema import Scenario
from testbed.world.grading import Heights, Way, graded
from testbed.world.ground import Ground
from testbed.world.noise import noise
from testbed.world.roads import Roads
from testbed.world.routes import distances
from testbed.world.surveying import surveyed, through
from testbed.world.textures import ROAD_WIDTH_M, Texture

ROAD_GRADE, TRAIL_GRADE, HIGHWAY_GRADE = 0.12, 0.25, 0.06
TRAIL_BELOW_M = 2.5  # half the width of the narrowest road
PASS_GRADE, PASS_SHARE = 0.1, 0.35  # a pass rises this steeply, up to this share of the relief
CREST_M = 12.0  # a crest is rounded over some four times this
HILL_M = 420.0  # from one summit to the next, about
MARGIN_M = 110.0  # of detailed ground beyond the outermost road


def hilly_ground(scenario: Scenario, roads: Roads, route: Array, home: Array) -> Ground:
    """`route` is the stretch that the target covers."""
    target, ways, half_m = scenario.target, road_ways(roads), reach_m(roads, route, home)
    natural, start = rolling(scenario, half_m, roads if scenario.world.kind == "upland" else None), route[0]
    if scenario.world.kind == "upland":
        ways = _over_passes(ways, natural, scenario)
    if target.route and not target.altitude_m:
        half_width_m, steepest = (1.5, TRAIL_GRADE) if target.kind in ("person", "cyclist") else (3.0, ROAD_GRADE)
        if target.route_has_heights:
            route = surveyed(route, np.array(target.route, float))
            natural, ways = through(route, natural), road_ways(roads)
        ways.append(Way(route, half_width_m, steepest, surveyed=target.route_has_heights))
    return graded_from_home(natural, ways, half_m, route, home, start)[0]


def reach_m(roads: Roads, route: Array, home: Array) -> float:
    return max(float(np.abs(line).max()) for line in (home, route, *roads.lines.values())) + MARGIN_M


def graded_from_home(
    natural: Heights, ways: list[Way], half_m: float, route: Array, home: Array, start: Array, sparing: bool = False
) -> tuple[Ground, float]:
    """The ground, with down 0 at home, and how high home was before that."""
    if all(np.hypot(*(way.line[:, :2] - home).T).min() > way.half_width_m for way in ways):
        ways.append(Way(np.array((home, start)), 2.0, ROAD_GRADE))  # so that no bank hides the target from home
    ground = graded(natural, ways, half_m, route[:, :2], sparing)
    up_m = -float(ground.down_m(home))
    return ground.lowered(up_m), up_m


def _over_passes(ways: list[Way], natural: Heights, scenario: Scenario) -> list[Way]:
    """Each climbs from its valley to a crest near its middle, and falls to the next valley."""
    rng, passes = stream(scenario.seed, "passes"), []
    valleys_m = float(np.mean([natural(way.line[[0, -1]]) for way in ways]))
    for way in ways:
        along_m = distances(way.line)
        crest_m = along_m[-1] * rng.uniform(0.47, 0.53)
        rise_m = min(PASS_SHARE * scenario.world.relief_m, PASS_GRADE * min(crest_m, along_m[-1] - crest_m))
        heights_m = np.interp(along_m, (0, crest_m, along_m[-1]), (0, rise_m, 0))
        heights_m = ndimage.gaussian_filter1d(heights_m, CREST_M / along_m[1], mode="mirror")
        passes.append(replace(way, line=np.c_[way.line, valleys_m + heights_m]))
    return passes


def road_ways(roads: Roads) -> list[Way]:
    style = roads.style
    half_width_m = ROAD_WIDTH_M[style.texture] / 2
    steepest = TRAIL_GRADE if style.half_width_m < TRAIL_BELOW_M else ROAD_GRADE
    steepest = HIGHWAY_GRADE if style.texture == Texture.HIGHWAY else steepest
    level_m = max(half_width_m, style.corner_radius_m) + half_width_m

    level_ends_m = (level_m, level_m) if style.block_m else (0.0, 0.0)  # a ring has no crossings
    return [Way(roads.lines[edge], half_width_m, steepest, level_ends_m) for edge in roads.edges]


def rolling(scenario: Scenario, half_m: float, ring: Roads | None = None) -> Heights:
    """`relief_m` from the lowest to the highest in the roads' square. Further out, the hills grow into ranges."""
    settings, seed = scenario.world, int(stream(scenario.seed, "ground").integers(1 << 30))

    def rough(spots: Array) -> Array:
        """Rounded tops, with gullies between."""
        scales = (0.45, 0.2, 0.09)
        return np.asarray(sum(s * np.hypot(noise(spots, s * HILL_M, seed + i), 0.25) for i, s in enumerate(scales, 1)))

    def shape(spots: Array) -> Array:
        if not ring:
            return noise(spots, HILL_M, seed) + 0.8 * rough(spots)
        # A massif inside the ring, with a spur between each two junctions for the road to cross.
        out, bearing = np.hypot(*spots.T), np.arctan2(spots[:, 1], spots[:, 0])
        ring_m, first = math.hypot(*ring.junctions[0]), math.atan2(*ring.junctions[0, ::-1])
        spurs = -np.arcsin(0.97 * np.cos(len(ring.junctions) * (bearing - first))) * np.tanh(2 * out / ring_m)
        fading = 1 / (1 + (np.maximum(out - ring_m, 0) / 300) ** 2)
        return fading * spurs - 1.2 * np.tanh((out - ring_m) / 130) + 0.75 * rough(spots)

    axis = np.linspace(-settings.size_m / 2, settings.size_m / 2, 64)
    scale_m = settings.relief_m / np.ptp(shape(np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)))

    def heights_m(spots: Array) -> Array:
        heights_m, out_m = scale_m * shape(spots), np.abs(spots).max(1) - half_m
        far, out_m = spots[out_m > 0], out_m[out_m > 0]
        ranges = sum(s * (1.2 - np.hypot(noise(far, s * 2200, seed - i), 0.1)) for i, s in enumerate((1, 0.4, 0.17), 1))
        heights_m[np.abs(spots).max(1) > half_m] += 1.5 * settings.relief_m * np.tanh(out_m / 1200) ** 1.5 * ranges
        return heights_m

    return heights_m
