"""Resident memory of each environment over many resets, with a new randomised seed and a few steps for each.

python benchmarks/env_memory.py [--resets 1000]
"""

import argparse
import resource
from pathlib import Path

import gymnasium

import testbed  # noqa: F401

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--resets", type=int, default=1000)
resets = parser.parse_args().resets
shared = {"randomise": True, "settings": {"duration_s": 10}}

for env in (
    gymnasium.make_vec("testbed/Follow-v0", 256, courses=1, **shared),
    gymnasium.make("testbed/Chase-v0", observation="pixels", size=(128, 128), **shared),
):
    megabytes = []
    for seed in range(resets):
        env.reset(seed=seed)
        for _ in range(3):
            env.step(env.action_space.sample())
        if (seed + 1) % max(resets // 10, 1) == 0:
            megabytes.append(round(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6))
    env.close()
    print(f"{env.spec.id}, MB after each tenth of {resets} resets: {megabytes}", flush=True)
