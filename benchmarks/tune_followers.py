"""Tunes a follower's options. Both built-in followers get the same search, budget, seeds and cost.

python benchmarks/tune_followers.py predictive|ibvs
"""

import inspect
import sys
from contextlib import closing

import numpy as np

from testbed.controllers.registry import BUILT_IN
from testbed.loop.run import fly, start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.scenario.loading import load_scenario

FLIGHTS = ((101, 200), (102, 0), (103, 100))  # seed, and milliseconds from exposure to controller
TRIALS = 30
SETTINGS = {
    "autopilot.link": "direct",
    "tracker.latency_ms": 0,
    "controller.latency_ms": 0,
    "duration_s": 35,
    "world.traffic": 0,
}
FIXED = ("mission", "drag_per_s")  # not gains


def flight_cost(name, options, seed, delay_ms):
    """Range error in metres, 20 more for never following, and a little for jerk."""
    settings = SETTINGS | {"controller.options": options, "camera.latency_ms": delay_ms}
    scenario = load_scenario("fast_motion", seed=seed, tracker="truth", controller=name, settings=settings)
    ticks, wanted_m, rate_hz = [], scenario.follow.distance_m, scenario.controller.rate_hz
    with closing(Simulation(scenario, pictures=False, oracle=True)) as simulation:
        start_with_own_controller(simulation)
        fly(simulation, lambda each: ticks.append(each.tick))
    if simulation.ended != "completed":
        return wanted_m + 20
    error = np.minimum(np.abs([tick.range_m - wanted_m for tick in ticks]), wanted_m)
    following = (error <= wanted_m / 2) & [tick.in_view for tick in ticks]
    jerk = np.diff([tick.drone.velocity for tick in ticks], 2, axis=0) * rate_hz**2
    return np.sqrt(np.mean(error**2)) + 20 * (1 - following.mean()) + 0.1 * np.sqrt(np.mean((jerk**2).sum(1)))


def tune(name):
    """Try scaled copies of the best options so far; a step that helps is taken again."""
    parameters = inspect.signature(BUILT_IN[name]).parameters
    best = {key: each.default for key, each in parameters.items() if key not in FIXED}
    rng, least, step = np.random.default_rng(0), np.inf, np.zeros(len(best))
    for _ in range(TRIALS):
        options = {key: round(float(best[key] * np.exp(each)), 3) for key, each in zip(best, step, strict=True)}
        total = 0.0
        for flight in FLIGHTS:
            if total < least:
                total += flight_cost(name, options, *flight) / len(FLIGHTS)
        if total >= least or not step.any():
            step = rng.normal(0, 0.4, len(best)) * (rng.permutation(len(best)) < 3)
        if total < least:
            best, least = options, total
            print(f"{least:.2f} {best}", flush=True)


if __name__ == "__main__":
    tune(sys.argv[1])
