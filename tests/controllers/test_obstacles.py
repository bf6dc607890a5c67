import math
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.controllers.envelope import Envelope
from testbed.controllers.estimation.estimator import Estimator
from testbed.controllers.estimation.motion import start
from testbed.controllers.estimation.ranging import Look
from testbed.controllers.estimation.whereabouts import Whereabouts
from testbed.controllers.followers.peering import Peering
from testbed.controllers.followers.viewpoint import Viewpoint
from testbed.controllers.followers.watch import Watch
from testbed.controllers.obstacles.cells import Cells
from testbed.controllers.obstacles.mapping import MOST_POINTS, Mapper
from testbed.controllers.obstacles.space import FAR_M, Cloud
from testbed.controllers.obstacles.timing import DepthClock
from testbed.controllers.types import (
    FUTURES_S,
    DepthCamera,
    DepthFrame,
    Mission,
    Plane,
    Setpoint,
    Sighting,
    Situation,
    TargetEstimate,
    VehicleState,
    View,
)
from testbed.core.geometry import Intrinsics, Pose, from_euler, to_matrix
from testbed.loop.briefing import brief
from testbed.scenario.loading import load_scenario

LEVEL = from_euler(0, 0, 0)
CAMERA = DepthCamera(Intrinsics.from_fov(160, 120, 87), LEVEL, 20.0, 0.4, 0.2)
MISSION = Mission(10, 6, Intrinsics.from_fov(640, 480, 70), LEVEL, True, 1.75, 0.95, depth=CAMERA, min_height_m=2)
RAYS = CAMERA.lens.ray(np.stack(np.meshgrid(np.arange(160), np.arange(120)), -1) + 0.5)
GROUND, WALL = ((-1e3, -1e3, 0), (1e3, 1e3, 1)), ((12, -50, -30), (13, 50, 0))
UNSEEN = TargetEstimate(np.array((50.0, 0, -1)), np.zeros(3), np.zeros(3), 1.0, 5.0)


def seen(pose, *boxes, t_s=0.0, reach_m=20.0):
    """Of the ground and those boxes, each given by its low and its high corner."""
    rays, metres = RAYS @ to_matrix(pose.attitude).T + 1e-12, np.full(RAYS.shape[:2], np.inf)
    for box in (GROUND, *boxes):
        hits = (np.array(box)[:, None, None] - pose.position) / rays
        enters, leaves = hits.min(0).max(-1), hits.max(0).min(-1)
        metres = np.where((enters < leaves) & (enters > 0), np.minimum(metres, enters), metres)
    metres += np.random.default_rng(round(t_s * 1000)).normal(0, 0.001, metres.shape)
    return DepthFrame(t_s, np.where(metres < reach_m, metres, np.nan).astype(np.float32))


def at(north=0.0, east=0.0, height=6.0, pitch=0.0, yaw=0.0):
    return Pose(np.array((north, east, -height)), from_euler(0, pitch, yaw))


def mapped(poses, *boxes, mapper=None, target=None, reach_m=20.0):
    mapper = mapper or Mapper(MISSION, CAMERA)
    for pose in poses:
        t_s = mapper.space.t_s + 1 / 15 if mapper.space else 0.0
        mapper.add(seen(pose, *boxes, t_s=t_s, reach_m=reach_m), pose, -pose.position[2], target)
    return mapper


def room_m(space, place):
    return Cloud(space.points, space.origin).distances(np.array([place], float))[0]


@settings(max_examples=25)
@given(st.sampled_from(((160, 120), (848, 480), (37, 21), (8, 8))), st.integers(0, 1000))
def test_each_cell_holds_its_nearest_reading_and_that_pixels_ray(size, seed):
    rng, lens = np.random.default_rng(seed), Intrinsics.from_fov(*size, 87)
    metres = rng.choice((np.nan, -np.nan, 0, -1, np.inf), size[::-1]).astype(np.float32)
    row, column, cells = rng.integers(size[1] // 2), rng.integers(size[0] // 2), Cells(lens)
    metres[row, column] = 3.7
    depths, rays = cells.nearest(metres)
    (cell,) = np.flatnonzero(depths < FAR_M)
    assert depths[cell] == pytest.approx(3.7, abs=1e-3)
    assert lens.project(rays[:, cell].astype(float)) == pytest.approx((column + 0.5, row + 0.5), abs=1e-3)


def test_space_is_free_only_where_a_ray_or_the_drone_has_been():
    space = mapped([at(north) for north in (-3, -2, -1, 0)], WALL).space
    before, behind_the_wall, beside, where_it_was = (8, 0, -6), (14, 0, -6), (0, 6, -6), (-2.5, 0, -6)
    assert space.known_free(np.array((before, behind_the_wall, beside, where_it_was), float)).tolist() == [1, 0, 0, 1]
    assert room_m(space, before) == pytest.approx(4, abs=0.1)


def test_what_is_out_of_view_is_remembered_and_what_has_gone_is_forgotten():
    post = (6, -0.2, -9), (6.4, 0.2, 0)
    mapper = mapped([at(yaw=math.pi)] * 20, mapper=mapped([at()], post))
    assert room_m(mapper.space, (6, 0, -6)) < 0.4
    assert room_m(mapped([at()] * 2, mapper=mapper).space, (6, 0, -6)) < 0.4  # as a wire is missed in most frames
    assert room_m(mapped([at()] * 5, mapper=mapper).space, (6, 0, -6)) > 5


def test_the_target_is_no_obstacle_and_its_trail_is_free():
    mapper, body = Mapper(MISSION, CAMERA), ((9.8, -0.25, -1.75), (10.2, 0.25, 0))
    mapped([at(height=2)], body, mapper=mapper, target=replace(UNSEEN, position=np.array((10, 0, -0.9)), unseen_s=0))
    assert room_m(mapper.space, (10, 0, -1.6)) > 1
    assert room_m(mapped([at(height=2)], body).space, (10, 0, -1.6)) < 0.5
    assert mapper.space.known_free(np.array([(9.9, 0, -0.9)]))[0]


@pytest.mark.parametrize("pitch", (0, 0.6), ids=("level", "braking"))
def test_a_black_or_frozen_frame_adds_nothing(pitch):
    mapper, pose = mapped([at()]), at(1, pitch=pitch)
    mapper.add(DepthFrame(0.1, seen(at()).metres), pose, 6, None)
    mapper.add(DepthFrame(0.2, np.full((120, 160), np.nan, np.float32)), pose, 6, None)
    assert mapper.space.t_s == 0


def test_a_few_specks_do_not_make_a_black_frame_open_air():
    mapper, metres = mapped([at()]), np.full((120, 160), np.nan, np.float32)
    metres[5::50, 80] = 18
    mapper.add(DepthFrame(0.1, metres), at(), 6, None)
    assert mapper.space.t_s == 0


def test_a_covered_side_shows_nothing_to_be_free_and_erases_nothing():
    mapper = mapped([at()], ((6, -3.2, -9), (6.4, -2.8, 0)))
    for t_s in np.arange(1, 9) / 15:
        (frame := seen(at(), t_s=t_s)).metres[:, :80] = np.nan
        mapper.add(frame, at(), 6, None)
    assert room_m(mapper.space, (6, -3, -6)) < 0.4
    assert mapper.space.beyond(np.array(((10.0, -2, -6), (10, 2, -6))))[0].tolist() == [False, True]


def test_the_stack_is_told_the_reach_at_night_and_the_braking_that_the_tilt_gives():
    settings = {"world.light": "night", "follow.max_accel_mps2": 9, "autopilot.parameters": {"MPC_TILTMAX_AIR": 20}}
    day, night = (brief(load_scenario("street_canyon", settings=each), (0, 0)) for each in ({}, settings))
    assert 6 <= night.depth.range_m < 15 < 20 == day.depth.range_m
    assert night.max_accel_mps2 == pytest.approx(3.57, abs=0.01)


def test_an_empty_frame_is_open_air_when_nothing_should_show():
    assert mapped([at(height=40)] * 2).space.known_free(np.array([(15.0, 0, -40)]))[0]


def test_in_the_dark_it_trusts_the_camera_only_as_far_as_it_reads():
    assert mapped([at(height=3)] * 12, reach_m=10).space.reach_m < 10 < 17 < mapped([at(height=3)] * 12).space.reach_m


def test_a_jump_of_the_position_moves_the_map():
    mapper, step = mapped([at()], WALL), np.array((5.0, -3, 1))
    mapper.shift(step)
    assert room_m(mapper.space, np.add(step, (8, 0, -6))) == pytest.approx(4, abs=0.1)
    assert mapper.space.known_free(step + np.array(((11, 0, -6), (13, 0, -6)))).tolist() == [True, False]


def test_the_map_does_not_grow():
    walls = ((-1e3, 4, -30), (1e3, 5, 0)), ((-1e3, -5, -30), (1e3, -4, 0))
    space = mapped([at(north) for north in range(0, 300, 6)], *walls).space
    assert MOST_POINTS / 2 < len(space.points) <= MOST_POINTS
    assert len(space.flown) < 200
    assert room_m(space, (300, 0, -6)) == pytest.approx(4, abs=0.2)


def test_a_wall_that_was_passed_is_remembered_for_the_way_back():
    walls = ((-1e3, 4, -30), (1e3, 5, 0)), ((-1e3, -5, -30), (1e3, -4, 0))
    space = mapped([at(north) for north in np.arange(0, 40, 0.4)], *walls).space
    assert all(room_m(space, (north, 3, -6)) < MISSION.keeps_m for north in range(8, 40))


def test_what_stands_beside_the_way_that_was_flown_is_remembered_as_long_as_that_way():
    near, far = ((-0.5, 1.7, -9), (0.5, 2.2, 0)), ((-0.5, -6.2, -9), (0.5, -5.7, 0))
    mapper = mapped([at(north) for north in range(-10, 1)], near, far)
    assert room_m(mapper.space, (0, -5.7, -6)) < 0.7
    for t_s in range(1, 70):
        mapper.add(seen(at(), near, far, t_s=t_s), at(), 6, None)
    assert room_m(mapper.space, (0, 1.7, -6)) < 0.7
    assert room_m(mapper.space, (0, -5.7, -6)) > 5


@pytest.mark.parametrize("late_s", (-0.04, 0.0, 0.025))
def test_the_stamps_error_is_found_from_the_frames(late_s):
    def body_at(t_s):
        return at(t_s, height=3, pitch=0.25 * math.sin(5 * t_s), yaw=0.4 * math.sin(3 * t_s))

    clock = DepthClock(CAMERA)
    for t_s in np.arange(0, 4, 0.2):
        clock.add(replace(seen(body_at(t_s), WALL), t_s=t_s + late_s), body_at)
    assert clock.late_s == pytest.approx(late_s, abs=0.004)


def applied(space, velocity, wanted, mission=MISSION, t_s=0.1):
    vehicle = VehicleState(t_s - 0.02, np.array((0, 0, -6.0)), np.array(velocity, float), LEVEL)
    now = Situation(t_s, 0.02, vehicle, Sighting(t_s, None), UNSEEN, space=space)
    return Envelope(mission).apply(Setpoint(wanted, "ned"), now, 0.0)


def test_prevention_leaves_a_safe_setpoint_alone_and_names_why_it_acts():
    space = mapped([at()], WALL).space
    assert applied(space, (5, 0, 0), (5, 0, 0)) == Setpoint((5, 0, 0), "ned")
    for velocity, t_s, why in (((11, 0, 0), 0.1, "obstacle"), ((0, -5, 0), 0.1, "unseen"), ((2, 0, 0), 1.0, "depth")):
        setpoint = applied(space, velocity, velocity, t_s=t_s)
        assert (setpoint.envelope, setpoint.limited) == (why, True)
        assert math.hypot(*setpoint.velocity) < math.hypot(*velocity) - 0.5
    assert applied(space, (11, 0, 0), (11, 0, 0), replace(MISSION, prevents_collisions=False)).envelope == ""


@pytest.mark.parametrize(("way", "goes"), [((-1, 0), False), ((0, 1), False), ((0, -1), False), ((0.9, 0.4), True)])
def test_it_does_not_creep_on_where_it_is_not_looking(way, goes):
    poses = [at(*np.multiply(way, metres)) for metres in np.arange(-2, 0.01, 0.1)]
    velocity = (0.8 * way[0], 0.8 * way[1], 0)
    assert applied(mapped(poses).space, velocity, velocity, t_s=1.4).envelope == ("" if goes else "unseen")


@pytest.mark.parametrize(("east", "goes"), [(-1, False), (1, True)])
def test_it_does_not_creep_towards_a_covered_side(east, goes):
    mapper, velocity = Mapper(MISSION, CAMERA), (0.7, 0.4 * east, 0)
    for t_s, metres in enumerate(np.arange(-3, 0.01, 0.1)):
        pose = at(0.87 * metres, 0.5 * east * metres)
        (frame := seen(pose, t_s=t_s / 15)).metres[:, :80] = np.nan
        mapper.add(frame, pose, 6, None)
    assert applied(mapper.space, velocity, velocity, t_s=2.1).envelope == ("" if goes else "unseen")


def test_it_does_not_creep_towards_a_covered_middle():
    mapper = Mapper(MISSION, CAMERA)
    for step, north in enumerate(np.arange(-3, 0.01, 0.1)):
        (frame := seen(at(north), t_s=step / 15)).metres[:, 60:100] = np.nan
        mapper.add(frame, at(north), 6, None)
    assert applied(mapper.space, (0.8, 0, 0), (0.8, 0, 0), t_s=2.1).envelope == "unseen"


def test_it_does_not_fly_along_the_very_edge_of_its_view_nor_count_on_room_beside_its_way():
    space = mapped([at()]).space
    assert applied(space, (2.2, 2.0, 0), (2.2, 2.0, 0)).envelope == "unseen"
    assert applied(space, (2.7, 1.2, 0), (2.7, 1.2, 0)).envelope == ""
    assert not space.known_free(np.array([(0, 1.3, -6)]))[0]


def test_it_may_back_along_the_way_that_it_came():
    poses = [at(north) for north in (*np.arange(-6, 2, 0.5), 1, 0)]
    assert applied(mapped(poses).space, (-3, 0, 0), (-3, 0, 0), t_s=1.2).envelope == ""


def test_body_rates_that_would_lean_into_a_wall_are_overruled_for_a_while():
    space, envelope = mapped([at(10.3)], WALL).space, Envelope(MISSION)

    def acted(t_s, pitch_rate):
        vehicle = VehicleState(t_s, at(10.3).position, np.zeros(3), LEVEL)
        now = Situation(t_s, 0.02, vehicle, Sighting(t_s, None), UNSEEN, space=replace(space, t_s=t_s))
        return envelope.apply(Setpoint(frame="rates", rates=(0, pitch_rate, 0), thrust=0.5), now, 0.0).envelope

    assert [acted(0.0, 0.3), acted(0.02, -3), acted(0.3, 0.3), acted(0.6, 0.3)] == ["", "obstacle", "obstacle", ""]


@pytest.mark.parametrize(
    ("controller", "fault"), [("Charge", None), ("Charge", "depth_black"), ("predictive", "depth_frozen")]
)
def test_it_stops_before_a_wall_that_appears_at_the_edge_of_its_range(controller, fault):
    fly_at_a_wall = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/stopping.py"))["fly_at_a_wall"]
    stop = fly_at_a_wall(controller, fault, seed=2)
    assert stop.speed_mps > 10
    assert stop.gap_m > 0.75
    assert set(stop.flight["phase"]) >= ({"blind", "blocked"} if controller == "predictive" else {"follow"})


def test_a_slow_controller_that_keeps_pushing_does_not_creep_up_to_a_wall():
    fly_at_a_wall = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/stopping.py"))["fly_at_a_wall"]
    assert fly_at_a_wall("Charge", None, 2, ("controller.rate_hz=10", "duration_s=22")).gap_m > 0.6


ROOF = (6, -3, -3.25), (16, 3, -3)


def test_it_moves_to_see_under_a_roof_and_stays_behind_in_the_open():
    target = TargetEstimate(np.array((11.0, 0, -0.9)), np.array((1.0, 0, 0)), np.zeros(3), 0.2, 0.0)
    poses = [at(north, yaw=yaw) for north in range(-8, 2) for yaw in (-0.6, 0, 0.6)]
    for boxes in ((), (ROOF,)):
        viewpoint, space = Viewpoint(MISSION), mapped(poses, *boxes, target=target).space
        viewpoint.choose(space, np.array((1.0, 0, -6)), target)
        assert (viewpoint.bearing is None and viewpoint.height_m == 6) == (not boxes)


def test_guesses_gather_under_the_cover_that_the_target_has_not_come_out_of():
    space = mapped([at(north) for north in range(-8, 2)], ROOF).space
    view = View(np.array((1.0, 0, -6)), to_matrix(from_euler(0, -0.4, 0)), Plane(np.zeros(2), 0.0, (0.0, 0.0)))
    last = start(0.0, np.array((11, 0, -0.9)), 1, np.array((3.0, 0, 0)))
    guesses = Whereabouts(MISSION, last, 3 + 0j, np.array([(north, 0, -0.9) for north in range(-10, 11)], float))
    for t_s in np.arange(0.15, 6, 0.15):
        guesses.advance(t_s, space, view)
    assert 8 < guesses.position[0] < 21  # and not 29, where coasting would have it
    assert guesses.explains(np.array((14.0, 0, -0.9)))
    assert not guesses.explains(np.array((-5.0, 20, -0.9)))
    assert np.ptp(guesses.futures[-1, :, 0]) > 15  # some go on, and some come back


def test_it_waits_before_a_roof_that_a_slow_target_goes_under_and_not_in_the_open():
    position, poses = (
        np.array((-2.0, 0, -6)),
        [at(north, height=height) for north in range(-8, -1) for height in (4, 6)],
    )
    target = TargetEstimate(np.array((5.0, 0, -0.9)), np.array((3.0, 0, 0)), np.zeros(3), 0.2, 0.0)
    course = target.position + np.linspace(0.15, 2.4, 16)[:, None] * target.velocity
    assert Peering(MISSION).course(0.0, mapped(poses, target=target).space, position, target, course) is None
    held = Peering(MISSION).course(0.0, mapped(poses, ROOF, target=target).space, position, target, course)
    assert held[-1, 0] < course[-1, 0]
    assert held[-1, 0] - MISSION.distance_m < ROOF[0][0] - 3


def test_one_picture_holds_both_ways_that_a_hidden_target_may_take():
    space, position, watch = mapped([at(north) for north in range(-8, 1)]).space, np.array((0.0, 0, -6)), Watch(MISSION)
    places = np.array([(9, 1, -0.9), (2, 9, -0.9)] * 12, float)
    watch.choose(space, position, np.tile(places, (len(FUTURES_S), 1, 1)))
    north, east, down = watch.gaze - position
    axes = to_matrix(from_euler(0, -math.atan2(down, math.hypot(north, east)), math.atan2(east, north)))
    assert MISSION.camera.contains(MISSION.camera.project((places - position) @ axes)).all()


def test_prevention_acts_on_what_would_be_passed_before_braking_can_begin():
    space = mapped([at(north) for north in (-6, -4, -2)], ((1.6, 0.9, -9), (1.7, 1.0, 0))).space
    assert applied(space, (9, 0, 0), (9, 0, 0)).envelope == "obstacle"


def test_the_target_is_ranged_by_depth_from_a_poor_estimate_but_not_by_a_frozen_frame():
    estimator, pose, frame = Estimator(MISSION), at(height=1), seen(at(height=1), ((6, -0.4, -1.8), (6.4, 0.4, 0)))
    too_far = start(0.0, np.array((12, 0, -1.0)), 1)
    look = Look(pose.position, np.array((1.0, 0, 0)), np.ones(2), np.ones((2, 3)), 0.0, 6.5, 0.9, 12.0)
    estimator.add_state(VehicleState(0.0, pose.position, np.zeros(3), LEVEL))
    estimator.add_depth(frame)
    assert estimator.ranging.by_depth(too_far, look)[0] == pytest.approx(6.3, abs=0.3)
    estimator.add_depth(replace(frame, t_s=0.07))
    assert estimator.ranging.by_depth(too_far, look) is None


def test_a_thin_target_is_not_ranged_by_the_wall_behind_it_while_the_bearing_is_unsure():
    estimator, pose, off = Estimator(MISSION), at(height=1), math.radians(3.5)
    ray = np.array((math.cos(off), math.sin(off), 0))
    look = Look(pose.position, ray, np.ones(2), np.ones((2, 3)), 0.0, 6.5, 0.9, 6.5)
    estimator.add_state(VehicleState(0.0, pose.position, np.zeros(3), LEVEL))
    estimator.add_sighting(Sighting(0.0, None, 0.0), 0.0)
    estimator.add_depth(seen(pose, ((6, -0.2, -1.8), (6.4, 0.2, 0)), ((8.5, -9, -9), (9, 9, 0))))
    beside = start(0.0, pose.position + 6.5 * ray, 1)
    assert estimator.ranging.by_depth(beside, look)[0] == pytest.approx(6.3, abs=0.3)
    assert estimator.ranging.by_depth(beside, replace(look, by_size_m=8.7))[0] > 8  # then the nearer one is a bystander
