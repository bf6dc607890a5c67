"""Each example, briefly. The one that trains on Follow-v0 runs with its guide, in tests/docs."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_learning_from_pixels(example, tmp_path):
    example("learn_from_pixels.py", "--out", tmp_path, "--steps", 64)
    model = PPO.load(tmp_path / "model.zip")
    assert (model.num_timesteps, model.observation_space.shape) == (64, (6, 48, 64))


def test_learning_from_depth(example, tmp_path, capsys):
    example("learn_from_depth.py", "--out", tmp_path, "--rounds", 2, "--steps", 10, "--trials", 1, "--seconds", 1)
    said = capsys.readouterr().out
    assert "Round 2: 20 steps" in said and "The teacher: 1 completed" in said and said.count("The policy") == 3
    assert torch.load(tmp_path / "policy.pt")["eye.0.weight"].shape == (8, 1, 4, 4)


def test_tuning_the_gain_of_a_users_controller(example, capsys):
    controller = f"{EXAMPLES / 'my_controller.py'}:Simple"
    example(
        "tune_gains.py", "--controller", controller, "--option", "gain", "--seconds", 2, "--seeds", 1, "--trials", 2
    )
    *trials, best = capsys.readouterr().out.splitlines()
    errors_m = {line.split()[1].rstrip(":"): float(line.split()[-2]) for line in trials}
    assert len(set(errors_m.values())) == 2
    assert best.endswith(f"gain={min(errors_m, key=errors_m.get)}")


def test_recording_demonstrations(example, tmp_path):
    example("record_demonstrations.py", "--out", tmp_path, "--episodes", 1, "--seconds", 2)
    episode = np.load(tmp_path / "10000.npz")
    assert (episode["ending"], episode["pixels"].shape) == ("completed", (50, 96, 128, 3))
    assert episode["action"][-1, 0] > 0.15 and episode["reward"].min() > 0.5
