"""What `testbed eval` stores in `metrics.json`: its verdict, and its scores as a comparison takes them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from testbed.core.errors import BadInputError
from testbed.reports.suite_record import Case, Result, SuiteRecord
from testbed.tracker.labels import read_text

FORMAT = 2
METRICS_NAME = "metrics.json"
MARGINS = {"tracking.auc": 0.02, "tracking.on_target": 0.02, "latency_aware.auc": 0.02}
# A sequence's scores, by their keys in its row.
OF_SEQUENCE = {f"tracking.{key}": key for key in ("auc", "dp20", "ndp", "on_target")}
OF_SEQUENCE["latency_aware.auc"] = "late_auc"


def evaluation_verdict(metrics: Mapping[str, Any]) -> tuple[str, str]:
    checks = metrics.get("checks", [])
    if metrics["failures"]:
        return "INCOMPLETE", f"No result from {', '.join(metrics['failures'])}."
    if failed := [f"{each['name']} of {each['tracker']}" for each in checks if not each["passed"]]:
        return "FAIL", f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}."
    if not checks:
        return "MEASURED", "The evaluation has no checks, so it neither passes nor fails."
    return "PASS", "The one check holds." if len(checks) == 1 else f"All {len(checks)} checks hold."


def is_evaluation(place: Path) -> bool:
    return (path := _file(place)).is_file() and "benchmark" in _read(path)


def load_evaluations(baseline: Path, candidate: Path) -> tuple[SuiteRecord, SuiteRecord]:
    """A tracker is a case and a sequence a seed. Trackers pair by name, and those that are left in their order."""
    sides = [_read(_file(place)) for place in (baseline, candidate)]
    for place, side in zip((baseline, candidate), sides, strict=True):
        if side.get("labels", "") is None:
            raise BadInputError(f"{place} is a replay without --labels, so it has no scores to compare.")
    try:
        old, new = ([*side["trackers"], *side["failures"]] for side in sides)
        renamed = dict(zip((n for n in new if n not in old), (n for n in old if n not in new), strict=False))
        names = [name for side in sides for scores in side["trackers"].values() for name in scores["sequences"]]
        numbers = {name: number for number, name in enumerate(sorted(set(names)) or ["all sequences"])}
        return _as_suite(sides[0], {}, numbers), _as_suite(sides[1], renamed, numbers)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BadInputError(f"{baseline} or {candidate} is a damaged evaluation: {error!r:.200}") from error


def _file(place: Path) -> Path:
    return place / METRICS_NAME if place.is_dir() else place


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads(read_text(path)))
    except (ValueError, TypeError, RecursionError):
        return {}
    if "benchmark" in stored and stored.get("format") not in range(1, FORMAT + 1):
        raise BadInputError(f"{path} has format {stored.get('format')}; this version reads up to {FORMAT}. Upgrade it.")
    return stored


def _as_suite(metrics: dict[str, Any], renamed: dict[str, str], numbers: dict[str, int]) -> SuiteRecord:
    cases, runs = [], []
    for name in [*metrics["trackers"], *metrics["failures"]]:
        case, scores = renamed.get(name, name), metrics["trackers"].get(name, {})
        source = {f"tracker.{key}": str(value) for key, value in scores.get("source", {}).items()}
        cases.append(Case(name=case, scenario="", system=name, conditions=source))
        for sequence, row in scores.get("sequences", {}).items():
            found = {measure: row[key] for measure, key in OF_SEQUENCE.items() if row.get(key) is not None}
            runs.append(Result(case=case, seed=numbers[sequence], sequence=sequence, status="completed", scores=found))
        if cause := metrics["failures"].get(name):
            runs += [Result(case=case, seed=n, sequence=s, status="failed", cause=cause) for s, n in numbers.items()]
    conditions = {key: metrics.get(key) for key in ("protocol", "sequences", "frames", "labels", "fps")}
    conditions["a pass in real time"] = metrics["latency_ms"] is not None
    conditions["tracker.latency_ms"] = metrics["latency_ms"]
    conditions |= {f"checks.{name}": bounds for name, bounds in metrics.get("bounds", {}).items()}
    held = {measure for run in runs for measure in run.scores}
    return SuiteRecord(
        format=2,
        name=metrics["benchmark"],
        seeds=list(numbers.values()),
        margins={name: margin for name, margin in MARGINS.items() if name in held or not held},
        versions={"tracking.on_target": min(metrics["format"], 2)},
        conditions={name: str(value) for name, value in conditions.items() if value is not None},
        cases=cases,
        runs=runs,
    )
