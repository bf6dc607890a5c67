"""The whole stack over a plane whose pictures are made here, so that every error is known exactly."""

import math
from itertools import product

import cv2
import numpy as np
import pytest

from testbed.controllers.estimation.poses import ATTITUDE_LAG_S
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Mission, RangeFinder, RangeReading, Setpoint, Sighting, VehicleState
from testbed.core.geometry import Intrinsics, Pose, from_euler, multiply, to_matrix
from testbed.tracker.types import Box, Track

LENS, MOUNT = Intrinsics.from_fov(320, 240, 80), from_euler(0, -0.65, 0)
CAR_M, SPEED_MPS, STEP_S, TEXELS_PER_M = np.array((4.2, 1.8, 1.5)), 8.0, 0.04, 8
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 300, (512, 512)), (0, 0), 2.5).clip(0, 255)


class Diving:
    def step(self, now):
        return Setpoint((0, 0, 1.0), "ned")


class Chase:
    """A car goes north over ground that is `lower_m` below home, and falls by `slope` with each metre."""

    def __init__(self, lower_m=0.0, slope=0.0, stamp_error_s=0.0, turn=(0, 0, 0), zoom=1.0, finder=None):
        self.lower_m, self.slope, self.stamp_error_s, self.finder = lower_m, slope, stamp_error_s, finder
        self.mount = multiply(MOUNT, from_euler(*np.radians(turn)))
        self.lens = Intrinsics.from_fov(320, 240, 2 * math.degrees(math.atan(math.tan(math.radians(40)) / zoom)))
        mission = Mission(15, 12, LENS, MOUNT, False, 1.5, 2.6, min_height_m=2, range_finder=finder)
        self.stack, self.t_s, self.reset = OnboardStack(mission, STEP_S, None, Diving(), "diving"), 0.0, np.zeros(3)

    def down_m(self, north_m):
        return self.lower_m + self.slope * north_m

    def car(self, t_s):
        return np.array((15 + SPEED_MPS * t_s, 0, self.down_m(15 + SPEED_MPS * t_s) - CAR_M[2] / 2))

    def body(self, t_s):
        position = self.car(t_s) + np.array((-15, 2 * math.sin(t_s), CAR_M[2] / 2 - 12))
        return Pose(position, from_euler(0.15 * math.sin(2 * t_s), 0.12 * math.sin(3 * t_s), 0.2 * math.sin(1.3 * t_s)))

    def picture(self, pose, box):
        texels = np.array(((1, 0, 0), (0, 1, 0), (self.slope, 0, 0))) / TEXELS_PER_M
        texels[:, 2] = np.array((0, 0, self.lower_m)) - pose.position
        (x, y), focal_px = self.lens.centre_px, self.lens.focal_px
        lens = np.array(((x - 0.5, focal_px, 0), (y - 0.5, 0, focal_px), (1, 0, 0)))
        seen = lens @ to_matrix(pose.attitude).T @ texels
        grey = cv2.warpPerspective(TEXTURE.astype(np.uint8), seen, (320, 240), borderMode=cv2.BORDER_WRAP)
        left, top, width, height = map(round, box)
        shown = grey[top : top + height, left : left + width]
        shown[:] = cv2.resize(TEXTURE[:24, :24], shown.shape[::-1])
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)

    def fly(self, until_s, see=lambda t_s, box: box, pictures=True):
        stack = self.stack
        while (t_s := self.t_s) < until_s:
            self.t_s += STEP_S
            body, velocity = self.body(t_s), (self.body(t_s + 1e-3).position - self.body(t_s).position) * 1e3
            stack.add_state(
                VehicleState(t_s, body.position + self.reset, velocity, self.body(t_s - ATTITUDE_LAG_S).attitude)
            )
            if self.finder:
                along = to_matrix(body.attitude)[:, 2] @ (-self.slope, 0, 1)
                stack.add_range(RangeReading(t_s, (self.down_m(body.position[0]) - body.position[2]) / along))
            if (exposed_s := t_s - 0.1) < 0:
                continue
            body = self.body(exposed_s)
            camera, cue = (
                Pose(body.position, multiply(body.attitude, self.mount)),
                stack.cue(exposed_s + self.stamp_error_s),
            )
            corners = self.car(exposed_s) + np.array(list(product((-1, 1), repeat=3))) * CAR_M / 2
            pixels = self.lens.project(camera.to_local(corners))
            box = see(t_s, true := Box(*pixels.min(0), *np.ptp(pixels, axis=0)))
            flow = stack.follow_corners(self.picture(camera, true), cue, Track(box, 1, True)) if pictures else None
            stack.add_sighting(Sighting(cue.stamp_s, box, 1.0, flow), t_s)
        return stack.situation(self.t_s)

    def error_m(self, now):
        return math.dist(now.target.position - self.reset, self.car(now.t_s))


def test_the_stamps_the_mount_and_the_focal_length_are_found_together():
    chase = Chase(stamp_error_s=0.025, turn=(0, 2, 0), zoom=1.03)
    now = chase.fly(12)
    found = {name: value for name, (value, _) in chase.stack.estimator.calibration.findings().items()}
    assert found["stamp_error_ms"] == pytest.approx(25, abs=2)
    assert [found[f"mount_{name}_deg"] for name in ("roll", "pitch", "yaw")] == pytest.approx((0, -2, 0), abs=0.3)
    assert found["focal_error_percent"] == pytest.approx(-2.9, abs=0.7)
    assert chase.error_m(now) < 0.7


@pytest.mark.parametrize(("lower_m", "slope"), [(3, 0), (0, -0.1), (0, 0.1)])
def test_pictures_alone_range_a_target_that_is_not_at_the_height_of_home(lower_m, slope):
    chase = Chase(lower_m, slope)
    now = chase.fly(8)
    assert chase.error_m(now) < 1 and not now.target.given_up
    assert now.target.slope == pytest.approx((slope, 0), abs=0.03)


def test_so_does_a_range_finder_without_pictures():
    chase = Chase(slope=-0.1, finder=RangeFinder(40, 0.03))
    assert chase.error_m(chase.fly(8, pictures=False)) < 1


def test_the_floor_is_above_the_ground_that_a_range_finder_sees():
    low = Chase(slope=0.3, finder=RangeFinder(40, 0.03))  # by now the drone is below home
    assert "floor" not in low.stack.steer(low.fly(6, pictures=False)).envelope

    def floored(*readings_m):
        for metres in readings_m:
            low.stack.add_range(RangeReading(low.t_s, metres))
        return "floor" in low.stack.steer(low.stack.situation(low.t_s)).envelope

    assert not floored(1.5, *[0.0] * 9)  # a stray return, and a dirty lens
    assert floored(1.5, 1.5)
    assert not floored(7, 7, 7, math.nan)  # a ditch, and then water
    low.finder = None
    assert "floor" in low.stack.steer(low.fly(6.7, pictures=False)).envelope


def test_a_reset_of_the_autopilots_position_is_no_manoeuvre_of_the_target():
    chase = Chase()
    chase.fly(4, pictures=False)
    chase.reset = np.array((6.0, -8.0, 0))
    now = chase.fly(4.3, pictures=False)
    assert chase.error_m(now) < 1 and now.target.unseen_s < 0.1
    assert now.target.velocity == pytest.approx((SPEED_MPS, 0, 0), abs=0.7)


def test_a_box_that_stands_still_in_the_picture_of_a_moving_drone_is_given_up():
    rng, kept = np.random.default_rng(1), []

    def frozen(t_s, box):
        kept[:] = [box] if t_s < 4 else kept
        return kept[0]._replace(left=kept[0].left + rng.normal(0, 0.5), top=kept[0].top + rng.normal(0, 0.5))

    chase = Chase()
    assert not chase.fly(4, frozen).target.given_up
    now = chase.fly(6.5, frozen)
    assert now.target.given_up and now.target.unseen_s > 0.5 and now.sighting.box is None


def climbed(metres_at, seconds=8.0):
    """The stack, after a drone has risen from 12 m at 1 m/s, and the readings that a controller could have had."""
    mission = Mission(15, 12, LENS, MOUNT, False, 1.5, 2.6, min_height_m=2, range_finder=RangeFinder(40, 0.03))
    stack, rng, told = OnboardStack(mission, STEP_S, None, Diving(), "diving"), np.random.default_rng(0), []
    for t_s in np.arange(0, seconds, STEP_S).tolist():
        stack.add_state(VehicleState(t_s, np.array((5 * t_s, 0, -12 - t_s)), np.array((5, 0, -1.0)), (1, 0, 0, 0)))
        stack.add_range(reading := RangeReading(t_s, metres_at(t_s, rng) + rng.normal(0, 0.03)))
        told.append(stack.estimator.ranging.range_finder is reading)
    return stack, told


@pytest.mark.parametrize(
    "metres_at",
    [
        lambda t_s, rng: 0.15,  # dirt
        lambda t_s, rng: 0.6 + 0.25 * math.sin(3 * t_s),  # a gimbal
        lambda t_s, rng: 12 + t_s if t_s < 1 else 3,  # a load that swings in
        lambda t_s, rng: 0.4 if rng.random() < 0.7 else 12 + t_s,  # the edge of a leg
    ],
)
def test_returns_that_do_not_change_with_the_height_are_ignored(metres_at):
    stack, told = climbed(metres_at)
    assert stack.carried.metres < 3.1 and np.mean(told[-50:]) < 0.5 and not stack.breach()
    stack.add_range(ground := RangeReading(8, 20))
    assert stack.estimator.ranging.range_finder is ground


@pytest.mark.parametrize(
    "metres_at",
    [
        lambda t_s, rng: 12,  # a slope that it follows
        lambda t_s, rng: 4 + 8 * math.exp(-t_s),  # one that it barely keeps up with
        lambda t_s, rng: 12 + t_s if t_s < 1 else 0.5 + t_s,  # a roof
        lambda t_s, rng: rng.uniform(2, 8),  # trees
    ],
)
def test_honest_returns_are_all_believed(metres_at):
    assert all(climbed(metres_at)[1])
