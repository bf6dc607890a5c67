"""Where the target is in the world now, from boxes that arrive late.

Each box is paired with the camera's pose at its exposure, which takes the drone's own motion out. What remains is the
target's motion, which is slow enough to predict.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from testbed.controllers.estimation.calibration import FOCAL, ROLL, SIZE, STAMP, YAW, Calibration, Rays
from testbed.controllers.estimation.coasting import Fix, discount_last, last_sure, too_far
from testbed.controllers.estimation.motion import Belief, Correction, advance, correct, start
from testbed.controllers.estimation.parallax import learn_from
from testbed.controllers.estimation.plausibility import Plausibility
from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.estimation.ranging import Look, Ranging, outline
from testbed.controllers.estimation.whereabouts import STANDING_MPS, WALKING_MPS, Rest, Whereabouts
from testbed.controllers.obstacles.mapping import Mapper
from testbed.controllers.obstacles.space import Space
from testbed.controllers.types import DepthFrame, Mission, Sighting, TargetEstimate, VehicleState, View
from testbed.core.geometry import Array, Intrinsics
from testbed.tracker.types import Box, Hint

CENTRE_NOISE = 0.04  # of the box's size, plus CENTRE_NOISE_PX
CENTRE_NOISE_PX = 0.5
CUT_NOISE = 8.0  # times as much, for a box that the picture's edge cuts
USUAL_SHORTFALL, PART_NOISE = 0.88, 1.5
CENTRE_SLACK = 0.08  # of its size: a tracker's box can slide this far over the target and still be on it
TIMING_NOISE_S = 0.01  # of a time stamp, which matters while the camera turns
# What is left of the rig's errors turns a fixed camera's rocking into motion of the target, which rocks it the more.
ROCKING_NOISE_S, ROCKING_LASTS_S = 0.018, 1.5
ANCHOR = 0.85  # how much of the filter's disagreement with the last box is added back to the box that is predicted
SIZE_NOISE = {True: 0.2, False: 0.5}  # of the range, flying or not
JERK = 4.2  # for a car: how fast its acceleration wanders, in m/s^2 a root second
GROUND_NOISE_M = 0.05
# From low down, a slight error of the ground is a large one of the range, so a depth camera's reading counts for more.
GROUND_BESIDE_DEPTH_M, DEPTH_SURPRISE = 0.2, 0.5  # the second is of its disagreement, since it may be of an occluder
SOLID_BELOW = 0.3  # the sine of the steepest look in which bare ground would read clearly further than the target
GATE = 10.0  # squared Mahalanobis distance in the picture
GIVE_IN_S = 1.0  # boxes that are rejected for this long in a row are right, and the estimate is wrong
LOST_AFTER_S, GUESSES_AFTER_S = 0.09, 0.9
DOUBT_NOISE = 10.0  # a confidence of 0.9 doubles a box's noise
BOXES_TELL = np.isin(range(SIZE), (STAMP, ROLL, YAW, FOCAL))  # the other errors pass for a target that is elsewhere
BOX_WEIGHT = 0.5  # a tracker's errors last for several frames
CRUISE_LEARNING = 0.01  # from each box
ABOUT = 0.7 * np.array(((0, 0, 0), (0, 0, -1), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)))  # in sizes
SMOOTHING = 0.5  # weight of a new box in the size that is predicted


def _margin_px(box: Box, camera: Intrinsics) -> float:
    return min(box.left, box.top, camera.width - box.left - box.width, camera.height - box.top - box.height)


class Estimator:
    def __init__(self, mission: Mission, calibrates: bool = True) -> None:
        self._mission, self._poses, self._calibrates = mission, PoseHistory(mission), calibrates
        self.calibration, self.ranging = Calibration(mission, self._poses), Ranging(mission)
        self._plausibility = Plausibility(mission.target_max_speed_mps)
        self._mapper = Mapper(mission, mission.depth) if mission.depth else None
        self._cruise = 0j  # the way that it last went, at its usual speed: north + i east
        self._whereabouts: Whereabouts | None = None
        self._rest: Rest | None = None
        self._fixes: deque[Fix] = deque(maxlen=256)
        self._believed_at_s = self._rejected_since_s = math.inf
        # Larger things move faster. A small one is followed from near by, where a fixed camera rocks the most easily.
        size = mission.target_size_m / 2.5
        self._jerk = JERK * math.sqrt(size if mission.gimbal else size * min(size, 1.0))
        self._coasting = self._hidden = self._frozen = False
        self._solid = False  # the depth camera finds something standing in the box, however much else that holds
        self._manoeuvre_mps2 = self._rocking2 = 0.0  # the second is the mean square of the camera's rate of pitch

    def add_state(self, state: VehicleState) -> None:
        self._poses.add(state)
        self.ranging.add_state(state)

    def shift(self, step: Array) -> None:
        """The autopilot has moved its estimate of the position by that much at once. Nothing has really moved."""
        self._poses.shift(step)
        self.ranging.shift(step)
        if self._mapper:
            self._mapper.shift(step)
        if self._whereabouts:
            self._whereabouts.shift(step)
        if self._rest:
            self._rest = self._rest._replace(place=self._rest.place + complex(*step[:2]))
        for place, fix in enumerate(list(self._fixes)):
            mean = fix.belief.mean + np.outer((1, 0, 0), step)
            self._fixes[place] = replace(fix, belief=replace(fix.belief, mean=mean))

    @property
    def space(self) -> Space | None:
        return self._mapper.space if self._mapper else None

    def add_depth(self, frame: DepthFrame) -> None:
        """It is mapped once there is telemetry to place it by."""
        bodies = self.ranging.bodies
        if not (self._mapper and bodies):
            self.ranging.depth = frame
            return
        if self._calibrates:
            self._mapper.clock.add(frame, bodies.at)
        self.ranging.depth = frame = DepthFrame(frame.t_s - self._mapper.clock.late_s, frame.metres)
        body = bodies.at(frame.t_s)
        self._mapper.add(frame, body, self.ranging.ground.plane.height_m(body.position), self.target(frame.t_s))
        self.ranging.depth_faulty = not (self.space and self.space.t_s == frame.t_s)

    @property
    def deceived(self) -> bool:
        """The boxes are not of the target, or the camera has frozen."""
        return self._calibrates and (self._plausibility.given_up or self._frozen)

    def exposed_s(self, stamp_s: float) -> float:
        """When a frame with that stamp was really exposed."""
        return stamp_s - float(self.calibration.errors[STAMP])

    def add_sighting(self, sighting: Sighting, now_s: float) -> None:
        self.calibration.pass_time(now_s)
        if (flow := sighting.flow) and self._calibrates:
            learn_from(flow, sighting.t_s, self._mission.camera.focal_px, self.calibration, self.ranging.ground)
            if flow.carried is None or flow.carried >= 0 or not (self._solid or self._half_hidden()):
                self._plausibility.add_contents(flow.carried)
            self._frozen = flow.frozen
        self.ranging.bearing_sigma = math.sqrt(self.calibration.covariance[YAW, YAW])
        t_s, box = self.exposed_s(sighting.t_s), None if self._frozen else sighting.box
        doubt = 0.0 if math.isnan(sighting.confidence) else min(max(1 - sighting.confidence, 0), 1)
        if box is None:
            if self._rejected_since_s == math.inf and not self._coasting:
                self._hidden = self._well_inside(t_s)
            self._rejected_since_s = math.inf
        elif self._believe(box, sighting.t_s, doubt):
            self._believed_at_s, self._rejected_since_s = self._believed_at_s if self.deceived else now_s, math.inf
            self._coasting, self._hidden, self._whereabouts = False, False, None
            return
        else:
            self._rejected_since_s = min(self._rejected_since_s, t_s)
        if self._fixes and not self._coasting and t_s - self._fixes[-1].belief.t_s > LOST_AFTER_S:
            if self.space:
                sure = last_sure(self._fixes).belief
                self._whereabouts = Whereabouts(self._mission, sure, self._cruise, self.space.trail, self._rest)
            self._coasting, self._manoeuvre_mps2 = True, discount_last(self._fixes)
        if self._whereabouts and self.space:
            self._whereabouts.advance(t_s, self.space, self.view(t_s))
        if self._fixes and self.ranging.is_due(t_s):
            self.ranging.survey(self._belief(t_s))

    def _guessing(self, t_s: float) -> Whereabouts | None:
        """Through a short loss the filter itself coasts well."""
        guesses = self._whereabouts
        return guesses if guesses and t_s - guesses.since_s > GUESSES_AFTER_S else None

    def _belief(self, t_s: float) -> Belief:
        belief = advance(self._fixes[-1].belief, t_s, self._jerk)
        if not (guesses := self._guessing(t_s)):
            return belief
        position = guesses.position + guesses.velocity * min(t_s - guesses.t_s, 1.0)
        covariance = belief.covariance * (guesses.sigma_m / belief.sigma_m) ** 2
        return replace(belief, t_s=t_s, mean=np.array((position, guesses.velocity, (0, 0, 0))), covariance=covariance)

    def _half_hidden(self) -> bool:
        """Then much of what is in a true box stays behind as the box moves."""
        if not (self.space and self._fixes):
            return False
        judged, beyond_m = self.space.beyond(self._fixes[-1].belief.position + ABOUT * self._mission.target_size_m)
        return bool((judged & (beyond_m < -2 * self._mission.target_size_m)).any())

    def _well_inside(self, t_s: float) -> bool:
        """Whether a target that is not seen must be behind something, and has not left the picture."""
        hint, camera = self.expect(t_s), self._mission.camera
        return hint is not None and _margin_px(hint.box, camera) > 0

    def _errors(self) -> Array:
        return np.append(self.calibration.errors, self.ranging.ground.corrected_m)

    def _believe(self, box: Box, stamp_s: float, doubt: float) -> bool:
        mission, t_s, errors = self._mission, self.exposed_s(stamp_s), self._errors()
        rays, cut = self.calibration.rays(stamp_s, outline(box)), _margin_px(box, mission.camera) < 1
        look = self.ranging.look(rays)
        place, last = look.origin + look.ray * look.range_m, self._fixes[-1] if self._fixes else None
        hidden = last and self._hidden and self._coasting and not mission.target_flies
        insists = t_s - self._rejected_since_s > GIVE_IN_S
        if self._whereabouts:
            if hidden and not (insists or self._whereabouts.explains(place)):
                return False
        elif last and hidden and too_far(last.belief, place, t_s, mission.target_size_m, self._manoeuvre_mps2):
            return False
        if guesses := self._guessing(t_s):
            prior, last = start(t_s, place, len(errors), guesses.velocity_at(place)), None
        elif last and not insists:
            # What has since been learnt of the rig and the ground moves the target, and is no manoeuvre of its own.
            moved = (last.belief.leaning @ (errors - last.errors)).reshape(3, 3)
            prior = advance(replace(last.belief, mean=last.belief.mean + moved), t_s, self._jerk)
        else:
            prior, last = start(t_s, place, len(errors)), None
        if last and not mission.gimbal:
            share = -math.expm1(-abs(t_s - last.belief.t_s) / ROCKING_LASTS_S)
            self._rocking2 += share * (float(rays.turn_rate @ rays.axes[:, 1]) ** 2 - self._rocking2)
        correction = self._correct(prior, box, rays, look, (1 + DOUBT_NOISE * doubt) * (CUT_NOISE if cut else 1))
        belief, near = correction.belief, correction.distance <= GATE
        speed_mps, range_m = math.hypot(*belief.mean[1, :2]), float(look.ray @ (belief.position - look.origin))
        sized = mission.target_flies or self.ranging.could_stand(look, cut)
        if not (self._plausibility.admits(t_s, sized, speed_mps * near) and near and range_m >= 0.5):
            return False

        self._plausibility.believed(t_s, box, speed_mps)
        if speed_mps > WALKING_MPS + 2 * math.sqrt(belief.covariance[3, 3]) - 1:
            usual_mps = (
                abs(self._cruise) + CRUISE_LEARNING * (speed_mps - abs(self._cruise)) if self._cruise else speed_mps
            )
            self._cruise = complex(*belief.mean[1, :2]) * usual_mps / speed_mps
        if speed_mps < STANDING_MPS and last:
            self._rest = Rest(t_s, complex(*belief.position[:2]), self._cruise)
        if not last:  # only now, since a box that is refused must not leave the estimator with nothing
            self._fixes.clear()
        extent_m = np.array(box[2:]) * range_m * float(look.ray @ rays.axes[:, 0]) / mission.camera.focal_px
        if last:
            extent_m += (1 - SMOOTHING) * (last.extent_m - extent_m)
        self._fixes.append(Fix(belief, extent_m, look.origin + look.ray * range_m - belief.position, errors))
        if self._calibrates and last and not mission.gimbal and not cut:
            weight = BOX_WEIGHT / math.sqrt(1 + correction.distance)
            self.calibration.learn(weight * correction.slopes[:, :SIZE] * BOXES_TELL, weight * correction.residual)
        if self.ranging.is_due(t_s):
            self.ranging.survey(belief, None if cut or self._plausibility.suspect else look, doubt)
        return True

    def _correct(self, prior: Belief, box: Box, rays: Rays, look: Look, noisier: float) -> Correction:
        """The target is on the box's ray, at the range of its size, and on the ground."""
        flies, focal_px, ray = self._mission.target_flies, self._mission.camera.focal_px, look.ray
        size_px, depth_m = math.sqrt(box.width * box.height), max(float(ray @ (prior.position - look.origin)), 1.0)
        noise = (CENTRE_NOISE * size_px + CENTRE_NOISE_PX) * noisier / focal_px
        # A box that is too small holds a part of the target, and which part is not known.
        missing = (
            0.0 if flies else max(USUAL_SHORTFALL - depth_m / look.by_size_m, 0.0) * PART_NOISE * size_px / focal_px
        )
        turning = math.hypot(*rays.turn_rate) * TIMING_NOISE_S, math.sqrt(self._rocking2) * ROCKING_NOISE_S
        sideways_m = math.hypot(noise, missing, *turning) * depth_m
        (north, east, down), plane = ray.tolist(), self.ranging.ground.plane
        bearing, level = math.atan2(east, north), math.hypot(north, east)
        cos, sin = math.cos(bearing), math.sin(bearing)
        rows = np.array(((-sin, cos, 0), (-down * cos, -down * sin, level), ray, plane.normal))
        measured = rows @ look.origin + (0, 0, look.by_size_m, plane.height_m(look.origin) - look.centre_m)
        noises = np.array((sideways_m, sideways_m, SIZE_NOISE[flies] * depth_m, 1e4 if flies else GROUND_NOISE_M))
        read = None if flies else self.ranging.by_depth(prior, look)
        self._solid = bool(read and down < SOLID_BELOW and abs(read[0] - depth_m) < self._mission.target_size_m)
        if read:
            measured[2] += read[0] - look.by_size_m
            noises[2:] = math.hypot(read[1], DEPTH_SURPRISE * (read[0] - depth_m)), GROUND_BESIDE_DEPTH_M
        shifts = np.zeros((4, SIZE + 1))
        shifts[:2, :SIZE], shifts[3, SIZE] = depth_m * rows[:2] @ rays.changes(rays.directions)[:, 0].T, 1.0
        return correct(prior, rows, measured, noises, CENTRE_SLACK * size_px / focal_px * depth_m, shifts)

    def target(self, t_s: float) -> TargetEstimate | None:
        if not self._fixes:
            return None
        belief, plane = self._belief(t_s), self.ranging.ground.plane
        position, velocity, acceleration = mean = belief.mean.copy()
        if not self._mission.target_flies:
            mean[1:, 2] = mean[1:, :2] @ plane.slope
            position[2] += plane.height_m(position) - self._mission.target_height_m / 2
        unseen_s, given_up = max(0.0, t_s - self._believed_at_s), self._plausibility.given_up
        futures = guesses.futures if (guesses := self._guessing(t_s)) else None
        return TargetEstimate(
            position, velocity, acceleration, belief.sigma_m, unseen_s, given_up, plane.slope, futures
        )

    def view(self, t_s: float) -> View:
        pose = self._poses.at(t_s)
        return View(pose.position, self.calibration.axes(pose.attitude), self.ranging.ground.plane)

    def expect(self, t_s: float, view: View | None = None) -> Hint | None:
        """The box that a frame exposed at that time should show. It may lie outside the picture."""
        if not self._fixes:
            return None
        fix, camera, view = self._fixes[-1], self._mission.camera, view or self.view(t_s)
        belief, guesses = self._belief(t_s), self._guessing(t_s)
        places = guesses.exits(t_s, view) if guesses else (belief.position + ANCHOR * fix.residual_m)[None]
        seen = (places - view.origin) @ view.axes
        if not len(seen := seen[seen[:, 0] >= 0.5]):
            return None
        scale, centres = camera.focal_px / seen[0, 0], camera.project(seen * self.calibration.zoom).tolist()
        width, height = (fix.extent_m * scale).tolist()
        sigma_px = float(belief.sigma_m * scale) + CENTRE_NOISE * math.sqrt(width * height)
        return Hint(
            Box.around(centres[0][0], centres[0][1], width, height),
            sigma_px,
            tuple(map(tuple, centres)) if guesses else (),
        )
