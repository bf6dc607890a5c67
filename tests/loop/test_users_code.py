"""A user's tracker or controller that misbehaves is named, and spoils nothing else."""

import pytest

from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

USERS_CODE = """
import math, sys
from testbed.controllers.followers.predictive import Predictive
from testbed.controllers.types import Setpoint

class Tracker:
    def init(self, image, box):
        self.box = box

    def update(self, image):
        {tracker}
        return self.box

class Controller(Predictive):
    def step(self, now):
        setpoint = super().step(now)
        {controller}
        return setpoint
"""
SMALL = {"duration_s": 1, "camera.width": 128, "camera.height": 96, "world.size_m": 250, "world.traffic": 0}


def flown(folder, **lines):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(USERS_CODE.format(**{"tracker": "pass", "controller": "pass"} | lines))
    parts = {part: f"{folder / 'mine.py'}:{part.title()}" for part in ("tracker", "controller")}
    scenario = load_scenario(
        "day_chase",
        settings=SMALL | {"autopilot.link": "direct", "tracker.latency_ms": 30, "controller.compute_ms": 0},
        **parts,
    )
    return run_scenario(scenario, folder / "run")


@pytest.mark.parametrize(
    ("part", "line", "said"),
    [
        ("tracker", "1 / 0", "ZeroDivisionError"),
        ("tracker", "return [math.nan] * 4", "nan"),
        ("tracker", "sys.exit(0)", "SystemExit"),
        ("controller", "1 / 0", "ZeroDivisionError"),
        ("controller", "return Setpoint((math.nan, 0, 0))", "nan"),
        ("controller", "sys.exit(0)", "SystemExit"),
    ],
)
def test_it_is_named_and_the_run_cannot_pass(tmp_path, part, line, said):
    metrics = score(load_run(flown(tmp_path, **{part: line})))
    assert (metrics["status"], metrics["passed"]) == ("failed", False)
    assert f"mine.py:{part.title()}'" in metrics["cause"] and said in metrics["cause"]


def test_writing_into_what_it_is_given_changes_nothing(tmp_path):
    clean = flown(tmp_path / "clean")
    scribbles = "now.vehicle.position[:] = now.vehicle.velocity[:] = now.target.position[:] = 7"
    scribbled = flown(tmp_path / "scribbled", tracker="image[:] = 0", controller=scribbles)
    assert load_run(scribbled).status == "completed"
    for name in ("frames.csv", "flight.csv", "chase.mp4"):
        assert (clean / name).read_bytes() == (scribbled / name).read_bytes()
