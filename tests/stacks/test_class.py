"""`--stack file.py:Class`, and what is the same for every kind of outside stack: scores, suites and refusals."""

import json
from pathlib import Path

import numpy as np
import pytest

from testbed.reports.metrics import score
from testbed.reports.publish import publish
from testbed.reports.verdict import verdict

EXAMPLES = Path(__file__).parents[2] / "examples"
BLIND, MINE = f"{Path(__file__).with_name('classes.py')}:Blind", f"{EXAMPLES / 'my_stack.py'}:Mine"
FREE = {"controller.compute_ms": 0}


def test_our_stack_as_a_class_flies_as_the_built_in(fly):
    sensors = {"depth": {"width": 32, "height": 24}, "range_finder": {}, "camera.fps": 30, "camera.drop_share": 0.1}
    built_in, wrapped = (
        fly(None, settings=sensors),
        fly(f"{EXAMPLES / 'ours_as_a_class.py'}:Ours", None, sensors | FREE),
    )
    flown = [name for name in built_in.flight if name.endswith(("_m", "_mps", "_deg"))]
    flown = [name for name in flown if not name.startswith(("estimate", "believed"))]  # a class tells none of these
    assert wrapped.flight[flown].equals(built_in.flight[flown])
    assert wrapped.frames["box_left"][:50].equals(built_in.frames["box_left"][:50])
    assert built_in.flight["north_mps"].abs().max() + built_in.flight["east_mps"].abs().max() > 1


def test_the_example_passes(fly):
    metrics = score(run := fly(MINE, settings={"duration_s": 7, "controller.compute_ms": 20}))
    assert verdict(metrics) == ("PASS", "All 10 checks hold.")
    assert metrics["compensated"]["auc"] is None and metrics["tracking"]["on_target"] > 0.9
    assert run.info.command[3:5] == ["--stack", MINE] and "tracker" not in run.info.parts


def test_it_is_flown_as_it_is_and_charged_its_time(fly, tmp_path):
    settings = {"controller.options.notes": str(tmp_path / "notes"), "depth": {"width": 32, "height": 24}}
    run = fly(BLIND, settings=settings | {"controller.compute_ms": 50, "follow.max_speed_mps": 1})
    notes, flight = json.loads((tmp_path / "notes").read_text()), run.flight
    assert np.diff([step[0] for step in notes["steps"]]) == pytest.approx(0.06)
    assert [24, 32] in [step[2] for step in notes["steps"]]
    assert flight["command_east_mps"][:3].tolist() == [0, 0, 20]
    assert flight["east_mps"].iloc[-1] > 8 and flight["down_mps"].iloc[-1] < -0.5  # past the envelope's limit
    north, east, down = notes["seen"]
    first = flight.iloc[0]
    true = first.target_north_m - first.north_m, first.target_east_m - first.east_m
    assert np.angle(complex(north, east) / complex(*true)) == pytest.approx(0, abs=0.1) and down > 0
    assert run.frames["brightness"].min() > 20
    assert run.info.parts["stack"]["compute"].startswith("50 ms, set by the scenario, in place of what was measured")


def test_without_boxes_their_scores_are_absent_and_the_verdict_says_so(fly):
    run = fly(BLIND, settings=FREE)
    metrics = publish(run.folder)
    assert {*metrics["tracking"].values(), *metrics["occlusion"].values(), *metrics["pvt"].values()} == {None}
    assert metrics["unjudged"] == ["tracking.on_target", "tracking.final_loss_s"]
    assert "tracking" not in {loss["kind"] for loss in metrics["losses"]}
    word, reason = verdict(metrics)
    assert word == "FAIL" and "reported no boxes" in reason and reason in (run.folder / "report.html").read_text()


def test_one_box_is_enough_to_be_held_to_all(fly):
    once = "inputs.frame and inputs.t_s < 0.6 and inputs.frame.report(self.mission.first_box, None)"
    metrics = score(fly(BLIND, settings=FREE | {"controller.options.then": once}))
    assert metrics["unjudged"] == [] and metrics["tracking"]["on_target"] < 0.6


def test_a_search_gives_the_kind_and_a_picture_and_needs_boxes_to_pass(fly, tmp_path):
    run = fly(
        BLIND,
        settings=FREE | {"controller.options.notes": str(tmp_path / "notes"), "start": "search", "duration_s": 0.5},
    )
    notes = json.loads((tmp_path / "notes").read_text())
    assert (notes["seen"], notes["kind"], notes["picture"][2]) == (None, "car", 3)
    metrics = score(run)
    assert [each["passed"] for each in metrics["checks"] if each["name"] == "tracking.acquired_s"] == [False]
    assert "A search passes only if its boxes show" in verdict(metrics)[1]


def test_silence_ends_in_the_autopilots_failsafe(fly):
    assert fly(BLIND, settings=FREE | {"controller.options.then": "setpoint = None"}).flight["mode"].iloc[-1] == "hold"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sys.exit(0)", "SystemExit"),
        ("setpoint = Setpoint((math.nan, 0, 0))", "not a finite Setpoint"),
        ("inputs.frame and inputs.frame.report((1, 2, -3, 4))", "not a box"),
    ],
)
def test_one_that_misbehaves_cannot_pass(fly, line, said):
    run = fly(BLIND, settings=FREE | {"controller.options.then": line, "duration_s": 0.7})
    assert run.status == "failed" and said in run.cause and len(run.frames) == 7
    assert "Setpoint" in line or 'classes.py", line' in (run.folder / "stack.log").read_text()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "day_chase", "--launch=x"], "needs --stack ros2 or mavlink"),
        (["run", "day_chase", f"--stack={MINE}", "--tracker=truth"], "does not go with --tracker"),
        (["run", "day_chase", "--stack=mavlink", "--clock=lockstep"], "cannot be flown with"),
        (["run", "day_chase", "--stack=mavlink", "--set=controller.compute_ms=5"], "does nothing"),
        (["run", "day_chase", "--stack=ros2", "--remap=cmd_vel"], "OURS:=YOURS"),
        (["run", "day_chase", "--stack=ros2", "--timeout-s=nan"], "should be from"),
        (["run", "day_chase", "--stack=mine.py"], "as in mine.py:Mine"),
        (["run", "launching.yaml"], "stack"),
        (["suite", "launching_suite.yaml", "--out=out"], "launch"),
        (["suite", "smoke", "--stack=mavlink", "--out=out"], "needs --launch"),
        (["suite", "smoke", "--stack=nowhere.py:Mine", "--out=out"], "there is no file"),
        (
            ["limit", "day_chase", f"--stack={MINE}", "--vary=tracker.latency_ms", "--from=0", "--to=9", "--out=out"],
            "does nothing",
        ),
    ],
)
def test_bad_input_is_refused(command, tmp_path, arguments, said):
    (tmp_path / "launching.yaml").write_text("stack: mavlink\nlaunch: touch ran")
    (tmp_path / "launching_suite.yaml").write_text("scenarios: [day_chase]\nlaunch: touch ran")
    status, _, error = command(*arguments)
    assert status == 2 and said in error and not (tmp_path / "ran").exists()
