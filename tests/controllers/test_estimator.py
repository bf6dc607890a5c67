import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from testbed.controllers.estimation.estimator import Estimator
from testbed.controllers.estimation.gimbal import LAG_S
from testbed.controllers.estimation.poses import ATTITUDE_LAG_S, PoseHistory
from testbed.controllers.types import Mission, Sighting, VehicleState
from testbed.core.geometry import Intrinsics, from_euler, to_euler, to_matrix
from testbed.tracker.types import Box

DELAY_S = 0.2
BLOCK_M = 1.9, 0.9, 1.5
SIZE_M = 1.42  # that it shows from where the drone is


def mission(flies=False):
    return Mission(20, 12, Intrinsics.from_fov(640, 480, 90), from_euler(0, -0.5, 0), False, 1.5, SIZE_M, flies)


def straight(t_s):
    return np.array((10 * t_s, 0, -0.75))


def circle(t_s):
    return np.array((25 * math.sin(0.4 * t_s), 25 - 25 * math.cos(0.4 * t_s), -0.75))


def vehicle(path, t_s):
    """Trailing the target, and nodding hard."""
    position = path(t_s) + np.array((-20, 0, -11.25))
    return VehicleState(t_s, position, (path(t_s + 1e-3) - path(t_s)) * 1e3, from_euler(0, 0.25 * math.sin(3 * t_s), 0))


def true_box(path, t_s):
    """Of a block that faces the way that it goes."""
    north, east, _ = path(t_s + 1e-3) - path(t_s)
    corners = np.array(list(product((-1, 1), repeat=3))) * np.array(BLOCK_M) / 2
    turned = corners @ to_matrix(from_euler(0, 0, math.atan2(east, north))).T
    pixels = mission().camera.project(vehicle(path, t_s).camera(mission()).to_local(path(t_s) + turned))
    return Box(*pixels.min(0), *np.ptp(pixels, axis=0))


def watch(path, until_s, see=lambda t_s, box: box, flies=False, compensate=True):
    estimator = Estimator(mission(flies))
    for t_s in np.arange(0, until_s + 1e-6, 0.02):
        estimator.add_state(replace(vehicle(path, t_s), attitude=vehicle(path, t_s - ATTITUDE_LAG_S).attitude))
        if t_s >= DELAY_S:
            estimator.add_sighting(Sighting(t_s - DELAY_S * compensate, see(t_s, true_box(path, t_s - DELAY_S))), t_s)
    return estimator


@pytest.mark.parametrize(("path", "within_m"), [(straight, 0.05), (circle, 0.35)])
def test_it_predicts_over_the_delay_whatever_the_camera_does(path, within_m):
    estimator = watch(path, 5)
    assert math.dist(estimator.target(5).position, path(5)) < within_m
    assert (
        estimator.expect(5).box.iou(true_box(path, 5)) > 0.75 > 0.3 > true_box(path, 5 - DELAY_S).iou(true_box(path, 5))
    )


def test_without_compensation_it_is_metres_out():
    assert math.dist(watch(straight, 5, compensate=False).target(5).position, straight(5)) > 2


def test_a_flying_target_is_ranged_by_its_size():
    def high(t_s):
        return straight(t_s) - (0, 0, 30)

    assert (
        math.dist(watch(high, 5, flies=True).target(5).position, high(5)) < 0.7
    )  # 3%, by which the block is not of SIZE_M


def test_it_coasts_with_growing_doubt():
    estimator = watch(straight, 6, lambda t_s, box: box if t_s < 4 else None)
    sooner, later = estimator.target(5), estimator.target(6)
    assert math.dist(later.position, straight(6)) < 0.5
    assert later.sigma_m > 2 * sooner.sigma_m > 0.5
    assert later.unseen_s == pytest.approx(2, abs=0.05)


def test_a_brief_jump_is_rejected_and_a_lasting_one_believed():
    def jumps(t_s, box):
        return box._replace(left=box.left + 150) if t_s > 4 else box

    assert math.dist(watch(straight, 4.3, jumps).target(4.3).position, straight(4.3)) < 0.2
    assert watch(straight, 7, jumps).target(7).position[1] > 8


def test_a_box_that_cannot_start_it_again_leaves_the_old_estimate():
    """This one lies above the horizon, where no car can be."""
    estimator = watch(straight, 5.1, lambda t_s, box: box if t_s < 4 else Box.around(320, 10, 40, 40))
    assert math.dist(estimator.target(5.1).position, straight(5.1)) < 0.5


def test_a_gimbals_turn_is_carried_on_for_less_than_its_lag():
    """Further, and a gimbal that follows the estimate swings ever wider when the telemetry is late."""
    poses = PoseHistory(replace(mission(), gimbal=True, mount=from_euler(0, 0, 0)))
    for t_s in (0, 0.02):
        poses.add(replace(vehicle(straight, t_s), gimbal=from_euler(0, 0, t_s)))
    assert to_euler(poses.at(0.04).attitude)[2] == pytest.approx(0.04, abs=1e-3)
    assert to_euler(poses.at(0.2).attitude)[2] < 0.02 + LAG_S
