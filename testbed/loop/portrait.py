"""The operator's picture of the target, for `start: search`. It is taken beforehand, elsewhere and in other light."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np

from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Pose, from_euler
from testbed.core.seeds import stream
from testbed.loop.cameras import open_camera
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Box, Image
from testbed.world.actors import Actor
from testbed.world.build import build_world
from testbed.world.models import Model

DAYLIGHTS = ("noon", "afternoon", "overcast")
AROUND_DEG = (30, 150)  # from straight behind, which is where a chase starts, to either side
ABOVE_DEG = (10, 30)
AWAY_SIZES = (1.6, 2.6)  # times the target's longest side
MARGIN = (0.02, 0.12)  # of the target's size, that the operator's cropping leaves on each side
SIDE_PX, FOV_DEG, TRIES = 400, 60, 20


def take_portrait(scenario: Scenario, model: Model) -> Image:
    rng = stream(scenario.seed, "portrait")
    light = str(rng.choice([each for each in DAYLIGHTS if each != scenario.world.light]))
    elsewhere = Scenario.model_validate(
        {
            "seed": int(rng.integers(2**62)),
            "duration_s": 0.5,
            "world": {"kind": "field", "light": light, "size_m": 250, "traffic": 0},
            "camera": {"width": SIDE_PX, "height": SIDE_PX, "fov_deg": FOV_DEG},
            "renderer": {"samples": 4},
        }
    )
    world, still = build_world(elsewhere), np.zeros(3)
    world = replace(world, cast=replace(world.cast, models=[model]))
    with closing(open_camera(elsewhere, world)) as camera:
        for _ in range(TRIES):
            frame = camera.capture(0.0, _viewpoint(world.cast.at(0.0)[0], rng), still, still)
            if frame.image is not None and frame.truth.box and frame.truth.visible_share > 0.98:
                return _cropped(frame.image, frame.truth.box, rng)
    raise CouldNotFinishError("No clear picture of the target could be taken. Try another seed.")


def _viewpoint(target: Actor, rng: np.random.Generator) -> Pose:
    yaw = target.yaw + math.radians(rng.uniform(*AROUND_DEG)) * rng.choice((-1, 1))
    pitch, away_m = -math.radians(rng.uniform(*ABOVE_DEG)), rng.uniform(*AWAY_SIZES) * target.model.size_m.max()
    forward = np.array((math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), -math.sin(pitch)))
    return Pose(target.centre - away_m * forward, from_euler(0.0, pitch, yaw))


def _cropped(image: Image, box: Box, rng: np.random.Generator) -> Image:
    before, after = rng.uniform(*MARGIN, (2, 2)) * box[2:]
    (left, top), (right, bottom) = np.maximum(box[:2] - before, 0), np.add(box[:2], box[2:]) + after
    return image[math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)].copy()
