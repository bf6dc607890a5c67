"""What collides is what is drawn. The drawing here is OpenGL's, which shares no code with the collisions."""

import math
from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from testbed.core.geometry import Intrinsics, Pose, from_euler, to_matrix
from testbed.render.geometry import GeometryRenderer
from testbed.render.lighting import make_lighting
from testbed.render.shots import Shot
from testbed.scenario.loading import load_scenario
from testbed.scenario.world import WorldKind
from testbed.world.build import build_world
from testbed.world.mesh import quads
from testbed.world.scenery import Part, Prop, SceneryBuilder

LENS = Intrinsics.from_fov(128, 128, 90)
CUBE = [(0, 0, turn * math.pi / 2) for turn in range(4)] + [(0, way * math.pi / 2, 0) for way in (-1, 1)]
RAYS = np.stack(np.broadcast_arrays(1, *np.meshgrid(*[(np.arange(128) - 63.5) / 64] * 2)), axis=2)
LEAF_M = 0.35  # leaves are felt on a grid, and a picture this small loses the thinnest twigs


def drawn_around(renderer, eye):
    points = []
    for angles in CUBE:
        pose = Pose(eye, from_euler(*angles))
        depth = renderer.depth(Shot(0.0, pose, np.zeros(3), np.zeros(3), [], 0.001, 1.0))
        points.append(eye + (RAYS * depth[..., None])[(depth > 0) & (depth < 6)] @ to_matrix(pose.attitude).T)
    return np.concatenate(points)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(get_args(WorldKind))))
def test_what_is_drawn_can_be_hit_and_what_can_be_hit_is_drawn(seed, kind):
    settings = {"world.kind": kind, "world.size_m": 250, "world.traffic": 0, "world.relief_m": 15 * (seed % 2)}
    settings |= {"duration_s": 30, "world.covers_per_min": 4, "world.covers_at": ["straight", "anywhere"]}
    scenario = load_scenario("day_chase", seed=seed, settings=settings)
    world, rng = build_world(scenario), np.random.default_rng(seed)
    solids, names = world.scenery.solids, np.array(world.scenery.solids.names)
    near_route = np.hypot(*(solids.balls[:, :2] - world.cast.journeys[300, 0, :2]).T) < (
        30 if kind == "forest" else 400
    )
    eyes = []
    for name in np.unique(names[near_route]):
        first, count = solids.runs[rng.choice(np.flatnonzero(near_route & (names == name)), 200)].T
        spots = solids.mesh[first + rng.integers(count), 0, :3] + rng.normal(0, 1, (200, 3))
        ranges_m = solids.ranges_m(spots, 3)
        outdoors = [not inside(spot, np.reshape(world.scenery.outlines, (-1, 4, 2))) for spot in spots]
        aloft = spots[:, 2] < world.ground.down_m(spots) - 1.2 * ranges_m
        eyes += list(spots[outdoors & aloft & (ranges_m > 0.8) & (ranges_m < 2)][:2])
    assert len(eyes) >= 6
    unfelt_m = []
    with closing(GeometryRenderer(world.scenery, make_lighting(scenario.world, 0), LENS)) as renderer:
        for eye in eyes:
            points = drawn_around(renderer, eye)
            points = points[points[:, 2] < world.ground.down_m(points) - 0.1]
            assert np.linalg.norm(points - eye, axis=1).min() < solids.ranges_m(eye, 3) + LEAF_M
            unfelt_m += solids.ranges_m(points[::37], 0.3).tolist()
    # The few that are further are on cards seen edge on, where the picture's blur closes the gaps between leaves.
    assert np.median(unfelt_m) < 0.005 and np.quantile(unfelt_m, 0.99) < 0.15


def inside(spot, outlines):
    sides, to_spot = np.roll(outlines, -1, axis=1) - outlines, spot[:2] - outlines
    return bool(((sides * to_spot).sum(2) > 0).all(1).any())


@pytest.mark.parametrize("seed", range(40))
def test_the_gap_from_the_airframe_to_a_triangle_is_exact(seed):
    rng, half_m, built = np.random.default_rng(seed), (0.28, 0.35, 0.1), SceneryBuilder()
    corners = rng.normal(0, 0.4, 3) + rng.normal(0, rng.choice((0.2, 3)), (3, 3))
    built.stand(Prop((Part(quads(corners[[0, 1, 2, 2]] * (1, 1, -1))),), ()), np.zeros((1, 2)))
    axes = Rotation.random(random_state=seed).as_matrix()
    (gap_m,) = built.finish().solids.around((0.0, 0.0, 0.0), 10).gaps_m((np.zeros(3), axes, half_m), 10.0)

    def squared(x):
        on_triangle = corners[0] + x[3:] @ (corners[1:] - corners[0])
        return np.sum((axes @ x[:3] - on_triangle) ** 2)

    bounds, within = [*((-m, m) for m in half_m), (0, 1), (0, 1)], {"type": "ineq", "fun": lambda x: 1 - x[3:].sum()}
    least = minimize(squared, np.full(5, 0.05), bounds=bounds, constraints=within, tol=1e-13).fun
    assert gap_m == pytest.approx(math.sqrt(least), abs=1e-3)
