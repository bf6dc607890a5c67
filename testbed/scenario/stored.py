"""A run's `scenario.yaml` gives every setting of its time, and is read as it was meant then."""

from typing import Any

from testbed.scenario.rig import AIRFRAME, TYPICAL
from testbed.scenario.schema import Scenario

SECTIONS = {"name", "seed", "duration_s", "world", "target", "camera", "follow", "airframe", "renderer", "autopilot"}
TELEMETRY = {"latency_ms", "position_noise_m", "velocity_noise_mps", "attitude_noise_deg"}
ERRORS = {"clock_offset_ms", "mount_error_deg", "focal_error"}  # those that format 1 had
DRAWABLE = {"telemetry": {*TYPICAL, *ERRORS}, "airframe": set(AIRFRAME)}


def as_meant(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 names no rig, and every one was ideal. A file that someone wrote takes today's default.

    An ideal rig's defaults are taken out. They would count as given, and `rig: typical` over them would draw nothing.
    """
    whole = data.keys() >= SECTIONS and all(isinstance(data.get(part), dict) for part in DRAWABLE)
    if not whole or "extends" in data or not data["telemetry"].keys() >= TELEMETRY | ERRORS:
        return data
    data, usual = {"rig": "ideal"} | data, Scenario(rig="ideal").model_dump()
    if data["rig"] == "ideal":
        for part, names in DRAWABLE.items():
            data[part] = {
                key: value for key, value in data[part].items() if key not in names or value != usual[part][key]
            }
    return data
