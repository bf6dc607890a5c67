import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.controllers.envelope import Envelope
from testbed.controllers.types import Mission, Setpoint, Sighting, Situation, TargetEstimate, VehicleState
from testbed.core.geometry import Intrinsics, from_euler, to_matrix

TARGET = TargetEstimate(np.zeros(3), np.zeros(3), np.zeros(3), 0.1, 0.0)
CLOSE = 1e-4


def mission(**limits):
    limits = {"max_height_m": 30, "max_radius_m": 100, "min_height_m": 2} | limits
    return Mission(15, 12, Intrinsics.from_fov(640, 480, 70), from_euler(0, 0, 0), True, 1.5, 2.7, **limits)


def at(t_s=0.0, position=(0, 0, -12), velocity=(0, 0, 0), angles=(0, 0, 0), stamp_s=None, dt_s=0.02):
    stamp_s = t_s - 0.02 if stamp_s is None else stamp_s
    vehicle = VehicleState(stamp_s, np.array(position, float), np.array(velocity, float), from_euler(*angles))
    return Situation(t_s, dt_s, vehicle, Sighting(t_s, None), TARGET)


def within(most):
    return st.one_of(st.floats(-most, most), st.floats(-most / 100, most / 100))


def vectors(most):
    return st.tuples(*[within(most)] * 3)


missions = st.builds(
    lambda floor, room, **rest: mission(min_height_m=floor, max_height_m=floor + room, **rest),
    floor=st.floats(0, 50),
    room=st.floats(0, 200),
    max_radius_m=st.floats(10, 500),
    max_speed_mps=st.floats(0.5, 50),
    max_climb_mps=st.floats(0.1, 10),
    max_descent_mps=st.floats(0.1, 10),
    max_accel_mps2=st.floats(0.5, 30),
    home=st.tuples(within(100), within(100)),
)
setpoints = st.builds(
    Setpoint,
    vectors(9000),
    st.sampled_from(("ned", "body", "rates")),
    acceleration=vectors(900),
    down_m=st.none() | within(900),
    rates=vectors(50),
    envelope=st.sampled_from(("", "forged")),
)
states = st.builds(at, position=vectors(600), velocity=vectors(60), angles=vectors(3), dt_s=st.floats(0.004, 0.5))


@settings(max_examples=400)
@given(missions, st.lists(st.tuples(setpoints, states), min_size=1, max_size=3))
def test_whatever_goes_in_what_leaves_is_within_the_limits(limits, steps):
    envelope = Envelope(limits)
    for asked, now in steps:
        out, vehicle = envelope.apply(asked, now, 0.0), now.vehicle
        assert out.is_finite() and "forged" not in out.envelope
        velocity = np.array(out.velocity)
        if out.frame == "body":
            velocity = to_matrix(from_euler(0, 0, vehicle.yaw)) @ velocity
        elif out.frame == "rates":  # obeyed only while the vehicle itself is within them
            velocity = vehicle.velocity
        assert math.hypot(*velocity[:2]) <= limits.max_speed_mps + CLOSE
        ned = out.frame == "ned"
        held = ned and out.down_m is not None
        for down_mps in (velocity[2], velocity[2] + (out.down_m - vehicle.position[2] if held else 0)):
            assert -limits.max_climb_mps - CLOSE <= down_mps <= limits.max_descent_mps + CLOSE
        if held:
            assert limits.min_height_m - CLOSE <= -out.down_m <= limits.max_height_m + CLOSE
        if ned:
            assert max(math.hypot(*out.acceleration[:2]), abs(out.acceleration[2])) <= limits.max_accel_mps2 + CLOSE
        if not vehicle.velocity.any() or np.abs(vehicle.velocity).max() < 1e-6:
            outward = vehicle.position[:2] - limits.home
            assert math.hypot(*outward) < limits.max_radius_m or velocity[:2] @ outward <= CLOSE * math.hypot(*outward)
        height_m = -vehicle.position[2]
        assert height_m > limits.min_height_m or vehicle.velocity[2] < 0 or velocity[2] <= CLOSE
        assert height_m < limits.max_height_m or vehicle.velocity[2] > 0 or velocity[2] >= -CLOSE
        if not out.envelope:
            assert (out.velocity, out.acceleration, out.down_m) == (asked.velocity, asked.acceleration, asked.down_m)


def test_a_dive_and_a_height_underground_do_not_pass():
    dive = Envelope(mission()).apply(Setpoint((0, 0, 50)), at(position=(0, 0, -2)), 0)
    assert dive.velocity[2] <= 0 and dive.envelope == "floor"
    buried = Envelope(mission()).apply(Setpoint(frame="ned", down_m=30), at(), 0)
    assert (buried.velocity[2], buried.down_m, buried.envelope) == (1.5, None, "descent floor")


def test_far_outside_the_fence_it_comes_back_gently():
    back = Envelope(mission(max_speed_mps=5)).apply(Setpoint((5, 0, 0), "ned"), at(position=(150, 0, -12)), 0)
    assert (back.velocity, back.envelope) == (pytest.approx((-2, 0, 0)), "fence")


def test_the_fence_takes_off_only_the_outward_part():
    facing_east = at(position=(0, 99, -12), angles=(0, 0, math.pi / 2))
    assert Envelope(mission()).apply(Setpoint((4, 3, 0)), facing_east, 0).velocity == pytest.approx((0, 3, 0))


def test_a_turning_vehicle_near_the_fence_is_flown_in_world_axes():
    along_it = at(position=(0, 98, -12))
    turning = Setpoint((3, 0, 0), yaw_rate=1.0, gimbal=(-0.5, 0.1))
    out = Envelope(mission()).apply(turning, along_it, 0)
    assert (out.frame, out.velocity, out.gimbal, out.envelope) == ("ned", (3, 0, 0), turning.gimbal, "fence")
    assert out.yaw == pytest.approx(0.4, abs=0.05)
    assert Envelope(mission()).apply(turning, at(position=(0, 80, -12)), 0) == turning
    assert Envelope(mission()).apply(turning, at(position=(-98, 0, -12)), 0) == turning  # it faces home


def test_after_a_step_so_long_that_the_link_stopped_it_the_vehicle_speeds_up_afresh():
    envelope, going = Envelope(mission(max_accel_mps2=1.8)), Setpoint((8, 0, 0))
    assert envelope.apply(going, at(velocity=(8, 0, 0)), 0) == going
    assert envelope.apply(going, at(2, dt_s=2), 0).velocity == pytest.approx((1, 0, 0))


@pytest.mark.parametrize("late", [at(dt_s=0.5), at(stamp_s=-0.2)], ids=["slow steps", "late telemetry"])
def test_body_rates_are_not_obeyed_where_a_fall_would_show_too_late(late):
    assert Envelope(mission()).apply(Setpoint(frame="rates", thrust=0), late, 0).frame == "body"


def test_silence_stops_the_vehicle():
    envelope, going = Envelope(mission()), Setpoint((5, 0, 0))
    assert envelope.apply(going, at(0), 0) == envelope.apply(None, at(0.4), 0) == going
    assert envelope.apply(None, at(0.6), 0) == Setpoint(phase="stop", envelope="controller")
    assert envelope.apply(going, at(0.7), 1.6) == Setpoint(phase="stop", envelope="tracker")
    assert envelope.apply(going, at(1.3, stamp_s=0.7), 0) == Setpoint(phase="stop", envelope="telemetry")
    assert envelope.apply(going, at(1.4), 0) == going


def test_body_rates_are_overruled_for_a_while_before_a_flip():
    envelope, gentle = Envelope(mission()), Setpoint(frame="rates", rates=(0, -1, 0), thrust=0.6)
    assert envelope.apply(gentle, at(), 0) == gentle
    assert envelope.apply(gentle, at(angles=(0, 0.7, 0)), 0) == gentle  # which levels it
    assert envelope.apply(gentle, at(angles=(0, -0.7, 0)), 0).envelope == "tilt"
    assert [envelope.apply(gentle, at(dt_s=0.15), 0).frame for _ in range(4)] == ["body"] * 3 + ["rates"]
    rolling = Setpoint(frame="rates", rates=(1, 0, 0), thrust=0.6)
    assert envelope.apply(rolling, at(angles=(0.7, 0, 0)), 0).envelope == "tilt"
    assert not Setpoint(frame="rates", thrust=1.2).is_finite()


def test_a_floor_below_home_allows_going_downhill_but_never_into_ground_that_is_seen():
    envelope, sinking = Envelope(mission(min_height_m=-50)), Setpoint((0, 0, 1), "ned")
    assert envelope.apply(sinking, at(position=(0, 0, 20)), 0) is sinking
    envelope.stand_on(20.1)
    assert envelope.apply(sinking, at(0.02, (0, 0, 20)), 0).velocity[2] <= 0
