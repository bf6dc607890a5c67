"""The default follower: it flies by where the target is now, and by how it is moving.

The drone faces the target and matches its speed along the line of sight, which holds the range. It matches a share
of its speed across that line too (`sidestep`): at 0 it trails like a trailer on a bar, and at 1 it keeps its offset.
"""

import math
from typing import NamedTuple

import numpy as np

from testbed.controllers.envelope import HEIGHT_MARGIN_M, YAW_LAG_S, approach_mps, usual_floor_m
from testbed.controllers.estimation.gimbal import LAG_S as GIMBAL_LAG_S
from testbed.controllers.followers.plan import HeightPlan, LevelPlan, at_most
from testbed.controllers.types import Mission, Setpoint, Situation, TargetEstimate
from testbed.core.geometry import Array, wrap

MOST_BELIEVED_MPS2 = 5.0  # a harder manoeuvre is more likely a box that clings to the edge of an occluder
FAR_GAIN = 0.3  # per second, on a range error beyond a fifth of the distance
USUAL_OVER_S = 20.0  # the target's usual speed is its mean over this long
# The gap to the target is kept above ROOM_M, or that share of the gap that was asked for. REACH is of its size.
ROOM_M, ROOM_SHARE, REACH = 2.9, 0.75, 0.8
ROOM_AHEAD_S, RETREAT_GAIN, SINK_MPS = 0.8, 0.7, 1.0
SETTLED_S = 1.0  # until then, a loose first box that tightens passes for a target that is coming
BLIND_M, BLIND_BRAKING_MPS2 = 25.0, 5.0  # it stays this near to where it last saw the target
BLIND_SPARE_MPS, SEARCH_MPS = 3.0, 4.0
COAST_AFTER_S, SEARCH_AFTER_S, HOLD_AFTER_S = 0.3, 4.0, 14.0
SWEEP_RAD, SWEEP_PERIOD_S, RETRACED = 0.9, 6.0, 0.7


class Gains(NamedTuple):
    range_gain: float
    speed_gain: float
    catch_up_mps: float
    headway_s: float
    swing: float  # of the acceleration that the turning of the line of sight calls for


# Every acceleration tilts a fixed camera, so it is flown more gently.
FIXED, ON_A_GIMBAL = Gains(0.9, 1.65, 2.2, 0.18, 1.15), Gains(1.3, 1.9, 3.0, 0.1, 1.6)


class Predictive:
    def __init__(
        self,
        mission: Mission,
        range_gain: float | None = None,
        speed_gain: float | None = None,
        feed_forward: float = 0.9,
        sidestep: float = -0.15,
        catch_up_mps: float | None = None,
        max_accel_mps2: float = 8.0,
        drag_per_s: float = 0.15,
        view_margin_deg: float = 8.0,
        headway_s: float | None = None,
    ) -> None:
        given, usual = (range_gain, speed_gain, catch_up_mps, headway_s, None), ON_A_GIMBAL if mission.gimbal else FIXED
        self._mission = mission
        self._gains = Gains(*(usual[place] if each is None else each for place, each in enumerate(given)))
        self._usual_mps = self._watched_s = self._lift_m = self._blind_mps = 0.0
        self._reach_m, self._above_m = REACH * mission.target_size_m, mission.height_m - mission.target_height_m
        asked_m = math.hypot(max(mission.distance_m - self._reach_m, 0.0), max(self._above_m, 0.0))
        self._room_m = min(ROOM_M, ROOM_SHARE * asked_m)
        self._feed_forward, self._max_accel = feed_forward, max_accel_mps2
        self._sidestep, self._margin = min(sidestep, 1.0), math.radians(view_margin_deg)
        self._plan, self._heights, self._wanted_m = LevelPlan(mission, drag_per_s), HeightPlan(mission), math.inf
        self._last_seen: Array | None = None
        self._held: Setpoint | None = None

    def step(self, now: Situation) -> Setpoint:
        mission, gains, vehicle, target = self._mission, self._gains, now.vehicle, now.target
        if (target.unseen_s > HOLD_AFTER_S or target.given_up) and self._held:
            self._plan.restart(vehicle)
            return self._held
        position = vehicle.position + vehicle.velocity * (now.t_s - vehicle.t_s)
        searched_s = max(0.0, target.unseen_s - SEARCH_AFTER_S)
        if target.unseen_s <= COAST_AFTER_S or self._last_seen is None:
            self._last_seen = target.position
        # It may have stopped out of sight, so the search goes back and forth along the way that was coasted.
        back = RETRACED * math.sin(searched_s * math.pi / SWEEP_PERIOD_S) ** 2
        offset = target.position + (self._last_seen - target.position) * back - position
        range_m = max(math.hypot(offset[0], offset[1]), 0.5)
        bearing = math.atan2(offset[1], offset[0])
        ahead = np.array((math.cos(bearing), math.sin(bearing)))
        aside = np.array((-ahead[1], ahead[0]))
        trust = max(0.0, 1 - searched_s)
        velocity, acceleration = (
            target.velocity[:2] * trust,
            at_most(target.acceleration[:2], MOST_BELIEVED_MPS2) * trust,
        )
        own = vehicle.velocity[:2]

        opening, crossing = float(velocity @ ahead), float(velocity @ aside)
        bearing_rate = (crossing - float(own @ aside)) / max(range_m, mission.distance_m / 2)
        error_m = range_m - mission.distance_m - self._headway_m(opening, now.dt_s)
        # Speed gained to catch up has to be shed again if the target brakes, so it is spent sparingly.
        beyond_m = math.copysign(max(0.0, abs(error_m) - mission.distance_m / 5), error_m)
        closing = min(gains.range_gain * error_m, gains.catch_up_mps) + FAR_GAIN * beyond_m
        nearing_mps = float(own @ ahead) - opening - float(acceleration @ ahead) * ROOM_AHEAD_S / 2
        nearing_mps *= min(self._watched_s / SETTLED_S, 1.0) ** 2
        lacking_m = self._make_room(range_m - max(nearing_mps, 0.0) * ROOM_AHEAD_S, now.dt_s)
        speed = opening + closing - RETREAT_GAIN * lacking_m
        # How the wanted velocity is changing, from the target's acceleration and the turning of the line of sight.
        along = (
            self._feed_forward * float(acceleration @ ahead)
            + gains.swing * (crossing - float(own @ aside)) * bearing_rate
        )
        across = self._feed_forward * (self._sidestep * float(acceleration @ aside) + opening * bearing_rate)
        wanted = at_most(speed * ahead + self._sidestep * crossing * aside, mission.max_speed_mps)
        forward = along * ahead + across * aside
        if target.unseen_s <= COAST_AFTER_S:
            self._blind_mps = math.hypot(*own) + BLIND_SPARE_MPS
        elif not lacking_m:
            careful = self._careful(wanted, (position - self._last_seen)[:2], searched_s)
            wanted, forward = careful, forward * np.array_equal(careful, wanted)
        self._plan.watch(vehicle, now.dt_s)

        asked = gains.speed_gain * (wanted - self._plan.velocity) + forward
        allowed = at_most(asked, self._max_accel)
        if not (mission.gimbal or lacking_m):  # room comes before the view
            allowed = self._plan.keep_in_view(
                allowed, ahead, math.atan2(offset[2], range_m), now.mount_turn, self._margin
            )
        fed = self._plan.advance(allowed, own, now.dt_s)
        sweep = SWEEP_RAD * math.sin(max(0.0, searched_s - SWEEP_PERIOD_S / 2) * math.tau / SWEEP_PERIOD_S)
        down_m, down_mps = self._height(target, position, trust, now.dt_s)
        pitch = -math.atan2(offset[2], range_m)
        north, east = self._plan.velocity.tolist()
        self._held = Setpoint(frame="ned", yaw=bearing, down_m=down_m, phase="hold")
        return Setpoint(
            velocity=(north, east, down_mps),
            frame="ned",
            yaw=wrap(bearing + YAW_LAG_S * bearing_rate + sweep),
            acceleration=fed,
            down_m=down_m,
            gimbal=(pitch, wrap(bearing + GIMBAL_LAG_S * bearing_rate + sweep)),
            phase="search" if searched_s else "coast" if target.unseen_s > COAST_AFTER_S else "follow",
            limited=bool(abs(speed) > mission.max_speed_mps or math.hypot(*(allowed - asked)) > 1e-6),
        )

    def _careful(self, wanted: Array, from_seen: Array, searched_s: float) -> Array:
        """Without a box it hardly speeds up, searches slowly, and stays near where it last saw the target."""
        speed = math.hypot(*wanted) + 1e-9
        way, within_m = wanted / speed, max(BLIND_M, math.hypot(*from_seen))
        beyond_m = float(from_seen @ way)
        room_m = math.sqrt(max(within_m**2 - float(from_seen @ from_seen) + beyond_m**2, 0.0)) - beyond_m
        fastest_mps = max(self._blind_mps - searched_s * BLIND_BRAKING_MPS2, SEARCH_MPS)
        most = min(approach_mps(room_m, BLIND_BRAKING_MPS2), fastest_mps)
        return wanted if speed <= most else way * most

    def _make_room(self, soon_m: float, dt_s: float) -> float:
        """Climb clear of a target that will soon be at that range. Returns how much room there would be too little."""
        aside_m = max(soon_m - self._reach_m, 0.0)
        lacking_m = max(self._room_m - math.hypot(aside_m, max(self._above_m, 0.0)), 0.0)
        wanted_m = math.sqrt(self._room_m**2 - aside_m**2) - self._above_m if lacking_m else 0.0
        self._lift_m = max(wanted_m, self._lift_m - SINK_MPS * dt_s, 0.0)
        return lacking_m

    def _headway_m(self, speed_mps: float, dt_s: float) -> float:
        """A fixed camera limits braking, and a target that is faster than usual is the likelier to brake."""
        self._watched_s = min(self._watched_s + dt_s, USUAL_OVER_S)
        self._usual_mps += (speed_mps - self._usual_mps) * dt_s / self._watched_s
        return self._gains.headway_s * (speed_mps - self._usual_mps)

    def _height(self, target: TargetEstimate, position: Array, trust: float, dt_s: float) -> tuple[float, float]:
        """The down to hold, and its rate. Behind a target that goes downhill, the drone's own ground is the nearer."""
        mission, down_mps = self._mission, float(target.velocity[2]) * trust
        ground_m = float(target.position[2]) + mission.target_height_m / 2
        if mission.target_flies:
            return ground_m - mission.height_m - self._lift_m, down_mps
        least_m = min(usual_floor_m(mission.height_m) + 2 * HEIGHT_MARGIN_M, mission.height_m)
        beneath_m = ground_m + float((position - target.position)[:2] @ target.slope)
        wanted_m = min(ground_m - mission.height_m, beneath_m - least_m)
        if target.unseen_s > COAST_AFTER_S and self._wanted_m < wanted_m:  # it does not descend on a guess
            wanted_m, down_mps = self._wanted_m, 0.0
        self._wanted_m = wanted_m
        down_m, down_mps = self._heights.advance(wanted_m, down_mps, float(position[2]) + self._lift_m, dt_s)
        return down_m - self._lift_m, down_mps
