"""A hunt's `report.html`: where the stack passes and where it fails."""

import re
import shlex
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from testbed.reports.explanation import spelt
from testbed.reports.files import write_json, write_text
from testbed.reports.hunt_record import HUNT_NAME, HuntRecord, Probe, Range
from testbed.reports.pages import render

MOST_DOTS, MOST_PLANES, MOST_UNCOUNTED = 600, 9, 20
FOLDER = re.compile(r"runs/\w[\w-]*/seed-\d+")


def publish_hunt(folder: Path, record: HuntRecord) -> None:
    word, reason = record.verdict
    write_json(folder / HUNT_NAME, {"verdict": word, "reason": reason} | record.model_dump(mode="json"))
    write_text(folder / "report.html", hunt_page(record))


def hunt_page(record: HuntRecord) -> str:
    flown = [each for each in record.probes if each.margin is not None]
    shown = flown[:: 1 + len(flown) // MOST_DOTS]
    shown = sorted(shown, key=lambda each: each.outcome != "pass")  # so that failures are drawn on top
    needed = Counter(key for finding in record.findings for key in finding.needs)
    dials = [each for each in record.ranges if each.key != "seed"]
    dials.sort(key=lambda each: (-needed[each.key], -_bearing(each, flown)))
    planes: list[tuple[Range, Range, str | None]] = [(x, y, None) for x, y in combinations(dials[:3], 2)]
    for finding in reversed(record.findings):
        own = [each for each in flown if each.finding in ("", finding.name)]
        ranked = sorted(dials, key=lambda each: (each.key not in finding.needs, -_bearing(each, own)))
        planes[:0] = [(ranked[0], ranked[1], finding.name)] if len(dials) > 1 and finding.needs else []
    if len(record.findings) == 1 and record.findings[0].needs:  # its plot would be the same as the one of all
        planes[1:] = [each for each in planes[1:] if {each[0].key, each[1].key} != {planes[0][0].key, planes[0][1].key}]
    heights = [(np.clip(each.margin or 0, -1, 1) + 1) / 2 for each in shown]
    margin = {"title": "Margin", "ticks": [(0, "≤ -1"), (0.5, "0"), (1, "1")], "places": heights}
    return render(
        "hunt.html",
        record=record,
        verdict=record.verdict,
        shown=shown,
        thinned=len(shown) < len(flown),
        planes=[(_axis(x, shown, 0), _axis(y, shown, 1), only) for x, y, only in planes[:MOST_PLANES]],
        strips=[(_axis(dial, shown, 0), margin) for dial in dials],
        uncounted=[each for each in record.probes if each.outcome in ("unfair", "fickle", "refused")][:MOST_UNCOUNTED],
        link=lambda folder: f"{folder}/report.html" if FOLDER.fullmatch(folder) else None,
        turned=lambda point: spelt({each.key: point[each.key] for each in dials if point[each.key] != each.plain}),
        spelt=spelt,
        shown_value=_shown,
        join=shlex.join,
    )


def _shown(value: Any) -> str:
    return spelt({"": value})[1:]


def _places(dial: Range, probes: list[Probe]) -> list[float]:
    """From 0 to 1."""
    values = [each.point[dial.key] for each in probes]
    if dial.choices:
        return [(dial.ends.index(value) + 0.5) / len(dial.ends) for value in values]
    return [(value - dial.ends[0]) / (dial.ends[1] - dial.ends[0]) for value in values]


def _bearing(dial: Range, probes: list[Probe]) -> float:
    """How much the mean margin differs between the thirds of its range, or between its choices."""
    groups = np.minimum(np.multiply(_places(dial, probes), count := len(dial.ends) if dial.choices else 3), count - 1)
    margins, groups = np.clip([each.margin or 0 for each in probes], -1, 1), groups.astype(int)
    return float(sum((groups == n).sum() * (margins[groups == n].mean() - margins.mean()) ** 2 for n in set(groups)))


def _axis(dial: Range, probes: list[Probe], way: int) -> dict[str, Any]:
    """Flights with one value would hide each other, so those of a choice are spread a little."""
    places = np.array(_places(dial, probes))
    if not dial.choices:
        ticks = [(share, f"{np.interp(share, (0, 1), dial.ends):.4g}") for share in (0, 0.5, 1)]
        return {"title": dial.key, "ticks": ticks, "places": places}
    count = len(dial.ends)
    places += np.random.default_rng(way).uniform(-0.25, 0.25, len(places)) / count
    names = [_shown(Path(each).name if isinstance(each, str) else each) for each in dial.ends]
    letters = 9 if way else max(56 // count, 2)
    names = names if len({name[:letters] for name in names}) == count else [f"#{n + 1}" for n in range(count)]
    return {
        "title": dial.key,
        "ticks": [((n + 0.5) / count, name[:letters]) for n, name in enumerate(names)],
        "places": places,
    }
