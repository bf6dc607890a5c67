"""Where to wait for a hidden target, and which way to look, so as to see it soon whichever way it comes out."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Space, squares
from testbed.controllers.types import FUTURES_S, Mission
from testbed.core.geometry import Array

_AROUND = np.concatenate(
    [
        share * np.exp(1j * math.tau * (np.arange(count) + share) / count)
        for share, count in ((0, 1), (0.25, 6), (0.55, 10), (0.95, 12))
    ]
)  # the places that are tried, from the drone and as shares of the wanted distance
HEIGHTS = np.array((0.72, 1.0, 1.3))  # likewise for the height
LEVEL_MPS, SINKS_MPS, CLIMBS_MPS, SETS_OFF_S = 4.5, 1.2, 2.2, 0.4
UNSEEN_COST, ASTRAY_COST, HEIGHT_COST, TRAVEL_COST = 5.0, 5.0, 4.0, 0.8
CRAMPED_COST, UNKNOWN_COST, LOYALTY = 10.0, 2.0, 0.5
NEAREST, FARTHEST, LOST_BEYOND = 0.55, 1.4, 2.0  # shares of the wanted distance
IN_THE_CLEAR = 5.0  # a guess that nothing hides draws the gaze this much more


class Watch:
    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        self.post: Array | None = None
        self.gaze: Array | None = None  # the place to look at

    def choose(self, space: Space, position: Array, futures: Array) -> None:
        """`futures` has a row of equally likely places for each of FUTURES_S."""
        mission, ground_m = self._mission, futures[0, 0, 2] + self._mission.target_height_m / 2
        level = np.tile(complex(*position[:2]) + mission.distance_m * _AROUND, len(HEIGHTS))
        posts = np.column_stack((level.real, level.imag, ground_m - HEIGHTS.repeat(len(_AROUND)) * mission.height_m))
        posts = np.concatenate(((position if self.post is None else self.post)[None], posts))
        room_m = Cloud(space.near(posts, mission.keeps_m), position, mission.stretch).distances(posts)
        reachable = (room_m > 1.1 * mission.keeps_m) & ~space.blocks.hide(position, posts, 0.0)
        posts, cramped = posts[usable := reachable | (np.arange(len(posts)) == 0)], ~reachable[usable]
        ways, spots = posts - position, futures[1:, ::2, None]
        travels_m = np.hypot(ways[:, 0], ways[:, 1])
        takes_s = np.maximum(travels_m / LEVEL_MPS, np.maximum(ways[:, 2] / SINKS_MPS, -ways[:, 2] / CLIMBS_MPS))
        eyes = (position + np.minimum(FUTURES_S[1:, None] / (takes_s + SETS_OFF_S), 1)[..., None] * ways)[:, None]
        ranges = np.sqrt(squares((eyes - spots)[..., :2])) / mission.distance_m
        found = np.logical_or.accumulate(~space.hides(eyes, spots) & (ranges < LOST_BEYOND) & (ranges > NEAREST / 3))
        # One that gets far away unseen is lost for good, while one that stays under its cover can be found later.
        strays = np.minimum(1 + squares(spots - futures[0].mean(0)) / (mission.distance_m / 2) ** 2, 3)
        astray = np.clip(np.maximum(NEAREST - ranges, ranges - FARTHEST) * 5, 0, 1) * np.where(found, 0.5, 1)
        costs = (UNSEEN_COST * ~found * strays + ASTRAY_COST * astray).mean((0, 1))
        costs += HEIGHT_COST * ((ground_m - posts[:, 2]) / mission.height_m - 1) ** 2
        costs += (
            TRAVEL_COST * travels_m / mission.distance_m
            + CRAMPED_COST * cramped
            + UNKNOWN_COST * ~space.known_free(posts)
        )
        costs[0] -= LOYALTY * (self.post is not None)
        self.post, self.gaze = posts[costs.argmin()], self._gaze(space, position, futures[:2].reshape(-1, 3))

    def _gaze(self, space: Space, position: Array, spots: Array) -> Array:
        """The middle of as many of the spots as one picture can hold."""
        weights = np.where(space.hides(position, spots), 1, IN_THE_CLEAR)
        ways = np.concatenate((spots, spots.mean(0)[None] if self.gaze is None else self.gaze[None])) - position
        ways /= np.sqrt(squares(ways))[:, None] + 1e-9
        held = weights * (ways @ ways[:-1].T > math.cos(self._mission.camera.half_view.mean()))
        best = held[(held.sum(1) * np.append(np.ones(len(spots)), 1 + LOYALTY)).argmax()]
        way = best @ ways[:-1]
        return np.asarray(position + way / math.hypot(*way) * (best @ np.sqrt(squares(spots - position))) / best.sum())

    def end(self) -> None:
        self.post = self.gaze = None
