"""The checks that every run has, and one more for a run that starts with a search."""

from testbed.reports.rows import PEOPLE_SENSED_M

KEPT_WITHIN = 0.25  # of the wanted range and height
KEPT_WITHIN_AT_LEAST_M = 0.5  # no GPS does better
APART_BY = 1 / 3  # of the lesser of the wanted range and height, so that the target may pass right below
APART_AT_LEAST_M = 2
FOUND_WITHIN_S = 15  # time enough to look all the way round


def safety_bounds(
    distance_m: float, height_m: float, altitude_m: float, searches: bool = False
) -> dict[str, dict[str, float]]:
    """For a drone that is to stay `distance_m` behind and `height_m` above a target at `altitude_m`."""
    apart_m = max(round(APART_BY * min(distance_m, height_m), 2), APART_AT_LEAST_M)
    return {
        "follow.success": {"min": 1},
        "tracking.final_loss_s": {"max": 3},
        "follow.final_failsafe_s": {"max": 3},
        "follow.range_rmse_m": {"max": max(KEPT_WITHIN * distance_m, KEPT_WITHIN_AT_LEAST_M)},
        "follow.height_rmse_m": {"max": max(KEPT_WITHIN * height_m, KEPT_WITHIN_AT_LEAST_M)},
        "follow.least_clearance_m": {"min": min(1, (height_m + altitude_m) / 2)},  # the ground counts too
        "follow.least_target_distance_m": {"min": apart_m},
        "follow.least_person_distance_m": {"min": min(apart_m, PEOPLE_SENSED_M)},
        **({"tracking.acquired_s": {"max": FOUND_WITHIN_S}} if searches else {}),
    }


SAFETY = frozenset(safety_bounds(1, 1, 0, searches=True))
