"""The settings that the surrogate can fly. One that is not listed has to keep its default, so a new one is refused."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from testbed.core.errors import BadInputError
from testbed.scenario.fields import Section
from testbed.scenario.schema import Scenario

# By section: those that it models, and those that only change the picture, the scenery beside the route or the verdict.
ANY_VALUE = {
    "": "name description seed duration_s rig rig_scale renderer checks",
    "world": "light weather traffic size_m unlit_share covers_per_min corridor_height_m",
    "world.wind": "speed_mps from_deg gust_mps",
    "target": """kind look model model_forward model_up behaviour speed_mps accel_mps2 brake_mps2 corner_mps2
        turn_share lookalikes lookalikes_differ altitude_m times_s route_notes""",
    "camera": """width height fps fov_deg mount pitch_deg gimbal_pitch_deg gimbal_yaw_deg gimbal_rate_dps latency_ms
        max_exposure_ms max_gain readout_ms distortion_k1 vibration_deg drop_share""",
    "tracker": "name latency_ms options",
    "controller": "name compensate latency_ms rate_hz compute_ms options",
    "follow": """distance_m height_m max_height_m min_height_m max_radius_m max_speed_mps max_climb_mps max_descent_mps
        max_accel_mps2""",
    "telemetry": """latency_ms position_noise_m velocity_noise_mps attitude_noise_deg clock_offset_ms clock_drift_ms
        stamp_jitter_ms delay_jitter_ms mount_error_deg mount_roll_deg mount_pitch_deg mount_yaw_deg focal_error
        attitude_lag_ms gimbal_report_hz height_drift_m first_box_slack""",
    "airframe": """rotors arm_m yaw_torque_m size_m mass_kg inertia_kgm2 thrust_to_weight motor_lag_ms drag_per_s
        flapping_nm_per_mps""",
    "autopilot": "link parameters executable start instance",
}
NARROWEST_CORRIDOR_M = 10  # in a narrower one the drone flies among the scenery
SOME_VALUES: dict[str, Callable[[Any], bool]] = {  # each is asked of the setting's section
    "world.kind": lambda world: world.kind in ("town", "country", "park", "field", "highway"),
    "world.corridor_width_m": lambda world: world.corridor_width_m >= NARROWEST_CORRIDOR_M,
    "target.route": lambda target: not target.route_has_heights,
    "camera.gimbal_axes": lambda camera: camera.gimbal_axes > 1,
}


def refuse_unmodelled(scenarios: Iterable[Scenario]) -> None:
    scenarios = list(scenarios)
    if len({len(each.airframe.places) for each in scenarios}) > 1:
        raise BadInputError("Follow-v0 needs the same number of rotors in all of its scenarios. Use testbed/Chase-v0.")
    if lacking := dict.fromkeys(name for each in scenarios for name in _unmodelled(each, "")):
        raise BadInputError(f"Follow-v0 cannot fly this scenario's {', '.join(lacking)}. Use testbed/Chase-v0.")


def _unmodelled(section: Section, path: str) -> Iterator[str]:
    free = ANY_VALUE.get(path, "").split()
    for name, value in section:
        key, default = f"{path}.{name}".lstrip("."), type(section).model_fields[name].default
        if name in free or value == default or (key in SOME_VALUES and SOME_VALUES[key](section)):
            continue
        if isinstance(value, Section) and isinstance(default, Section):
            yield from _unmodelled(value, key)
        else:
            yield f"{key}: {value}" if isinstance(value, str) else key
