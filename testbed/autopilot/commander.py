"""PX4's modes, offboard rules and failsafe, for one vehicle. It flies on the true state plus `error`."""

import math

import numpy as np

from testbed.autopilot import cascade
from testbed.autopilot.cascade import WANTED_ACCELERATION, WANTED_POSITION, WANTED_VELOCITY, WANTED_YAW, WANTED_YAW_RATE
from testbed.controllers.types import Setpoint, Vector
from testbed.core.geometry import Array, to_euler
from testbed.flight.compiled import inlined
from testbed.flight.drone import Drone
from testbed.flight.rotors import STEP_S
from testbed.scenario.parameters import DEFAULTS

# By COM_OBL_RC_ACT. With no RC, the three manual modes fall back on a return.
FAILSAFES = ("return", "return", "return", "return", "land", "hold", "terminate", "terminate")
FLOWN = ("takeoff", "hold", "return", "land", "offboard", "terminate")
JERK_MPS3 = 4.0  # of the automatic modes; offboard setpoints are not smoothed
BRAKING_DELAY_S = 0.6
ARRIVED_M = 0.1
LANDED_M = 0.15
DISARM_AFTER_LANDING_S = 2.0
# PX4's defaults for what bears on no chase, so that only MAVLink can set it.
OTHER_PARAMETERS = {"NAV_MC_ALT_RAD": 0.8, "COM_RC_OVERRIDE": 1.0, "COM_RC_IN_MODE": 3.0, "COM_RCL_EXCEPT": 0.0}


@inlined
def smoothed(position: float, velocity: float, acceleration: float, wanted_mps: float, most_mps2: float) -> Vector:
    """One axis of an automatic mode's setpoint, a step later."""
    gap = wanted_mps - velocity
    ideal = math.copysign(min(most_mps2, math.sqrt(1.6 * JERK_MPS3 * abs(gap)), 5 * abs(gap)), gap)
    acceleration += min(max(ideal - acceleration, -JERK_MPS3 * STEP_S), JERK_MPS3 * STEP_S)
    return position + velocity * STEP_S, velocity + acceleration * STEP_S, acceleration


class Commander:
    def __init__(self, drone: Drone, parameters: dict[str, float]) -> None:
        self.parameters, self._drone = DEFAULTS | OTHER_PARAMETERS | parameters, drone
        self.armed, self.mode = False, "hold"
        self._intended = "hold"  # the mode last asked for, which a failsafe overrides for as long as it lasts
        self.error = np.zeros_like(drone.body.state)
        self._home = drone.body.state[0, :3].copy()
        self.home: Array = self._home.copy()  # as it is reported, with the error of the moment at which it was set
        self.has_pilot = self._fenced = False
        self._waypoints: list[Vector] = []
        self._offboard, self._offboard_at_us = np.full(cascade.SETPOINT_SIZE, np.nan), -math.inf
        self._row, self._motors = np.full((1, cascade.SETPOINT_SIZE), np.nan), np.zeros_like(drone.commands)
        self._memory = np.zeros((1, cascade.MEMORY_SIZE))
        self._gains = cascade.gains_row(self.parameters, self._drone.airframe)
        self._enter("hold")

    @property
    def limited(self) -> bool:
        return bool(self._memory[0, cascade.LIMITED])

    @property
    def in_air(self) -> bool:
        return self._drone.body.above_ground_m() > LANDED_M

    @property
    def failsafe(self) -> bool:
        return self.armed and (self._fenced or self.mode != self._intended)

    @property
    def _yaw(self) -> float:
        return to_euler(self._drone.history[-1].attitude)[2]

    @property
    def _offboard_alive(self) -> bool:
        return self._drone.t_us - self._offboard_at_us < self.parameters["COM_OF_LOSS_T"] * 1e6

    def set_parameter(self, name: str, value: float) -> None:
        self.parameters[name] = value
        self._gains = cascade.gains_row(self.parameters, self._drone.airframe)

    def arm(self, armed: bool) -> bool:
        if (armed and self.mode in ("return", "land", "terminate")) or (not armed and self.in_air):
            return False
        if armed and not self.armed:
            self.home = self._drone.body.state[0, :3] + self.error[0, :3]
        self.armed = armed
        return True

    def set_mode(self, mode: str) -> bool:
        if mode not in FLOWN or (mode == "offboard" and not self._offboard_alive) or self.mode == "terminate":
            return False
        self._intended, self._fenced = mode, False
        self._enter(mode)
        return True

    def take_off(self, down_m: float) -> bool:
        """To that place, and not to MIS_TAKEOFF_ALT. Like PX4's, it never descends."""
        if accepted := self.set_mode("takeoff"):
            self._waypoints = [(*self._waypoints[0][:2], min(down_m, float(self._row[0, 2])))]
        return accepted

    def move_sticks(self) -> None:
        """The pilot gets position mode only where COM_RC_OVERRIDE allows it, and then lets go of the sticks."""
        bit = 2 if self.mode == "offboard" else 1
        if self.has_pilot and int(self.parameters["COM_RC_OVERRIDE"]) & bit and not self._fenced:
            self._intended = "position"
            self._enter("position")

    def breach_geofence(self) -> None:
        """PX4's default action, which lasts until a mode is chosen."""
        self._fenced = self.set_mode("hold")

    def set_offboard(self, setpoint: Setpoint) -> None:
        row, (x, y, z) = self._offboard, setpoint.velocity
        row[:] = np.nan
        if setpoint.frame == "body":
            x, y = cascade.from_heading(x, y, self._drone.history[-1].attitude)
            row[WANTED_YAW_RATE] = setpoint.yaw_rate
        elif setpoint.frame == "rates":
            row[cascade.WANTED_RATES :] = (*setpoint.rates, setpoint.thrust)
        else:
            row[WANTED_ACCELERATION : WANTED_YAW + 1] = (*setpoint.acceleration, setpoint.yaw)
            row[WANTED_POSITION + 2] = math.nan if setpoint.down_m is None else setpoint.down_m
        row[WANTED_VELOCITY:WANTED_ACCELERATION] = x, y, z
        self._offboard_at_us = self._drone.t_us
        if setpoint.gimbal and self._drone.gimbal:
            self._drone.gimbal.wanted = setpoint.gimbal

    def set_offboard_row(self, row: Array) -> None:
        self._offboard[:], self._offboard_at_us = row, self._drone.t_us

    def _enter(self, mode: str) -> None:
        self.mode, self._landed_s = mode, 0.0
        state = self._drone.body.state[0] + self.error[0]
        self._row[0] = np.nan
        self._row[0, :WANTED_YAW_RATE] = (*state[:6], 0, 0, 0, self._yaw)
        north, east, down = state[:3].tolist()
        home_north, home_east, ground = self._home.tolist()
        return_down = min(down, ground - self.parameters["RTL_RETURN_ALT"])
        # PX4 holds where it expects to have stopped, and so does not come back.
        braking_s = math.hypot(*state[3:5]) / (2 * self.parameters["MPC_ACC_HOR"]) + BRAKING_DELAY_S
        stop_north, stop_east = (state[:2] + state[3:5] * braking_s).tolist()
        self._waypoints = {
            "hold": [(stop_north, stop_east, down)],
            "takeoff": [(north, east, -self.parameters["MIS_TAKEOFF_ALT"])],
            "land": [(north, east, down + self._drone.body.height_m() + 5)],
            "return": [
                (north, east, return_down),
                (home_north, home_east, return_down),
                (home_north, home_east, ground + 5),
            ],
        }.get(mode, [])

    def step(self) -> Array:
        """The motor commands for the next step, shape (1, rotors)."""
        if (
            self._intended == "offboard"
            and self.mode != "terminate"
            and self._offboard_alive != (self.mode == "offboard")
        ):
            self._enter("offboard" if self._offboard_alive else FAILSAFES[int(self.parameters["COM_OBL_RC_ACT"])])
        if not self.armed or self.mode == "terminate" or (self.mode == "hold" and not self.in_air):
            self._motors[:] = self._memory[:] = 0
            return self._motors
        if self.mode == "offboard":
            self._row[0] = self._offboard
        else:
            self._navigate()
        cascade.step_cascade(self._drone.body.state + self.error, self._row, self._gains, self._memory, self._motors)
        return self._motors

    def _navigate(self) -> None:
        """Move the setpoint smoothly towards the next waypoint, or brake it to rest if there is none."""
        values, row = self.parameters, self._row[0, :9].tolist()
        wanted = [0.0, 0.0, 0.0]
        if self._waypoints:
            north, east, down = (goal - at for goal, at in zip(self._waypoints[0], row, strict=False))
            level = math.hypot(north, east)
            pace = min(0.7, values["MPC_XY_CRUISE"] / (level + 1e-9))
            climb = values["MPC_TKO_SPEED"] if self.mode == "takeoff" else values["MPC_Z_VEL_MAX_UP"]
            sink = values["MPC_LAND_SPEED"] if down < 10 else values["MPC_Z_VEL_MAX_DN"]
            wanted = [north * pace, east * pace, min(max(down, -climb), sink)]
            if math.hypot(level, down) < ARRIVED_M:
                self._waypoints.pop(0)
            # PX4 calls a take-off done when it is near, and climbs the rest in hold mode.
            near = abs(down) < values["NAV_MC_ALT_RAD"] and self.in_air
            if self.mode == "takeoff" and (near or not self._waypoints):
                self.mode = self._intended = "hold"
        for axis in range(3):
            position, velocity, acceleration = row[axis::3]
            row[axis::3] = smoothed(position, velocity, acceleration, wanted[axis], values["MPC_ACC_HOR"])
        self._row[0, :9] = row
        if self.mode in ("land", "return") and not self.in_air:
            self._landed_s += STEP_S
            self.armed = self._landed_s < DISARM_AFTER_LANDING_S
