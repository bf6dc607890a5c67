"""Train a convolutional policy on Chase-v0, from the camera's pictures alone.

python examples/learn_from_pixels.py --out pixels --steps 1000000 --envs 8
"""

import argparse
from pathlib import Path

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

import testbed  # noqa: F401


def make():
    """A red car on an empty road, which is an easy start. Add `randomise=True` once that is learnt."""
    settings = {"world.kind": "field", "world.traffic": 0, "target.look": "red", "target.speed_mps": [2, 6]}
    settings |= {"camera.fps": 10, "controller.rate_hz": 10, "duration_s": 30}  # no frame that the agent would not see
    return gymnasium.make("testbed/Chase-v0", observation="pixels", size=(64, 48), settings=settings, reward="ad-vat")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("pixels"))
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--envs", type=int, default=1, help="Each gets a process of its own.")
    arguments = parser.parse_args()

    envs = make_vec_env(make, arguments.envs, 10_000, vec_env_cls=SubprocVecEnv if arguments.envs > 1 else DummyVecEnv)
    envs = VecNormalize(VecFrameStack(envs, 2), norm_obs=False, gamma=0.95)  # one picture shows no motion
    steps = min(arguments.steps, 1024) // arguments.envs
    model = PPO("CnnPolicy", envs, n_steps=steps, n_epochs=4, gamma=0.95, policy_kwargs={"log_std_init": -1.5}, seed=0)
    model.set_logger(configure(str(arguments.out), ["stdout", "csv"]))
    model.learn(arguments.steps).save(arguments.out / "model.zip")
    envs.close()
    print(f"Wrote {arguments.out / 'model.zip'}")
