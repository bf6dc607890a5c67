"""Every number that a scenario can check, by its dotted name in `metrics.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from testbed.reports.rows import PEOPLE_SENSED_M


@dataclass(frozen=True)
class Measure:
    title: str
    low: float = 0.0
    high: float = 1.0
    better: Literal["higher", "lower", "neither"] = "higher"
    unit: str = ""
    decimals: int = 3
    version: int = 1  # raised when its definition changes, since old and new values then do not compare
    flown: bool = True  # it tells of the part that was flown, so an early end may flatter it
    open_ended: bool = False  # it is measured no further than `high`

    def show(self, value: float | str | None) -> str:
        if value is None:
            return "n/a"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if (value := float(value)) == math.inf:
            return "never"
        if self.open_ended and value >= self.high:
            return f"{self.high:g} {self.unit} or more"
        return f"{value:.{self.decimals}f} {self.unit}".rstrip()


def _cost(title: str, unit: str, decimals: int = 2, high: float = math.inf, version: int = 1) -> Measure:
    return Measure(title, high=high, better="lower", unit=unit, decimals=decimals, version=version)


def _gap(title: str, high: float = math.inf, version: int = 1) -> Measure:
    return Measure(title, high=high, unit="m", decimals=2, version=version, open_ended=high < math.inf)


MEASURES: dict[str, Measure] = {
    "tracking.auc": Measure("Success AUC"),
    "tracking.dp20": Measure("Precision at 20 px"),
    "tracking.ndp": Measure("Normalised precision"),
    "tracking.on_target": Measure("Box on the target"),
    "tracking.switches": _cost("Switches to another actor", "", 0),
    "tracking.acquired_s": _cost("Time to find the target", "s"),
    "tracking.final_loss_s": _cost("Tracker lost at the end, for", "s", 1),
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
    "occlusion.unreported": Measure("Not hidden: no box", better="lower", version=2),
    "occlusion.not_flown": Measure("Not flown", better="lower"),
    "occlusion.rightly_empty": Measure("Hidden: rightly no box"),
    "occlusion.hallucinated": Measure("Hidden: a box all the same", better="lower"),
    "occlusion.count": Measure("Full occlusions", high=math.inf, better="neither", decimals=0, version=2),
    "occlusion.reacquired_1s": Measure("Re-acquired within 1 s", version=2),
    "occlusion.reacquire_s_median": _cost("Median time to re-acquire", "s", version=2),
    "occlusion.reacquire_s_worst": _cost("Longest time to re-acquire", "s"),
    "follow.following": Measure("Following"),
    "follow.in_view": Measure("Target in view"),
    "follow.visible": Measure("At least half of the target showing"),
    "follow.success": Measure("Followed to the end", decimals=0),
    "follow.flown_share": Measure("Share of the chase that was flown"),
    "follow.collisions": _cost("Collisions", "", 0),
    "follow.range_rmse_m": _cost("Range error, RMS", "m", version=2),
    "follow.height_rmse_m": _cost("Height error, RMS", "m", version=2),
    "follow.centring_rmse_deg": _cost("Centring error, RMS", "deg", 1, high=180, version=2),
    "follow.least_clearance_m": _gap("Least clearance", 10, version=2),
    "follow.least_target_distance_m": _gap("Least distance to the target"),
    "follow.least_person_distance_m": _gap("Least distance to a person", PEOPLE_SENSED_M),
    "follow.jerk_rms_mps3": _cost("Jerk, RMS", "m/s³", 1),
    "follow.effort": Measure("Control effort", better="lower"),
    "follow.envelope_share": Measure("The envelope acted", better="lower"),
    "follow.prevented_share": Measure("Collision prevention acted", better="lower"),
    "follow.limited_share": Measure("At a limit", better="lower"),
    "follow.first_loss_s": Measure("Time until following first stopped", high=math.inf, unit="s", decimals=1),
    "follow.longest_gap_s": _cost("Longest time not following", "s", 1),
    "follow.final_failsafe_s": _cost("In a failsafe at the end, for", "s", 1),
    "scene.mean_brightness": Measure("Mean brightness of 255", high=255, better="neither", decimals=1),
    "scene.occluded_share": Measure("Target less than half visible", better="neither"),
    "scene.hidden_share": Measure("Target wholly hidden", better="neither"),
    "timing.tracker_ms_median": _cost("Tracker latency, median", "ms", 1),
    "timing.tracker_ms_p99": _cost("Tracker latency, 99th percentile", "ms", 1),
    "timing.end_to_end_ms_median": _cost("Exposure to controller, median", "ms", 1),
    "timing.skipped_share": Measure("Frames skipped", better="lower"),
    "timing.real_time_factor": Measure("Real-time factor", high=math.inf, decimals=2),
}
# These count the time after an early end as missed.
_PLANNED = (
    *("tracking.auc", "tracking.dp20", "tracking.ndp", "tracking.on_target", "tracking.final_loss_s", "latency_aware."),
    *("compensated.auc", "compensated.dp20", "pvt.auc", "pvt.dp20", "occlusion.tracked", "occlusion.not_flown"),
    *("follow.following", "follow.in_view", "follow.success", "follow.flown_share", "follow.collisions"),
    *("tracking.acquired_s", "follow.visible", "follow.first_loss_s", "follow.longest_gap_s"),
)
MEASURES |= {name: replace(each, flown=False) for name, each in MEASURES.items() if name.startswith(_PLANNED)}


OF_BOXES = (
    "tracking.",
    "latency_aware.",
    "pvt.",
    "occlusion.",
    "timing.tracker",
    "timing.end_to_end",
    "timing.skipped",
)
OF_OUR_STACK = ("compensated.", "follow.envelope_share", "follow.prevented_share")


def absent_from_outside(boxes: bool) -> list[str]:
    """The scores that a user's own stack cannot give, by whether it reports its boxes."""
    return [name for name in MEASURES if name.startswith(OF_OUR_STACK if boxes else OF_OUR_STACK + OF_BOXES)]


def look_up(metrics: Mapping[str, Any], name: str) -> float | None:
    """The value of a dotted name, or None when the run has no such number. "Never" is infinity."""
    group, _, key = name.partition(".")
    section = metrics.get(group)
    value = section.get(key) if isinstance(section, Mapping) else None
    if value == "Infinity":
        return math.inf
    return value if isinstance(value, int | float) and not math.isnan(value) else None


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


def describe_check(result: Mapping[str, Any], measures: Mapping[str, Measure] = MEASURES) -> dict[str, str]:
    """The result of `check` in words, for the terminal and the report alike."""
    measure = measures.get(result["name"], Measure("Unknown measure"))
    signs = {"min": ">=", "max": "<="}
    bounds = [f"{sign} {result[key]:g}" for key, sign in signs.items() if result[key] is not None]
    if isinstance(result["value"], bool) and result["min"] == 1:
        bounds = ["yes"]
    margin = None if result["margin"] is None else float(result["margin"])
    # A narrow miss must not round to a zero that reads as met.
    narrow = margin and abs(margin) < 10**-measure.decimals
    spelling = "+.1g" if narrow else f"+.{measure.decimals}f"
    return {
        "title": measure.title,
        "value": measure.show(result["value"]),
        "needs": f"{' and '.join(bounds)} {measure.unit}".rstrip(),
        "margin": "no value" if margin is None else "" if math.isinf(margin) else format(margin, spelling),
    }
