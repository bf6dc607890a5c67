"""Depth against ray casts that share nothing with it but the triangles."""

from contextlib import closing

import numpy as np
import pytest

from testbed.core.geometry import Intrinsics, Pose, from_euler, to_matrix
from testbed.render.depth import CUT_OUT_PX, DepthRenderer, leaf_cut_outs
from testbed.render.geometry import GeometryRenderer
from testbed.render.lighting import make_lighting
from testbed.render.shots import Shot
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world
from testbed.world.scenery import CENTRE, COUNT, FAR, FIRST, LAYER, NEAR, RADIUS, SUNK_M, Layer

LENS, FAR_M = Intrinsics.from_fov(160, 120, 87), 20.0
WORLDS = [{"world.kind": "city"}, {"world.kind": "park", "world.relief_m": 40}, {"world.kind": "forest"}]


def views(settings, count):
    scenario = load_scenario("day_chase", settings={"world.size_m": 250, "duration_s": 20} | settings)
    world, rng = build_world(scenario), np.random.default_rng(0)
    for t_s in rng.uniform(0, 20, count):
        actors = world.cast.at(t_s)
        yaw, behind_m = actors[0].yaw + rng.normal(0, 0.5), rng.uniform(4, 8)
        eye = actors[0].position - (behind_m * np.cos(yaw), behind_m * np.sin(yaw), rng.uniform(2.5, 4))
        yield scenario, world, actors, Pose(eye, from_euler(*rng.normal((0, -0.1, yaw), 0.3)))


def triangles(world, actors, eye):
    """Corners, texture coordinates, and the texture that cuts each out, or -1."""
    quads = []
    for piece in world.scenery.pieces:
        away_m = np.linalg.norm(piece[CENTRE] - eye)
        if piece[NEAR] <= away_m < min(piece[FAR], 2 * FAR_M + piece[RADIUS]) and piece[LAYER] != Layer.ROAD:
            quads.append(world.scenery.mesh[int(piece[FIRST]) :][: int(piece[COUNT])].astype(float))
            quads[-1][..., 2] -= SUNK_M * (piece[LAYER] == Layer.GROUND)
            if piece[LAYER] != Layer.FOLIAGE:
                quads[-1][..., 8] = -1
    for actor in actors:
        quads.append(actor.model.poses[actor.model.pose_at(actor.travelled_m)].astype(float))
        quads[-1][..., :3], quads[-1][..., 8] = actor.to_world(quads[-1][..., :3]), -1
    halves = np.concatenate(quads)[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3, quads[0].shape[2])
    return halves[..., :3], halves[..., 6:8], halves[:, 0, 8].astype(int)


def cast(eye, rays, corners, uv, textures):
    """By Cramer's rule on eye + t ray = a + u (b - a) + v (c - a), for the faces that are turned to the eye."""
    first, second, offset = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], eye - corners[:, 0]
    normal, found = np.cross(first, second), []
    along = np.array([np.cross(second, offset), np.cross(offset, first)])
    for ray in rays:
        with np.errstate(all="ignore"):
            facing = normal @ ray
            t, (u, v) = -(normal * offset).sum(1) / facing, along @ ray / -facing
            hit = (facing < 0) & (t > 0) & (t < FAR_M) & (u >= 0) & (v >= 0) & (u + v <= 1)
        at = (np.c_[1 - u[hit] - v[hit], u[hit], v[hit]][..., None] * uv[hit]).sum(1)
        x, y = (np.floor(at * CUT_OUT_PX).astype(int) % CUT_OUT_PX).T
        found.append(t[hit][(textures[hit] < 0) | leaf_cut_outs()[textures[hit], y, x]].min(initial=np.inf))
    return found


@pytest.mark.parametrize("settings", WORLDS, ids=str)
def test_depth_agrees_with_ray_casts(settings):
    rng, renderer, hits = np.random.default_rng(1), None, 0
    for _, world, actors, pose in views(settings, 3):
        renderer = renderer or DepthRenderer(world.scenery)
        columns, rows = rng.integers((LENS.width, LENS.height), size=(120, 2)).T
        rays = LENS.ray(np.c_[columns, rows] + 0.5) @ to_matrix(pose.attitude).T
        expected = cast(pose.position, rays, *triangles(world, actors, pose.position))
        np.testing.assert_allclose(renderer.depth(0, pose, actors, LENS, FAR_M)[rows, columns], expected, rtol=1e-4)
        hits += np.isfinite(expected).sum()
    assert hits > 60


@pytest.mark.parametrize("settings", WORLDS, ids=str)
def test_depth_is_of_what_the_picture_shows(settings):
    """But for the rims of leaves, and the few centimetres by which a picture's ground lies low."""
    ((scenario, world, actors, pose),) = views(settings, 1)
    with closing(GeometryRenderer(world.scenery, make_lighting(scenario.world, 0), LENS)) as opengl:
        drawn = opengl.depth(Shot(0, pose, np.zeros(3), np.zeros(3), actors, 0.001, 1))
    drawn[(drawn == 0) | (drawn > FAR_M)] = np.inf
    alike = np.isclose(DepthRenderer(world.scenery).depth(0, pose, actors, LENS, FAR_M), drawn, 0.05)
    assert alike.mean() > (0.9 if world.scenery.wooded else 0.93)


def test_something_very_near_hides_what_is_behind_it():
    ((_, world, actors, _),) = views({}, 1)
    pose = Pose(actors[0].position - (0, 0, actors[0].model.size_m[2] + 0.02), from_euler(0, -np.pi / 2, 0))
    assert DepthRenderer(world.scenery).depth(0, pose, actors, LENS, FAR_M)[60, 80] < 0.2
