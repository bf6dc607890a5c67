"""The errors of an ordinary rig, drawn from the seed."""

from typing import TYPE_CHECKING, Any

from testbed.core.seeds import stream

if TYPE_CHECKING:
    from testbed.scenario.schema import Scenario

# For each setting of `telemetry`: the ends between which it is drawn. Append only, or every seed's rig changes.
TYPICAL = {
    "clock_offset_ms": (-30, 30),
    "clock_drift_ms": (-5, 5),
    "stamp_jitter_ms": (3, 3),
    "delay_jitter_ms": (5, 5),
    "mount_roll_deg": (-2.5, 2.5),
    "mount_pitch_deg": (-2.5, 2.5),
    "mount_yaw_deg": (-2.5, 2.5),
    "focal_error": (-0.03, 0.03),
    "attitude_lag_ms": (0, 20),
    "gimbal_report_hz": (5, 20),
    "height_drift_m": (-1, 1),
    "first_box_slack": (0.1, 0.3),
}
AIRFRAME_WITHIN = 0.2
AIRFRAME = ("thrust_to_weight", "drag_per_s")


def drawn(scenario: "Scenario") -> dict[str, dict[str, Any]]:
    """By section, the settings that the rig decides: those that the scenario does not give."""
    if scenario.rig == "ideal":
        return {"telemetry": {}, "airframe": {}}
    rng, scale = stream(scenario.seed, "rig"), scenario.rig_scale
    airframe = {
        name: getattr(scenario.airframe, name) * (1 + scale * AIRFRAME_WITHIN * rng.uniform(-1, 1)) for name in AIRFRAME
    }
    telemetry = {name: rng.uniform(*ends) * scale for name, ends in TYPICAL.items()}
    telemetry["gimbal_report_hz"] /= scale * scale  # fewer reports are the larger error
    given = set(scenario.telemetry.model_fields_set)
    telemetry["mount_error_deg"] = 0  # the three angles stand in its place
    given |= {"mount_pitch_deg", "mount_yaw_deg"} if "mount_error_deg" in given else set()
    given |= {"attitude_lag_ms"} if scenario.autopilot.backend == "px4" else set()  # it has its own
    return {
        "telemetry": {name: round(value, 4) for name, value in telemetry.items() if name not in given},
        "airframe": {
            name: round(value, 4) for name, value in airframe.items() if name not in scenario.airframe.model_fields_set
        },
    }


def rigged(scenario: "Scenario") -> "Scenario":
    """With its rig's draw written in."""
    changes = {part: getattr(scenario, part).model_copy(update=values) for part, values in drawn(scenario).items()}
    return scenario.model_copy(update=changes)
