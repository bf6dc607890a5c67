"""Where to wait for a hidden target, and which way to look, so as to see it soon whichever way it comes out."""

import math

import numpy as np

from testbed.controllers.followers.viewpoint import LOW
from testbed.controllers.obstacles.space import Cloud, Mask, Space, squares
from testbed.controllers.types import FUTURES_S, Mission
from testbed.core.geometry import Array

_AROUND = np.concatenate(
    [
        share * np.exp(1j * math.tau * (np.arange(count) + share) / count)
        for share, count in ((0, 1), (0.25, 6), (0.55, 10), (0.95, 12))
    ]
)  # the places that are tried, from the drone and as shares of the wanted distance
HEIGHTS = np.array((LOW, 1.0, 1.3))  # likewise for the height
TURNS = 4  # each choice tries a share of the places, so that none takes long
LEVEL_MPS, SINKS_MPS, CLIMBS_MPS, SETS_OFF_S = 4.5, 1.2, 2.2, 0.4
UNSEEN_COST, ASTRAY_COST, HEIGHT_COST, TRAVEL_COST = 6.0, 4.5, 2.2, 1.1
CRAMPED_COST, UNKNOWN_COST, LOYALTY = 10.0, 3.0, 0.6
NEAREST, FARTHEST, LOST_BEYOND = 0.46, 1.1, 2.0  # shares of the wanted distance
RANGE_COST = 2.5  # of being twice as far as is wanted, seen or not
OVERFLYING_COST = 3.0  # of a way that passes too near to all of the guesses
ASIDE_COST = 1.5  # of a guess that is out of the picture, hidden or not
HELD = 0.9  # of the picture
BEARINGS, DIPS = np.arange(24) * math.tau / 24, np.radians((22, 36, 50, 64))  # the gazes that are tried
SOON = np.array((1.0, 1.0, 0.5, 0.0, 0.0))[:, None]  # how much each of FUTURES_S counts for the gaze of now
IN_THE_CLEAR, SWING_COST = 2.2, 0.08  # a guess that nothing hides counts this much more, and a radian costs this share


def _axes(bearings: Array, dips: Array) -> Array:
    """Forward, right and down of each gaze, as columns, for each bearing in turn."""
    bearing, dip = (each.ravel() for each in np.meshgrid(bearings, dips, indexing="ij"))
    ahead = np.array((np.cos(dip) * np.cos(bearing), np.cos(dip) * np.sin(bearing), np.sin(dip)))
    right = np.array((-np.sin(bearing), np.cos(bearing), 0 * bearing))
    return np.array((ahead, right, np.cross(ahead, right, axis=0)), np.float32)


_FINE, _COARSE = _axes(BEARINGS, DIPS), _axes(BEARINGS[::2], DIPS[1:2])


class Watch:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._slopes = mission, (HELD * np.tan(mission.camera.half_view)).tolist()
        self._turn = 0
        self.post: Array | None = None
        self.gaze: Array | None = None  # the place to look at

    def choose(self, space: Space, position: Array, futures: Array) -> None:
        """`futures` has a row of equally likely places for each of FUTURES_S."""
        mission, ground_m = self._mission, futures[0, 0, 2] + self._mission.target_height_m / 2
        level = np.tile(complex(*position[:2]) + mission.distance_m * _AROUND, len(HEIGHTS))
        posts = np.column_stack((level.real, level.imag, ground_m - HEIGHTS.repeat(len(_AROUND)) * mission.height_m))
        posts = np.concatenate(((position if self.post is None else self.post)[None], posts[self._turn :: TURNS]))
        self._turn = (self._turn + 1) % TURNS
        room_m = Cloud(space.near(posts, mission.keeps_m), position, mission.stretch).distances(posts)
        reachable = (room_m > 1.1 * mission.keeps_m) & ~space.blocks.hide(position, posts, 0.0)
        posts, cramped = posts[usable := reachable | (np.arange(len(posts)) == 0)], ~reachable[usable]
        ways, spots = posts - position, futures[1:, ::2, None]
        travels_m = np.hypot(ways[:, 0], ways[:, 1])
        takes_s = np.maximum(travels_m / LEVEL_MPS, np.maximum(ways[:, 2] / SINKS_MPS, -ways[:, 2] / CLIMBS_MPS))
        eyes = (position + np.minimum(FUTURES_S[1:, None] / (takes_s + SETS_OFF_S), 1)[..., None] * ways)[:, None]
        ranges = np.sqrt(squares((eyes - spots)[..., :2])) / mission.distance_m
        held = self._held(spots - eyes, _COARSE)
        clear = ~space.hides(eyes, spots) & (ranges < LOST_BEYOND)
        found = np.logical_or.accumulate(clear[..., None] & held)
        # One that gets far away unseen is lost for good, while one that stays under its cover can be found later.
        strays = np.minimum(1 + squares(spots - futures[0].mean(0)) / (mission.distance_m / 2) ** 2, 3)
        astray = np.clip(np.maximum(NEAREST - ranges, ranges - FARTHEST) * 5, 0, 1)[..., None]
        unfound = UNSEEN_COST * strays[..., None] + ASIDE_COST * ~held + ASTRAY_COST * astray
        costs = np.where(found, ASTRAY_COST / 2 * astray, unfound).mean((0, 1)).min(1)
        costs += RANGE_COST * np.minimum((ranges - 1) ** 2, 1).mean((0, 1))
        costs += HEIGHT_COST * ((ground_m - posts[:, 2]) / mission.height_m - 1) ** 2
        costs += (
            TRAVEL_COST * travels_m / mission.distance_m
            + CRAMPED_COST * cramped
            + UNKNOWN_COST * ~space.known_free(posts)
        )
        passed = position + ways * np.array((0.33, 0.67, 1.0))[:, None, None, None]
        passes = np.sqrt(squares((passed - futures[0, :, None])[..., :2]).min(0)) / mission.distance_m
        costs += OVERFLYING_COST * np.clip((NEAREST - passes) * 5, 0, 1).mean(0)
        costs[0] -= LOYALTY * (self.post is not None)
        self.post = posts[costs.argmin()]
        if self.gaze is None or self._turn % 2:
            self.gaze = self._gaze(space, position, futures[:3])

    def _held(self, ways: Array, axes: Array) -> Mask:
        """Whether each way lies in the picture of each gaze."""
        ahead, right, down = ways.reshape(-1, 3).astype(np.float32) @ axes
        held = (abs(right) < self._slopes[0] * ahead) & (abs(down) < self._slopes[1] * ahead)
        return np.asarray(held.reshape(*ways.shape[:-1], -1))

    def _gaze(self, space: Space, position: Array, futures: Array) -> Array:
        """One picture is to hold as many guesses as it can, and above all those that are about to get away."""
        ways = futures - position
        ranges = np.sqrt(squares(ways[..., :2])) / self._mission.distance_m
        urgency = np.clip(ranges, 0.4, FARTHEST) * (ranges < LOST_BEYOND + 0.5) + 1e-3
        weights = (SOON[:3] * urgency * np.where(space.hides(position, futures), 1, IN_THE_CLEAR)).ravel()
        units = ways.reshape(-1, 3) / np.sqrt(squares(ways)).reshape(-1, 1)
        last = (futures[0].mean(0) if self.gaze is None else self.gaze) - position
        swings = np.arccos(np.clip(last / math.hypot(*last) @ _FINE[0], -1, 1))
        merits = weights / weights.sum() @ (self._held(units, _FINE) + 0.2 * (units @ _FINE[0])) - SWING_COST * swings
        way = _FINE[0, :, merits.argmax()]
        return np.asarray(position + way * (futures[0, :, 2].mean() - position[2]).clip(1.0) / way[2])

    def end(self) -> None:
        self.post = self.gaze = None
