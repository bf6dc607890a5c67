"""`Chase-v0` from pixels: CPU time for a rendered frame beside PyFlyt's, and the time and memory of resets.

    python benchmarks/render_env.py frames --peers PYTHON_WITH_PYFLYT
    python benchmarks/render_env.py resets --count 1000

The two simulators take turns of under a second, so that a change in the machine's load falls on both.
"""

import argparse
import os
import resource
import subprocess
import time
from contextlib import closing
from pathlib import Path

import cv2
import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

import testbed  # noqa: F401
from testbed.loop.run import start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.scenario.loading import load_scenario

PIXELS = {"observation": "pixels", "tracker": "truth"}  # which computes nothing
TURN_STEPS = 200
CLOSING_PER_S, TURNING_PER_S = 1.0, 2.0


def chasing(info, env):
    """An action that keeps up with the target, so that the pictures are those of a real chase."""
    simulation = env.unwrapped._simulation
    now, mission = simulation.situation, simulation.mission
    north, east, down = (info["target_position"] - info["position"]).tolist()
    yaw, bearing = now.vehicle.yaw, np.arctan2(east, north)
    gap_m = np.hypot(north, east) - mission.distance_m
    velocity = complex(*simulation.tick.target.velocity[:2]) + CLOSING_PER_S * gap_m * np.exp(1j * bearing)
    body = velocity * np.exp(-1j * yaw) / mission.max_speed_mps
    turn = TURNING_PER_S * np.sin(bearing - yaw) / np.radians(120)
    action = np.zeros(env.action_space.shape, np.float32)
    action[:4] = body.real, body.imag, (down - mission.height_m) / 3, turn
    return action.clip(-1, 1)


def our_turns(env, seeds):
    """Yields CPU seconds inside `step`, and the frames that were rendered in them."""
    for seed in seeds:
        _, info = env.reset(seed=seed)
        simulation, ended = env.unwrapped._simulation, False
        while not ended:
            spent_s, first = 0.0, simulation.newest.number
            for _ in range(TURN_STEPS):
                action, began = chasing(info, env), time.process_time()
                *_, terminated, truncated, info = env.step(action)
                spent_s += time.process_time() - began
                assert simulation.newest.frame.image is not None and not terminated
                if ended := truncated:
                    break
            yield spent_s, simulation.newest.number - first


def frames(arguments, settings):
    command = [arguments.peers, Path(__file__).with_name("render_peers.py"), "pyflyt-in-turns", "-", *arguments.size]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(map(str, command), text=True, **pipes) as peer:

        def their_turn_ms():
            print(file=peer.stdin, flush=True)
            return float(next(line for line in peer.stdout if line.startswith("ms ")).split()[1])

        their_turn_ms()
        for name in arguments.scenarios:
            flight = settings | {"duration_s": arguments.seconds}
            with gymnasium.make("testbed/Chase-v0", scenario=name, **PIXELS, settings=flight) as env:
                next(our_turns(env, [0]))  # loads compiled code and shaders
                turns = [(*ours, their_turn_ms()) for ours in our_turns(env, range(1, 1 + arguments.count))]
            spent_s, count, theirs_ms = np.array(turns).T
            ours, theirs = count.sum() / spent_s.sum(), 1000 / theirs_ms.mean()
            print(f"{name}: {ours:.0f} frames a CPU second against PyFlyt's {theirs:.0f}, {ours / theirs:.2f} times")


def resets(arguments, settings):
    for name in arguments.scenarios:
        scenario = load_scenario(name, tracker="truth", settings=settings | {"autopilot.link": "direct"})
        rows = []
        for seed in range(arguments.count + 1):
            began = np.array((time.process_time(), time.perf_counter()))
            with closing(Simulation(scenario.model_copy(update={"seed": seed}), oracle=True)) as simulation:
                start_with_own_controller(simulation)
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            rows.append((*((time.process_time(), time.perf_counter()) - began), peak_mb))
        cpu_s, wall_s, peak_mb = np.array(rows[1:]).T
        print(
            f"{name}: a reset takes {np.median(cpu_s):.3f} s of CPU (95% under {np.percentile(cpu_s, 95):.3f}) and "
            f"{np.median(wall_s):.3f} s of wall time. The first took {rows[0][0]:.2f} s of CPU.\n  Peak MB after each "
            f"fifth of {arguments.count}: {', '.join(f'{part[-1]:.0f}' for part in np.array_split(peak_mb, 5))}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("frames", "resets"))
    parser.add_argument("--peers", help="a Python that has PyFlyt")
    parser.add_argument("--scenarios", nargs="+", default=["day_chase", "night_chase"])
    parser.add_argument("--size", nargs=2, type=int, default=(128, 128))
    parser.add_argument("--count", type=int, default=5, help="of seeds")
    parser.add_argument("--seconds", type=float, default=20, help="of each flight")
    arguments = parser.parse_args()
    if arguments.what == "frames" and not arguments.peers:
        parser.error("frames needs --peers")
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        settings = {"camera.width": arguments.size[0], "camera.height": arguments.size[1]}
        {"frames": frames, "resets": resets}[arguments.what](arguments, settings)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
