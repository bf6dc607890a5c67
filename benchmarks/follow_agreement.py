"""How far apart `Follow-v0` and `Chase-v0` are after the same actions, over 10 s of free flight.

python benchmarks/follow_agreement.py [--seeds 10]
"""

import argparse
import math

import gymnasium
import numpy as np

import testbed  # noqa: F401

SECONDS = 10
CASES = {
    "day_chase": {},
    "day_chase, randomised, 10 Hz": {"randomise": True, "control_hz": 10},
    "fast_motion": {"scenario": "fast_motion"},
    "storm": {"scenario": "storm"},
    "velocity_change": {"action": "velocity_change"},
    "rates": {"action": "rates"},
}
HIGH = {"follow.height_m": 40, "follow.distance_m": 50, "world.traffic": 0, "duration_s": SECONDS}  # clear of scenery


def actions(seed, control_hz, kind):
    """A new random one each second. Body rates come in pairs that undo each other, so that it stays upright."""
    drawn = np.random.default_rng(seed).uniform(-1, 1, (SECONDS, 4))
    if kind == "rates":
        drawn[1::2] = -drawn[::2]
        drawn = drawn * (0.1, 0.1, 0.2, 0.1) + (0, 0, 0, 0.03)
    return drawn.repeat(round(control_hz), 0)


def furthest_m(seed, **arguments):
    arguments = {"tracker": "truth", "settings": HIGH, "lost_after_s": math.inf} | arguments
    paths = []
    for name in ("testbed/Chase-v0", "testbed/Follow-v0"):
        with gymnasium.make(name, **arguments) as env:
            env.reset(seed=seed)
            interface = env.unwrapped.interface
            paths.append(
                [env.step(each)[4]["position"] for each in actions(seed, interface.control_hz, interface.action)]
            )
    return np.linalg.norm(np.subtract(*paths), axis=1).max()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    for label, case in CASES.items():
        apart_m = [furthest_m(seed, **case) for seed in seeds]
        print(f"{label}: at most {max(apart_m):.4f} m apart, and {np.median(apart_m):.4f} m on the median seed")
