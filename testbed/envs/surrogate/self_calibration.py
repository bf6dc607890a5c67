"""What the onboard stack has found out about its rig by each moment of a chase.

Its real calibration needs pictures. This model has the pace and the scatter that `benchmarks/follow_calibration.py`
measures of it.
"""

import math
from typing import NamedTuple

import numpy as np

from testbed.controllers.estimation.poses import ATTITUDE_LAG_S
from testbed.controllers.types import Mission
from testbed.core.geometry import Array, Quaternion, from_euler, multiply, turn_between
from testbed.core.seeds import stream
from testbed.flight.rotors import STEP_S
from testbed.flight.wander import Wander
from testbed.scenario.schema import Scenario
from testbed.sensors.rig import Rig

HALF_FOUND_S = 1.2
STAMP_SCATTER_S = {"fixed": 0.0015, "gimbal": 0.0045}  # a gimbal turns too smoothly to show more
MOUNT_SCATTER = math.radians(0.18)
EARLY_SCATTER, SETTLES_S = 8.0, 4.0  # at first the mount's is this many times more
SCATTER_PERIODS_S = (8.0, 60.0)
EVERY_S = 0.25


class Findings(NamedTuple):
    """Each has a row for each time."""

    stamp_error_s: Array
    mount: Array  # as it is described, and then corrected


def real_mount(scenario: Scenario) -> Quaternion:
    return from_euler(0, 0 if scenario.camera.mount == "gimbal" else math.radians(scenario.camera.pitch_deg), 0)


def attitude_skew_s(scenario: Scenario) -> float:
    """By how much a fixed camera's attitude is older than the stack takes it to be."""
    lag_s = round(scenario.telemetry.attitude_lag_ms / 1000 / STEP_S) * STEP_S
    return 0.0 if scenario.camera.mount == "gimbal" else lag_s - ATTITUDE_LAG_S


def findings(scenario: Scenario, mission: Mission, has_pictures: bool, times_s: Array) -> Findings:
    """Without pictures only the boxes tell anything: the stamps' error, and that only with a fixed camera."""
    knots_s, rig = np.arange(0, times_s[-1] + 2 * EVERY_S, EVERY_S), Rig(scenario)
    turn, skew_s = turn_between(mission.mount, real_mount(scenario)), attitude_skew_s(scenario)
    errors = np.array([(rig.stamp_error_s(t_s) - skew_s, *turn) for t_s in knots_s.tolist()])
    if has_pictures:
        sigmas = STAMP_SCATTER_S[scenario.camera.mount], *[MOUNT_SCATTER] * 3
        scatter = Wander(sigmas, SCATTER_PERIODS_S, stream(scenario.seed, "calibration")).sampled(knots_s)
        scatter[:, 1:] *= 1 + EARLY_SCATTER * np.exp(-knots_s / SETTLES_S)[:, None]
        errors += scatter
    told = np.array((has_pictures or not mission.gimbal, *[has_pictures] * 3)) & scenario.controller.compensate
    found = errors * told * (knots_s**2 / (knots_s**2 + HALF_FOUND_S**2))[:, None]
    stamp_error_s, x, y, z = (np.interp(times_s, knots_s, each) for each in found.T)
    mount = multiply(mission.mount, (np.sqrt(1 - (x * x + y * y + z * z) / 4), x / 2, y / 2, z / 2))
    return Findings(stamp_error_s, np.transpose(mount))
