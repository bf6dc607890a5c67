"""What worlds cost: CPU time for a frame, and the most memory.

    git worktree add ../before 10f0db3
    python benchmarks/world_cost.py --before ../before

A frame is the picture, the sensor and the truth, with its share of the depth camera and the range finder. The camera
follows the target from its wanted place. Each case has a process of its own, and the processes take turns every few
frames, so that other load on the machine slows them alike.
"""

import argparse
import math
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

TURNS, FRAMES = 30, 10  # in one stretch of the chase, so that redrawing the maps of light counts too
HERE = Path(__file__).resolve().parents[1]


def serve(name, seed, settings):
    """For each line that it reads, films a few frames and prints their CPU time."""
    import cv2

    from testbed.core.geometry import Pose, from_euler
    from testbed.loop.cameras import open_camera
    from testbed.scenario.loading import load_scenario
    from testbed.world.build import build_world

    cv2.setNumThreads(1)
    scenario = load_scenario(name, seed=seed, settings=settings)
    world, follow, fps = build_world(scenario), scenario.follow, scenario.camera.fps
    camera, samplers, frames = open_camera(scenario, world), ranging(scenario, world), 0
    track = world.cast.journeys[:, 0]
    for _ in sys.stdin:
        began = time.process_time()
        for _ in range(FRAMES):
            t_s = 6 + 14 * (seed % 3) + frames / fps
            target = world.cast.at(t_s, 1)[0]
            behind = [np.interp(target.travelled_m - follow.distance_m, track[:, 4], track[:, i]) for i in (0, 1)]
            eye = np.array((*behind, target.position[2] - follow.height_m))
            north, east, down = target.centre - eye
            yaw, pitch = math.atan2(east, north), -math.atan2(down, math.hypot(north, east))
            camera.capture(t_s, Pose(eye, from_euler(0, pitch, yaw)), target.velocity, np.zeros(3))
            for sampler in samplers:
                sampler.arrivals(round(frames * 1e6 / fps), Pose(eye, from_euler(0, 0, yaw)))
            frames += 1
        memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print((time.process_time() - began) * 1000 / FRAMES, memory_mb, flush=True)


def ranging(scenario, world):
    if not getattr(scenario, "depth", None):
        return []
    from testbed.render.depth import DepthRenderer
    from testbed.sensors.ranging import depth_camera, range_finder
    from testbed.sensors.rig import Rig

    source = DepthRenderer(world.scenery)
    return [depth_camera(scenario, world, source, Rig(scenario)), range_finder(scenario, world, source)]


def side_by_side(cases, seeds):
    """Each case is a tree of the source, a scenario and settings. Returns their mean times and most memory."""
    found = []
    for seed in seeds:
        with ExitStack() as running:
            servers = [
                running.enter_context(
                    subprocess.Popen(
                        [sys.executable, __file__, "--serve", name, str(seed), *settings],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        env=os.environ | {"PYTHONPATH": str(tree)},
                        text=True,
                    )
                )
                for tree, name, *settings in cases
            ]
            for turn in range(TURNS + 1):  # the first warms them up
                answers = []
                for server in servers:
                    print(file=server.stdin, flush=True)
                    answers.append([float(word) for word in server.stdout.readline().split()])
                found += [answers] * bool(turn)
    return np.mean(found, axis=0)[:, 0], np.max(found, axis=0)[:, 1]


def compare(title, first, second, seeds):
    (first_ms, second_ms), (_, second_mb) = side_by_side([first, second], seeds)
    print(
        f"{title}: {second_ms:.1f} ms against {first_ms:.1f}, {second_ms / first_ms:.2f} times, in {second_mb:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="another tree of the source, to compare flat scenarios with")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--flat", nargs="*", default=["day_chase", "night_chase"])
    parser.add_argument("--hard", nargs="*", default=["forest_trail"])
    parser.add_argument("--large", nargs="*", default=["night_chase", "forest_trail", "hill_climb"])
    parser.add_argument("--serve", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.serve[0], int(arguments.serve[1]), arguments.serve[2:])
    from testbed.scenario.loading import load_scenario

    seeds = range(1, arguments.seeds + 1)
    for name in arguments.flat if arguments.before else ():
        compare(f"{name}, over before", (arguments.before.resolve(), name), (HERE, name), seeds)
    for name in arguments.hard:
        compare(f"{name}, over night_chase", (HERE, "night_chase"), (HERE, name), seeds)
    for name in arguments.large:
        side_m = load_scenario(name).world.size_m * math.sqrt(10)
        compare(f"{name} of ten times the area", (HERE, name), (HERE, name, f"world.size_m={side_m}"), seeds)
    return None


if __name__ == "__main__":
    main()
