"""Does the drone stop in time? A wall appears at the edge of the depth camera's range, as that goes black or freezes.

    python benchmarks/stopping.py [--seeds 1000-1004] [--set KEY=VALUE ...]

The wall is without end, and only the depth camera sees it, so the car drives on. `Charge` flies at it at full speed.
"""

import argparse
import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_matrix
from testbed.loop.run import run_scenario
from testbed.render.depth import DepthRenderer
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

APPEARS_S, FAULT_S, DURATION_S = 6.0, 2.0, 14.0


class Charge:
    def __init__(self, mission):
        self._speed_mps = mission.max_speed_mps

    def step(self, now):
        return Setpoint((self._speed_mps, 0.0, 0.0), "ned")


class Stop(NamedTuple):
    speed_mps: float  # when the wall appeared
    gap_m: float  # the least between the airframe and the wall
    flight: object


def fly_at_a_wall(controller, fault, seed, settings=()):
    wall = {}

    class Walled(DepthRenderer):
        def depth(self, t_s, pose, actors, lens, far_m):
            metres = super().depth(t_s, pose, actors, lens, far_m)
            if t_s >= APPEARS_S and lens.width > 1:
                north_m = wall.setdefault("north_m", pose.position[0] + far_m)
                pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), -1) + 0.5
                northwards = np.maximum(lens.ray(pixels) @ to_matrix(pose.attitude)[0], 1e-6)
                metres = np.minimum(metres, max(north_m - pose.position[0], 0.01) / northwards).astype(np.float32)
            return metres

    chase = {
        "duration_s": DURATION_S,
        "world": {"kind": "field", "traffic": 0},
        "target": {"kind": "car", "route": [[0, 0], [400, 0]], "speed_mps": [11, 11], "accel_mps2": 3},
        "controller.compute_ms": 0,
        "autopilot.link": "direct",
        "faults": [{"kind": fault, "at_s": APPEARS_S, "lasts_s": FAULT_S}] if fault else [],
    }
    chase |= dict(each.split("=", 1) for each in settings)
    name = f"{__file__}:Charge" if controller == "Charge" else controller
    scenario = load_scenario("street_canyon", seed=seed, tracker="truth", controller=name, settings=chase)
    with TemporaryDirectory() as folder, patch("testbed.loop.ranging.DepthRenderer", Walled):
        flight = load_run(run_scenario(scenario, Path(folder), video=False, pictures=False)).flight
    gap_m = wall["north_m"] - flight["north_m"].max() - math.hypot(*scenario.airframe.half_size_m)
    return Stop(np.interp(APPEARS_S, flight["t_s"], flight["north_mps"]), gap_m, flight)


def main():
    from fairness import seed_range

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=seed_range, default="1000-1004")
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    for controller in ("predictive", "Charge"):
        for fault in (None, "depth_black", "depth_frozen"):
            speeds_mps, gaps_m, _ = zip(
                *(fly_at_a_wall(controller, fault, seed, asked.set) for seed in asked.seeds), strict=True
            )
            speeds = f"{min(speeds_mps):.1f} to {max(speeds_mps):.1f} m/s"
            print(f"{controller}, {fault or 'no fault'}: from {speeds}, least gap {min(gaps_m):.2f} m", flush=True)


if __name__ == "__main__":
    main()
