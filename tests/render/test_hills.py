"""Pictures and truth on hills."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from testbed.core.geometry import Pose, from_euler
from testbed.loop.cameras import open_camera
from testbed.render import culling
from testbed.render.geometry import GeometryRenderer
from testbed.render.lighting import make_lighting
from testbed.render.shots import Shot
from testbed.render.stage import clip_matrix
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world
from testbed.world.scenery import CENTRE, FAR, LAYER, NEAR, RADIUS, SUNK_M, Layer

STILL = np.zeros(3)


@pytest.fixture(scope="module")
def scene():
    """With nothing but the ground, the road and the target."""
    settings = {"camera.width": 240, "camera.height": 180, "camera.vibration_deg": 0, "world.traffic": 0}
    scenario = load_scenario("hill_climb", settings=settings | {"rig": "ideal"})
    world = build_world(scenario)
    pieces = world.scenery.pieces
    return scenario, replace(world, scenery=replace(world.scenery, pieces=pieces[pieces[:, LAYER] >= Layer.ROAD]))


def looking_at(point, eye):
    north, east, down = point - eye
    return Pose(eye, from_euler(0, -math.atan2(down, math.hypot(north, east)), math.atan2(east, north)))


def shots(world, count):
    rng = np.random.default_rng(0)
    for t_s in np.linspace(8, 58, count):
        actors, way = world.cast.at(t_s), rng.uniform(0, math.tau)
        eye = actors[0].position + 9 * np.array((math.cos(way), math.sin(way), 0))
        eye[2] = min(eye[2], world.ground.down_m(eye)) - rng.uniform(2, 6)
        yield Shot(t_s, looking_at(actors[0].centre, eye), STILL, STILL, actors, 6e-4, 1)


def drawing(scenario, world):
    return closing(GeometryRenderer(world.scenery, make_lighting(scenario.world, 0), scenario.camera.lens()))


def test_the_true_box_is_the_drawn_box_on_a_slope(scene):
    scenario, world = scene
    tilts = []
    with closing(open_camera(scenario, world, pictures=False)) as camera, drawing(scenario, world) as renderer:
        for shot in shots(world, 10):
            truth = camera.capture(shot.t_s, shot.pose, STILL, STILL).truth
            labels = renderer.labels(shot, (0, 0, 0), [(0, 0, 0)] * len(Layer) + [(255, 0, 0)])
            rows, columns = np.nonzero(labels[..., 0])
            box = truth.box
            assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == pytest.approx(
                (box.left, box.top, box.left + box.width, box.top + box.height), abs=1.1
            )
            assert truth.visible_share == 1
            tilts.append(abs(shot.actors[0].pitch) * box.width)
    assert np.median(tilts) > 4  # pixels by which a level car would differ


def test_the_drawn_ground_is_where_rays_meet_it(scene):
    scenario, world = scene
    lens, drawn_at = scenario.camera.lens(), world.ground.lowered(SUNK_M)
    rays = lens.ray(np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), axis=2) + 0.5)
    pieces = world.scenery.pieces
    world = replace(world, scenery=replace(world.scenery, pieces=pieces[pieces[:, LAYER] == Layer.GROUND]))
    with drawing(scenario, world) as renderer:
        for shot in shots(world, 5):
            turned = rays @ Pose(STILL, shot.pose.attitude).to_local(np.eye(3)).T
            cast_m = drawn_at.cast(shot.pose.position, turned, 3000)
            met = np.isfinite(cast_m)
            assert met.mean() > 0.5
            assert np.mean(np.abs(renderer.depth(replace(shot, actors=[]))[met] / cast_m[met] - 1) > 0.002) < 0.002


def test_the_ground_hides_as_much_of_the_target_as_rays_say(scene):
    scenario, world = scene
    shares = []
    with closing(open_camera(scenario, world, pictures=False)) as camera:
        for t_s in np.arange(20, 59, 0.5):
            target, eye = world.cast.at(t_s)[0], world.cast.at(t_s - 4)[0].position - (0, 0, 1.2)
            points = target.to_world(target.model.points[0])
            points = points[points[:, 2] < world.ground.down_m(points) - 0.1]
            clear = np.isinf(world.ground.cast(eye, points - eye, 1))
            truth = camera.capture(t_s, looking_at(target.centre, eye), STILL, STILL).truth
            shares.append((truth.visible_share, clear.mean()))
    seen, clear = np.array(shares).T
    assert (clear == 0).sum() > 2 < (clear == 1).sum()
    assert seen[clear == 0].max() < 0.1
    assert seen[clear == 1].min() > 0.9


def test_a_hill_shades_the_valley_behind_it(scene):
    scenario, world = scene
    scenario = scenario.model_copy(update={"world": scenario.world.model_copy(update={"light": "afternoon"})})
    to_sun, brightness = make_lighting(scenario.world, world.sun_azimuth).to_sun, {True: [], False: []}
    spots = world.roads.lines[world.roads.edges[0]][::40], world.roads.lines[world.roads.edges[1]][::40]
    with closing(open_camera(scenario, world)) as camera:
        for spot in np.concatenate(spots):
            point = np.r_[spot, world.ground.down_m(spot)]
            lower, higher = np.isinf(world.ground.cast(point - [(0, 0, 0.2), (0, 0, 3)], to_sun))
            if lower == higher:
                pose = Pose(point - (0, 0, 2), from_euler(0, -math.pi / 2, 0))
                picture = camera.renderer.picture(Shot(0, pose, STILL, STILL, [], 1e-3, 1))
                brightness[bool(lower)].append(np.median(picture[..., 0]))
    assert min(map(len, brightness.values())) > 2
    assert min(brightness[True]) > 1.2 * max(brightness[False])


def test_the_index_finds_every_piece_in_view():
    scenario = load_scenario("hill_climb")
    world = build_world(scenario)
    pieces = world.scenery.pieces
    index = culling.indexed(pieces)
    for shot in shots(world, 8):
        planes = culling.frustum(clip_matrix(shot.pose, scenario.camera.lens(), (0, 0, 640, 480), 3000))
        ranges_m = np.linalg.norm(pieces[:, CENTRE] - shot.pose.position, axis=1)
        inside = (pieces[:, CENTRE] @ planes[:, :3].T + planes[:, 3]).min(1) + pieces[:, RADIUS] >= -culling.SLACK_M
        wanted = np.flatnonzero(inside & (pieces[:, NEAR] <= ranges_m) & (ranges_m < pieces[:, FAR]))
        assert sorted(culling.choose(pieces, index, planes, shot.pose.position, np.inf, 4)[0]) == wanted.tolist()


def test_a_forests_depths_look_the_same_at_half_the_size():
    scenario = load_scenario("forest_trail", settings={"duration_s": 10})
    world = build_world(scenario)
    target, pictures = world.cast.at(8)[0], []
    pose = looking_at(target.centre, world.cast.at(6.8)[0].position - (0, 0, 2))
    for wooded in (True, False):
        with closing(open_camera(scenario, replace(world, scenery=replace(world.scenery, wooded=wooded)))) as camera:
            pictures.append(camera.renderer.picture(Shot(8, pose, STILL, STILL, [target], 2e-3, 1)).astype(float))
    quick, whole = pictures
    assert 0 < np.abs(quick - whole).mean() < 0.2 * whole.std()
    assert np.array_equal(quick[360:], whole[360:])
