"""The board's side on JetPack 6's Python, installed as the manual says, with nothing but hil/requirements.txt."""

import subprocess
from pathlib import Path

import pytest

from testbed.core.space_log import PLANS_NAME
from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.stacks.board_settings import BoardSettings

PYTHON = Path(__file__).resolve().parents[2] / ".venv/board/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="run .ci/setup-hil.sh")


def python(*words):
    return subprocess.run([PYTHON, *words], capture_output=True, text=True, timeout=300)


def test_it_has_nothing_heavy():
    heavy = "gymnasium", "pybullet", "moderngl", "torch", "pandas", "pymavlink", "numba"
    code = f"from importlib.util import find_spec; print([name for name in {heavy} if find_spec(name)])"
    assert python("-c", code).stdout == "[]\n"


def test_it_flies_the_onboard_placement(start_agent, small, tmp_path):
    address = start_agent(python=[PYTHON]).address
    scenario = small({"tracker.latency_ms": 30})
    run = load_run(run_scenario(scenario, tmp_path, video=False, board=BoardSettings(address, placement="onboard")))
    assert run.status == "completed"
    assert run.info.parts["board"]["python"].startswith("3.10.")
    assert run.frames.box_left.notna().mean() > 0.8


def test_it_maps_plans_and_prevents_collisions(start_agent, forest, tmp_path):
    board = BoardSettings(start_agent(python=[PYTHON]).address, placement="onboard")
    run = load_run(run_scenario(forest, tmp_path, video=False, board=board))
    assert run.status == "completed", run.cause
    assert run.flight.envelope.str.contains("depth").any() and (tmp_path / PLANS_NAME).exists()


def test_the_board_check():
    passed = python("-m", "testbed", "hil", "check", "--tracker", "csrt", "--frames", "10")
    assert (passed.returncode, passed.stdout.split()[-1]) == (0, "PASS")
    missing = python("-m", "testbed", "hil", "check")
    assert missing.returncode == 3
    assert "TensorRT runtime cannot start" in missing.stderr
