"""The default follower with a depth camera. It plans a way among what it has seen, and keeps the target in sight."""

import math

import numpy as np

from testbed.controllers.envelope import HEIGHT_MARGIN_M, YAW_LAG_S
from testbed.controllers.estimation.gimbal import LAG_S as GIMBAL_LAG_S
from testbed.controllers.followers.paths import STEPS, TIMES_S, TROUBLE, Goal, Path, Planner
from testbed.controllers.followers.peering import Peering
from testbed.controllers.followers.plan import TILT_LAG_S, LevelPlan, at_most
from testbed.controllers.followers.predictive import (
    COAST_AFTER_S,
    HOLD_AFTER_S,
    MOST_BELIEVED_MPS2,
    REACH,
    ROOM_M,
    ROOM_SHARE,
)
from testbed.controllers.followers.viewpoint import LOW, Viewpoint
from testbed.controllers.followers.watch import Watch
from testbed.controllers.obstacles.prevention import fastest_mps, is_blind
from testbed.controllers.obstacles.space import Cloud, Space, squares
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.geometry import Array, wrap

MANOEUVRE_S = 0.7  # the target's acceleration is taken to last about this long
_GAINED_S2 = MANOEUVRE_S * (TIMES_S + MANOEUVRE_S * np.expm1(-TIMES_S / MANOEUVRE_S))
PLAN_EVERY_S, CHOOSE_EVERY_S = 0.1, 0.3
MOST_ASKEW, ASKEW_SHARE, NOSE_LAG_S = math.radians(50), 0.6, 0.25
CLIMB_LEAD_S = 0.3
WATCHES_BELOW_MPS, SEARCH_MPS = 4.5, 6.0  # a hidden target that is thought to be faster is followed, and not waited for
HEAD_START, OUTRUN_FROM, OUTRUN_FADES_S = 0.2, 0.8, 30.0  # it keeps nearer to a target that has nearly outrun it
BLOCKED_BEYOND, BLOCKED_BELOW_MPS, BLOCKED_AFTER_S = 1.5, 0.7, 1.5  # so far behind, so slow, and for so long
USUAL_STALE_S = 0.08
# Far behind, it is off the target's trail. Where things have lately been this near, there are twigs that show late.
FAR_BEHIND, THICKET_M, THICKET_LASTS_S, THICKET_MPS = 2.0, 1.5, 3.0, 4.5
CATCH_UP_MPS, CATCH_UP_PER_S = 1.5, 0.3  # above the target's speed. The second is for each metre that it is behind
HEADWAY_S, MOST_HUNG_BACK = 0.45, 1.2  # close behind a fast target, it leaves room for that one to brake


class Avoiding:
    reads_depth = True

    def __init__(self, mission: Mission, drag_per_s: float = 0.15, view_margin_deg: float = 8.0) -> None:
        self._mission, self._planner = mission, Planner(mission)
        self._viewpoint, self._watch, self._peering = Viewpoint(mission), Watch(mission), Peering(mission)
        self._level, self._margin = LevelPlan(mission, drag_per_s), math.radians(view_margin_deg)
        swivels = mission.gimbal and mission.gimbal_axes == 3
        self._most_askew = min(MOST_ASKEW, ASKEW_SHARE * mission.gimbal_reach_rad) * swivels
        asked_m = math.hypot(mission.distance_m, mission.height_m - mission.target_height_m / 2)
        self._apart_m = min(ROOM_M + REACH * mission.target_size_m, ROOM_SHARE * asked_m)
        self._space: Space | None = None
        self._path: Path | None = None
        self._thicket_s = -math.inf
        self._chosen_s, self._askew, self._down_mps2, self._top_mps, self._blocked_s = -math.inf, 0.0, 0.0, 0.0, 0.0

    def step(self, now: Situation) -> Setpoint:
        mission, vehicle, target, space = self._mission, now.vehicle, now.target, now.space
        position, own = vehicle.position + vehicle.velocity * (now.t_s - vehicle.t_s), vehicle.velocity[:2]
        gaze = None if target.futures is None else self._watch.gaze
        offset = (target.position if gaze is None else gaze) - position
        range_m, bearing = max(math.hypot(offset[0], offset[1]), 0.5), math.atan2(offset[1], offset[0])
        ahead, aside = np.array(((math.cos(bearing), math.sin(bearing)), (-math.sin(bearing), math.cos(bearing))))
        crossing_mps = float((target.velocity[:2] * (gaze is None) - own) @ aside)
        bearing_rate = crossing_mps / max(range_m, mission.distance_m / 2)
        gimbal = -math.atan2(offset[2], range_m), wrap(bearing + GIMBAL_LAG_S * bearing_rate)
        lost = target.given_up or target.unseen_s > HOLD_AFTER_S
        if lost or space is None or is_blind(space, now.t_s):
            self._level.restart(vehicle)
            self._path = None
            return Setpoint(frame="ned", yaw=bearing, gimbal=gimbal, phase="hold" if lost else "blind")

        if now.prevented:
            self._level.resume(vehicle, now.prevented)
        path = self._path
        if not path or space is not self._space or now.t_s >= path.t_s + PLAN_EVERY_S:
            state = np.array((position, vehicle.velocity, (*self._level.acceleration, self._down_mps2)))
            path = self._planner.plan(now.t_s, state, self._goal(now, space, position), space, path)
            self._space, self._path = space, path
        asked = path.asked(now.t_s)
        self._down_mps2 += (asked[2] - self._down_mps2) * min(now.dt_s / TILT_LAG_S, 1.0)
        self._level.watch(vehicle, now.dt_s)
        level = asked[:2]
        if not (mission.gimbal or path.hindrance > TROUBLE):  # room comes before the view
            level = self._level.keep_in_view(level, ahead, -gimbal[0], now.mount_turn, self._margin)
        fed = self._level.advance(level, own, now.dt_s)

        # A gimbal holds the target, so the nose and the depth camera can turn towards where the drone is going.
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
            gimbal=gimbal,
            phase=self._phase(now, range_m),
        )

    def _phase(self, now: Situation, range_m: float) -> str:
        if self._watch.post is not None:
            return "search"
        held_up = range_m > BLOCKED_BEYOND * self._mission.distance_m
        held_up &= math.hypot(*now.vehicle.velocity) < BLOCKED_BELOW_MPS * (
            2 if self._blocked_s > BLOCKED_AFTER_S else 1
        )
        self._blocked_s = (self._blocked_s + now.dt_s) * held_up
        if self._blocked_s > BLOCKED_AFTER_S:
            return "blocked"
        return "coast" if now.target.unseen_s > COAST_AFTER_S else "follow"

    def _goal(self, now: Situation, space: Space, position: Array) -> Goal:
        mission, target, viewpoint, watch = self._mission, now.target, self._viewpoint, self._watch
        acceleration, speed_mps = at_most(target.acceleration, MOST_BELIEVED_MPS2), math.hypot(*target.velocity)
        course = target.position + TIMES_S[:, None] * target.velocity + _GAINED_S2[:, None] * acceleration
        line = np.concatenate((position[None], space.trail, course[1::2]))
        line = line[1:][squares(np.diff(line[:, :2], axis=0)) > 0.04]
        futures = target.futures if speed_mps < WATCHES_BELOW_MPS else None
        if futures is None:
            watch.end()
        else:
            watch.choose(space, position, futures)
        if now.t_s >= self._chosen_s + CHOOSE_EVERY_S:
            self._chosen_s, self._top_mps = (
                now.t_s,
                max(speed_mps, self._top_mps * (1 - CHOOSE_EVERY_S / OUTRUN_FADES_S)),
            )
            if futures is None:
                viewpoint.choose(space, position, target)
        fastest = min(mission.max_speed_mps, fastest_mps(mission, space.reach_m - mission.keeps_m / 2, USUAL_STALE_S))
        outrun = min(max((self._top_mps / fastest - OUTRUN_FROM) / (1 - OUTRUN_FROM), 0.0), 1.0)
        ground_m = course[:, 2] + mission.target_height_m / 2
        floor_m = min(mission.min_height_m, mission.height_m) + HEIGHT_MARGIN_M
        headway_m = min(self._apart_m + HEADWAY_S * speed_mps, MOST_HUNG_BACK * mission.distance_m)
        range_m = max(viewpoint.range_m * (1 - HEAD_START * outrun), headway_m)
        height_m, bearing = viewpoint.height_m, viewpoint.bearing
        if target.unseen_s < COAST_AFTER_S and bearing is None:
            behind_m = max(math.dist(position[:2], target.position[:2]) - range_m, 0.0)
            soon_mps = math.hypot(*(target.velocity + MANOEUVRE_S * acceleration))
            fastest = min(fastest, max(speed_mps, soon_mps) + CATCH_UP_MPS + CATCH_UP_PER_S * behind_m)
        if math.dist(position[:2], target.position[:2]) > FAR_BEHIND * mission.distance_m:
            if Cloud(space.points, position, mission.stretch).distances(position) < THICKET_M:
                self._thicket_s = now.t_s
            fastest = min(fastest, THICKET_MPS) if now.t_s < self._thicket_s + THICKET_LASTS_S else fastest
        held = self._peering.course(now.t_s, space, position, target, course) if speed_mps < WATCHES_BELOW_MPS else None
        if held is not None:
            height_m, range_m, bearing = LOW * mission.height_m, mission.distance_m, None
        return Goal(
            target=course if held is None else held,
            down_m=ground_m - height_m if watch.post is None else np.full(STEPS, watch.post[2]),
            range_m=range_m,
            line=line if len(line) > 1 else np.array((position, target.position)),
            bearing=bearing,
            post=watch.post,
            fastest_mps=fastest if watch.post is None else min(fastest, SEARCH_MPS),
            lowest_m=-floor_m if mission.target_flies else float(ground_m.max()) - floor_m,
            apart_m=self._apart_m,
        )
