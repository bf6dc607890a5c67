"""The limits that hold for any controller. They are applied last, in a simulation, on a board and on a real vehicle.

The functions work on plain numbers, so that `Follow-v0` compiles the very same ones.
"""

import math
from collections.abc import MutableSequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from testbed.controllers.obstacles.prevention import STOPS_IN_S, Prevention, is_blind
from testbed.controllers.types import Mission, Setpoint, Situation, Vector, VehicleState
from testbed.core.geometry import Quaternion, into_body, to_matrix, turned, wrap

CONTROLLER_SILENT_S, TRACKER_SILENT_S, TELEMETRY_STALE_S = 0.5, 1.5, 0.5
# PX4's default gains: m/s² for each m/s of error, level and vertical, and m/s for each metre of height.
LEVEL_GAIN, VERTICAL_GAIN, HEIGHT_GAIN = 1.8, 4.0, 1.0
AUTOPILOT_DAMPING = 0.2  # PX4 takes this share of the measured level acceleration off what is asked for
DAMPED = np.array((1 + AUTOPILOT_DAMPING, 1 + AUTOPILOT_DAMPING, 1.0))
GAINS = np.array((LEVEL_GAIN, LEVEL_GAIN, VERTICAL_GAIN)) / DAMPED
LEVEL_LAG_S, VERTICAL_LAG_S, TILT_LAG_S = 0.8, 0.35, 0.15  # the vehicle carries on for about this long
BRAKING_MPS2, SETTLING_S, RETURNING_MPS = 2.0, 1.4, 2.0  # how a boundary is approached, and regained
FENCE_MARGIN_M, HEIGHT_MARGIN_M = 1.0, 0.3  # for the vehicle's overshoot
DRAG_ALLOWANCE = 1.1  # what is fed forward may push this far past the speed limit, since drag takes that much
OVERRULED_S = 0.5  # body rates are not obeyed again sooner
RATES_STALE_S = 0.2  # nor at all if the telemetry's age and a step come to more than this
FASTEST_TURN, YAW_LAG_S = 3.5, 0.35  # PX4's defaults: rad/s, and how far a heading must lead to give a yaw rate
GRAVITY = 9.81
SLACK = 1e-6  # so that rounding does not count as acting

LIMITS = ("speed", "climb", "descent", "acceleration", "floor", "ceiling", "fence", "tilt")
SPEED, CLIMB, DESCENT, ACCELERATION, FLOOR, CEILING, FENCE, TILT = (1 << bit for bit in range(len(LIMITS)))
# The memory: the level velocity that the setpoints so far should have produced, whether that is known, for how
# long and for which limits body rates stay overruled, and how fast the vehicle may be turning. It starts as zeros.
MODEL_NORTH, MODEL_EAST, MODELLED, OVERRULED_FOR, OVERRULED_BY, TURNING, MEMORY_SIZE = range(7)


class Limits(NamedTuple):
    speed_mps: float
    climb_mps: float
    descent_mps: float
    accel_mps2: float
    floor_m: float
    ceiling_m: float
    radius_m: float
    home_north_m: float
    home_east_m: float


def limits_of(mission: Mission) -> Limits:
    return Limits(
        speed_mps=float(mission.max_speed_mps),
        climb_mps=float(mission.max_climb_mps),
        descent_mps=float(mission.max_descent_mps),
        accel_mps2=float(mission.max_accel_mps2),
        floor_m=float(mission.min_height_m),
        ceiling_m=float(mission.max_height_m),
        radius_m=float(mission.max_radius_m),
        home_north_m=float(mission.home[0]),
        home_east_m=float(mission.home[1]),
    )


def accel_at_tilt_mps2(tilt_deg: float) -> float:
    return GRAVITY * math.tan(math.radians(tilt_deg))


def usual_floor_m(wanted_height_m: float) -> float:
    return min(2.0, wanted_height_m / 2)


def usual_clearance_m(wanted_height_m: float) -> float:
    """An operator who asks for a low flight has accepted that things will pass near by."""
    return min(max((wanted_height_m - 1) / 5, 0.2), 1.0)


def approach_mps(room_m: float, braking_mps2: float) -> float:
    """The most that may be flown towards a boundary. Beyond it this is negative."""
    return max(min(room_m / SETTLING_S, math.sqrt(2 * braking_mps2 * max(room_m, 0.0))), -RETURNING_MPS)


def at_most_along(
    north: float, east: float, way_north: float, way_east: float, most: float
) -> tuple[float, float, bool]:
    """A level vector, less what it has above `most` along a unit vector, and whether it had any."""
    excess = max(north * way_north + east * way_east - most, 0.0)
    return north - excess * way_north, east - excess * way_east, excess > SLACK


def fence_room(limits: Limits, stale_s: float, position: Vector, velocity: Vector) -> Vector:
    """The north and east of the way out, and the most that may be flown that way.

    They are judged where the vehicle will be, which also turns it along the fence.
    """
    out_n = position[0] - limits.home_north_m + velocity[0] * (LEVEL_LAG_S + stale_s)
    out_e = position[1] - limits.home_east_m + velocity[1] * (LEVEL_LAG_S + stale_s)
    radius_m = math.sqrt(out_n * out_n + out_e * out_e) + 1e-12
    most = approach_mps(limits.radius_m - FENCE_MARGIN_M - radius_m, min(BRAKING_MPS2, limits.accel_mps2 / 2))
    return out_n / radius_m, out_e / radius_m, most


def confine_level(
    limits: Limits,
    memory: MutableSequence[float],
    dt_s: float,
    stale_s: float,
    position: Vector,
    velocity: Vector,
    wanted: Vector,
    fed: Vector,
) -> tuple[float, float, float, float, int]:
    """The north and east of the velocity that is `wanted` and of the acceleration that is `fed` forward, and which
    limits acted. The vehicle's state may be `stale_s` old before another setpoint replaces this one.

    Keeping inside the fence and below the speed limit comes before the limit of acceleration.
    """
    known = memory[MODELLED] > 0
    model_n, model_e = memory[MODEL_NORTH] if known else velocity[0], memory[MODEL_EAST] if known else velocity[1]
    share = min(1.0, limits.accel_mps2 / (math.sqrt(fed[0] * fed[0] + fed[1] * fed[1]) + 1e-12))
    fed_n, fed_e, acted = fed[0] * share, fed[1] * share, ACCELERATION * (share < 1 - SLACK)
    asked_n, asked_e = fed_n + LEVEL_GAIN * (wanted[0] - model_n), fed_e + LEVEL_GAIN * (wanted[1] - model_e)
    share = min(1.0, limits.accel_mps2 / (math.sqrt(asked_n * asked_n + asked_e * asked_e) + 1e-12))
    north, east = model_n + (wanted[0] - model_n) * share, model_e + (wanted[1] - model_e) * share
    fed_n, fed_e, acted = fed_n * share, fed_e * share, acted | ACCELERATION * (share < 1 - SLACK)

    out_n, out_e, most = fence_room(limits, stale_s, position, velocity)
    north, east, cut = at_most_along(north, east, out_n, out_e, most)
    share = min(1.0, limits.speed_mps / (math.sqrt(north * north + east * east) + 1e-12))
    north, east, acted = north * share, east * share, acted | FENCE * cut | SPEED * (share < 1 - SLACK)

    # To the autopilot, an acceleration that is fed forward is as good as more velocity.
    spare = max(most - north * out_n - east * out_e, 0.0)
    fed_n, fed_e, cut = at_most_along(fed_n, fed_e, out_n, out_e, LEVEL_GAIN * spare)
    speed = math.sqrt(model_n * model_n + model_e * model_e) + 1e-12
    spare = DRAG_ALLOWANCE * limits.speed_mps - (north * model_n + east * model_e) / speed
    fed_n, fed_e, slowed = at_most_along(fed_n, fed_e, model_n / speed, model_e / speed, LEVEL_GAIN * spare)

    blend = min(1.0, LEVEL_GAIN * dt_s)
    memory[MODEL_NORTH] = model_n + (north + fed_n / LEVEL_GAIN - model_n) * blend
    memory[MODEL_EAST] = model_e + (east + fed_e / LEVEL_GAIN - model_e) * blend
    memory[MODELLED] = 1.0
    return north, east, fed_n, fed_e, acted | FENCE * cut | SPEED * slowed


def confine_vertical(
    limits: Limits, stale_s: float, down_m: float, down_mps: float, wanted_mps: float, fed_mps2: float, held_m: float
) -> tuple[float, float, float, int]:
    """The same downwards, with the place that is to be held, or NaN. One that pulls too hard gives way to a speed."""
    margin_m = min(HEIGHT_MARGIN_M, (limits.ceiling_m - limits.floor_m) / 2)
    lowest_m, highest_m = -limits.floor_m - margin_m, -limits.ceiling_m + margin_m
    ahead_m = down_m + down_mps * (VERTICAL_LAG_S + stale_s)
    to_floor, to_ceiling = (
        approach_mps(lowest_m - ahead_m, BRAKING_MPS2),
        approach_mps(ahead_m - highest_m, BRAKING_MPS2),
    )
    most = max(min(to_floor, limits.descent_mps), -limits.climb_mps)
    least = min(max(-to_ceiling, -limits.climb_mps), most)
    place_m = down_m if math.isnan(held_m) else min(max(held_m, highest_m), lowest_m)
    acted = FLOOR * (held_m > lowest_m + SLACK) | CEILING * (held_m < highest_m - SLACK)

    fed = min(max(fed_mps2, -limits.accel_mps2), limits.accel_mps2)
    in_effect = wanted_mps + HEIGHT_GAIN * (place_m - down_m)
    pushed = in_effect + fed / VERTICAL_GAIN
    sinks = max(max(wanted_mps, in_effect), pushed) > most + SLACK
    rises = min(min(wanted_mps, in_effect), pushed) < least - SLACK
    acted |= sinks * (FLOOR if to_floor < limits.descent_mps else DESCENT) | ACCELERATION * (fed != fed_mps2)
    acted |= rises * (CEILING if to_ceiling < limits.climb_mps else CLIMB)
    if sinks or rises:
        return min(max(in_effect, least), most), 0.0, math.nan, acted
    return wanted_mps, fed, held_m if math.isnan(held_m) else place_m, acted


def overrule_rates(
    limits: Limits,
    memory: MutableSequence[float],
    dt_s: float,
    stale_s: float,
    position: Vector,
    velocity: Vector,
    attitude: Quaternion,
    rates: Vector,
) -> tuple[float, float, float, int]:
    """Body rates ask for no velocity, so the present one and the coming tilt are judged in their place.

    Returns the velocity to fly instead, and for which limits. With none, the rates are obeyed.
    """
    memory[MODELLED] = 0.0
    north, east, _, _, level = confine_level(
        limits, memory, dt_s, stale_s, position, velocity, velocity, (0.0, 0.0, 0.0)
    )
    down, _, _, vertical = confine_vertical(limits, stale_s, position[2], velocity[2], velocity[2], 0.0, math.nan)
    x, y, z = into_body(attitude, (0.0, 0.0, 1.0))
    roll, pitch = rates[0] * (TILT_LAG_S + stale_s), rates[1] * (TILT_LAG_S + stale_s)
    x, y, z = x - pitch * z, y + roll * z, z + pitch * x - roll * y
    tilts = GRAVITY * math.sqrt(x * x + y * y) > limits.accel_mps2 * z
    acted = level | vertical | TILT * (tilts | (stale_s - dt_s > RATES_STALE_S))
    memory[OVERRULED_FOR] = OVERRULED_S if acted else memory[OVERRULED_FOR] - dt_s
    memory[OVERRULED_BY] = acted if acted else memory[OVERRULED_BY] * (memory[OVERRULED_FOR] > 0)
    return north, east, down, int(memory[OVERRULED_BY])


def may_swing_out(
    limits: Limits,
    memory: MutableSequence[float],
    dt_s: float,
    stale_s: float,
    position: Vector,
    velocity: Vector,
    sent: Vector,
    yaw_rate: float,
) -> bool:
    """A velocity in body axes turns with the vehicle for as long as the link repeats it. `sent` is it in world axes."""
    memory[TURNING] = max(min(abs(yaw_rate), FASTEST_TURN), memory[TURNING] * (1 - dt_s / (YAW_LAG_S + stale_s)))
    out_n, out_e, most = fence_room(limits, stale_s, position, velocity)
    speed, outward = math.sqrt(sent[0] * sent[0] + sent[1] * sent[1]), sent[0] * out_n + sent[1] * out_e
    swung = min(speed, outward + speed * memory[TURNING] * (stale_s + CONTROLLER_SILENT_S))
    return swung > max(most, outward) + SLACK


def heading_lead(yaw_rate: float, stale_s: float) -> float:
    """By how much a heading has to be ahead of the vehicle's to give that rate."""
    return min(max(yaw_rate * (YAW_LAG_S + stale_s / 2), -math.pi / 2), math.pi / 2)


COMPILED = (
    *(approach_mps, at_most_along, fence_room, heading_lead),
    *(confine_level, confine_vertical, may_swing_out, overrule_rates),
)


class Envelope:
    """MAVSDK repeats the last setpoint for ever, so stopping has to be commanded."""

    def __init__(self, mission: Mission) -> None:
        self._limits, self._memory = limits_of(mission), [0.0] * MEMORY_SIZE
        self._last, self._last_s = Setpoint(), -math.inf
        self._least_age_s, self._floor_m = math.inf, self._limits.floor_m
        self._prevention = Prevention(mission) if mission.depth and mission.prevents_collisions else None
        self._barred_for, self._barred_until_s = "", -math.inf  # body rates, by collision prevention
        self.prevented: Vector | None = None  # the acceleration that it last flew to avoid a collision

    def stand_on(self, down_m: float) -> None:
        """The floor is above that ground, which a range finder has seen, though never above the ceiling."""
        self._limits = self._limits._replace(floor_m=min(max(self._floor_m, 0.0) - down_m, self._limits.ceiling_m))

    def apply(self, wanted: Setpoint | None, now: Situation, tracker_silent_s: float) -> Setpoint:
        """A setpoint within the limits comes out as it went in."""
        setpoint, self.prevented = self._limited(wanted, now, tracker_silent_s), None
        if self._prevention and "telemetry" not in setpoint.envelope:
            return self._kept_clear(setpoint, now, self._prevention)
        return setpoint

    def _kept_clear(self, setpoint: Setpoint, now: Situation, prevention: Prevention) -> Setpoint:
        vehicle, limits, stale_s = now.vehicle, self._limits, max(now.t_s - now.vehicle.t_s, 0.0) + 2 * now.dt_s
        if barred := self._barred_for if setpoint.frame == "rates" and now.t_s < self._barred_until_s else "":
            onwards = turned(float(vehicle.velocity[0]), float(vehicle.velocity[1]), 0.0, -vehicle.yaw)
            setpoint = Setpoint(onwards, gimbal=setpoint.gimbal, phase=setpoint.phase)
        asked, in_world = prevention.watch(vehicle.t_s, vehicle.velocity), setpoint.frame == "ned"
        if setpoint.frame == "rates":  # the present acceleration stands, with the tilt that they will add
            roll, pitch, _ = setpoint.rates
            asked = asked + to_matrix(vehicle.attitude) @ (-pitch, roll, 0) * GRAVITY * (TILT_LAG_S + stale_s)
        else:
            north, east, down = setpoint.velocity if in_world else turned(*setpoint.velocity, vehicle.yaw)
            if in_world and setpoint.down_m is not None:
                down += HEIGHT_GAIN * (setpoint.down_m - float(vehicle.position[2]))
            asked = GAINS * ((north, east, down) - vehicle.velocity) + setpoint.acceleration * (in_world / DAMPED)
        prevention.lowest_m, prevention.highest_m = -limits.floor_m, -limits.ceiling_m
        blind = is_blind(now.space, now.t_s)
        state = np.array((vehicle.position, vehicle.velocity))
        found = prevention.instead(now.space, blind, now.target, state, asked, stale_s)
        prevention.note(found[0] if found else asked, now.dt_s)
        if not (found := found or ((asked, barred) if barred else None)):
            return setpoint
        if setpoint.frame == "rates":
            self._barred_for, self._barred_until_s = found[1], now.t_s + OVERRULED_S
        self._memory[MODELLED], self.prevented = 0.0, tuple(found[0].tolist())
        return Setpoint(
            tuple((vehicle.velocity + found[0] * STOPS_IN_S).tolist()),
            "ned",
            acceleration=tuple((found[0] * DAMPED * (1 - GAINS * STOPS_IN_S)).tolist()),
            yaw=setpoint.yaw if in_world else wrap(vehicle.yaw + heading_lead(setpoint.yaw_rate, stale_s)),
            gimbal=setpoint.gimbal,
            phase=setpoint.phase,
            limited=True,
            envelope=f"{setpoint.envelope} {found[1]}".lstrip(),
        )

    def _limited(self, wanted: Setpoint | None, now: Situation, tracker_silent_s: float) -> Setpoint:
        if wanted is not None:
            self._last, self._last_s = wanted, now.t_s
        age_s = now.t_s - now.vehicle.t_s
        self._least_age_s = min(self._least_age_s, age_s)
        silences = (
            ("telemetry", age_s - self._least_age_s > TELEMETRY_STALE_S),
            ("tracker", tracker_silent_s > TRACKER_SILENT_S),
            ("controller", now.t_s - self._last_s > CONTROLLER_SILENT_S),
        )
        if silent := " ".join(name for name, is_silent in silences if is_silent):
            self._memory[MODELLED] = 0.0
            return Setpoint(phase="stop", envelope=silent)
        if now.dt_s > CONTROLLER_SILENT_S:  # the link has stopped the vehicle meanwhile
            self._memory[MODELLED] = 0.0
        # A slow controller's answer comes a step late, and then stands for another.
        stale_s = max(age_s, 0.0) + 2 * now.dt_s
        setpoint, acted = self._confined(self._last, now.vehicle, now.dt_s, stale_s)
        turning = self._last.yaw_rate if self._last.frame == "body" else FASTEST_TURN
        position, velocity = now.vehicle.position.tolist(), now.vehicle.velocity.tolist()
        sent = turned(*setpoint.velocity, yaw := now.vehicle.yaw)
        swings = may_swing_out(self._limits, self._memory, now.dt_s, stale_s, position, velocity, sent, turning)
        if swings and setpoint.frame == "body":
            heading = wrap(yaw + heading_lead(setpoint.yaw_rate, stale_s))
            setpoint = Setpoint(sent, "ned", yaw=heading, gimbal=setpoint.gimbal, phase=setpoint.phase)
            acted |= FENCE
        if not (acted or setpoint.envelope):
            return setpoint
        names = " ".join(name for bit, name in enumerate(LIMITS) if acted >> bit & 1)
        return replace(setpoint, limited=setpoint.limited or bool(acted), envelope=names)

    def _confined(self, asked: Setpoint, vehicle: VehicleState, dt_s: float, stale_s: float) -> tuple[Setpoint, int]:
        limits, memory, position, velocity = (
            self._limits,
            self._memory,
            vehicle.position.tolist(),
            vehicle.velocity.tolist(),
        )
        if asked.frame == "rates":
            north, east, down, acted = overrule_rates(
                limits, memory, dt_s, stale_s, position, velocity, vehicle.attitude, asked.rates
            )
            instead = Setpoint(turned(north, east, down, -vehicle.yaw), gimbal=asked.gimbal, phase=asked.phase)
            return instead if acted else asked, acted
        in_world = asked.frame == "ned"
        yaw, fed = (0.0, asked.acceleration) if in_world else (vehicle.yaw, (0.0, 0.0, 0.0))
        wanted, held_m = (
            turned(*asked.velocity, yaw),
            asked.down_m if in_world and asked.down_m is not None else math.nan,
        )
        north, east, fed_n, fed_e, level = confine_level(limits, memory, dt_s, stale_s, position, velocity, wanted, fed)
        down, fed_d, held_m, vertical = confine_vertical(
            limits, stale_s, position[2], velocity[2], wanted[2], fed[2], held_m
        )
        if not level | vertical:
            return asked, 0
        confined = replace(
            asked,
            velocity=turned(north, east, down, -yaw),
            acceleration=(fed_n, fed_e, fed_d),
            down_m=None if math.isnan(held_m) else held_m,
        )
        return confined, level | vertical

    def breach(self, vehicle: VehicleState) -> str:
        """How the vehicle is outside the envelope, or nothing if it is inside."""
        limits, (north, east, down) = self._limits, vehicle.position.tolist()
        radius_m, speed_mps = math.dist((north, east), limits[-2:]), math.hypot(*vehicle.velocity[:2])
        breaches = (
            (radius_m > limits.radius_m, f"{radius_m:.1f} m from home, outside the fence of {limits.radius_m:g} m"),
            (-down < limits.floor_m, f"{-down:.1f} m above home, below the floor of {limits.floor_m:g} m"),
            (-down > limits.ceiling_m, f"{-down:.1f} m above home, over the ceiling of {limits.ceiling_m:g} m"),
            (
                speed_mps > limits.speed_mps,
                f"flying at {speed_mps:.1f} m/s, over the limit of {limits.speed_mps:g} m/s",
            ),
        )
        return " and ".join(text for broken, text in breaches if broken)
