"""Search for a controller's gain, on flights without pictures.

python examples/tune_gains.py --controller examples/my_controller.py:Simple --option gain --between 0.1 3
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from scipy.optimize import minimize_scalar

from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--scenario", default="day_chase")
parser.add_argument("--controller", default="predictive")
parser.add_argument("--option", default="range_gain")
parser.add_argument("--between", nargs=2, type=float, default=(0.05, 2))
parser.add_argument("--seconds", type=float, default=30)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--trials", type=int, default=8)
arguments = parser.parse_args()


def range_error_m(gain, seed):
    settings = {f"controller.options.{arguments.option}": float(gain), "duration_s": arguments.seconds}
    scenario = load_scenario(
        arguments.scenario,
        seed=seed,
        tracker="truth",
        controller=arguments.controller,
        settings=settings | {"autopilot.link": "direct"},  # the same flight as through MAVSDK, and quicker
    )
    with tempfile.TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, pictures=False))
        return score(run)["follow"]["range_rmse_m"]


def cost(gain):
    """Every gain flies the same seeds. Test the winner on others, with a real tracker."""
    error_m = fmean(range_error_m(gain, seed) for seed in range(100, 100 + arguments.seeds))
    print(f"{arguments.option} {gain:.3f}: range error {error_m:.3f} m")
    return error_m


best = minimize_scalar(cost, bounds=arguments.between, options={"maxiter": arguments.trials})
print(f"Best: --set controller.options.{arguments.option}={best.x:.3f}")
