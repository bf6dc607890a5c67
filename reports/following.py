"""How well the drone kept its place behind the target, tick by tick over the planned duration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.reports.boxes import Floats, Mask
from testbed.reports.record import Run
from testbed.reports.sight import padded, spans

LONGEST_GAP_S = 3.0
CENTRING_CAP_DEG = 90.0


@dataclass(frozen=True)
class Station:
    """Every array has a row for each planned tick. Errors are NaN after an early end."""

    range_error_m: Floats  # above 0 when too far
    height_error_m: Floats  # above 0 when too high
    in_view: Mask
    following: Mask


def in_place(range_m: Any, wanted_range_m: Any, height_m: Any, wanted_height_m: Any) -> Any:
    """Following is this while the target is in view. For numbers or arrays."""
    ranged = abs(range_m - wanted_range_m) <= wanted_range_m / 2
    return ranged & (abs(height_m - wanted_height_m) <= abs(wanted_height_m) / 2)


def station_of(run: Run) -> Station:
    info, flight, rows = run.info, run.flight, run.planned_ticks
    range_m = np.hypot(flight["target_north_m"] - flight["north_m"], flight["target_east_m"] - flight["east_m"])
    range_m, height_m = padded(range_m, rows, np.nan), padded(flight["target_down_m"] - flight["down_m"], rows, np.nan)
    in_view = padded(flight["in_view"], rows, False)
    following = in_view & in_place(range_m, info.distance_m, height_m, info.height_m)
    return Station(range_m - info.distance_m, height_m - info.height_m, in_view, following)


def follow_scores(run: Run, station: Station) -> dict[str, float]:
    info = run.info
    gaps = spans(~station.following)
    longest_gap_s = max((stop - start for start, stop in gaps), default=0) / info.control_hz
    centring_deg = padded(run.flight["centring_error_deg"], run.planned_ticks, np.nan)
    return {
        "following": float(station.following.mean()),
        "in_view": float(station.in_view.mean()),
        "range_rmse_m": _capped_rms(station.range_error_m, info.distance_m),
        "success": run.status == "completed" and longest_gap_s <= LONGEST_GAP_S and bool(station.following[-1]),
        "collisions": int(run.status == "collision"),
        "height_rmse_m": _capped_rms(station.height_error_m, max(abs(info.height_m), info.distance_m)),
        "centring_rmse_deg": _capped_rms(centring_deg, CENTRING_CAP_DEG),
        "first_loss_s": gaps[0][0] / info.control_hz if gaps else info.duration_s,
        "longest_gap_s": longest_gap_s,
        **_ride(run),
    }


def _capped_rms(errors: Floats, cap: float) -> float:
    return float(np.sqrt(np.mean(np.fmin(np.abs(errors), cap) ** 2)))  # fmin turns NaN into the cap


def _ride(run: Run) -> dict[str, float]:
    """These have no worst value to fill an early end with, and part of a flight would flatter them."""
    if run.status != "completed":
        unknown = dict.fromkeys(("jerk_rms_mps3", "effort", "limited_share"), np.nan)
        return {"least_clearance_m": 0.0 if run.status == "collision" else np.nan, **unknown}
    flight = run.flight
    velocity_mps = flight[["north_mps", "east_mps", "down_mps"]].to_numpy()
    jerk_mps3 = np.diff(velocity_mps, n=2, axis=0) * run.info.control_hz**2
    return {
        "least_clearance_m": float(flight["clearance_m"].min(skipna=False)),
        "jerk_rms_mps3": float(np.sqrt((jerk_mps3**2).sum(axis=1).mean())) if len(jerk_mps3) else np.nan,
        "effort": float(flight["effort"].mean(skipna=False)),
        "limited_share": float(flight["limited"].mean()),
    }
