"""The least room that a chase needs where nothing else is cleared: for the target to pass, and for the start."""

import numpy as np

from testbed.core.geometry import Array
from testbed.scenario.schema import Scenario
from testbed.world.actors import Cast
from testbed.world.routes import DOWN, YAW, at_distance, distances
from testbed.world.site import Site

ELBOW_ROOM_M = 0.2
START_ROOM_M = 1.6  # around the drone's centre, as it takes off and hovers
SIGHT_ROOM_M = 0.7


def make_room(site: Site, cast: Cast, scenario: Scenario, home: Array) -> None:
    length_m, width_m, height_m = cast.models[0].size_m.tolist()
    radius_m = width_m / 2 + ELBOW_ROOM_M
    for journey in cast.journeys[:, : 1 + min(scenario.target.lookalikes, 1)].transpose(1, 0, 2):
        along_m = distances(journey)
        rows = at_distance(journey, along_m, np.arange(0, along_m[-1] + radius_m, radius_m * 0.7))
        ahead = np.c_[np.cos(rows[:, YAW]), np.sin(rows[:, YAW])] * max(length_m - width_m, 0) / 2
        ups_m = np.linspace(0.3, max(height_m - width_m / 4, 0.3), 1 + int(height_m / radius_m))
        spots = np.concatenate([rows[:, :2] + way * ahead for way in (-1, 0, 1)] * len(ups_m))
        site.built.keep_clear(spots, (ups_m[:, None] - np.tile(rows[:, DOWN], 3)).ravel(), radius_m)
    target = np.r_[cast.journeys[0, 0, :2], height_m / 2 - cast.journeys[0, 0, DOWN]]
    hover = np.r_[home, scenario.follow.height_m + scenario.target.altitude_m]
    for end, room_m in ((np.r_[home, 0], START_ROOM_M), (target, max(SIGHT_ROOM_M, radius_m))):
        line = np.linspace(hover, end, int(2 * np.linalg.norm(end - hover) / room_m) + 2)
        site.built.keep_clear(line[:, :2], line[:, 2], room_m)
