"""How near a run came to failing, on one scale for all checks: the share of what each allows that was left."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from testbed.reports.following import LONGEST_GAP_S
from testbed.reports.measures import MEASURES

MOST_USED = 10.0  # beyond this, a failure is just a failure
JUST_OVER = 1.01
OWED = "tracking.acquired_s"  # it has no value only if the stack does not show what its search found


def failed_checks(metrics: Mapping[str, Any]) -> list[str]:
    """Those that judge the stack. One of the scene does not, nor one that had nothing to measure."""
    return [check["name"] for check in _judged(metrics) if not check["passed"]]


def empty_checks(metrics: Mapping[str, Any]) -> tuple[str, ...]:
    """Those that had nothing to measure, through no fault of the stack."""
    return tuple(each["name"] for each in metrics.get("checks", ()) if each["value"] is None and each["name"] != OWED)


def least_margin(metrics: Mapping[str, Any], among: Collection[str] = ()) -> float:
    """1 for a perfect flight, 0 at a bound, and below 0 past it. A collision is -1 at best. `among` picks checks."""
    picked = [each for each in metrics.get("checks", ()) if each["name"] in among or not among]
    return 1 - max([2.0 * (metrics["status"] == "collision"), *_used({**metrics, "checks": picked})])


def strain(metrics: Mapping[str, Any]) -> float:
    """It rises as any check nears its bound, where the least margin would see only the nearest."""
    return math.log(sum(min(used, 2) ** 2 for used in _used(metrics)) + 1e-3) / 2


def _judged(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    passed_over = ("scene.", *empty_checks(metrics))
    return [each for each in metrics.get("checks", ()) if not each["name"].startswith(passed_over)]


def _used(metrics: Mapping[str, Any]) -> list[float]:
    found = []
    for check in _judged(metrics):
        if check["name"] == "follow.success":  # a yes or no would give no warning
            used = metrics["follow"]["longest_gap_s"] / LONGEST_GAP_S
        elif check["value"] is None:
            used = MOST_USED
        else:
            used = max(_shares(check["name"], float(check["value"]), check["min"], check["max"]), default=0.0)
        found.append(min(max(used, 0.0), 1.0) if check["passed"] else min(max(used, JUST_OVER), MOST_USED))
    return found


def _shares(name: str, value: float, low: float | None, high: float | None) -> list[float]:
    """A bound that allows nothing counts only once it is passed."""
    shares = []
    if high is not None:
        shares.append(value / high if high > 0 else 2.0 * (value > high))
    if low is not None and MEASURES[name].high == 1:
        shares.append((1 - value) / (1 - low) if low < 1 else 2.0 * (value < low))
    elif low is not None:
        shares.append(low / value if value > 0 else MOST_USED * (value < low))
    return shares
