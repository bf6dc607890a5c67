"""Whether a board's latency shapes the flight, and whether its profile stands in for it.

python benchmarks/hil_latency.py [--seeds 3] [--set duration_s=30]...

The slow board is OSSL with a sleep of 80 ms in each call. Its profile comes from a seed that is not flown here.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from hil_agent import PARTS, serving

from testbed.loop.profiling import record_profile
from testbed.loop.run import run_scenario
from testbed.reports.measures import look_up
from testbed.reports.publish import publish
from testbed.scenario.loading import load_scenario
from testbed.stacks.board_settings import BoardSettings

SCORES = "timing.tracker_ms_median timing.skipped_share latency_aware.auc compensated.auc follow.range_rmse_m"
SCORES += " tracking.on_target follow.following"
MEASURED = "tracker.latency_ms=measured"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()

    def scenario(seed, *changes):
        return load_scenario("night_chase", seed=seed, settings=[*asked.set, *changes])

    with (
        tempfile.TemporaryDirectory() as folder,
        serving(f"--allow=slow={PARTS}:Troubled", "--option=slow.extra_ms=80") as agent,
    ):
        board, slow, path = BoardSettings(agent.address), [MEASURED, "tracker.name=slow"], Path(folder) / "slow.json"
        path.write_text(record_profile(scenario(asked.seeds + 1, *slow), board).model_dump_json())
        print(f"{'':20}{SCORES}")
        for title, changes, used in (
            ("agent", [MEASURED], board),
            ("agent, 80 ms slower", slow, board),
            ("its profile", [f"tracker.latency_ms={path}"], None),
        ):
            rows = []
            for seed in range(1, asked.seeds + 1):
                out = run_scenario(scenario(seed, *changes), Path(folder, f"{title}{seed}"), video=False, board=used)
                metrics = publish(out)
                rows.append([look_up(metrics, name) for name in SCORES.split()])
                print(f"  seed {seed:<13}{'  '.join(f'{value:.3f}' for value in rows[-1])}  {metrics['status']}")
            means = "  ".join(f"{value:.3f}" for value in np.mean(rows, 0))
            print(f"{title:20}{means}  load {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
