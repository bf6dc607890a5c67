"""Rewards. Each is a function from the truth to named terms, and works on one environment or a batch alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import nose_direction
from testbed.core.plugins import nearest
from testbed.reports.following import in_place

Values = Any  # a number, or an array with one for each environment
COLLISION_REWARD = -100.0


@dataclass(frozen=True)
class Truth:
    """What no real drone knows. In a batch each field gains a first axis; a vector's parts are always the last."""

    t_s: Values
    position: Values  # NED, m
    velocity: Values
    attitude: Values  # w, x, y, z
    target_position: Values  # of the middle of its footprint
    target_velocity: Values
    in_camera: Values  # the target's centre: ahead of the camera, right and below, in m
    half_view: Values  # half of the field of view, across and down, in rad
    wanted_range_m: Values
    wanted_height_m: Values
    in_view: Values
    collided: Values
    action: Values  # within -1 to 1
    last_action: Values

    @cached_property
    def offset(self) -> Values:
        return self.target_position - self.position

    @cached_property
    def range_m(self) -> Values:
        return _length(self.offset[..., :2])

    @property
    def height_m(self) -> Values:
        return self.offset[..., 2]

    @cached_property
    def following(self) -> Values:
        return self.in_view & in_place(self.range_m, self.wanted_range_m, self.height_m, self.wanted_height_m)

    @property
    def centring_error(self) -> Values:
        """Between the optical axis and the target, in rad."""
        return np.arctan2(_length(self.in_camera[..., 1:]), self.in_camera[..., 0])

    @property
    def bearing(self) -> Values:
        """Of the target from the nose, in rad."""
        (cos, sin), (north, east, _) = nose_direction(self.attitude.T), self.offset.T
        return np.arctan2(east * cos - north * sin, north * cos + east * sin)


Reward = Callable[[Truth], Mapping[str, Values]]


def _length(vector: Values) -> Values:
    return np.sqrt(np.einsum("...i,...i->...", vector, vector))


def follow(truth: Truth) -> dict[str, Values]:
    return {
        "following": 1.0 * truth.following,
        "range": -0.5 * np.minimum(abs(truth.range_m / truth.wanted_range_m - 1), 1),
        "height": -0.25 * np.minimum(abs(truth.height_m / truth.wanted_height_m - 1), 1),
        "centring": -0.25 * np.minimum(truth.centring_error, 1),
        "smoothness": -0.05 * _length(truth.action - truth.last_action) ** 2,
        "collision": COLLISION_REWARD * truth.collided,
    }


def d_vat(truth: Truth) -> dict[str, Values]:
    """D-VAT's (arXiv 2308.16874), which follows at 0.5 m. Lengths and speeds are scaled from our distance to that."""
    scale = 0.5 / np.hypot(truth.wanted_range_m, truth.wanted_height_m)
    ahead_m, flying = truth.in_camera[..., :1], 1.0 - truth.collided
    centred = np.maximum(1 - abs(np.arctan2(truth.in_camera[..., 1:], ahead_m)) / truth.half_view, 0)
    ranged = np.maximum(1 - abs(ahead_m[..., 0] * scale - 0.5), 0)
    speed, effort = _length(truth.target_velocity - truth.velocity) * scale, _length(truth.action)
    return {
        "tracking": flying * np.cbrt(ranged * centred.prod(-1)),
        "velocity": flying * -0.4 * speed / (1 + speed),
        "effort": flying * -0.4 * effort / (1 + effort),
        "collision": -10.0 * truth.collided,
    }


def ad_vat(truth: Truth) -> dict[str, Values]:
    """That of AD-VAT's tracker, as in gym-unrealcv. It is for a ground robot, so it knows nothing of height."""
    distance, direction = -abs(truth.range_m / truth.wanted_range_m - 1), -abs(truth.bearing) / (np.pi / 4)
    return {"distance": 1 + distance, "direction": direction, "floor": np.maximum(-2 - distance - direction, 0)}


PRESETS: dict[str, Reward] = {"follow": follow, "d-vat": d_vat, "ad-vat": ad_vat}


def find_reward(reward: str | Reward) -> Reward:
    if callable(reward):
        return reward
    if not isinstance(reward, str) or reward not in PRESETS:
        raise BadInputError(f"There is no reward '{reward}'. {nearest(str(reward), PRESETS)}")
    return PRESETS[reward]
