from itertools import combinations

import cv2
import numpy as np
import pytest

from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world
from testbed.world.furnishing import LAMP_POOL_M
from testbed.world.routes import SAMPLE_S


def driven(world):
    """A point for every metre that the target covers in a minute."""
    return world.cast.route.points[: int(world.cast.journeys[int(60 / SAMPLE_S), 0, 4] * 4) : 4]


@pytest.mark.parametrize("seed", range(4))
def test_a_third_of_the_night_route_is_beyond_every_lamp(seed):
    world = build_world(load_scenario("night_chase", seed=seed, settings={"world.traffic": 0}))
    to_lamp_m = np.linalg.norm(driven(world)[:, None] - world.scenery.lamps[:, :2], axis=2).min(1)
    assert 1 / 3 <= (to_lamp_m > LAMP_POOL_M - 0.5).mean() < 0.9


@pytest.mark.parametrize(
    ("name", "changes"),
    [(name, {}) for name in ("occlusion", "viewpoint", "illumination", "fog", "person", "fast_motion")]
    + [("day_chase", {"target.route": [[-90, -70], [80, 95], [100, -60]]})],
)
def test_the_route_is_clear_and_the_corridor_low(name, changes):
    scenario = load_scenario(name, seed=5, settings={"world.traffic": 0} | changes)
    world = build_world(scenario)
    blocks = world.scenery.obstacles
    north, east = (driven(world)[::2, None] - blocks[:, :2]).transpose(2, 0, 1)
    cos, sin = np.cos(blocks[:, 6]), np.sin(blocks[:, 6])
    outside = np.abs([north * cos + east * sin, east * cos - north * sin]) - blocks[:, 3:5].T[:, None]
    gap_m = np.hypot(*np.maximum(outside, 0)).min(0)
    top_m, foot_m = blocks[:, 5] - blocks[:, 2], -blocks[:, 5] - blocks[:, 2]
    assert top_m[gap_m < scenario.world.corridor_width_m - 3].max() <= scenario.world.corridor_height_m + 1e-6
    assert gap_m[foot_m < 1].min() > world.cast.models[0].size_m[1] * 0.4


def test_a_seed_fixes_the_world():
    one, again, other = (
        build_world(load_scenario("day_chase", seed=seed, settings={"world.size_m": 250})) for seed in (1, 1, 2)
    )
    assert np.array_equal(one.scenery.mesh, again.scenery.mesh)
    assert np.array_equal(one.cast.journeys, again.cast.journeys, equal_nan=True)
    assert not np.array_equal(one.scenery.mesh, other.scenery.mesh)


@pytest.mark.parametrize("kind", ["town", "country", "city", "campus"])
@pytest.mark.parametrize("seed", range(3))
def test_buildings_do_not_overlap(kind, seed):
    settings = {"world.kind": kind, "world.size_m": 480 if kind == "country" else 250, "world.traffic": 0}
    outlines = np.array(
        build_world(load_scenario("day_chase", seed=seed, settings=settings)).scenery.outlines, np.float32
    )
    assert len(outlines) > 3
    for one, other in combinations(outlines, 2):
        if np.abs(one[0] - other[0]).max() < 45:
            shrunk = one + 0.002 * (one.mean(0) - one)
            assert cv2.intersectConvexConvex(shrunk, other)[0] < 0.01


@pytest.mark.parametrize("kind", ["town", "forest", "city", "campus"])
def test_nothing_floats_over_a_slope(kind):
    settings = {"world.kind": kind, "world.size_m": 250, "world.traffic": 0, "world.relief_m": 30, "duration_s": 15}
    world = build_world(load_scenario("day_chase", settings=settings))
    solids, checked = world.scenery.solids, set()
    for name in ("a building", "a street lamp", "a parked car", "a sapling", "a pole", "a sign", "a bench", "a log"):
        for ball in solids.balls[np.array(solids.names) == name][:40:8]:  # the parts of one copy share a ball
            runs = solids.runs[(solids.balls == ball).all(1)]
            points = np.concatenate([solids.mesh[first : first + count, :, :3] for first, count in runs]).astype(float)
            assert -10 < (world.ground.down_m(points) - points[..., 2]).min() < 0.1, name
            checked.add(name)
    assert len(checked) >= 2


def test_a_world_without_obstacles_keeps_its_route_covers_and_light():
    settings = {"world.traffic": 0, "world.covers_per_min": 3, "duration_s": 20}
    full, bare = (
        build_world(load_scenario("night_chase", settings=settings | {"world.obstacles": each}))
        for each in (True, False)
    )
    assert np.array_equal(full.cast.journeys, bare.cast.journeys)
    assert np.array_equal(full.scenery.lamps, bare.scenery.lamps)
    assert 0 < len(bare.scenery.obstacles) < len(full.scenery.obstacles) / 20
    assert np.array_equal(bare.scenery.obstacles, full.scenery.obstacles[: len(bare.scenery.obstacles)])
