"""The default follower: it flies by where the target is now, and by how it is moving.

The drone faces the target and matches its speed along the line of sight, which holds the range. It matches a share
of its speed across that line too (`sidestep`): at 0 it trails like a trailer on a bar, and at 1 it keeps its offset.
"""

import math

import numpy as np

from testbed.controllers.envelope import GRAVITY, LEVEL_GAIN, YAW_LAG_S, at_most_along
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.geometry import Array, to_euler, to_matrix, wrap

TILT_LAG_S = 0.28  # of PX4's attitude loop at its default gains
AUTOPILOT_DAMPING = 0.2  # PX4 takes this share of the measured acceleration off what is asked for
MOST_BELIEVED_MPS2 = 5.0  # a harder manoeuvre is more likely a box that clings to the edge of an occluder
MOST_SLIP_MPS = 2.5  # between the planned and the real velocity
MOST_DRAG = 1.09  # what is fed forward at top speed, as a share of that speed
FAR_GAIN = 0.3  # per second, on a range error beyond a fifth of the distance
USUAL_OVER_S = 20.0  # the target's usual speed is its mean over this long
BRISKER = 2.0  # a drone that keeps headway can afford this much more gain on the range
# The gap to the target is kept above ROOM_M, or that share of the gap that was asked for. REACH is of its size.
ROOM_M, ROOM_SHARE, REACH = 2.9, 0.75, 0.8
ROOM_AHEAD_S, RETREAT_GAIN, SINK_MPS = 0.8, 0.7, 1.0
GIMBAL_LAG_S = 0.06
COAST_AFTER_S, SEARCH_AFTER_S, HOLD_AFTER_S = 0.3, 4.0, 14.0
SWEEP_RAD, SWEEP_PERIOD_S, RETRACED = 0.9, 6.0, 0.7


def _at_most(vector: Array, length: float) -> Array:
    return vector * min(1.0, length / (math.hypot(*vector) + 1e-9))


class Predictive:
    def __init__(
        self,
        mission: Mission,
        range_gain: float = 0.3,
        speed_gain: float = 2.3,
        feed_forward: float = 1.1,
        sidestep: float = 0.23,
        catch_up_mps: float = 1.3,
        max_accel_mps2: float = 8.0,
        drag_per_s: float = 0.15,
        view_margin_deg: float = 6.0,
        headway_s: float = 0.25,
    ) -> None:
        self._mission, self._range_gain, self._speed_gain = mission, range_gain, speed_gain
        self._catch_up = catch_up_mps
        self._headway_s, self._brisker = (0.0, 1.0) if mission.gimbal else (headway_s, BRISKER)
        self._usual_mps = self._watched_s = self._lift_m = 0.0
        self._reach_m, self._above_m = REACH * mission.target_size_m, mission.height_m - mission.target_height_m
        asked_m = math.hypot(max(mission.distance_m - self._reach_m, 0.0), max(self._above_m, 0.0))
        self._room_m = min(ROOM_M, ROOM_SHARE * asked_m)
        self._feed_forward, self._max_accel, self._drag_per_s = feed_forward, max_accel_mps2, drag_per_s
        self._sidestep, self._margin = min(sidestep, 1.0), math.radians(view_margin_deg)
        # The autopilot is sent the velocity that the accelerations asked for should have produced by now. Its own
        # feedback then works on wind alone, and its integrator does not wind up while the acceleration is limited.
        self._planned_velocity: Array = np.zeros(2)
        self._planned_accel = np.zeros(2)
        self._drag = np.zeros(2)  # tilt that goes into drag and wind, as an acceleration
        self._velocity: Array | None = None
        self._last_seen: Array | None = None
        self._held: Setpoint | None = None

    def step(self, now: Situation) -> Setpoint:
        mission, vehicle, target = self._mission, now.vehicle, now.target
        if (target.unseen_s > HOLD_AFTER_S or target.given_up) and self._held:
            self._planned_velocity, self._planned_accel, self._velocity = vehicle.velocity[:2], np.zeros(2), None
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
            _at_most(target.acceleration[:2], MOST_BELIEVED_MPS2) * trust,
        )
        own = vehicle.velocity[:2]

        opening, crossing = float(velocity @ ahead), float(velocity @ aside)
        bearing_rate = (crossing - float(own @ aside)) / max(range_m, mission.distance_m / 2)
        error_m = range_m - mission.distance_m - self._headway_m(opening, now.dt_s)
        # Speed gained to catch up has to be shed again if the target brakes, so it is spent sparingly.
        beyond_m = math.copysign(max(0.0, abs(error_m) - mission.distance_m / 5), error_m)
        closing = self._brisker * min(self._range_gain * error_m, self._catch_up) + FAR_GAIN * beyond_m
        nearing_mps = float(own @ ahead) - opening - float(acceleration @ ahead) * ROOM_AHEAD_S / 2
        lacking_m = self._make_room(range_m - max(nearing_mps, 0.0) * ROOM_AHEAD_S, now.dt_s)
        speed = opening + closing - RETREAT_GAIN * lacking_m
        sidestep = self._sidestep * crossing
        wanted = _at_most(speed * ahead + sidestep * aside, mission.max_speed_mps)
        # How that velocity is changing, from the target's acceleration and the turning of the line of sight.
        along = float(acceleration @ ahead) + (crossing - sidestep) * bearing_rate
        across = self._sidestep * float(acceleration @ aside) + (1 - self._sidestep) * opening * bearing_rate
        forward = self._feed_forward * (along * ahead + across * aside)
        self._watch_drag(now)

        asked = self._speed_gain * (wanted - self._planned_velocity) + forward
        allowed = _at_most(asked, self._max_accel)
        if not (mission.gimbal or lacking_m):  # room comes before the view
            allowed = self._keep_in_view(allowed, ahead, aside, math.atan2(offset[2], range_m))
        forward = self._plan(allowed, own, now.dt_s)
        sweep = SWEEP_RAD * math.sin(max(0.0, searched_s - SWEEP_PERIOD_S / 2) * math.tau / SWEEP_PERIOD_S)
        down_m = float(target.position[2]) + mission.target_height_m / 2 - mission.height_m - self._lift_m
        pitch = -math.atan2(offset[2], range_m)
        north, east = self._planned_velocity.tolist()
        self._held = Setpoint(frame="ned", yaw=bearing, down_m=down_m, phase="hold")
        return Setpoint(
            velocity=(north, east, float(target.velocity[2]) * trust * mission.target_flies),
            frame="ned",
            yaw=wrap(bearing + YAW_LAG_S * bearing_rate + sweep),
            acceleration=(forward[0], forward[1], 0.0),
            down_m=down_m if mission.target_flies else -mission.height_m - self._lift_m,
            gimbal=(pitch, wrap(bearing + GIMBAL_LAG_S * bearing_rate + sweep)),
            phase="search" if searched_s else "coast" if target.unseen_s > COAST_AFTER_S else "follow",
            limited=bool(abs(speed) > mission.max_speed_mps or math.hypot(*(allowed - asked)) > 1e-6),
        )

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
        return self._headway_s * (speed_mps - self._usual_mps)

    def _plan(self, acceleration: Array, velocity: Array, dt_s: float) -> Array:
        """Advance the plan by one step, and return the acceleration to feed forward."""
        self._planned_accel += (acceleration - self._planned_accel) * -math.expm1(-dt_s / TILT_LAG_S)
        slip = self._planned_velocity + self._planned_accel * dt_s - velocity
        planned = velocity + _at_most(slip, MOST_SLIP_MPS)
        self._planned_velocity = _at_most(planned, self._mission.max_speed_mps)
        acceleration = acceleration - (planned - self._planned_velocity) / dt_s
        north, east = acceleration + AUTOPILOT_DAMPING * self._planned_accel + self._drag_per_s * self._planned_velocity
        speed = math.hypot(*self._planned_velocity) + 1e-9
        most = LEVEL_GAIN * (MOST_DRAG * self._mission.max_speed_mps - speed)  # the envelope would take off any more
        way_north, way_east = self._planned_velocity / speed
        return np.array(at_most_along(north, east, way_north, way_east, most)[:2], float)

    def _watch_drag(self, now: Situation) -> None:
        velocity, up = now.vehicle.velocity[:2], -to_matrix(now.vehicle.attitude)[:, 2]
        if self._velocity is not None:
            unexplained = GRAVITY * up[:2] / max(-up[2], 0.3) - (velocity - self._velocity) / now.dt_s
            self._drag += (unexplained - self._drag) * min(1.0, now.dt_s / 2)
        self._velocity = velocity

    def _keep_in_view(self, allowed: Array, ahead: Array, aside: Array, depression: float) -> Array:
        """A fixed camera tilts with every acceleration, so allow only the tilt that keeps the target in the picture."""
        camera = self._mission.camera
        spare = max(math.atan(camera.height / 2 / camera.focal_px) - self._margin, 0.05)
        centring = depression + to_euler(self._mission.mount)[1]  # the forward tilt that would centre the target
        least, most = (
            GRAVITY * math.tan(min(max(centring + way * spare, -1.2), 1.2)) - float(self._drag @ ahead)
            for way in (-1, 1)
        )
        return min(max(float(allowed @ ahead), min(least, -1.0)), max(most, 1.0)) * ahead + (allowed @ aside) * aside
