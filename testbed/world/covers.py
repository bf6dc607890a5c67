"""Bridges and tree tunnels, placed and sized from the target's own journey so that they hide it on every seed."""

import math

import numpy as np

from testbed.core.errors import BadInputError
from testbed.scenario.schema import Scenario
from testbed.world import props
from testbed.world.actors import Cast
from testbed.world.routes import SAMPLE_S, TRAVELLED, YAW
from testbed.world.site import Site, rectangle
from testbed.world.textures import ROAD_WIDTH_M

HIDDEN_S = (1.1, 1.6)
FIRST_AT_S = 5.0
COVER_HEIGHT_M = 5.5
OVERHANG_M = 2.5  # crowns hide more than their trunks span


def place_covers(site: Site, cast: Cast, scenario: Scenario) -> None:
    wanted, style = int(scenario.world.covers_per_min * scenario.duration_s / 60), site.roads.style
    journey = cast.journeys[: math.ceil(scenario.duration_s / SAMPLE_S), 0]
    length_m, _, height_m = cast.models[0].size_m
    shadow_m = length_m + 0.6 * height_m * scenario.follow.distance_m / scenario.follow.height_m
    beyond_m = COVER_HEIGHT_M * scenario.follow.distance_m / scenario.follow.height_m
    speed = np.gradient(journey[:, TRAVELLED]) / SAMPLE_S
    half_span_m = ROAD_WIDTH_M[style.texture] / 2
    times = np.arange(len(journey)) * SAMPLE_S
    usable = (times > FIRST_AT_S) & (times < scenario.duration_s - 4) & (speed > 0.5 * speed.max())
    for number, ideal_s in enumerate(np.linspace(FIRST_AT_S + 2, scenario.duration_s - 6, wanted)):
        hidden_s = site.rng.uniform(*HIDDEN_S)
        cover_m = shadow_m + speed * hidden_s
        # Seen from behind, a cover hides the road beyond it. It goes where that is straight and the target keeps going.
        start_m, end_m = (journey[:, TRAVELLED] + way * cover_m / 2 for way in (-1, 1))
        before, after = (np.interp(at, journey[:, TRAVELLED], journey[:, YAW]) for at in (start_m, end_m + beyond_m))
        enters_s, leaves_s = (np.interp(at + beyond_m, journey[:, TRAVELLED], times) for at in (start_m, end_m))
        late_s = np.abs(leaves_s - enters_s - cover_m / np.maximum(speed, 0.1))
        penalty = np.abs(times - ideal_s) + 30 * np.abs(after - before) + 5 * late_s
        if not usable.any():
            raise BadInputError(f"world.covers_per_min: only {number} of {wanted} fit on the route. Ask for fewer.")
        best = int(np.where(usable, penalty, np.inf).argmin())
        yaw, size_m = journey[best, YAW], cover_m[best]
        lane_m = 0 if scenario.target.route else style.lanes_m[0]
        spot = journey[best, :2] - lane_m * np.array((-math.sin(yaw), math.cos(yaw)))
        ramp_m = 45.0 if scenario.world.kind == "highway" else 0.0
        if ramp_m or (scenario.world.kind == "town" and number % 2 == 0):
            prop = props.bridge(size_m, half_span_m, ramp_m)
        else:
            prop = props.tree_tunnel(max(4.0, size_m - OVERHANG_M), style.half_width_m + 0.8, site.rng)
        site.built.stand(prop, spot[None], yaw)
        site.reserve(rectangle(spot, yaw, size_m / 2 + (9 if ramp_m else 2), half_span_m + ramp_m))
        usable &= np.hypot(*(journey[:, :2] - spot).T) > (size_m + cover_m) / 2 + 1.5 * speed
