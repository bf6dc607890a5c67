"""Are the hard scenarios fair? A pilot that is given the truth flies each seed, and the scenario's own checks judge it.

    python benchmarks/fairness.py [SCENARIO ...] [--seeds 1000-1019] [--set KEY=VALUE ...] [--out DIR]

It knows the world, the target's future and where the drone really is. Its setpoints go through the envelope and the
embedded autopilot, to the seed's airframe in the seed's wind. The envelope's floor is taken away, since it goes by an
estimate of the height. A seed that fails is planned again, with a wider search.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from testbed.batch.hunt.pilot import PILOT, tell_the_truth
from testbed.loop.run import run_scenario
from testbed.reports.measures import look_up
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

HARD = ("hill_climb", "forest_trail", "street_canyon", "hide_and_seek")
WIDTHS = (120, 400, 1000)
SHOWN = (
    "follow.following",
    "follow.visible",
    "follow.least_clearance_m",
    "follow.range_rmse_m",
    "follow.height_rmse_m",
)


def fly(name: str, seed: int, width: int, settings: list[str], folder: Path) -> dict[str, Any]:
    own = [
        "autopilot.link=direct",
        "controller.compute_ms=0",
        "follow.min_height_m=0",
        f"controller.options.width={width}",
    ]
    scenario = load_scenario(name, seed=seed, tracker="truth", controller=PILOT, settings=own + settings)
    run_scenario(scenario, folder, video=False, pictures=False, watch=tell_the_truth)
    return score(load_run(folder))


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", default=HARD)
    parser.add_argument("--seeds", type=seed_range, default="1000-1019")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--out", type=Path, help="keeps the runs")
    asked = parser.parse_args()
    print("scenario seed width", *SHOWN)
    for name in asked.scenarios:
        found = []
        for seed in asked.seeds:
            for width in asked.widths:
                with TemporaryDirectory() as scratch:
                    metrics = fly(name, seed, width, asked.set, (asked.out or Path(scratch)) / f"{name}-{seed}-{width}")
                failed = [each["name"] for each in metrics["checks"] if not each["passed"]]
                values = [look_up(metrics, each) for each in SHOWN]
                print(name, seed, width, *(f"{each:.2f}" for each in values), metrics["cause"], *failed, flush=True)
                if metrics["passed"]:
                    found.append(values)
                    break
        worst = [*np.min(found, axis=0)[:3], *np.max(found, axis=0)[3:]] if found else []
        print(f"{name}: {len(found)} seeds pass, at worst with", *(f"{each:.2f}" for each in worst))


if __name__ == "__main__":
    main()
