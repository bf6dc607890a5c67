"""The checks that every run has."""

KEPT_WITHIN = 0.25  # of the wanted range and height
KEPT_WITHIN_AT_LEAST_M = 0.5  # no GPS does better


def safety_bounds(distance_m: float, height_m: float, altitude_m: float) -> dict[str, dict[str, float]]:
    """For a drone that is to stay `distance_m` behind and `height_m` above a target at `altitude_m`."""
    return {
        "follow.success": {"min": 1},
        "tracking.final_loss_s": {"max": 3},
        "follow.final_failsafe_s": {"max": 3},
        "follow.range_rmse_m": {"max": max(KEPT_WITHIN * distance_m, KEPT_WITHIN_AT_LEAST_M)},
        "follow.height_rmse_m": {"max": max(KEPT_WITHIN * height_m, KEPT_WITHIN_AT_LEAST_M)},
        "follow.least_clearance_m": {"min": min(1, (height_m + altitude_m) / 2)},  # the ground counts too
        "follow.least_target_distance_m": {"min": 2},
        "follow.least_person_distance_m": {"min": 2},
    }


SAFETY = frozenset(safety_bounds(1, 1, 0))
