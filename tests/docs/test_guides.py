"""Each guide's own files and commands, in order, with its flights and its training cut short."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import osmium
import pandas as pd
import pytest

from testbed.scenario.loading import load_scenario

ROOT = Path(__file__).resolve().parents[2]
SHORT = (
    "duration_s=5",
    "camera.width=256",
    "camera.height=192",
    "camera.fps=10",
    "world.size_m=250",
    "world.traffic=0",
)
FLIGHT = [word for setting in SHORT for word in ("--set", setting)]
ADDED = {"run": FLIGHT, "suite": [*FLIGHT, "--seeds", "1", "--jobs", "1"]}
TRAINING = ["--steps", "1280", "--envs", "8"]
CALIBRATION = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [470, 0, 322, 0, 470, 238, 0, 0, 1]}
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0.02, 0, 0, 0]}
"""


def stored(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.fixture
def follow(command, monkeypatch):
    """Nothing is installed or compiled. A command has to exit 0, unless its comment says otherwise."""

    def carry_out(line):
        program, *words = shlex.split(line, comments=True)
        if line == "testbed compile":
            assert command("compile", "--help")[0] == 0
        elif program == "testbed":
            status, said, errors = command(*words, *ADDED.get(words[0], ()))
            assert status == ("# exits 1" in line), f"{line}\n{said}\n{errors}"
        elif program == "python":
            monkeypatch.setattr(sys, "argv", [*words, *TRAINING])
            runpy.run_path(words[0], run_name="__main__")
        elif program == "pip":
            assert all(
                f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text() for extra in re.findall(r"\[(\w+)", line)
            )
        elif ".venv" not in line:
            subprocess.run([program, *words], check=True)

    def follow(name, instead=("", "")):
        text = (ROOT / "docs" / f"guide-{name}.md").read_text(encoding="utf-8").replace(*instead)
        for block in re.finditer(r"(?s)```(\w+)\n(.*?)```", text):
            if block[1] == "sh":
                for line in block[2].splitlines():
                    carry_out(line)
            else:
                file = re.findall(r"Save\s+this[^`]*`([^`]+)`", text[: block.start()])[-1]
                Path(file).write_text(re.sub(r"(scenarios: \[\w+).*\]", r"\1]", block[2]))  # the first is enough

    return follow


def test_your_first_chase(follow):
    follow("first-chase")
    assert "PASS" in Path("first/report.html").read_text(encoding="utf-8")
    assert load_scenario("van/scenario.yaml").target.kind == "van"
    failed = [check["name"] for check in stored("slow/metrics.json")["checks"] if not check["passed"]]
    assert "follow.range_rmse_m" in failed


def test_gate_your_own_stack(follow):
    follow("gate-your-stack", ("gain=0.3", "gain=-0.3"))  # so short a flight fails only by a grosser fault
    before, after = (pd.read_csv(f"{side}/runs.csv")["follow.range_rmse_m"][0] for side in ("before", "after"))
    assert after > before + 0.2


def test_your_drone_and_your_site(follow, tmp_path):
    logs = runpy.run_path(str(ROOT / "tests/identify/conftest.py"))
    Path("flight.ulg").write_bytes(logs["ulog"](*logs["flown"](14, airframe={"thrust_to_weight": 2.6})))
    Path("camera.yaml").write_text(CALIBRATION)
    files, t_s = runpy.run_path(str(ROOT / "tests/site/conftest.py"))["Files"](tmp_path), np.arange(12.0)
    Path(files.track(np.c_[np.cumsum(np.minimum(t_s, 5)), 0 * t_s], t_s)).rename("ride.gpx")
    Path(files.tif(lambda north, east: 500 + 0.02 * north, "EPSG:32632", 10)).rename("dem.tif")
    files.way([(-100, 0), (200, 0)], highway="cycleway")
    files.ring(10, 15, 30, 30, building="yes")
    with osmium.SimpleWriter("town.osm.pbf") as writer:
        for each in osmium.FileProcessor(files.osm()):
            writer.add(each)
    follow("your-drone-and-site")
    flown = load_scenario("rehearsal/scenario.yaml")
    assert (flown.airframe.mass_kg, flown.airframe.thrust_to_weight) == pytest.approx((2.1, 2.6), rel=0.03)
    assert "OpenStreetMap" in Path("rehearsal/report.html").read_text(encoding="utf-8")


def test_train_and_publish_a_policy(follow):
    follow("train-a-policy")
    assert pd.read_csv("trained/progress.csv")["time/total_timesteps"].iloc[-1] == 1280
    assert stored("published/baseline.json")["runs"] == stored("again/baseline.json")["runs"]
