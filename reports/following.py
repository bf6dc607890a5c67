"""How well the drone kept its place behind the target, tick by tick over the planned duration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from testbed.reports.boxes import Floats, Mask
from testbed.reports.measures import check
from testbed.reports.obstacles import prevented
from testbed.reports.record import Run
from testbed.reports.sight import acquired_s, padded, sight_of, spans

POSITION = ["north_m", "east_m", "down_m"]
LONGEST_GAP_S = 3.0
HOVER_WANDERS_M = 1.0
SILENCES = r"\b(?:controller|tracker|telemetry)\b"  # for which the envelope stops the vehicle
# The scores that depend on nothing but where the drone and the target were.
OF_PLACE = {
    f"follow.{name}"
    for name in ("following", "success", "range_rmse_m", "height_rmse_m", "first_loss_s", "longest_gap_s")
}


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
    """Shares and times are over the planned duration. Errors, distances and the ride are those that were flown."""
    info, flight = run.info, run.flight
    gaps = spans(~station.following)
    longest_gap_s = max((stop - start for start, stop in gaps), default=0) / info.control_hz
    velocity_mps = flight[["north_mps", "east_mps", "down_mps"]].to_numpy()
    jerk_mps3 = np.diff(velocity_mps, n=2, axis=0) * info.control_hz**2
    return {
        "following": float(station.following.mean()),
        "in_view": float(station.in_view.mean()),
        "range_rmse_m": rms(station.range_error_m[: len(flight)]),
        "success": run.status == "completed" and _kept_up(run, gaps) and bool(station.following[-1]),
        "flown_share": len(flight) / run.planned_ticks,
        "collisions": int(run.status == "collision"),
        "height_rmse_m": rms(station.height_error_m[: len(flight)]),
        "centring_rmse_deg": rms(flight["centring_error_deg"].to_numpy()),
        "first_loss_s": gaps[0][0] / info.control_hz if gaps else info.duration_s,
        "longest_gap_s": longest_gap_s,
        "final_failsafe_s": _final_failsafe_s(run),
        "least_clearance_m": 0.0 if run.status == "collision" else flight["clearance_m"].min(skipna=False),
        "least_target_distance_m": flight["target_gap_m"].min(skipna=False),
        "least_person_distance_m": flight["person_gap_m"].min(skipna=False),
        "jerk_rms_mps3": rms(np.linalg.norm(jerk_mps3, axis=1)),
        "effort": flight["effort"].mean(skipna=False),
        "envelope_share": (flight["envelope"] != "").mean(),
        "prevented_share": prevented(flight).mean(),
        "limited_share": flight["limited"].mean(),
    }


def _kept_up(run: Run, gaps: list[tuple[int, int]]) -> bool:
    """The time before the target was found is judged by a check of its own, if the stack tells when that was."""
    told = run.info.start == "search" and run.frames["tracked"].any()
    found = (acquired_s(run, sight_of(run)) if told else 0.0) * run.info.control_hz
    return found < np.inf and all(
        (stop - max(start, found)) / run.info.control_hz <= LONGEST_GAP_S for start, stop in gaps
    )


def _final_failsafe_s(run: Run) -> float:
    """Beside a target that has parked, the place alone does not show that nothing is flying the drone any more."""
    flight = run.flight
    in_charge = (flight["mode"] == "offboard") & ~flight["envelope"].str.contains(SILENCES)
    return float(len(flight) - np.flatnonzero(in_charge).max(initial=-1) - 1) / run.info.control_hz


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else np.nan


def standing_still_passes(run: Run) -> bool:
    """Whether no check tells this flight from a hover at its start, which is granted a perfect view and boxes."""
    if run.status != "completed":
        return False
    for path in _hovers(run):
        still = replace(run, flight=run.flight.assign(**dict(zip(POSITION, path.T, strict=True)), in_view=True))
        scores = {"follow": follow_scores(still, station_of(still))}
        if all(check(scores, name, bounds)["passed"] for name, bounds in run.info.checks.items() if name in OF_PLACE):
            return True
    return False


def _hovers(run: Run) -> Iterator[Floats]:
    """A real hover wanders, so it may go a little way with this flight, and all the way if only the wind moved that."""
    path = run.flight[POSITION].to_numpy()
    start, away = path[0], path - path[0]
    yield start
    yield start + away / np.maximum(1.0, np.linalg.norm(away, axis=1, keepdims=True) / HOVER_WANDERS_M)
    asked_mps = np.hypot(*run.flight[["command_north_mps", "command_east_mps"]].to_numpy().T)
    if asked_mps.sum() / run.info.control_hz <= HOVER_WANDERS_M:
        yield start + away * [1, 1, 0]
