"""Where the target is in the world now, from boxes that arrive late.

Each box is paired with the camera's pose at its exposure, which takes the drone's own motion out. What remains is the
target's motion, which is slow enough to predict.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from testbed.controllers.estimation.calibration import ROLL, SIZE, STAMP, YAW, Calibration
from testbed.controllers.estimation.motion import Belief, advance, correct, mean_at, start
from testbed.controllers.estimation.plausibility import Plausibility
from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.types import Mission, Sighting, TargetEstimate, VehicleState
from testbed.core.geometry import Array, Intrinsics, reach_to_ground
from testbed.tracker.types import Box, Hint

CENTRE_NOISE = 0.04  # of the box's size, plus CENTRE_NOISE_PX
CENTRE_NOISE_PX = 0.5
CENTRE_SLACK = 0.08  # of its size: a tracker's box can slide this far over the target and still be on it
TIMING_NOISE_S = 0.01  # of a time stamp, which matters while the camera turns
ANCHOR = 0.85  # how much of the filter's disagreement with the last box is added back to the box that is predicted
SIZE_NOISE = {True: 0.2, False: 2.0}  # of the range, flying or not. A ground target's size changes as it turns.
JERK = 3.0  # for a car: how fast its acceleration wanders, in m/s^2 a root second
GROUND_NOISE_M = 0.05
GATE = 10.0  # squared Mahalanobis distance in the picture
GIVE_IN_S = 1.0  # boxes that are rejected for this long in a row are right, and the estimate is wrong
LOST_AFTER_S = 0.09
# While the target is hidden, a look-alike is often in plain view. So for this long, a box must lie within some target
# sizes of the estimate, plus some more for each second.
HIDDEN_FOR_S, HIDDEN_REACH, HIDDEN_REACH_PER_S = 3.5, 1.0, 0.55
STEADY_MPS2 = 1.2  # a target that was last seen accelerating harder may be that much further from the estimate
DOUBT_NOISE = 10.0  # a confidence of 0.9 doubles a box's noise
DOUBTFUL_S = 0.3  # just before a loss, boxes cling to the part that still shows
CHORD_S, CARRIED_CHANGE = 0.7, 0.3
BOXES_TELL = np.isin(range(SIZE), (STAMP, ROLL, YAW))  # the other errors pass for a target that is elsewhere
BOX_WEIGHT = 0.5  # a tracker's errors last for several frames
SMOOTHING = 0.5  # weight of a new box in the size that is predicted


@dataclass(frozen=True)
class _Fix:
    """The estimate just after a box was believed."""

    belief: Belief
    extent_m: Array  # the box's width and height, at the target's depth
    residual_m: Array  # from the estimate to the ray through the box
    errors: Array  # of the rig, as they were then thought to be


def _margin_px(box: Box, camera: Intrinsics) -> float:
    return min(box.left, box.top, camera.width - box.left - box.width, camera.height - box.top - box.height)


class Estimator:
    def __init__(self, mission: Mission, calibrates: bool = True) -> None:
        self._mission, self._poses, self._calibrates = mission, PoseHistory(mission), calibrates
        self.calibration = Calibration(mission, self._poses)
        self._plausibility = Plausibility(mission)
        self._fixes: deque[_Fix] = deque(maxlen=256)
        self._believed_at_s = self._rejected_since_s = math.inf
        self._size_m = mission.target_size_m
        self._jerk = JERK * math.sqrt(mission.target_size_m / 2.5)  # larger things move faster
        self._coasting = self._hidden = False
        self._manoeuvre_mps2 = 0.0

    def add_state(self, state: VehicleState) -> None:
        self._poses.add(state)

    def exposed_s(self, stamp_s: float) -> float:
        """When a frame with that stamp was really exposed."""
        return stamp_s - float(self.calibration.errors[STAMP])

    def add_sighting(self, sighting: Sighting, now_s: float) -> None:
        self.calibration.pass_time(now_s)
        if sighting.flow and self._calibrates:
            self.calibration.add_flow(sighting.flow, sighting.t_s)
        t_s, box = self.exposed_s(sighting.t_s), sighting.box
        if box is None:
            if self._rejected_since_s == math.inf and not self._coasting:
                self._hidden = self._well_inside(t_s)
            self._rejected_since_s = math.inf
        elif self._believe(box, sighting.t_s, 0.0 if math.isnan(sighting.confidence) else 1 - sighting.confidence):
            self._believed_at_s, self._rejected_since_s = now_s, math.inf
            self._coasting = self._hidden = False
            self._plausibility.believed()
            return
        else:
            self._rejected_since_s = min(self._rejected_since_s, t_s)
        if self._fixes and not self._coasting and t_s - self._fixes[-1].belief.t_s > LOST_AFTER_S:
            self._coasting = True
            self._discount_last_boxes()

    def _discount_last_boxes(self) -> None:
        """Coast on the last second's mean velocity: the filter's own is too quick to trust for long."""
        last_s = self._fixes[-1].belief.t_s
        recent, earlier, earliest = (
            min(self._fixes, key=lambda fix: abs(last_s - DOUBTFUL_S - step * CHORD_S - fix.belief.t_s))
            for step in range(3)
        )
        self._manoeuvre_mps2 = 0.0
        if earliest is earlier or earlier is recent:  # too little history
            return
        before, velocity = (
            (b.belief.position - a.belief.position) / (b.belief.t_s - a.belief.t_s)
            for a, b in ((earliest, earlier), (earlier, recent))
        )
        self._manoeuvre_mps2 = max(0.0, math.dist(before, velocity) / CHORD_S - STEADY_MPS2)
        while self._fixes.pop() is not recent:
            pass
        mean = np.array((recent.belief.position, velocity + CARRIED_CHANGE * (velocity - before), (0, 0, 0)))
        self._fixes.append(replace(recent, belief=replace(recent.belief, mean=mean)))

    def _well_inside(self, t_s: float) -> bool:
        """Whether a target that is not seen must be behind something, and has not left the picture."""
        hint, camera = self.expect(t_s), self._mission.camera
        return hint is not None and _margin_px(hint.box, camera) > 0

    def _too_far_to_be_it(self, position: Array, t_s: float) -> bool:
        last = self._fixes[-1].belief
        hidden_s = t_s - last.t_s
        reach_m = self._mission.target_size_m * (HIDDEN_REACH + HIDDEN_REACH_PER_S * hidden_s)
        reach_m += self._manoeuvre_mps2 * (hidden_s + DOUBTFUL_S) ** 2 / 2
        expected, velocity, _ = mean_at(last, t_s)
        (north, east, _), speed = position - expected, math.hypot(velocity[0], velocity[1], 1)
        aside_m = (north * velocity[1] - east * velocity[0]) / speed  # counts again: other lanes, parked cars
        return hidden_s < HIDDEN_FOR_S and math.hypot(north, east, aside_m) > reach_m

    def _believe(self, box: Box, stamp_s: float, doubt: float) -> bool:
        mission, camera, calibration = self._mission, self._mission.camera, self.calibration
        t_s, errors, rays = (
            self.exposed_s(stamp_s),
            calibration.errors,
            calibration.rays(stamp_s, np.array([box.center])),
        )
        origin, ray, stretch = rays.origin, rays.directions[0], float(rays.stretch[0])
        size_px = math.sqrt(box.width * box.height)
        by_size_m = self._size_m * camera.focal_px / size_px * stretch**1.5
        centre_down = -mission.target_height_m / 2
        on_ground = not mission.target_flies and ray[2] > 0.03 and origin[2] < centre_down
        range_m = reach_to_ground(origin[2], ray[2], mission.target_height_m) if on_ground else by_size_m

        if self._hidden and self._coasting and on_ground and self._too_far_to_be_it(origin + ray * range_m, t_s):
            return False
        if afresh := not self._fixes or t_s - self._rejected_since_s > GIVE_IN_S:
            prior = start(t_s, origin + ray * range_m, mission.target_flies, SIZE)
        else:
            last = self._fixes[-1].belief
            moved = (last.leaning @ (errors - self._fixes[-1].errors)).reshape(3, 3)
            prior = advance(replace(last, mean=last.mean + moved), t_s, self._jerk)
        depth_m = max(float(ray @ (prior.position - origin)), 1.0)
        noise_px = (CENTRE_NOISE * size_px + CENTRE_NOISE_PX) * (1 + DOUBT_NOISE * min(max(doubt, 0), 1))
        if _margin_px(box, camera) < 1:
            noise_px *= 8  # cut by the edge
        noise_px = math.hypot(noise_px, camera.focal_px * math.hypot(*rays.turn_rate) * TIMING_NOISE_S)
        across = (
            np.array((-ray[1], ray[0], 0)) / math.hypot(ray[0], ray[1]) if abs(ray[2]) < 1 else np.array((0, 1, 0.0))
        )
        x, y, z = across
        rows = np.array(
            (across, (ray[1] * z - ray[2] * y, ray[2] * x - ray[0] * z, ray[0] * y - ray[1] * x), ray, (0, 0, 1))
        )
        measured = rows @ origin + (0, 0, by_size_m, centre_down - origin[2])
        sideways_m = noise_px / camera.focal_px * depth_m
        size_noise_m = SIZE_NOISE[mission.target_flies] * depth_m
        noise = np.array((sideways_m, sideways_m, size_noise_m, 1e4 if mission.target_flies else GROUND_NOISE_M))
        shifts = np.zeros((4, SIZE))
        shifts[:2] = depth_m * rows[:2] @ rays.changes[:, 0].T
        correction = correct(prior, rows, measured, noise, CENTRE_SLACK * size_px / camera.focal_px * depth_m, shifts)
        belief = correction.belief
        size_m = self._size_m * range_m / by_size_m if on_ground else math.inf
        ranged = not mission.target_flies and origin[2] < centre_down
        speed_mps = math.hypot(*belief.mean[1, :2]) if correction.distance <= GATE else 0.0
        if not self._plausibility.admits(t_s, size_m if ranged else None, speed_mps, _margin_px(box, camera) < 1):
            return False
        if correction.distance > GATE:
            return False

        ahead_m = float(ray @ (belief.position - origin)) / stretch
        if ahead_m < 0.5:
            return False
        if afresh:  # only now, since a box that is refused must not leave the estimator with nothing
            self._fixes.clear()
        extent_m = np.array((box.width, box.height)) * ahead_m / camera.focal_px
        if self._fixes:
            extent_m += (1 - SMOOTHING) * (self._fixes[-1].extent_m - extent_m)
        if on_ground:
            self._size_m *= (range_m / by_size_m) ** (0.05 if self._fixes else 1)
        residual_m = (measured[:2] - rows[:2] @ belief.position) @ rows[:2]
        self._fixes.append(_Fix(belief, extent_m, residual_m, errors))
        if self._calibrates and not afresh and not mission.gimbal and _margin_px(box, camera) >= 1:
            weight = BOX_WEIGHT / math.sqrt(1 + correction.distance)
            calibration.learn(weight * correction.slopes * BOXES_TELL, weight * correction.residual)
        return True

    def target(self, t_s: float) -> TargetEstimate | None:
        if not self._fixes:
            return None
        belief = advance(self._fixes[-1].belief, t_s, self._jerk)
        position, velocity, acceleration = belief.mean
        unseen_s = max(0.0, t_s - self._believed_at_s)
        return TargetEstimate(position, velocity, acceleration, belief.sigma_m, unseen_s, self._plausibility.given_up)

    def expect(self, t_s: float) -> Hint | None:
        """The box that a frame exposed at that time should show. It may lie outside the picture."""
        if not self._fixes:
            return None
        fix, camera = self._fixes[-1], self._mission.camera
        belief = advance(fix.belief, t_s, self._jerk)
        pose = self._poses.at(t_s)
        seen = (belief.position + ANCHOR * fix.residual_m - pose.position) @ self.calibration.axes(pose.attitude)
        if seen[0] < 0.5:
            return None
        scale = camera.focal_px / seen[0]
        (x, y), (width, height) = camera.project(seen).tolist(), (fix.extent_m * scale).tolist()
        return Hint(
            Box.around(x, y, width, height), float(belief.sigma_m * scale) + CENTRE_NOISE * math.sqrt(width * height)
        )
