import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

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


def answering(setpoint):
    return SimpleNamespace(step=lambda now: setpoint)


@pytest.mark.parametrize("odd", [Setpoint(np.ones((3, 2))), Setpoint((1j, 0, 0)), Setpoint(None), Setpoint(gimbal=1)])
def test_a_setpoint_of_other_things_than_numbers_is_refused(odd):
    with pytest.raises(CouldNotFinishError, match="not a finite Setpoint"):
        ask(answering(odd), "mine", at())


def test_a_setpoint_is_copied_into_plain_values():
    plain = Setpoint((1, 2, 3), "ned", 4, 5, (6, 7, 8), 9, (10, 11), "12", True, (13, 14, 15), 0.5)
    arrays = {name: np.array(value, np.float32) for name, value in vars(plain).items() if not isinstance(value, str)}
    taken = ask(answering(Setpoint(**arrays, frame="ned", phase=12)), "mine", at())
    for array in arrays.values():
        array[...] = 0
    assert json.dumps(vars(taken)) and taken == plain


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("ibsv", {}, "'ibvs'"), ("ibvs", {"rang_p": 1}, "'range_p'"), ("predictive", {"range_gain": "high"}, "a number")],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(BadInputError, match=message):
        make_controller(name, MISSION, options)


def test_without_a_box_it_neither_races_off_nor_strays():
    follower, position, velocity, flown = Predictive(MISSION), np.array((0, 0, -12.0)), np.zeros(3), []
    for t_s in np.arange(0, 14, 0.02):
        target = TargetEstimate(np.array((15 + 20 * t_s, 8 * t_s, -0.75)), np.array((20.0, 8, 0)), np.zeros(3), 1, t_s)
        now = Situation(t_s, 0.02, VehicleState(t_s, position, velocity, LEVEL), Sighting(t_s, None), target)
        velocity = np.array(follower.step(now).velocity)
        position = position + velocity * 0.02
        flown.append((math.hypot(*velocity[:2]), math.dist(position[:2], (21, 2.4))))
    assert (np.max(flown, axis=0) < (6, 26)).all() and flown[-1][1] > 15
