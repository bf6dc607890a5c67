import math

import numpy as np
import pytest

from testbed.controllers.envelope import Guard
from testbed.controllers.followers.predictive import Predictive
from testbed.controllers.registry import make_controller
from testbed.controllers.stack import ask
from testbed.controllers.types import Mission, Setpoint, Sighting, Situation, TargetEstimate, VehicleState
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Intrinsics, from_euler

LEVEL = from_euler(0, 0, 0)
MISSION = Mission(15, 12, Intrinsics.from_fov(640, 480, 70), LEVEL, True, 1.5, 2.7, max_height_m=30, max_radius_m=100)


def at(t_s=0.0, position=(0, 0, -12), yaw=0.0, unseen_s=0.0):
    vehicle = VehicleState(t_s, np.array(position, float), np.zeros(3), from_euler(0, 0, yaw))
    target = TargetEstimate(np.array((15, 0, -0.75)), np.array((5.0, 0, 0)), np.zeros(3), 0.1, unseen_s)
    return Situation(t_s, 0.02, vehicle, Sighting(t_s, None), target)


def test_silence_stops_the_vehicle():
    guard, going = Guard(MISSION), Setpoint((5, 0, 0))
    assert guard.check(going, at(0), False) == guard.check(None, at(0.4), False) == going
    assert guard.check(None, at(0.6), False) == guard.check(going, at(0.7), True) == Setpoint(phase="stop")


def test_the_fence_takes_off_only_the_outward_part():
    guard = Guard(MISSION)
    assert guard.check(Setpoint((5, 3, -2), "ned"), at(position=(100, 0, -30)), False).velocity == pytest.approx(
        (0, 3, 0)
    )
    facing_east = guard.check(Setpoint((5, 3, 0)), at(position=(0, 100, -12), yaw=math.pi / 2), False)
    assert facing_east.velocity == pytest.approx((0, 3, 0))
    assert guard.check(Setpoint(frame="ned", down_m=-50), at(), False).down_m == -30


def test_body_rates_give_way_to_a_stop_at_the_fence():
    guard, tilting = Guard(MISSION), Setpoint(frame="rates", rates=(0, -1, 0), thrust=0.6)
    assert guard.check(tilting, at(), False) == tilting
    stopped = guard.check(tilting, at(position=(0, 0, -32)), False)
    assert (stopped.frame, stopped.limited, stopped.velocity[2] > 0) == ("body", True, True)
    assert not Setpoint(frame="rates", thrust=1.2).is_finite()


def test_a_lost_target_is_coasted_after_then_searched_for_then_waited_for():
    follower = Predictive(MISSION)
    setpoints = [follower.step(at(unseen_s=unseen_s)) for unseen_s in (0, 1, 8, 20)]
    assert [each.phase for each in setpoints] == ["follow", "coast", "search", "hold"]
    assert abs(setpoints[2].gimbal[1]) > 0.5
    assert setpoints[3].velocity == (0, 0, 0)


@pytest.mark.parametrize(
    "answer", [lambda: 1 / 0, lambda: Setpoint((math.nan, 0, 0)), lambda: (1, 2, 3), lambda: Setpoint((1, 2))]
)
def test_a_misbehaving_controller_is_named(answer):
    class Broken:
        def step(self, now):
            return answer()

    with pytest.raises(CouldNotFinishError, match="'mine'"):
        ask(Broken(), "mine", at())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("ibsv", {}, "'ibvs'"), ("ibvs", {"rang_p": 1}, "'range_p'"), ("predictive", {"range_gain": "high"}, "a number")],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(BadInputError, match=message):
        make_controller(name, MISSION, options)
