"""The faults that strike the vehicle, the same for every autopilot."""

import math
from typing import NamedTuple

import numpy as np

from testbed.core.geometry import Array
from testbed.core.seeds import stream
from testbed.flight.wander import Wander
from testbed.scenario.schema import Scenario

GPS_ERROR_M = 2.0
GPS_PERIODS_S = (15.0, 60.0)
GPS_FADE_S = 4.0  # the error grows for this long after the fault starts, and shrinks for this long after it ends
GPS_JUMP_M = 10.0
HEIGHT_DRIFTS_FOR_S = 30.0


class GpsError(NamedTuple):
    motion: Array  # NED position, and the velocity that goes with its drift
    sigma_m: float  # the size of the fault, which the receiver adds to the accuracy that it reports


class Faults:
    """Times are on the chase's clock."""

    def __init__(self, scenario: Scenario) -> None:
        self._cuts = [fault for fault in scenario.faults if fault.kind == "link_lost"]
        self._degraded = [fault for fault in scenario.faults if fault.kind == "gps_degraded"]
        self._drift = Wander(np.ones(3), GPS_PERIODS_S, stream(scenario.seed, "gps fault"))
        jumps = [fault for fault in scenario.faults if fault.kind == "gps_jump"]
        bearings = stream(scenario.seed, "gps jump").uniform(0, math.tau, len(jumps)).tolist()
        self._jumps = [
            (fault, (fault.error_m or GPS_JUMP_M) * np.array((math.cos(bearing), math.sin(bearing))))
            for fault, bearing in zip(jumps, bearings, strict=True)
        ]
        self._height_drift_m = scenario.telemetry.height_drift_m

    def link_lost(self, t_s: float) -> bool:
        return any(fault.active(t_s) for fault in self._cuts)

    def jump_m(self, t_s: float) -> Array:
        """North and east, as the receiver has it. Its velocity and the accuracy that it reports stay as they were."""
        return sum((step for fault, step in self._jumps if fault.active(t_s)), np.zeros(2))

    def gps_error(self, t_s: float) -> GpsError | None:
        error = self._drift_error(t_s)
        if self._jumps:
            error = error or GpsError(np.zeros(6), 0.0)
            error.motion[:2] += self.jump_m(t_s)
        return error

    def _drift_error(self, t_s: float) -> GpsError | None:
        sigma_m = growth_mps = 0.0
        for fault in self._degraded:
            for edge_s, way in ((fault.at_s, 1), (fault.at_s + fault.lasts_s, -1)):
                phase = math.pi * min(max((t_s - edge_s) / GPS_FADE_S, 0.0), 1.0)
                size_m = way * (fault.error_m or GPS_ERROR_M) / 2
                sigma_m += size_m * (1 - math.cos(phase))
                growth_mps += size_m * math.sin(phase) * math.pi / GPS_FADE_S
        if sigma_m < 1e-9 and not self._height_drift_m:
            return None
        motion = np.zeros(6)
        motion[2] = -self._height_drift_m * min(t_s / HEIGHT_DRIFTS_FOR_S, 1.0)
        if sigma_m < 1e-9:
            return GpsError(motion, 0.0)
        drift = self._drift.at(t_s)
        motion += np.concatenate((sigma_m * drift, sigma_m * self._drift.rate(t_s) + growth_mps * drift))
        return GpsError(motion, sigma_m)
