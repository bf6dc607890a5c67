"""The ground's answers against brute force, and the worlds that stand on it."""

from functools import cache

import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.scenario.loading import load_scenario
from testbed.world.actors import MODEL
from testbed.world.build import build_world
from testbed.world.ground import FLAT, ground_from, nearest_to
from testbed.world.mapping import contours
from testbed.world.routes import DOWN, SAMPLE_S, TRAVELLED, YAW, rightward
from testbed.world.scenery import FIRST, LAYER, SUNK_M, Layer

PITCH, ROLL = MODEL + 1, MODEL + 2


def rough(seed):
    rng = np.random.default_rng(seed)
    return ground_from(np.c_[rng.uniform(-30, 30, (150, 2)), rng.normal(0, 1.5, 150)]), rng


@cache
def hilly(kind, seed=1, **settings):
    given = {"world.kind": kind, "world.relief_m": 70, "world.size_m": 250, "world.traffic": 4, "duration_s": 30}
    given |= {key.replace("__", "."): value for key, value in settings.items()}
    return build_world(load_scenario("day_chase", seed=seed, settings=given))


def with_route(route, **settings):
    given = {"world.kind": "field", "world.size_m": 250, "world.traffic": 0, "duration_s": 40, "target.route": route}
    return build_world(load_scenario("day_chase", settings=given | settings))


def sheet(world, layer):
    pieces = world.scenery.pieces
    return world.scenery.mesh[pieces[pieces[:, LAYER] == layer, FIRST].astype(int), :, :3].astype(float)


@pytest.mark.parametrize("seed", range(4))
def test_rays_meet_the_first_triangle_in_their_way(seed):
    ground, rng = rough(seed)
    origins = np.c_[rng.uniform(-25, 25, (200, 2)), np.zeros(200)]
    origins[:, 2] = ground.down_m(origins) - rng.uniform(0.1, 4, 200)
    rays = rng.normal(0, 1, (200, 3)) * (1, 1, 0.3)
    rays[:5] = 0, 0, 1
    origins[5:25], rays[5:25] = ground.points[:20] - (3, 0, 9), (3, 0, 9)  # straight at a corner
    a, b, c = ground.points[ground.corners].transpose(1, 0, 2)
    for origin, ray, found in zip(origins, rays, ground.cast(origins, rays, 60), strict=True):
        u, v, t = np.linalg.solve(np.stack((b - a, c - a, 0 * a - ray), axis=2), (origin - a)[..., None])[..., 0].T
        met = t[(u >= -1e-9) & (v >= -1e-9) & (u + v <= 1 + 1e-9) & (t >= 0) & (t <= 60)]
        assert found == pytest.approx(met.min(initial=np.inf), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_ground_may_be_a_bank_beside(seed):
    ground, rng = rough(seed)
    around = np.stack(np.meshgrid(*[np.linspace(-4, 4, 161)] * 2), axis=2).reshape(-1, 2)
    for spot in rng.uniform(-20, 20, (20, 2)):
        point = np.r_[spot, ground.down_m(spot) - rng.uniform(0.5, 4)]
        sampled_m = np.linalg.norm(np.c_[spot + around, ground.down_m(spot + around)] - point, axis=1).min()
        least_m, way = nearest_to(ground, tuple(point), 10.0)
        assert sampled_m - 0.1 < least_m <= sampled_m + 1e-9
        reached = point + least_m * np.array(way)
        assert reached[2] == pytest.approx(ground.down_m(reached))


def test_flat_ground_answers_alike():
    assert FLAT.down_m(np.ones((2, 5, 3))).tolist() == np.zeros((2, 5)).tolist()
    assert FLAT.normals((3, 4)).tolist() == [0, 0, -1]
    assert FLAT.cast((0, 0, -3), [(0.8, 0, 0.6), (1, 0, 0), (0, 0, -1)]).tolist() == [5, np.inf, np.inf]
    assert FLAT.cast((0, 0, 1), (0, 0, -1)) == 0
    assert build_world(load_scenario("day_chase", settings={"duration_s": 2, "world.size_m": 250})).ground.flat


@pytest.mark.parametrize(
    ("kind", "seed", "steepest"),
    [("town", 1, 0.12), ("country", 2, 0.12), ("field", 3, 0.12), ("upland", 4, 0.12), ("park", 5, 0.25)],
)
def test_roads_keep_their_grade_and_are_level_across(kind, seed, steepest):
    world, grades = hilly(kind, seed), []
    assert world.ground.down_m(world.home) == pytest.approx(0, abs=1e-9)
    for step in world.roads.lines:
        lane, line = world.roads.lane(step, world.roads.style.lanes_m[0]), world.roads.lines[step]
        grades += (np.abs(np.diff(world.ground.down_m(lane))) / np.hypot(*np.diff(lane, axis=0).T)).tolist()
        aside = world.roads.style.half_width_m * rightward(line)
        across_m = world.ground.down_m(line + aside) - world.ground.down_m(line - aside)
        assert np.abs(across_m).max() < 0.03 * 2 * world.roads.style.half_width_m
    assert 0.8 * steepest < max(grades) <= steepest


@pytest.mark.parametrize("kind", ["town", "upland"])
def test_the_ground_that_is_drawn_is_the_ground_that_is_asked(kind):
    world = hilly(kind, {"town": 1, "upland": 4}[kind])
    weights = np.random.default_rng(0).dirichlet((1, 1, 1))
    for layer, low_m, high_m in ((Layer.GROUND, SUNK_M, SUNK_M), (Layer.ROAD, 0.005, 0.04)):
        quads = sheet(world, layer)
        points = weights @ np.concatenate((quads[:, :3], quads[:, [0, 2, 3]]))
        points = points[np.abs(points[:, :2]).max(1) < 4500]  # further out are the slivers of the sheet's rim
        below_m = points[:, 2] - world.ground.down_m(points)
        assert low_m - 0.005 < below_m.min() <= below_m.max() < high_m + 0.005
    a, b, c, d = sheet(world, Layer.GROUND).transpose(1, 0, 2)
    area_m2 = -np.cross(c - a, d - b)[:, 2].sum() / 2  # so each faces up, and there is no hole
    assert area_m2 == pytest.approx(np.ptp(a[:, :2], axis=0).prod(), rel=0.04)


def test_cutting_the_roads_to_the_ground_loses_none_of_them():
    def area_m2(world):
        a, b, c, d = sheet(world, Layer.ROAD).transpose(1, 0, 2)
        return np.cross(c - a, d - b)[:, 2].sum()

    assert area_m2(hilly("upland", 4)) == pytest.approx(area_m2(hilly("upland", 4, world__relief_m=0)), rel=1e-4)


@pytest.mark.parametrize(("kind", "seed"), [("upland", 4), ("town", 1)])
def test_vehicles_rest_on_their_wheels(kind, seed):
    world, pitches = hilly(kind, seed), []
    for t_s in np.arange(0, 30, 0.7):
        for actor in world.cast.at(t_s):
            wheels = actor.to_world(actor.model.size_m * [(x, y, 0) for x in (-0.31, 0.31) for y in (-0.42, 0.42)])
            assert wheels[:, 2] == pytest.approx(world.ground.down_m(wheels), abs=0.04)
            assert actor.centre == pytest.approx(actor.to_world(actor.model.size_m * (0, 0, -0.5)))
            pitches.append(actor.pitch)
    assert min(pitches) < -0.07 < 0.07 < max(pitches)


def test_people_stay_upright_and_a_drone_keeps_its_height():
    route = ((0, 0), (90, 60))
    walker = hilly("field", target__kind="person", target__route=route, target__speed_mps=3).cast.journeys[:, 0]
    assert np.ptp(walker[:, DOWN]) > 1
    assert not walker[:, PITCH:].any()
    world = hilly("field", target__kind="drone", target__altitude_m=10, target__route=route)
    flyer = world.cast.journeys[:, 0]
    assert world.ground.down_m(flyer) - flyer[:, DOWN] == pytest.approx(10, abs=4.5)


@pytest.mark.parametrize("seed", range(4))
def test_hill_climb_winds_up_thirty_metres_and_over_a_crest(seed):
    journey = build_world(load_scenario("hill_climb", seed=seed)).cast.journeys[: round(60 / SAMPLE_S), 0]
    up_m = -journey[:, DOWN]
    assert up_m.max() - up_m[0] >= 30
    assert up_m.max() - up_m[-1] >= 5
    assert np.abs(np.diff(journey[:, YAW])).sum() > 10
    assert np.tan(np.abs(journey[:, PITCH])).max() <= 0.12
    assert np.tan(np.abs(journey[:, ROLL])).max() < 0.02


def test_waypoints_get_a_bed_through_the_hills():
    journey = with_route([[-90, -70], [80, 95], [100, -60]], **{"world.relief_m": 70}).cast.journeys[::20, 0]
    grades = np.abs(np.diff(journey[:, DOWN])) / np.maximum(np.diff(journey[:, TRAVELLED]), 1)
    assert 0.08 < grades.max() < 0.13


@pytest.mark.parametrize("relief_m", [0, 50])
def test_the_ground_takes_a_routes_heights(relief_m):
    route = np.array([[0, 0, 500], [100, 0, 518], [100, 70, 512], [20, 100, 490]], float)
    journey = with_route(route.tolist(), **{"world.relief_m": relief_m}).cast.journeys[:, 0]
    for spot in np.concatenate((route[[0, 3]], (route[1:] + route[:-1]) / 2)):
        nearest = journey[np.hypot(*(journey[:, :2] - spot[:2]).T).argmin()]
        assert journey[0, DOWN] - nearest[DOWN] == pytest.approx(spot[2] - 500, abs=0.8)


@pytest.mark.parametrize(
    "route", [[[0, 0, 0], [60, 0, 4], [60, 30, 7], [30, 30, 10], [30, -30, 12]], [[0, 0, 0], [50, 0, 0], [52, 0, 9]]]
)
def test_a_route_with_a_bridge_or_a_cliff_is_refused(route):
    with pytest.raises(BadInputError, match=r"m apart near north \d+ m"):
        with_route(route)


def test_contours_lie_at_their_heights():
    spots = np.random.default_rng(0).uniform(-80, 80, (3000, 2))
    ground = ground_from(np.c_[spots, np.minimum(0.3 * np.hypot(*(spots - (10, -5)).T) - 12.9, 0)])
    lines = contours(ground, np.array((5.0, 0)), 60)
    assert sorted(line[0, 2] for line in lines) == list(range(-12, 0))
    for line in lines:
        assert ground.down_m(line) == pytest.approx(line[:, 2], abs=0.15)
