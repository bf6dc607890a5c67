"""Every number that a scenario can check, by its dotted name in `metrics.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Measure:
    title: str
    low: float = 0.0
    high: float = 1.0
    better: Literal["higher", "lower", "neither"] = "higher"
    unit: str = ""
    decimals: int = 3

    def show(self, value: float | None) -> str:
        if value is None:
            return "n/a"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.{self.decimals}f} {self.unit}".rstrip()


def _cost(title: str, unit: str, decimals: int = 2, high: float = math.inf) -> Measure:
    return Measure(title, high=high, better="lower", unit=unit, decimals=decimals)


MEASURES: dict[str, Measure] = {
    "tracking.auc": Measure("Success AUC"),
    "tracking.dp20": Measure("Precision at 20 px"),
    "tracking.ndp": Measure("Normalised precision"),
    "tracking.on_target": Measure("Box on the target"),
    "latency_aware.auc": Measure("Success AUC, delayed"),
    "latency_aware.dp20": Measure("Precision at 20 px, delayed"),
    "latency_aware.m_auc": Measure("Success AUC, mean over deadlines"),
    "latency_aware.m_dp": Measure("Precision, mean over deadlines"),
    "compensated.auc": Measure("Success AUC, compensated"),
    "compensated.dp20": Measure("Precision at 20 px, compensated"),
    "compensated.recovered": Measure("Share of delay's cost won back", -math.inf, math.inf),
    "pvt.auc": Measure("Success AUC, pixel forecaster"),
    "pvt.dp20": Measure("Precision at 20 px, pixel forecaster"),
    "pvt.recovered": Measure("Share that the pixel forecaster wins back", -math.inf, math.inf),
    "occlusion.tracked": Measure("Not hidden: tracked"),
    "occlusion.drifted": Measure("Not hidden: box elsewhere", better="lower"),
    "occlusion.unreported": Measure("Not hidden: no box", better="lower"),
    "occlusion.rightly_empty": Measure("Hidden: rightly no box"),
    "occlusion.hallucinated": Measure("Hidden: a box all the same", better="lower"),
    "occlusion.count": Measure("Full occlusions", high=math.inf, better="neither", decimals=0),
    "occlusion.reacquired_1s": Measure("Re-acquired within 1 s"),
    "occlusion.reacquire_s_median": _cost("Median time to re-acquire", "s"),
    "follow.following": Measure("Following"),
    "follow.in_view": Measure("Target in view"),
    "follow.success": Measure("Followed to the end", decimals=0),
    "follow.collisions": _cost("Collisions", "", 0),
    "follow.range_rmse_m": _cost("Range error, RMS", "m"),
    "follow.height_rmse_m": _cost("Height error, RMS", "m"),
    "follow.centring_rmse_deg": _cost("Centring error, RMS", "deg", 1, high=90),
    "follow.least_clearance_m": Measure("Least clearance", high=10, unit="m", decimals=2),
    "follow.jerk_rms_mps3": _cost("Jerk, RMS", "m/s³", 1),
    "follow.effort": Measure("Control effort", better="lower"),
    "follow.limited_share": Measure("At a limit", better="lower"),
    "follow.first_loss_s": Measure("Time to first loss", high=math.inf, unit="s", decimals=1),
    "follow.longest_gap_s": _cost("Longest time not following", "s", 1),
    "scene.mean_brightness": Measure("Mean brightness of 255", high=255, better="neither", decimals=1),
    "scene.occluded_share": Measure("Target less than half visible", better="neither"),
    "scene.hidden_share": Measure("Target wholly hidden", better="neither"),
    "timing.tracker_ms_median": _cost("Tracker latency, median", "ms", 1),
    "timing.tracker_ms_p99": _cost("Tracker latency, 99th percentile", "ms", 1),
    "timing.end_to_end_ms_median": _cost("Exposure to controller, median", "ms", 1),
    "timing.skipped_share": Measure("Frames skipped", better="lower"),
    "timing.real_time_factor": Measure("Real-time factor", high=math.inf, decimals=2),
}


def look_up(metrics: Mapping[str, Any], name: str) -> float | None:
    """The value of a dotted name, or None when the run has no such number."""
    group, _, key = name.partition(".")
    section = metrics.get(group)
    value = section.get(key) if isinstance(section, Mapping) else None
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def check(metrics: Mapping[str, Any], name: str, bounds: Mapping[str, float]) -> dict[str, Any]:
    return check_value(look_up(metrics, name), name, bounds)


def check_value(value: float | None, name: str, bounds: Mapping[str, float]) -> dict[str, Any]:
    """The margin is the distance to the nearer bound, below 0 outside it. With no value or no bound, it fails."""
    low, high = bounds.get("min"), bounds.get("max")
    margins = []
    if value is not None and low is not None:
        margins.append(value - low)
    if value is not None and high is not None:
        margins.append(high - value)
    return {
        "name": name,
        "value": value,
        "min": low,
        "max": high,
        "margin": min(margins, default=None),
        "passed": bool(margins) and all(margin >= 0 for margin in margins),
    }


def describe_check(result: Mapping[str, Any]) -> dict[str, str]:
    """The result of `check` in words, for the terminal and the report alike."""
    measure = MEASURES.get(result["name"], Measure("Unknown measure"))
    signs = {"min": ">=", "max": "<="}
    bounds = [f"{sign} {result[key]:g}" for key, sign in signs.items() if result[key] is not None]
    margin = result["margin"]
    # A narrow miss must not round to a zero that reads as met.
    narrow = margin and abs(margin) < 10**-measure.decimals
    return {
        "title": measure.title,
        "value": measure.show(result["value"]),
        "needs": f"{' and '.join(bounds)} {measure.unit}".rstrip(),
        "margin": "no value" if margin is None else format(margin, "+.1g" if narrow else f"+.{measure.decimals}f"),
    }
