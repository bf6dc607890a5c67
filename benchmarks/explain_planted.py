"""Does `testbed explain` name a planted cause first?

python benchmarks/explain_planted.py [--list tuning --first-seed 1] [--only 3 7] [--out DIR]
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from in_process import flights_here

from testbed.batch.explain.running import USUAL_FLIGHTS, explain, store
from testbed.loop.run import run_scenario
from testbed.reports.explanation import FLIGHTS_FOLDER
from testbed.reports.publish import publish
from testbed.scenario.documents import read_document
from testbed.scenario.loading import load_scenario
from testbed.scenario.schema import Scenario

PLANTED = read_document(Path(__file__).with_name("planted_failures.yaml"))[0]
SEEDS_TRIED = 8


class Bluest:
    """A tracker that takes the furthest blue thing in the picture, whichever it is."""

    def init(self, image: Any, box: Any) -> None:
        pass

    def update(self, image: Any) -> Any:
        red, _, blue = image.transpose(2, 0, 1).astype(int)
        mask = cv2.morphologyEx((blue > 1.6 * red + 15).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9)))
        blobs = [each for each in cv2.connectedComponentsWithStats(mask)[2][1:].tolist() if each[4] > 30]
        return min(blobs, key=lambda blob: blob[1])[:4] if blobs else None


def dotted(section: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        yield from dotted(value, f"{above}{key}.") if isinstance(value, dict) else [(above + key, value)]


def failed_run(case: dict[str, Any], first_seed: int, out: Path) -> Path | None:
    """On the first seed on which the plant alone makes it fail."""
    healthy = dict(dotted(PLANTED["usual"])) | case.get("with", {})
    for seed in range(first_seed, first_seed + SEEDS_TRIED):
        for name, settings, passes in (("planted", healthy | case["plant"], False), ("healthy", healthy, True)):
            scenario = load_scenario("day_chase", seed=seed, settings=settings)
            if publish(run_scenario(scenario, out / f"{name}-{seed}", video=False, pictures=False))["passed"] != passes:
                break
        else:
            return out / f"planted-{seed}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--list", choices=("measured", "tuning"), default="measured")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", type=int, nargs="+")
    parser.add_argument("--out", type=Path, help="keeps the runs")
    asked, counts, hits = parser.parse_args(), [], 0
    cases = [(n, case) for n, case in enumerate(PLANTED[asked.list]) if not asked.only or n in asked.only]
    for number, case in cases:
        with TemporaryDirectory() as scratch:
            if not (folder := failed_run(case, asked.first_seed, (asked.out or Path(scratch)) / str(number))):
                print(number, case["cause"], "did not fail on any seed", flush=True)
                continue
            scenario, metrics = load_run_scenario(folder, case), json.loads((folder / "metrics.json").read_bytes())
            flights = flights_here(folder / FLIGHTS_FOLDER)
            found, _ = explain(scenario, metrics, flights, USUAL_FLIGHTS, FLIGHTS_FOLDER, [])
            store(folder, found)
        names = [cause.name for cause in found.causes]
        hits, counts = hits + (hit := names[:1] == [case["cause"]]), [*counts, found.flights]
        link = found.first_break and found.first_break.link
        print(number, case["cause"], "right" if hit else "WRONG", found.flights, link, found.summary, flush=True)
    print(
        f"Named first in {hits} of {len(cases)}, with at most {max(counts)} flights, {median(counts):g} at the median"
    )


def load_run_scenario(folder: Path, case: dict[str, Any]) -> Scenario:
    tracker = (case.get("with", {}) | case["plant"]).get("tracker.name", "truth")
    return load_scenario(folder / "scenario.yaml", settings={"tracker.name": tracker})


if __name__ == "__main__":
    main()
