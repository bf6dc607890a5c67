"""The `scenario.yaml` of a run in format 1 gives every setting of its time, and is read as it was meant then."""

from typing import Any

SECTIONS = {"name", "seed", "duration_s", "world", "target", "camera", "follow", "airframe", "renderer", "autopilot"}
TELEMETRY = {
    *("latency_ms", "position_noise_m", "velocity_noise_mps", "attitude_noise_deg"),
    *("clock_offset_ms", "mount_error_deg", "focal_error"),
}


def migrated(data: dict[str, Any]) -> dict[str, Any]:
    """Every rig was ideal. A file that someone wrote leaves settings out, and takes today's defaults for them."""
    telemetry = data.get("telemetry")
    stored = data.keys() >= SECTIONS and isinstance(telemetry, dict) and telemetry.keys() >= TELEMETRY
    return {"rig": "ideal"} | data if stored and "extends" not in data else data
