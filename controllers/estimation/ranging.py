"""How far away the target is: by the ground that it stands on, its apparent size, a depth camera and a range finder."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from testbed.controllers.estimation.calibration import Rays
from testbed.controllers.estimation.ground import Ground
from testbed.controllers.estimation.motion import Belief
from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.types import DepthCamera, DepthFrame, Mission, Plane, RangeReading, VehicleState
from testbed.core.geometry import Array, to_matrix
from testbed.tracker.types import Box

EVERY_S = 0.23
USUAL_DEPRESSION, USUAL_SLENDERNESS = math.radians(37), 2.2  # at which a size is given, and length over width
SIZE_NOISE, ASLANT_NOISE = 0.06, 0.12  # of the range. Seen aslant, a rounded thing fills less of its block
DOUBT_NOISE, SIZE_EVIDENCE = 0.6, 0.3
MISSHAPEN_NOISE, MISSHAPEN_KEPT = 5.0, 0.95
BONNET = 0.15  # of the height
LARGEST, SMALLEST = 1.7, 0.35  # against its size so far. Partial hiding and a loose box stay within these
LEAST_GRAZE = 0.03  # the sine of the shallowest angle at which a ray is taken to meet the ground
MOVING_MPS = 0.8  # above which the target faces the way that it goes
DEPTH_NOISE = 0.15  # of the target's size, whose middle is behind the surface that is read
DEPTH_REACH = 0.3  # of the range: readings that are further than this from the estimate are of something else
FEWEST_PIXELS, FEWEST_AGREEING, BEARING_SIGMAS = 4, 0.3, 2.5
SHORTEST_M = 0.3  # a range finder that reads less sees dirt or a leg
TRAIL, ON_TRAIL_M = 64, 2.0
FRESH_S, UNEVEN_M, OVER_SOMETHING = 0.4, 0.15, 0.2  # the last is the chance of a return from a roof, a tree or a car


def outline(box: Box) -> Array:
    """The pixels that a look needs rays through: the box's centre, and the middles of its sides."""
    (x, y), (left, top, width, height) = box.center, box
    return np.array(((x, y), (left, y), (left + width, y), (x, top), (x, top + height)))


@dataclass(frozen=True)
class Look:
    """A box, taken as the outline of a block that faces the way that the target goes."""

    origin: Array
    ray: Array
    angles: Array  # that the box spans, across and down
    facing: Array  # 2 x 3: how much of the block's length, width and height goes into each of those spans
    aslant: float  # 0 from behind or beside, and 1 halfway between
    by_size_m: float  # the range
    centre_m: float  # the height above the ground at which the ray passes the block's middle
    range_m: float  # by the ground if the ray meets it, or else by size


class Ranging:
    def __init__(self, mission: Mission) -> None:
        self._mission, self.ground = mission, Ground(mission.home, _usual_shape_m(mission), mission.target_size_m)
        self.bodies = PoseHistory(replace(mission, gimbal=False, mount=(1.0, 0.0, 0.0, 0.0)))
        self._heading: float | None = None
        self._surveyed_s, self._misshapen = -math.inf, 0.0
        self._trail: deque[tuple[Array, Look, float]] = deque(maxlen=TRAIL)  # places, with their looks and noise
        self.depth: DepthFrame | None = None  # the newest, like the next
        self.range_finder: RangeReading | None = None
        self.depth_faulty = False  # that frame is black or frozen
        self.bearing_sigma = 0.0  # of the camera that gives the boxes, in radians

    def add_state(self, state: VehicleState) -> None:
        if self._mission.depth or self._mission.range_finder:
            self.bodies.add(replace(state, gimbal=None))

    def shift(self, step: Array) -> None:
        self.bodies.shift(step)
        self.ground.shift(step)

    def beneath(self) -> Array | None:
        """The point that the range finder last had a return from."""
        if not (reading := self.range_finder) or not SHORTEST_M < reading.metres < math.inf:
            return None
        pose = self.bodies.at(reading.t_s)
        return np.asarray(pose.position + to_matrix(pose.attitude)[:, 2] * reading.metres)

    def look(self, rays: Rays) -> Look:
        ray, spans, plane = rays.directions[0], rays.directions[2::2] - rays.directions[1::2], self.ground.plane
        angles, bearing = np.sqrt((spans * spans).sum(1)) + 1e-9, math.atan2(ray[1], ray[0])
        heading, shape_m = bearing if self._heading is None else self._heading, self.ground.shape_m
        cos, sin = math.cos(heading), math.sin(heading)
        facing = abs(spans @ np.array(((cos, -sin, 0), (sin, cos, 0), (0, 0, 1)))) / angles[:, None]
        area_m2 = self._mission.target_size_m**2 if self._mission.target_flies else (facing @ shape_m).prod()
        by_size_m, graze = math.sqrt(area_m2 / angles.prod()), float(ray @ plane.normal)
        along, across = abs(math.cos(heading - bearing)), abs(math.sin(heading - bearing))
        deep_m = float(shape_m[0] * along + shape_m[1] * across)
        centre_m = _centre_m(deep_m, float(shape_m[0]), self._mission.target_height_m, graze, by_size_m)
        above_m = plane.height_m(rays.origin) - centre_m
        meets = not self._mission.target_flies and graze > LEAST_GRAZE and above_m > 0
        range_m = above_m / graze if meets else by_size_m
        return Look(rays.origin, ray, angles, facing, 2 * along * across, by_size_m, centre_m, range_m)

    def could_stand(self, look: Look, cut: bool) -> bool:
        """Whether a thing of about the target's size could be on the ground in that box."""
        heights_m = [
            self.ground.plane.height_m(look.origin + look.ray * look.by_size_m * share) - look.centre_m
            for share in (0.0 if cut else SMALLEST, LARGEST)
        ]
        slack_m = 2 * self.ground.sigma_m
        return min(heights_m) < slack_m and max(heights_m) > -slack_m

    def is_due(self, t_s: float) -> bool:
        return t_s - self._surveyed_s >= EVERY_S

    def survey(self, target: Belief, look: Look | None = None, doubt: float = 0.0) -> None:
        """Take in all that there is to measure the ground by. The errors of one box are those of the next few."""
        first, self._surveyed_s, mission = self._surveyed_s == -math.inf, target.t_s, self._mission
        self.ground.move_to(target.position[:2], target.t_s)
        north, east, _ = target.mean[1].tolist()
        if math.hypot(north, east) > MOVING_MPS:
            self._heading = math.atan2(east, north)
        fresh = self.range_finder and target.t_s - self.range_finder.t_s < FRESH_S
        if mission.range_finder and fresh and (point := self.beneath()) is not None:
            self.ground.add_point(point, math.hypot(mission.range_finder.noise_m, UNEVEN_M), OVER_SOMETHING)
            self._look_back(point)
        if look and not (mission.target_flies or first):  # the first box is the operator's, and loose
            self._trail.append((target.position[:2], look, noise := self._size_noise(look, doubt)))
            self._add_size(look, noise)
            if read := self.by_depth(target, look):
                self._add_depth(*read, look)

    def _look_back(self, point: Array) -> None:
        """Where the drone flies over the target's trail, it learns how far away the target was, and so its size."""
        gaps_m = [math.dist(place, point[:2]) for place, _, _ in self._trail]
        if gaps_m and min(gaps_m) < ON_TRAIL_M:
            _, look, noise = self._trail[nearest := gaps_m.index(min(gaps_m))]
            del self._trail[nearest]
            self._add_size(look, noise, Plane(point[:2], float(point[2]), (0.0, 0.0)))

    def _size_noise(self, look: Look, doubt: float) -> float:
        """A box that holds only a part of the target, as in the dark, is seldom too small by as much both ways."""
        wide_m, high_m = (look.facing @ self.ground.shape_m / look.angles).tolist()
        self._misshapen = max(abs(math.log(wide_m / high_m)), MISSHAPEN_KEPT * self._misshapen)
        noise = SIZE_NOISE + ASLANT_NOISE * (1 if self._heading is None else look.aslant) + DOUBT_NOISE * doubt
        return math.hypot(noise, MISSHAPEN_NOISE * self._misshapen**2)

    def _add_size(self, look: Look, noise: float, known: Plane | None = None) -> None:
        """At the range of its size, the target stands on the ground, which may be `known` there."""
        for angle, facing in zip(look.angles.tolist(), look.facing, strict=True):
            plane, extents_m = known or self.ground.plane, facing * self.ground.shape_m
            range_m = extents_m.sum() / angle
            sinks_m, above_m = range_m * (look.ray @ plane.normal), plane.height_m(look.origin) - look.centre_m
            surprise_m = sinks_m - above_m
            if min(sinks_m, above_m) > range_m / 10:  # so a box that is too small counts no more than one too large
                surprise_m, sinks_m = above_m * math.log(sinks_m / above_m), above_m
            row = np.array((not known, 0, 0, *(-sinks_m * extents_m / extents_m.sum())))
            self.ground.measure(row, surprise_m, math.hypot(noise * sinks_m, range_m / 100), SIZE_EVIDENCE)

    def _skin_m(self, ray: Array) -> float:
        """From where that ray meets the target to its centre, taking it for an ellipsoid."""
        north, east, down = ray.tolist()
        aslant = 0.0 if self._heading is None else math.atan2(east, north) - self._heading
        way = math.hypot(north, east) * math.cos(aslant), math.hypot(north, east) * math.sin(aslant), down
        return 0.5 / math.hypot(*(way / self.ground.shape_m))

    def by_depth(self, target: Belief, look: Look) -> tuple[float, float] | None:
        """The range along that look and its noise, if the depth camera reads the target."""
        frame, camera = self.depth, self._mission.depth
        if not (frame and camera) or self.depth_faulty or abs(target.t_s - frame.t_s) >= FRESH_S:
            return None
        body, size_m = self.bodies.at(frame.t_s), self._mission.target_size_m
        centre = target.position + target.mean[1] * (frame.t_s - target.t_s)
        local = body.to_local(centre) @ to_matrix(camera.mount)
        if (ahead_m := _surface_m(frame, camera, local, size_m, look.by_size_m, self.bearing_sigma)) is None:
            return None
        range_m = math.hypot(*local) * ahead_m / local[0] + self._skin_m(look.ray)
        noise_m = math.hypot(DEPTH_NOISE * size_m, camera.noise_m * (range_m / 10) ** 2 / 2)
        return range_m + math.dist(target.position, look.origin) - math.hypot(*local), noise_m  # at the box's time

    def _add_depth(self, range_m: float, noise_m: float, look: Look) -> None:
        plane = self.ground.plane
        graze, above_m = float(look.ray @ plane.normal), plane.height_m(look.origin) - look.centre_m
        self.ground.measure(np.eye(6)[0], graze * range_m - above_m, math.hypot(graze * noise_m, range_m / 100), 0.5)


def _usual_shape_m(mission: Mission) -> Array:
    """The length, width and height of a block that shows as much area as the target does."""
    a, b = USUAL_SLENDERNESS * math.sin(USUAL_DEPRESSION), mission.target_height_m * math.cos(USUAL_DEPRESSION)
    width_m = (math.sqrt(b * b + 4 * a * mission.target_size_m**2) - b) / (2 * a)
    return np.array((USUAL_SLENDERNESS * width_m, width_m, mission.target_height_m))


def _centre_m(deep_m: float, length_m: float, height_m: float, graze: float, range_m: float) -> float:
    """A box's centre is below the target's: the near edge looms larger, and a car's bonnet is lower than its roof."""
    sin = min(max(graze, 0.0), 0.85)
    cos = math.sqrt(1 - sin * sin)
    looms_m = (deep_m * sin + height_m * cos) * (deep_m * cos - height_m * sin) / (4 * range_m * cos)
    bonnet = BONNET * min(max(length_m / height_m - 1.5, 0), 1) * min(sin / 0.4, 1)
    return height_m * (0.5 - bonnet) - min(max(looms_m, -height_m / 4), height_m / 4)


def _surface_m(
    frame: DepthFrame, camera: DepthCamera, local: Array, size_m: float, by_size_m: float, bearing_sigma: float
) -> float | None:
    """The depth of the target that should be at `local`, if the camera has it in view and reads it.

    An estimate that is much too far would be borne out by what lies behind, so the range by size is tried too.
    So would one that is beside a thin target, so a patch as much wider as the bearing is unsure is read as well. That
    may hold a trunk or a bystander, so the reading that better fits the target's size is taken.
    """
    if not camera.min_range_m < local[0] < camera.range_m:
        return None
    (x, y), half_px = camera.lens.project(local).tolist(), max(size_m / 4 * camera.lens.focal_px / local[0], 1.0)
    if not (half_px <= x <= camera.lens.width - half_px and half_px <= y <= camera.lens.height - half_px):
        return None
    rows, sized_m = frame.metres[round(y - half_px) : round(y + half_px)], by_size_m * local[0] / math.hypot(*local)
    least_m = (1 - DEPTH_REACH) * min(local[0], sized_m) - size_m / 2
    pixels, readings_m = len(rows) * (round(x + half_px) - round(x - half_px)), []
    for reach_px in (half_px, half_px + BEARING_SIGMAS * bearing_sigma * camera.lens.focal_px):
        patch = rows[:, round(max(x - reach_px, 0)) : round(x + reach_px)]
        near = np.sort(patch[(patch > least_m) & (patch < (1 + DEPTH_REACH) * local[0] + size_m / 2)])
        if near.size >= max(FEWEST_PIXELS, FEWEST_AGREEING * pixels):
            readings_m.append(float(near[min(near.size, pixels) // 3]))  # the far ones are of the ground behind it
    return min(readings_m, key=lambda metres: abs(metres - sized_m), default=None)
