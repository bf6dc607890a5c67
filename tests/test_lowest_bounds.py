"""The main commands on Python 3.10, with the oldest version of each dependency that pyproject.toml allows."""

import json
import subprocess
from pathlib import Path

import pytest

PYTHON = Path(__file__).resolve().parents[1] / ".venv/lowest/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="run .ci/setup-hil.sh and .ci/setup-lowest.sh")

EVERY_HELP = """
import typer.main, typer.testing
from testbed.cli import app

def show(command, words):
    result = typer.testing.CliRunner().invoke(app, [*words, "--help"], catch_exceptions=False)
    print(result.exit_code)
    for name, each in getattr(command, "commands", {}).items():
        show(each, [*words, name])

show(typer.main.get_command(app), [])
"""
COUNT_FRAMES = """
import pathlib, sys
from testbed.tracker.footage import open_footage
print(len(list(open_footage(pathlib.Path(sys.argv[1])))))
"""
AN_EPISODE = """
import gymnasium, testbed
env = gymnasium.make("testbed/Follow-v0")
env.reset(seed=1)
print(env.observation_space.contains(env.step(env.action_space.sample())[0]))
"""


def python(*words):
    done = subprocess.run([PYTHON, *map(str, words)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_command_has_help():
    statuses = python("-c", EVERY_HELP).split()
    assert len(statuses) > 20
    assert set(statuses) == {"0"}


def test_a_flight_is_flown_filmed_and_scored_and_its_video_is_read(quick, tmp_path):
    settings = [f"--set={key}={value}" for key, value in quick.items()]
    python("-m", "testbed", "run", "day_chase", "--out", tmp_path / "run", *settings, "--set=checks={}")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["tracking"]["on_target"] > 0.9
    assert (tmp_path / "run/report.html").stat().st_size > 10_000
    (video,) = (tmp_path / "run").glob("*.mp4")
    assert int(python("-c", COUNT_FRAMES, video)) > 50


def test_an_environment_steps():
    assert python("-c", AN_EPISODE) == "True\n"
