"""`Follow-v0` for stable-baselines3, which has a kind of vector environment of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from testbed.envs.surrogate.follow import FollowVectorEnv


class FollowVecEnv(VecEnv):
    """Takes the arguments of `Follow-v0`. An episode's last `info` has its `ending`, and the share `following`."""

    def __init__(self, num_envs: int, **arguments: Any) -> None:
        self.batch = batch = FollowVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
        self.interface = batch.interface
        self._next_seed: int | None = None
        self._following, self._steps = np.zeros(num_envs), np.zeros(num_envs)
        super().__init__(num_envs, batch.single_observation_space, batch.single_action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds = super().seed(seed)
        self._next_seed = seeds[0]
        return seeds

    def reset(self) -> Any:
        observations, _ = self.batch.reset(seed=self._next_seed)
        self._next_seed = None
        self._following[:] = self._steps[:] = 0
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        last, ended = info.get("final_info", info), terminated | truncated
        self._following += last["following"]
        self._steps += 1
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(ended).tolist():
            infos[index] = {
                "terminal_observation": info["final_obs"][index],
                "TimeLimit.truncated": bool(truncated[index]),
                "ending": last["ending"][index],
                "following": float(self._following[index] / self._steps[index]),
            }
        self._following[ended] = self._steps[ended] = 0
        return observations, rewards.astype(np.float32), ended, infos

    def get_images(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.batch, attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("The environments are one batch. Set it on `.batch`.")

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        raise NotImplementedError("The environments are one batch. Call it on `.batch`.")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self._count(indices)

    def _count(self, indices: Any) -> int:
        return self.num_envs if indices is None else 1 if isinstance(indices, int) else len(list(indices))


class Actor(torch.nn.Module):
    """A model's deterministic action, for `save_policy`. The scaling of a `VecNormalize` goes with it."""

    def __init__(self, model: BaseAlgorithm) -> None:
        super().__init__()
        self.policy, self._scaling = model.policy, model.get_vec_normalize_env()

    def forward(self, track: torch.Tensor) -> torch.Tensor:
        if (scaling := self._scaling) and scaling.norm_obs:
            moments: Any = scaling.obs_rms
            mean, spread = (track.new_tensor(each) for each in (moments.mean, np.sqrt(moments.var + scaling.epsilon)))
            track = ((track - mean) / spread).clamp(-scaling.clip_obs, scaling.clip_obs)
        answer = self.policy(track, deterministic=True)  # an actor-critic adds the value and the log probability
        return (answer[0] if isinstance(answer, tuple) else answer).clamp(-1, 1)
