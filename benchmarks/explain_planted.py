"""Does `testbed explain` name a planted cause first?

python benchmarks/explain_planted.py [--list tuning --first-seed 1] [--only 3 7] [--out DIR]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.scenario.documents import read_document
from testbed.scenario.loading import load_scenario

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
