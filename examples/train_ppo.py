"""Train a follower with PPO on Follow-v0, and write it as a controller.

python examples/train_ppo.py --out trained
testbed run day_chase --controller trained/policy.onnx
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from testbed.envs import rewards
from testbed.envs.export import save_policy
from testbed.envs.sb3 import Actor, FollowVecEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("trained"))
parser.add_argument("--steps", type=int, default=8_000_000)
parser.add_argument("--envs", type=int, default=512)
parser.add_argument("--seed", type=int, default=0, help="The first of the seeds whose chases it trains on.")
arguments = parser.parse_args()
torch.set_num_threads(1)  # the networks are too small to gain from more


def reward(truth):
    """The usual terms, with more weight on the range, by whose square a run is scored, and on smoothness."""
    error = np.minimum(abs(truth.range_m - truth.wanted_range_m) / 4, 1.5)
    usual = rewards.follow(truth)
    return usual | {"range": -0.3 * error - 0.3 * error**2, "smoothness": 20 * usual["smoothness"], "alive": 0.5}


follow = FollowVecEnv(
    arguments.envs,
    scenario=["day_chase", "fast_motion", "cheap_camera", "drone_chase"],  # gimbals, fixed cameras and three targets
    action="velocity_change",
    control_hz=10,
    reward=reward,
    randomise=True,
    courses=arguments.envs,
)
model = PPO(
    "MlpPolicy",
    VecNormalize(VecMonitor(follow), norm_obs=False, gamma=0.98),
    n_steps=32,
    batch_size=2 * arguments.envs,
    n_epochs=4,
    gamma=0.98,
    gae_lambda=0.9,
    learning_rate=lambda remaining: 2e-3 * remaining,
    policy_kwargs={"log_std_init": -1.5},
    seed=arguments.seed,
)
model.set_logger(configure(str(arguments.out), ["stdout", "csv"]))  # progress.csv is the learning curve
model.learn(arguments.steps, log_interval=5)
save_policy(Actor(model), follow.interface, arguments.out / "policy.onnx")
print(f"Wrote {arguments.out / 'policy.onnx'}")
