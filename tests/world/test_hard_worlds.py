"""The worlds in which nothing is cleared, and covers anywhere."""

from contextlib import closing

import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.loop.cameras import open_camera
from testbed.render.depth import DepthRenderer
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world
from testbed.world.mesh import LAYER
from testbed.world.props import COVERS, TREE
from testbed.world.routes import SAMPLE_S, YAW
from testbed.world.textures import Texture

HARD = ("forest_trail", "street_canyon", "hide_and_seek")


def world_of(name, seed=1, **changes):
    settings = {"world.traffic": 0} | {key.replace("__", "."): value for key, value in changes.items()}
    scenario = load_scenario(name, seed=seed, settings=settings)
    return scenario, build_world(scenario)


def showing(scenario, world, times_s):
    """The share of the target that shows from a drone which keeps its distance by the shortest way."""
    spot, shares, follow = world.home, [], scenario.follow
    with closing(open_camera(scenario, world, pictures=False)) as camera:
        for t_s in times_s:
            target = world.cast.at(t_s, 1)[0].position
            north, east = away = (target[:2] - spot) * follow.distance_m / np.hypot(*(target[:2] - spot))
            spot, pitch = target[:2] - away, -np.arctan2(follow.height_m, follow.distance_m)
            pose = Pose(np.r_[spot, target[2] - follow.height_m], from_euler(0, pitch, np.arctan2(east, north)))
            shares.append(camera.capture(t_s, pose, np.zeros(3), np.zeros(3)).truth.visible_share)
    return np.array(shares)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("seed", range(3))
def test_the_start_is_clear_the_target_shows_and_it_passes_through_nothing(name, seed):
    scenario, world = world_of(name, seed)
    solids, (_, width_m, height_m) = world.scenery.solids, world.cast.models[0].size_m
    climb = np.linspace((*world.home, -0.1), (*world.home, -scenario.follow.height_m), 20)
    assert solids.ranges_m(climb, 2).min() > 1.45
    assert showing(scenario, world, [0.0]) > 0.95
    assert solids.ranges_m(world.cast.journeys[:, 0, :3] - (0, 0, height_m / 2), 2).min() > width_m / 2


@pytest.mark.parametrize("name", HARD)
def test_scenery_makes_way_for_waypoints_and_for_turning_round(name):
    changes = {"target__route": [[-40, -50], [30, 45]], "events": [{"at_s": 10, "target": "turn_round"}]}
    _, world = world_of(name, duration_s=20, world__covers_per_min=0, **changes)
    _, width_m, height_m = world.cast.models[0].size_m
    assert world.scenery.solids.ranges_m(world.cast.journeys[:, 0, :3] - (0, 0, height_m / 2), 2).min() > width_m / 2


@pytest.mark.parametrize("area_m2", [16, 25, 50])
def test_a_forest_has_its_density_and_a_closed_canopy_and_grows_up_to_its_trail(area_m2):
    _, world = world_of("forest_trail", world__area_per_tree_m2=area_m2)
    scenery, ridden = world.scenery, world.cast.journeys[100:1200:10, 0]
    trunks = scenery.obstacles[np.array(scenery.names) == TREE, :2]
    counts = (np.linalg.norm(trunks - ridden[:, None, :2], axis=2) < 35).sum(1)
    assert np.pi * 35**2 / counts.mean() == pytest.approx(area_m2, rel=0.12)
    upwards, lens = from_euler(0, np.pi / 2, 0), Intrinsics.from_fov(32, 32, 60)
    depth = DepthRenderer(scenery)
    sky = [np.isinf(depth.depth(0, Pose(row[:3] - (0, 0, 2), upwards), [], lens, 30)).mean() for row in ridden[::5]]
    assert 0.02 < np.mean(sky) < 0.35
    lines = [world.roads.lines[edge] for edge in world.roads.edges]
    middles = np.array([spot for spot in np.concatenate(lines) if np.hypot(*(ridden[:, :2] - spot).T).min() < 2])
    ranges_m = scenery.solids.ranges_m(np.c_[middles, np.full(len(middles), -1.3)], 3)
    assert 1.24 < ranges_m.min() < 1.5 and (ranges_m < 2).mean() > 0.3


def test_waypoints_get_a_trail_of_their_own_in_a_forest():
    _, world = world_of("forest_trail", duration_s=15, target__route=[[900, 900], [1000, 1000]])
    ridden, mesh = world.cast.journeys[::20, 0, :3], world.scenery.mesh
    assert world.scenery.solids.ranges_m(ridden - (0, 0, 1.3), 2).min() > 1.24
    trail = mesh[mesh[:, 0, LAYER] == Texture.TRAIL, :, :3].mean(1)
    assert np.linalg.norm(ridden[:, None] - trail, axis=2).min(1).max() < 0.6


def test_a_forest_does_not_grow_with_the_world_and_refuses_too_long_a_ride():
    small, large = (len(world_of("forest_trail", world__size_m=size_m)[1].scenery.mesh) for size_m in (480, 1518))
    assert large < 1.3 * small
    with pytest.raises(BadInputError, match="hectares of forest"):
        world_of("forest_trail", world__size_m=2000, duration_s=3600)


@pytest.mark.parametrize(("kind", "width_m"), [("town", 36), ("forest", 0), ("City", 0), ("campus", 0)])
def test_only_the_open_worlds_clear_a_corridor_unless_told(kind, width_m):
    assert load_scenario("day_chase", settings={"world.kind": kind}).world.corridor_width_m == width_m
    told = load_scenario("day_chase", settings={"world.kind": kind, "world.corridor_width_m": 20})
    assert told.world.corridor_width_m == 20


def test_a_city_has_everything_over_its_streets():
    _, world = world_of("street_canyon")
    assert {"a wire", "a traffic signal", "a sign", "a street lamp", "a bridge"} <= set(world.scenery.solids.names)
    boxes = world.scenery.obstacles[np.array(world.scenery.names) == "a building"]
    assert np.median(2 * boxes[:, 5]) > 17


@pytest.mark.parametrize("where", ["straight", "corner", "junction", "stop", "turn", "anywhere"])
@pytest.mark.parametrize(("name", "hidden_s"), [("day_chase", 8), ("person", 6)])
def test_a_cover_hides_the_target_where_and_for_as_long_as_asked(name, hidden_s, where):
    events = {"stop": [{"at_s": 20, "target": "stop", "lasts_s": 5}], "turn": [{"at_s": 42, "target": "turn_round"}]}
    changes = {"world__covers_per_min": 1, "world__covers_at": where, "world__cover_s": hidden_s}
    changes |= {
        "events": events.get(where, []),
        "target__behaviour": "cruise",
        "world__size_m": 250,
        "follow__height_m": 14,
    }
    scenario, world = world_of(name, **changes)
    times_s = np.arange(0, 60, 0.25)
    hidden = showing(scenario, world, times_s) < 0.35
    starts, ends = np.flatnonzero(np.diff(np.r_[False, hidden, False])).reshape(-1, 2).T
    first, end = starts[(ends - starts).argmax()], ends[(ends - starts).argmax()]
    assert max(end - first, hidden.sum() * (where == "turn")) * 0.25 == pytest.approx(hidden_s, abs=1.5)
    under = world.cast.journeys[round(times_s[first] / SAMPLE_S) : round(times_s[end] / SAMPLE_S), 0]
    if where == "junction":
        assert np.linalg.norm(under[:, None, :2] - world.roads.junctions, axis=2).min() < 8
    assert np.ptp(under[:, YAW]) >= {"corner": 0.7, "turn": 2.3}.get(where, 0)
    assert where != "stop" or (np.diff(under[:, :2], axis=0) == 0).all(1).any()


@pytest.mark.parametrize("seed", range(3, 7))
def test_the_runner_stops_and_turns_round_under_roofs(seed):
    _, world = world_of("hide_and_seek", seed)
    solids, journey = world.scenery.solids, world.cast.journeys[:1200, 0]
    assert set(COVERS) & set(solids.names)
    roofed = solids.ranges_m(journey[:, :3] - (0, 0, 3), 1) < 0.01
    assert (roofed[1:] & (np.diff(journey[:, :2], axis=0) == 0).all(1)).any()
    assert (roofed[30:-30] & (journey[60:, YAW] - journey[:-60, YAW] < -2.3)).any()


def test_a_cover_with_no_place_to_go_is_refused():
    with pytest.raises(BadInputError, match="stops too seldom"):
        world_of("day_chase", world__covers_per_min=1, world__covers_at="stop")
    with pytest.raises(BadInputError, match="would hide nothing from 2 m up"):
        world_of("forest_trail", world__covers_per_min=1)
    with pytest.raises(BadInputError, match=r"world\.cover_s"):
        world_of("day_chase", world__cover_s=9)
