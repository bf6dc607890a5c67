"""Environment steps a CPU second: `Follow-v0` beside Crazyflow's `DroneReachPos-v0`, at the same control rate.

    python benchmarks/follow_speed.py --peers PYTHON_WITH_CRAZYFLOW

Both get random actions that are made beforehand, and reset by themselves. Each is held to one core, where JAX spends
nothing on threads, and they take short turns, so that a change in the machine's load falls on both.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import gymnasium
import numpy as np

TURN_S, TURNS, WARM_UP_STEPS = 0.3, 15, 400


def make(who, count, control_hz):
    """The environment, and how to hand it actions and to wait for its results."""
    if who == "ours":
        import testbed  # noqa: F401

        return gymnasium.make_vec("testbed/Follow-v0", count, control_hz=control_hz), np.asarray, len
    os.chdir(tempfile.gettempdir())  # MuJoCo leaves a log where it runs
    import crazyflow  # noqa: F401
    import jax

    return gymnasium.make_vec("DroneReachPos-v0", count, freq=control_hz), jax.device_put, jax.block_until_ready


def serve(who, count, control_hz):
    """A turn for each line of input."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    envs, place, wait = make(who, count, control_hz)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions, steps = [place(envs.action_space.sample()) for _ in range(16)], 0
    for step in range(WARM_UP_STEPS):
        wait(envs.step(actions[step % 16])[:4])
    for _ in sys.stdin:
        began, first = time.process_time(), steps
        while time.process_time() < began + TURN_S:
            for _ in range(10):
                wait(envs.step(actions[steps % 16])[:4])
                steps += 1
        print("rate", (steps - first) * count / (time.process_time() - began), flush=True)


def turn(process):
    print(file=process.stdin, flush=True)
    return float(next(line for line in process.stdout if line.startswith("rate ")).split()[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has crazyflow")
    parser.add_argument("--counts", nargs="+", type=int, default=[256, 4096])
    parser.add_argument("--control-hz", type=int, default=50)
    arguments = parser.parse_args()
    for count in arguments.counts:
        words, pipes = [str(count), str(arguments.control_hz)], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen([sys.executable, __file__, "serve", "ours", *words], text=True, **pipes) as ours,
            subprocess.Popen([arguments.peers, __file__, "serve", "theirs", *words], text=True, **pipes) as theirs,
        ):
            rates = np.array([(turn(ours), turn(theirs)) for _ in range(TURNS + 1)])[1:]
        (mine, other), ratios = rates.mean(0), rates[:, 0] / rates[:, 1]
        print(
            f"{count} environments: {mine:,.0f} against Crazyflow's {other:,.0f}, {mine / other:.2f} times "
            f"(turns: {ratios.min():.2f} to {ratios.max():.2f}). Load average: {os.getloadavg()[0]:.1f}"
        )


if __name__ == "__main__":
    serve(sys.argv[2], *map(int, sys.argv[3:])) if sys.argv[1:2] == ["serve"] else main()
