"""Tunes a follower's options on the typical rig. Either built-in one gets the same search, seeds and cost.

python benchmarks/tune_followers.py predictive|ibvs

No picture is drawn. The true boxes are given the errors of the shipped model of OSSL.
"""

import inspect
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np

from testbed.controllers.registry import BUILT_IN
from testbed.core.seeds import stream
from testbed.envs.surrogate.tracker_model import load_tracker_model
from testbed.loop.run import fly, start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.scenario.loading import load_scenario
from testbed.tracker.types import Box

FLIGHTS = (  # with the camera's delay in milliseconds
    *(("fast_motion", 1, 160), ("cheap_camera", 2, 120), ("night_chase", 3, 60)),
    *(("fast_motion", 4, 60), ("cheap_camera", 5, 120), ("night_chase", 6, 160)),
)
BUDGET = 90  # flights
GIVE_UP = 1.08  # a trial ends once its flights have cost this many times the best options' ones
SETTINGS = {"autopilot.link": "direct", "duration_s": 35, "world.traffic": 0}
FIXED = ("mission", "drag_per_s")  # not gains
TRACKER = load_tracker_model("ossl")


def blur_boxes(simulation):
    rng, add = stream(simulation.scenario.seed, "boxes"), simulation.stack.add_picture
    kept, drift = np.exp(-1 / simulation.scenario.camera.fps / TRACKER.drift_s), np.zeros(4)

    def add_blurred(picture):
        drift[:] = kept * drift + np.sqrt(1 - kept**2) * rng.standard_normal(4)
        errors = TRACKER.bias + drift * TRACKER.drift + rng.normal(0, TRACKER.jitter)
        if box := picture.oracle.box:
            centre = box.center + errors[:2] * np.sqrt(box.width * box.height)
            box = Box.around(*centre.tolist(), *(box[2:] * np.exp(errors[2:])).tolist())
        add(replace(picture, oracle=replace(picture.oracle, box=box)))

    simulation.stack.add_picture = add_blurred


def flight_cost(name, options, case, seed, delay_ms):
    """Range error in metres, 20 more for never following, and a little for jerk."""
    settings = SETTINGS | {"controller.options": options, "camera.latency_ms": delay_ms}
    scenario = load_scenario(case, seed=seed, tracker="truth", controller=name, settings=settings)
    ticks, wanted_m, rate_hz = [], scenario.follow.distance_m, scenario.controller.rate_hz
    with closing(Simulation(scenario, pictures=False, oracle=True)) as simulation:
        start_with_own_controller(simulation)
        blur_boxes(simulation)
        fly(simulation, lambda each: ticks.append(each.tick))
    if simulation.ended != "completed":
        return wanted_m + 20
    error = np.minimum(np.abs([tick.range_m - wanted_m for tick in ticks]), wanted_m)
    following = (error <= wanted_m / 2) & [tick.in_view for tick in ticks]
    jerk = np.diff([tick.drone.velocity for tick in ticks], 2, axis=0) * rate_hz**2
    return np.sqrt(np.mean(error**2)) + 20 * (1 - following.mean()) + 0.1 * np.sqrt(np.mean((jerk**2).sum(1)))


def tune(name):
    """Try scaled copies of the best options so far. A step is taken again if it helps, and reversed if not."""
    parameters = inspect.signature(BUILT_IN[name]).parameters
    best = {key: each.default for key, each in parameters.items() if key not in FIXED}
    rng, least, step, flown, fresh = np.random.default_rng(0), [np.inf] * len(FLIGHTS), np.zeros(len(best)), 0, False
    while flown < BUDGET:
        options = {key: round(float(best[key] * np.exp(each)), 3) for key, each in zip(best, step, strict=True)}
        costs = []
        while len(costs) < len(FLIGHTS) and sum(costs) <= GIVE_UP * sum(least[: len(costs)]):
            costs.append(flight_cost(name, options, *FLIGHTS[len(costs)]))
        flown += len(costs)
        if helped := len(costs) == len(FLIGHTS) and sum(costs) < sum(least):
            best, least = options, costs
            print(f"After {flown} flights: {np.mean(least):.2f} {np.round(least, 1)} {best}", flush=True)
        if helped and step.any():
            fresh = False
        elif fresh:
            step, fresh = -step, False
        else:
            step, fresh = rng.normal(0, 0.4, len(best)) * (rng.permutation(len(best)) < 3), True


if __name__ == "__main__":
    tune(sys.argv[1])
