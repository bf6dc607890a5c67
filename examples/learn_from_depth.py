"""Train a policy that sees depth to follow a cyclist through a forest, on Chase-v0.

python examples/learn_from_depth.py --out depth

It learns by imitation (DAgger). A teacher that knows the truth says at each step what it would do, while the policy
does more and more of the flying. Collision prevention is off in training, so that the policy cannot lean on it.
"""

import argparse
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch import nn

from testbed.controllers.types import Setpoint

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("depth"))
parser.add_argument("--rounds", type=int, default=6)
parser.add_argument("--steps", type=int, default=5000, help="Flown in each round.")
parser.add_argument("--trials", type=int, default=20, help="Fresh seeds on which the result is tried.")
parser.add_argument("--seconds", type=float, default=20, help="Of an episode.")
arguments = parser.parse_args()
torch.set_num_threads(1)  # the network is too small to gain from more
torch.manual_seed(0)


def make(prevent_collisions):
    settings = {"camera.fps": 10, "controller.rate_hz": 10, "depth": {"width": 32, "height": 24, "fps": 10}}
    return gymnasium.make(
        "testbed/Chase-v0",
        scenario="forest_trail",
        observation=["track", "depth"],
        action="velocity_change",
        tracker="truth",
        settings=settings | {"duration_s": arguments.seconds},
        prevent_collisions=prevent_collisions,
    )


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(560, 32)
        self.eye = nn.Sequential(*layers, nn.ReLU())
        self.head = nn.Sequential(nn.Linear(32 + 27, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 4))

    def forward(self, track, depth):
        nearness = torch.where(depth > 0, 3 / depth.clamp(min=1), 0)  # 0 is no reading
        # The rest of `track` is the last action, which a policy would learn to copy.
        return self.head(torch.cat((self.eye(nearness[:, None]), track[:, :27]), 1))

    @torch.no_grad()
    def act(self, track, depth):
        return self(torch.tensor(track[None]), torch.tensor(depth[None].copy()))[0].numpy()


def teach(trail, truth):
    """Steer for a place a little further along the way that the cyclist took, which is free of trees."""
    (north, east, _), here = truth["target_position"] - truth["position"], truth["position"][:2]
    speed = max(np.hypot(*truth["target_velocity"][:2]) + 0.9 * (truth["range_m"] - 6), 0)
    gaps = np.hypot(*(trail - here).T)
    further = np.flatnonzero(gaps[gaps.argmin() :] > 1.5 + 0.4 * speed)
    way = trail[gaps.argmin() + further[0] if len(further) else -1] - here
    velocity = np.append(speed * way / np.hypot(*way), truth["height_m"] - 2)
    return Setpoint(
        tuple(velocity), "ned", yaw=np.arctan2(east, north), acceleration=tuple(velocity - truth["velocity"])
    )


def episode(env, seed, choose):
    """Yields each observation, with the teacher's action for it and the `info` that followed."""
    (seen, info), over = env.reset(seed=seed), False
    trail = np.linspace(info["position"], info["target_position"], 20)[:, :2]
    while not over:
        trail = np.vstack((trail, info["target_position"][:2]))
        taught = env.unwrapped.action_for(teach(trail, info))
        after, _, terminated, truncated, info = env.step(choose(seen, taught))
        yield seen["track"], seen["depth"], taught, info
        seen, over = after, terminated or truncated


def train(env, policy):
    optimiser, seeds, steps = torch.optim.AdamW(policy.parameters(), weight_decay=0.05), count(10_000), []
    for done in range(arguments.rounds):

        def mixed(seen, taught, share=0.5**done):
            return share * taught + (1 - share) * policy.act(**seen)

        while len(steps) < (done + 1) * arguments.steps:
            steps += [step[:3] for step in episode(env, next(seeds), mixed)]
        track, depth, taught = (torch.tensor(np.array(column)) for column in zip(*steps, strict=True))
        for rate in np.linspace(2e-3, 1e-4, max(arguments.steps // 4, 1)):
            batch, optimiser.param_groups[0]["lr"] = torch.randint(len(steps), (128,)), rate
            loss = nn.functional.smooth_l1_loss(policy(track[batch], depth[batch]), taught[batch], beta=0.1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"Round {done + 1}: {len(steps)} steps, loss {loss.item():.3f}", flush=True)


def trial(title, env, choose):
    flights = [[step[3] for step in episode(env, seed, choose)] for seed in range(1000, 1000 + arguments.trials)]
    endings = [flight[-1]["ending"] for flight in flights]
    tally = ", ".join(f"{endings.count(ending)} {ending}" for ending in ("completed", "lost", "collision"))
    prevented = np.mean([info["prevented"] for flight in flights for info in flight])
    print(f"{title}: {tally}; prevention acted in {prevented:.0%} of the steps", flush=True)


with make(prevent_collisions=False) as alone, make(prevent_collisions=True) as helped:
    train(alone, policy := Policy())
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.save(policy.state_dict(), arguments.out / "policy.pt")
    trial("The teacher", alone, lambda seen, taught: taught)
    trial("The policy", alone, lambda seen, _: policy.act(**seen))
    trial("The policy, with depth mirrored", alone, lambda seen, _: policy.act(seen["track"], seen["depth"][:, ::-1]))
    trial("The policy, with collision prevention", helped, lambda seen, _: policy.act(**seen))
