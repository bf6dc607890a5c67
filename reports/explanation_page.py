"""The part of a run's page that says why it failed, with the flights side by side."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError
from testbed.reports.charts import trace_chart
from testbed.reports.explanation import Flown, read_explanation, spelt
from testbed.reports.following import station_of
from testbed.reports.measures import MEASURES, look_up
from testbed.reports.record import Run, load_run
from testbed.reports.run_player import map_of

MOST_BESIDE = 2
FOLDER = re.compile(r"(\.\./)*(\w[\w-]*/)+seed-\d+")  # so that a stored name leads to no other site
WORDS = {"cause": "a cause", "luck": "may be luck", "unchecked": "passed once, unchecked"}


def explanation_view(run: Run, metrics: dict[str, Any]) -> dict[str, Any] | None:
    if not (found := read_explanation(run.folder)):
        return None
    failed = [check["name"] for check in metrics["checks"] if not check["passed"] and check["name"] in MEASURES]
    runs = [("As flown", run, metrics)]
    for cause in found.causes[:MOST_BESIDE]:
        with suppress(BadInputError, OSError, ValueError):  # its flights may have been deleted to save room
            if cause.flights and FOLDER.fullmatch(cause.flights[0].folder):
                other = load_run(run.folder / cause.flights[0].folder)
                runs.append((f"With {cause.remedy}", other, json.loads((other.folder / "metrics.json").read_bytes())))

    def link(flown: Flown) -> str | None:
        there = FOLDER.fullmatch(flown.folder) and (run.folder / flown.folder / "report.html").is_file()
        return f"{flown.folder}/report.html" if there else None

    flown = [each for each in runs if len(each[1].flight) > 1]
    sides = [_side(title, each, scores, failed) for title, each, scores in flown] if len(flown) > 1 else []
    return {
        "found": found,
        "sides": sides,
        "view": max((side["map"]["view"] for side in sides if side["map"]), key=lambda view: view[2], default=None),
        "chart": _ranges([each for _, each, _ in flown]) if len(flown) > 1 else None,
        "link": link,
        "spelt": spelt,
        "words": WORDS,
    }


def _side(title: str, run: Run, metrics: dict[str, Any], failed: list[str]) -> dict[str, Any]:
    return {
        "title": title,
        "map": map_of(run.flight, run.info.map),
        "scores": [(MEASURES[name].title, MEASURES[name].show(look_up(metrics, name))) for name in failed],
    }


def _ranges(runs: list[Run]) -> Any:
    t_s = np.linspace(0, max(run.flown_s for run in runs), 400)
    traces = {}
    for run, colour in zip(runs, ("var(--fail)", "var(--pass)", "var(--accent)"), strict=False):
        errors_m = station_of(run).range_error_m[: len(run.flight)]
        traces[colour] = (np.interp(t_s, run.flight["t_s"], errors_m, right=np.nan), colour, 2.0)
    both = np.concatenate([values for values, _, _ in traces.values()])
    scale = np.resize([np.nanmin(both), np.nanmax(both)], len(t_s))
    return trace_chart("Range error (m)", t_s, {"scale": (scale, "none", 0.0)} | traces)
