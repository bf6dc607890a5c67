"""The embedded autopilot, handed its setpoints directly."""

import numpy as np

from testbed.autopilot.base import Autopilot
from testbed.autopilot.commander import Commander
from testbed.autopilot.wire import on_the_wire
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.geometry import Array
from testbed.flight.drone import STEP_US, Drone
from testbed.scenario.schema import Scenario

DRIFT_EVERY_US = 20_000


class EmbeddedAutopilot(Autopilot):
    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self._lag_steps = round(scenario.telemetry.attitude_lag_ms * 1000 / STEP_US)
        # A chase starts from rest at its height, so its take-off is flown to the end.
        self.commander = Commander(drone, scenario.autopilot.parameters | {"NAV_MC_ALT_RAD": 0.0})

    @property
    def mode(self) -> str:
        return self.commander.mode

    @property
    def limited(self) -> bool:
        return self.commander.limited

    def _take_off(self, height_m: float) -> None:
        self.commander.set_parameter("MIS_TAKEOFF_ALT", float(np.float32(height_m)))
        self.commander.arm(True)
        self.commander.set_mode("takeoff")
        self._climb(height_m)
        self._take_over()

    def _take_over(self) -> None:
        self.commander.set_offboard(Setpoint())
        self.commander.set_mode("offboard")

    def _receive(self) -> VehicleState:
        history, newest = self._drone.history, -1 - self._delay_steps
        return self._blurred(history[newest]._replace(attitude=history[newest - self._lag_steps].attitude))

    def _deliver(self, setpoint: Setpoint) -> None:
        self.commander.set_offboard(on_the_wire(setpoint))

    def motors(self) -> Array:
        since_us = self._drone.t_us - self._drone.chase_began_us
        if since_us >= 0 and since_us % DRIFT_EVERY_US == 0:
            self.commander.error[0, :6] = self._gps_error(self._error).motion
        return self.commander.step()

    def describe(self) -> dict[str, str]:
        return {"name": "embedded", "link": "direct"}
