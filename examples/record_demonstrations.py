"""Record what a built-in follower sees and does, for imitation learning. Each episode is one .npz file.

python examples/record_demonstrations.py --out demonstrations --episodes 10
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np

from testbed.controllers.registry import make_controller

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("demonstrations"))
parser.add_argument("--episodes", type=int, default=10)
parser.add_argument("--seconds", type=float, default=30)
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)

options = {"observation": "both", "size": (128, 96), "tracker": "truth", "control_hz": 25, "randomise": True}
with gymnasium.make("testbed/Chase-v0", settings={"duration_s": arguments.seconds}, **options) as env:
    chase = env.unwrapped
    for seed in range(10_000, 10_000 + arguments.episodes):
        observation, info = env.reset(seed=seed)
        teacher, steps, over = make_controller("ibvs", chase.mission), [], False
        while not over:
            action = chase.action_for(teacher.step(chase.situation))
            after, reward, terminated, truncated, info = env.step(action)
            steps.append(observation | {"action": action, "reward": reward})
            observation, over = after, terminated or truncated
        path = arguments.out / f"{seed}.npz"
        np.savez_compressed(path, ending=info["ending"], **{key: [step[key] for step in steps] for key in steps[0]})
        print(f"{path}: {len(steps)} steps, {info['ending']}")
