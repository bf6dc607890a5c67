"""How the trackers of one evaluation stand against each other, and where each lost its target."""

from dataclasses import dataclass
from typing import Any

from testbed.reports.intervals import LEVEL, Estimate, student

LOST_BELOW = 0.9  # of a sequence's frames with the box on the target


@dataclass(frozen=True)
class Standing:
    lost: list[str]  # sequences
    gap: Estimate | None  # its AUC less the leader's, paired by sequence; None for the leader

    @property
    def behind(self) -> bool:
        """Clearly so. A lower mean whose interval reaches 0 is a tie."""
        return self.gap is not None and self.gap.high is not None and self.gap.high < 0


def ranked(metrics: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(metrics["trackers"].items(), key=lambda item: -item[1]["tracking"]["auc"]))


def standings(metrics: dict[str, Any]) -> dict[str, Standing]:
    """Best first."""
    tables = {name: scores["sequences"] for name, scores in ranked(metrics).items()}
    found = {}
    for name, table in tables.items():
        leader = next(iter(tables.values()))
        gaps = [row["auc"] - leader[sequence]["auc"] for sequence, row in table.items()]
        lost = [sequence for sequence, row in table.items() if _lost(row["on_target"])]
        found[name] = Standing(lost, None if table is leader else student(gaps, LEVEL))
    return found


def _lost(on_target: float | None) -> bool:
    """There is no share where only the first frame has a target."""
    return on_target is not None and on_target < LOST_BELOW


def conclusion(metrics: dict[str, Any]) -> str:
    """What the order of the trackers is worth. Empty for fewer than two."""
    found = standings(metrics)
    if len(found) < 2:
        return ""
    leader, *others = found
    if metrics["sequences"] < 2:
        return "One sequence gives no interval, so it cannot tell which tracker is better."
    if tied := [name for name in others if not found[name].behind]:
        return f"No clear winner: these sequences do not tell {leader} from {' or '.join(tied)}."
    return f"{leader} is clearly ahead of {others[0] if len(others) == 1 else 'every other tracker'} in success AUC."
