"""The rig's errors that the stack has not yet found, in full runs and in `Follow-v0`'s model of them.

    python benchmarks/follow_calibration.py FOLDER [--seeds 2]

The runs are kept, and `testbed fit FOLDER --out ossl.json` makes the shipped model of OSSL from them.
"""

import argparse
from pathlib import Path

import numpy as np

from testbed.core.geometry import multiply, turn_between
from testbed.envs.surrogate.self_calibration import attitude_skew_s, findings, real_mount
from testbed.loop.run import run_scenario
from testbed.scenario.loading import load_scenario

SCENARIOS = "day_chase", "fast_motion", "night_chase", "occlusion"
TIMES_S = np.array((0.5, 1, 2, 4, 8, 16, 29))
SETTINGS = {"autopilot.link": "direct", "duration_s": 30}


def left_over(simulation):
    """In the run and in the model: the stamps' error in milliseconds, and the mount's three in degrees."""
    scenario, mission, t_s = simulation.scenario, simulation.mission, simulation.t_us / 1e6
    flown = simulation.stack.rig_errors()["stamp_error_ms"][0] / 1000
    modelled = findings(scenario, mission, True, np.array([t_s]))
    true_s = simulation.rig.stamp_error_s(t_s) - attitude_skew_s(scenario)
    return [
        (1000 * (true_s - stamp_s), *np.degrees(turn_between(mount, real_mount(scenario))))
        for stamp_s, mount in (
            (flown, multiply(mission.mount, simulation.situation.mount_turn)),
            (modelled.stamp_error_s[0], modelled.mount[0]),
        )
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="for each scenario")
    arguments, rows = parser.parse_args(), []

    def watch(simulation):
        if simulation.t_us / 1e6 in TIMES_S:
            rows.append(left_over(simulation))

    for seed, name in enumerate(SCENARIOS * arguments.seeds, 11):
        scenario = load_scenario(name, seed=seed, settings=SETTINGS)
        run_scenario(scenario, arguments.folder / f"{name}-{seed}", video=False, watch=watch)
    squares = np.square(rows).reshape(-1, len(TIMES_S), 2, 4).mean(0)
    for t_s, (flown, modelled) in zip(TIMES_S, squares, strict=True):
        print(
            f"At {t_s:g} s, RMS: stamps {flown[0] ** 0.5:.1f} ms (model {modelled[0] ** 0.5:.1f}), "
            f"mount {flown[1:].mean() ** 0.5:.2f}° (model {modelled[1:].mean() ** 0.5:.2f})"
        )


if __name__ == "__main__":
    main()
