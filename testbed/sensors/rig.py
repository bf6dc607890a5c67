"""What the rig's errors do to the things that a stack is told."""

import math
from dataclasses import replace

from testbed.controllers.types import VehicleState
from testbed.core.geometry import Quaternion
from testbed.core.seeds import stream
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Box

DRIFT_PERIOD_S = 120.0


class Rig:
    def __init__(self, scenario: Scenario) -> None:
        self._errors, self._camera = scenario.telemetry, scenario.camera
        self._rng = stream(scenario.seed, "rig noise")
        self._arrived_us, self._report_due_s = 0, -math.inf
        self._reported: Quaternion | None = None

    def stamp_error_s(self, t_s: float) -> float:
        """Without the jitter."""
        errors = self._errors
        return (errors.clock_offset_ms + errors.clock_drift_ms * math.sin(math.tau * t_s / DRIFT_PERIOD_S)) / 1000

    def beside_the_truth(self, found: dict[str, tuple[float, float]], t_s: float) -> dict[str, str]:
        true = dict(
            zip(("mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg"), self._errors.mount_errors_deg, strict=True)
        )
        # To a fixed camera, an attitude that lags more than PX4's does is the same as a stamp that is early.
        lag_ms = self._errors.attitude_lag_ms - type(self._errors)().attitude_lag_ms
        stamp_ms = 1000 * self.stamp_error_s(t_s) - (lag_ms if self._camera.mount == "fixed" else 0)
        true |= {"stamp_error_ms": stamp_ms, "readout_ms": self._camera.readout_ms}
        true |= {"focal_error_percent": 100 * self._errors.focal_error}
        return {
            name: f"{value:.1f} ± {sigma:.1f}, and truly {true[name]:.1f}" for name, (value, sigma) in found.items()
        }

    def timing(self, exposed_us: int) -> tuple[float, int]:
        """A frame's time stamp, and when it arrives. No frame overtakes another."""
        errors, (stamp, delay), t_s = self._errors, self._rng.standard_normal(2).tolist(), exposed_us / 1e6
        delay_ms = max(self._camera.latency_ms + delay * errors.delay_jitter_ms, 0.0)
        self._arrived_us = max(self._arrived_us, exposed_us + round(delay_ms * 1000))
        return t_s + self.stamp_error_s(t_s) + stamp * errors.stamp_jitter_ms / 1000, self._arrived_us

    def first_box(self, true: Box) -> Box:
        """As an operator draws it: around the whole target, with slack shared unevenly between opposite sides."""
        if not (slack := self._errors.first_box_slack):
            return true
        across, down = self._rng.random(2).tolist()
        left, top = true.left - across * slack * true.width, true.top - down * slack * true.height
        right, bottom = left + (1 + slack) * true.width, top + (1 + slack) * true.height
        left, top = max(left, 0.0), max(top, 0.0)
        return Box(left, top, min(right, self._camera.width) - left, min(bottom, self._camera.height) - top)

    def reported(self, state: VehicleState) -> VehicleState:
        """A gimbal's last report stands until its next."""
        if not (state.gimbal and (rate_hz := self._errors.gimbal_report_hz)):
            return state
        if state.t_s >= self._report_due_s:
            self._reported, self._report_due_s = state.gimbal, (math.floor(state.t_s * rate_hz) + 1) / rate_hz
        return replace(state, gimbal=self._reported)
