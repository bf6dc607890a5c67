"""What the renderer skips to save time must not show."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from testbed.core.geometry import Pose, from_euler
from testbed.loop.cameras import open_camera
from testbed.render import culling
from testbed.render.embedded import EmbeddedRenderer
from testbed.render.shots import Shot
from testbed.scenario.loading import load_scenario
from testbed.world import surfaces, textures
from testbed.world.build import build_world
from testbed.world.scenery import COUNT, FIRST, LAYER

STILL = np.zeros(3)


def scene(name, **settings):
    scenario = load_scenario(name, settings={"camera.width": 128, "camera.height": 96} | settings)
    return scenario, build_world(scenario)


def views(world, count):
    """Of the target, from all round, low and high."""
    rng = np.random.default_rng(0)
    for t_s in np.linspace(0, 55, count):
        yaw, height_m = rng.uniform(-np.pi, np.pi), rng.uniform(1.5, 14)
        position = world.cast.at(t_s)[0].position - (15 * np.cos(yaw), 15 * np.sin(yaw), height_m)
        yield t_s, Pose(position, from_euler(rng.normal(0, 0.2), -np.arctan2(height_m, 15), yaw))


def every_triangle(mesh, pieces, chosen, to_clip, size, slack_px, both_sides, indices):
    firsts, counts, layers = pieces[chosen][:, [FIRST, COUNT, LAYER]].astype(int).T
    quads = np.concatenate([np.arange(first, first + count) for first, count in zip(firsts, counts, strict=True)])
    indices[0, : 6 * len(quads)] = (4 * quads[:, None] + (0, 1, 2, 0, 2, 3)).ravel()
    return np.r_[0, 6 * np.bincount(layers, counts, culling.LAYERS).cumsum()].astype(int)


@pytest.mark.parametrize("samples", [1, 4])
def test_leaving_triangles_out_changes_no_picture(monkeypatch, samples):
    scenario, world = scene("day_chase", **{"renderer.samples": samples})
    shots = [Shot(t_s, pose, STILL, STILL, world.cast.at(t_s), 6e-4, 1) for t_s, pose in views(world, 8)]

    def pictures():
        with closing(open_camera(scenario, world)) as camera:
            return np.array([camera.renderer.picture(shot) for shot in shots], int)

    culled = pictures()
    monkeypatch.setattr(culling, "triangles", every_triangle)
    assert culled.std() > 15
    assert (np.abs(culled - pictures()) > 2).mean() < 2e-4  # faces in one plane may swap


def test_the_truth_is_the_same_when_the_silhouette_is_always_drawn(monkeypatch):
    scenario, world = scene("occlusion")

    def truths():
        with closing(open_camera(scenario, world, pictures=False)) as camera:
            return [camera.capture(t_s, pose, STILL, STILL).truth for t_s, pose in views(world, 300)]

    quick = truths()
    monkeypatch.setattr(EmbeddedRenderer, "in_the_open", lambda *_: False)
    assert quick == truths()
    assert 0.1 < np.mean([truth.visible_share < 1 for truth in quick]) < 0.9


def test_lamplight_does_not_depend_on_where_the_camera_has_been():
    scenario, world = scene("night_chase")
    t_s, pose = next(views(world, 1))
    shot, pictures = Shot(t_s, pose, STILL, STILL, world.cast.at(t_s), 0.016, 32), []
    for came_from_m in (0, 45, -400):
        with closing(open_camera(scenario, world)) as camera:
            camera.renderer.picture(
                replace(shot, pose=replace(pose, position=pose.position + np.array((came_from_m, 20, 0))))
            )
            pictures.append(camera.renderer.picture(shot).astype(int))
    assert pictures[0].max() > 60
    assert np.ptp(pictures, axis=0).max() <= 2


def test_stored_textures_are_painted_again_if_damaged(tmp_path, monkeypatch):
    painted = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(textures, "paint_all", lambda: painted.append(1) or np.arange(200, dtype=np.uint8))
    assert surfaces.load_surfaces().tolist() == surfaces.load_surfaces().tolist() == list(range(200))
    (stored,) = tmp_path.rglob("*.npy")
    stored.write_bytes(stored.read_bytes()[:-5])
    assert surfaces.load_surfaces().tolist() == list(range(200))
    assert len(painted) == 2
