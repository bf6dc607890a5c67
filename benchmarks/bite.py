"""Do the hard scenarios bite? Counts the seeds on which a follower fails them, as they are shipped.

    python benchmarks/bite.py [SCENARIO ...] [--controllers ibvs predictive] [--seeds 1000-1019] [--set KEY=VALUE ...]

A run is cut short once it has broken a check for good, and a count stops once it shows whether half of the seeds fail.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from fairness import HARD, seed_range

from testbed.loop.run import run_scenario
from testbed.loop.simulation import Simulation
from testbed.reports.following import LONGEST_GAP_S, in_place
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario


class GiveUp:
    """`cause` says why the run can no longer pass."""

    def __init__(self, clearance_m: float) -> None:
        self.cause, self._clearance_m, self._followed_s = "", clearance_m, 0.0

    def __call__(self, simulation: Simulation) -> None:
        tick, mission = simulation.tick, simulation.mission
        if tick.in_view and in_place(tick.range_m, mission.distance_m, tick.height_m, mission.height_m):
            self._followed_s = tick.t_s
        lost = tick.t_s - self._followed_s > LONGEST_GAP_S + 0.1
        if (lost or simulation.drone.body.gap_m < self._clearance_m) and not simulation.ended:
            self.cause = "lost" if lost else "too near"
            raise KeyboardInterrupt


def fly(name: str, controller: str, seed: int, settings: list[str]) -> tuple[str, str]:
    """The outcome, and its details."""
    scenario = load_scenario(name, seed=seed, controller=controller, settings=settings)
    watch = GiveUp(scenario.all_checks()["follow.least_clearance_m"].min)
    with TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, pictures=False, watch=watch))
    if run.status not in ("completed", "collision") and not watch.cause:
        raise SystemExit(f"{name}, seed {seed}: {run.info.cause}")
    if watch.cause:
        return (
            watch.cause,
            f"after {run.flight['t_s'].iloc[-1]:.0f} s, with {run.flight['clearance_m'].min():.2f} m clear",
        )
    if run.status == "collision":
        return "collided", run.info.cause
    metrics = score(run)
    missed = " ".join(each["name"] for each in metrics["checks"] if not each["passed"])
    return ("passed", "") if metrics["passed"] else ("missed a check", missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", default=HARD)
    parser.add_argument("--controllers", nargs="+", default=("ibvs", "predictive"))
    parser.add_argument("--seeds", type=seed_range, default="1000-1019")
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    for name in asked.scenarios:
        for controller in asked.controllers:
            outcomes: Counter[str] = Counter()
            for seed in asked.seeds:
                outcome, details = fly(name, controller, seed, asked.set)
                outcomes[outcome] += 1
                print(name, controller, seed, outcome, details, flush=True)
                half = len(asked.seeds) / 2
                if outcomes.total() - outcomes["passed"] >= half or outcomes["passed"] > half:
                    break
            print(f"{name}, {controller}: of {outcomes.total()} flown, {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
