"""A run stored in format 1 keeps the scores that it had. These are the ones whose definitions have changed since."""

from typing import Any

import numpy as np

from testbed.reports.following import Station, rms
from testbed.reports.record import Run
from testbed.reports.sight import Sight, padded, reacquisitions, recovery

UNDECIDED_S = 3.0  # an occlusion that began this near the end, and was still open, did not count


def restate(
    run: Run, sight: Sight, station: Station, scores: dict[str, Any]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The scores and the occlusions. Errors were capped, an early end counted as the cap, and "never" was null."""
    info, completed = run.info, run.status == "completed"
    errors = {
        "range_rmse_m": (station.range_error_m, info.distance_m),
        "height_rmse_m": (station.height_error_m, max(abs(info.height_m), info.distance_m)),
        "centring_rmse_deg": (padded(run.flight["centring_error_deg"], run.planned_ticks, np.nan), 90.0),
    }
    follow = scores["follow"] | {name: rms(np.fmin(np.abs(values), cap)) for name, (values, cap) in errors.items()}
    follow["envelope_share"] = follow["prevented_share"] = follow["final_failsafe_s"] = None
    if not completed:
        follow |= dict.fromkeys(("jerk_rms_mps3", "effort", "limited_share"))
        follow["least_clearance_m"] = 0.0 if run.status == "collision" else None
    counted = [
        each
        for each in reacquisitions(run, sight)
        if each["reacquire_s"] < np.inf
        or not completed
        or (run.planned_frames - round(each["start_s"] * info.fps)) / info.fps > UNDECIDED_S
    ]
    occlusion = scores["occlusion"] | recovery(counted)
    occlusion["unreported"] += occlusion.pop("not_flown")
    occlusion["reacquire_s_median"] = _null_for_never(occlusion["reacquire_s_median"])
    listed = [each | {"reacquire_s": _null_for_never(each["reacquire_s"])} for each in counted]
    return scores | {"follow": follow, "occlusion": occlusion}, listed


def _null_for_never(seconds: float) -> float | None:
    return None if seconds == np.inf else seconds
