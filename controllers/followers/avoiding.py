"""The default follower with a depth camera. It plans a way among what it has seen, and keeps the target in sight."""

import math

import numpy as np

from testbed.controllers.envelope import HEIGHT_MARGIN_M, YAW_LAG_S
from testbed.controllers.estimation.gimbal import LAG_S as GIMBAL_LAG_S
from testbed.controllers.followers.paths import STEPS, TIMES_S, Goal, Path, Planner
from testbed.controllers.followers.plan import LevelPlan, at_most
from testbed.controllers.followers.predictive import (
    COAST_AFTER_S,
    HOLD_AFTER_S,
    MOST_BELIEVED_MPS2,
    REACH,
    ROOM_M,
    ROOM_SHARE,
)
from testbed.controllers.followers.viewpoint import Viewpoint
from testbed.controllers.followers.watch import Watch
from testbed.controllers.obstacles.prevention import fastest_mps
from testbed.controllers.obstacles.space import Space, squares
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.geometry import Array, wrap

MANOEUVRE_S = 0.7  # the target's acceleration is taken to last about this long
_GAINED_S2 = MANOEUVRE_S * (TIMES_S + MANOEUVRE_S * np.expm1(-TIMES_S / MANOEUVRE_S))
PLAN_EVERY_S, CHOOSE_EVERY_S = 0.1, 0.3
MOST_ASKEW, ASKEW_SHARE, NOSE_LAG_S = math.radians(50), 0.6, 0.25
CLIMB_LEAD_S = 0.3
WATCHES_BELOW_MPS, SEARCH_MPS = 4.5, 6.0  # a hidden target that is thought to be faster is followed, and not waited for


class Avoiding:
    reads_depth = True

    def __init__(self, mission: Mission, drag_per_s: float = 0.15, view_margin_deg: float = 8.0) -> None:
        self._mission, self._planner, self._viewpoint = mission, Planner(mission), Viewpoint(mission)
        self._level, self._margin = LevelPlan(mission, drag_per_s), math.radians(view_margin_deg)
        swivels = mission.gimbal and mission.gimbal_axes == 3
        self._most_askew = min(MOST_ASKEW, ASKEW_SHARE * mission.gimbal_reach_rad) * swivels
        asked_m = math.hypot(mission.distance_m, mission.height_m - mission.target_height_m / 2)
        self._apart_m = min(ROOM_M + REACH * mission.target_size_m, ROOM_SHARE * asked_m)
        self._watch = Watch(mission)
        self._space: Space | None = None
        self._path: Path | None = None
        self._chosen_s, self._askew, self._down_mps2 = -math.inf, 0.0, 0.0

    def step(self, now: Situation) -> Setpoint:
        mission, vehicle, target, space = self._mission, now.vehicle, now.target, now.space
        position = vehicle.position + vehicle.velocity * (now.t_s - vehicle.t_s)
        gaze = None if target.futures is None else self._watch.gaze
        offset, own = (target.position if gaze is None else gaze) - position, vehicle.velocity[:2]
        range_m, bearing = max(math.hypot(offset[0], offset[1]), 0.5), math.atan2(offset[1], offset[0])
        if now.prevented:
            self._level.resume(vehicle, now.prevented)
        if space is None or target.given_up or target.unseen_s > HOLD_AFTER_S:
            self._level.restart(vehicle)
            return Setpoint(frame="ned", yaw=bearing, phase="hold")
        plans = not self._path or space is not self._space or now.t_s >= self._path.t_s + PLAN_EVERY_S
        if plans or not self._path:
            state = np.array((position, vehicle.velocity, (*self._level.acceleration, self._down_mps2)))
            self._space, self._path = space, self._planner.plan(now.t_s, state, self._goal(now, space, position), space)
        path, ahead = self._path, np.array((math.cos(bearing), math.sin(bearing)))
        asked = path.asked(now.t_s)
        self._down_mps2 += (asked[2] - self._down_mps2) * min(now.dt_s / 0.28, 1.0)
        self._level.watch(vehicle, now.dt_s)
        fed = self._level.advance(asked[:2], own, now.dt_s)

        aside = np.array((-ahead[1], ahead[0]))
        bearing_rate = float((target.velocity[:2] * (gaze is None) - own) @ aside) / max(range_m, mission.distance_m / 2)
        north, east = (path.places[STEPS // 2, :2] - position[:2] + 2 * ahead).tolist()
        askew = min(max(wrap(math.atan2(east, north) - bearing), -self._most_askew), self._most_askew)
        self._askew += (askew - self._askew) * min(now.dt_s / NOSE_LAG_S, 1.0)
        north, east = self._level.velocity.tolist()
        down_mps = float(path.velocity(now.t_s + CLIMB_LEAD_S)[2])
        return Setpoint(
            velocity=(north, east, min(max(down_mps, -mission.max_climb_mps), mission.max_descent_mps)),
            frame="ned",
            yaw=wrap(bearing + YAW_LAG_S * bearing_rate + self._askew),
            acceleration=fed,
            path=tuple(map(tuple, path.places.tolist())),
            gimbal=(-math.atan2(offset[2], range_m), wrap(bearing + GIMBAL_LAG_S * bearing_rate)),
            phase="coast" if target.unseen_s > COAST_AFTER_S else "follow",
        )

    def _goal(self, now: Situation, space: Space, position: Array) -> Goal:
        mission, target, viewpoint, watch = self._mission, now.target, self._viewpoint, self._watch
        acceleration = at_most(target.acceleration, MOST_BELIEVED_MPS2)
        course = target.position + TIMES_S[:, None] * target.velocity + _GAINED_S2[:, None] * acceleration
        line = np.concatenate((space.trail, course[1::2]))
        line = line[np.append(True, squares(np.diff(line[:, :2], axis=0)) > 0.04)]
        if len(line) < 2:
            line = np.array((position, target.position))
        if target.futures is None or math.hypot(*target.velocity) > WATCHES_BELOW_MPS:
            watch.end()
        if now.t_s >= self._chosen_s + CHOOSE_EVERY_S:
            self._chosen_s = now.t_s
            if target.futures is None or math.hypot(*target.velocity) > WATCHES_BELOW_MPS:
                viewpoint.choose(space, position, target)
            else:
                watch.choose(space, position, target.futures)
        fastest = min(mission.max_speed_mps, fastest_mps(mission, space.reach_m - mission.keeps_m / 2, 0.08))
        down_m = course[:, 2] + mission.target_height_m / 2 - viewpoint.height_m
        if watch.post is not None:
            down_m[:], fastest = watch.post[2], min(fastest, SEARCH_MPS)
        floor_m = min(mission.min_height_m, mission.height_m) + HEIGHT_MARGIN_M
        lowest_m = (
            math.inf if mission.target_flies else float(target.position[2]) + mission.target_height_m / 2 - floor_m
        )
        return Goal(course, down_m, viewpoint.range_m, line, viewpoint.bearing, watch.post, fastest, lowest_m, self._apart_m)
