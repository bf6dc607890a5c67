"""Flights among obstacles, with OSSL, noisy depth and the typical rig.

    python benchmarks/obstacles.py hard [SCENARIO ...] [--controller ibvs] [--cut] [--seeds 2000-2019] [--set KEY=VALUE]
    python benchmarks/obstacles.py forest [--seeds 2000-2003]

`hard` flies the scenarios as they are shipped. `forest` flies 20 s of `forest_trail` at each speed and density.
With --cut, a flight ends once it has lost the target for too long to pass, so later collisions are not counted.
"""

import argparse
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from fairness import HARD, seed_range

from testbed.loop.run import run_scenario
from testbed.loop.simulation import Simulation
from testbed.reports.following import LONGEST_GAP_S, in_place
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

SPEEDS_MPS, AREAS_M2 = (3, 5, 7, 9), (50, 25, 16)


class Cut:
    def __init__(self) -> None:
        self.lost, self._followed_s = False, 0.0

    def __call__(self, simulation: Simulation) -> None:
        tick, mission = simulation.tick, simulation.mission
        if tick.in_view and in_place(tick.range_m, mission.distance_m, tick.height_m, mission.height_m):
            self._followed_s = tick.t_s
        if tick.t_s - self._followed_s > LONGEST_GAP_S + 0.1 and not simulation.ended:
            self.lost = True
            raise KeyboardInterrupt


def fly(name: str, controller: str, seed: int, settings: list[str], cut: bool) -> tuple[str, str]:
    """The outcome, and its details."""
    scenario, watch = load_scenario(name, seed=seed, controller=controller, settings=settings), Cut()
    with TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, watch=watch if cut else None))
    if run.status not in ("completed", "collision") and not watch.lost:
        raise SystemExit(f"{name}, seed {seed}: {run.info.cause}")
    flown = f"{run.flight['t_s'].iloc[-1]:.0f} s, {run.flight['clearance_m'].min():.2f} m clear"
    if run.status == "collision":
        return "collided", run.info.cause
    if watch.lost:
        return "failed", f"{flown}, lost"
    metrics = score(run)
    missed = " ".join(each["name"] for each in metrics["checks"] if not each["passed"])
    return "passed" if metrics[
        "passed"
    ] else "failed", f"{flown}, following {metrics['follow']['following']:.3f} {missed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("hard", "forest"))
    parser.add_argument("scenarios", nargs="*", default=HARD)
    parser.add_argument("--controller", default="predictive")
    parser.add_argument("--cut", action="store_true")
    parser.add_argument("--seeds", type=seed_range, default="2000-2019")
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    cases = {name: (name, []) for name in asked.scenarios}
    if asked.part == "forest":
        cases = {
            f"{speed} m/s, {area} m²": (
                "forest_trail",
                [f"target.speed_mps=[{speed}, {speed}]", f"world.area_per_tree_m2={area}", "duration_s=20"],
            )
            for speed, area in product(SPEEDS_MPS, AREAS_M2)
        }
    outcomes = defaultdict(Counter)
    for seed, (case, (name, settings)) in product(asked.seeds, cases.items()):
        outcome, details = fly(name, asked.controller, seed, settings + asked.set, asked.cut)
        outcomes[case][outcome] += 1
        print(f"{case}, seed {seed}: {outcome}: {details}", flush=True)
    for case, counts in outcomes.items():
        print(f"{case}: {dict(counts)}")


if __name__ == "__main__":
    main()
