"""Does `testbed explain` name a planted cause first?

python benchmarks/explain_planted.py [--list slight] [--first-seed 1] [--only 3 7] [--out DIR]

With the same `--out`, a flight that is there already is not flown again.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from in_process import flights_here

from testbed.batch.explain.running import USUAL_FLIGHTS, explain, store
from testbed.batch.flights import Flight, Flights, Order
from testbed.reports.explanation import FLIGHTS_FOLDER
from testbed.reports.publish import publish
from testbed.scenario.documents import read_document
from testbed.scenario.loading import load_scenario

PLANTED, SLIGHT = (read_document(Path(__file__).with_name(f"{n}_failures.yaml"))[0] for n in ("planted", "slight"))
SEEDS_TRIED, WORSE = 8, 4 / 3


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


def failure_of(case: dict[str, Any], slight: bool, first_seed: int, flights: Flights) -> Flight | None:
    """On the first seed on which the plant alone makes it fail."""
    healthy = dict(dotted(PLANTED["usual"])) | case.get("with", {})
    planted = healthy | case["plant"]

    def fly(settings: dict[str, Any], seed: int) -> Flight:
        return flights.fly([Order("trial", load_scenario("day_chase", seed=seed, settings=settings))])[0]

    for seed in range(first_seed, first_seed + SEEDS_TRIED):
        bound = {}
        if slight:
            low_m, high_m = (fly(each, seed).result.scores["follow.range_rmse_m"] for each in (healthy, planted))
            if high_m < WORSE * low_m:
                continue
            bound = {"checks.follow.range_rmse_m.max": round((low_m + high_m) / 2, 2)}
        if (failure := fly(planted | bound, seed)).outcome == "fail" and fly(healthy | bound, seed).outcome == "pass":
            return failure
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--list", choices=("measured", "tuning", "slight"), default="measured")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", type=int, nargs="+")
    parser.add_argument("--out", type=Path, help="keeps the runs")
    asked, counts, hits = parser.parse_args(), [], 0
    cases = [(n, case) for n, case in enumerate((PLANTED | SLIGHT)[asked.list]) if not asked.only or n in asked.only]
    for number, case in cases:
        with TemporaryDirectory() as scratch:
            out = (asked.out or Path(scratch)) / str(number)
            if not (failure := failure_of(case, asked.list == "slight", asked.first_seed, flights_here(out))):
                print(number, case["cause"], "did not fail on any seed", flush=True)
                continue
            folder = out / failure.result.folder
            metrics, flights = publish(folder), flights_here(folder / FLIGHTS_FOLDER)
            found, _ = explain(failure.scenario, metrics, flights, USUAL_FLIGHTS, FLIGHTS_FOLDER, [])
            store(folder, found)
        names = [cause.name for cause in found.causes]
        hits, counts = hits + (hit := names[:1] == [case["cause"]]), [*counts, found.flights]
        link = found.first_break and found.first_break.link
        print(number, case["cause"], "right" if hit else "WRONG", found.flights, link, found.summary, flush=True)
    print(
        f"Named first in {hits} of {len(counts)}, with at most {max(counts)} flights, {median(counts):g} at the median"
    )


if __name__ == "__main__":
    main()
