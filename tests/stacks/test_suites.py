"""Suites and comparisons of outside stacks."""

from pathlib import Path

import pytest

from testbed.batch.suite.job import Job
from testbed.batch.suite.plan import Changes, load_plan
from testbed.batch.suite.user_files import moved, pack
from testbed.reports.aggregates import summarise
from testbed.reports.comparison import compare
from testbed.reports.suite_record import Bound, Result
from testbed.stacks.outside.settings import StackSettings

MINE = StackSettings(f"{Path(__file__).parents[2] / 'examples/my_stack.py'}:Mine")
FLOWN, BOXES = {"follow.following": 1.0}, {"tracking.auc": 0.7}


def record(stack, *boxes):
    """Of a suite whose runs, seed by seed, report their boxes or do not."""
    made = load_plan("smoke", Changes(seeds=str(len(boxes)), stack=stack)).record
    made.bounds = [Bound(measure=name, min=0.5) for name in FLOWN | BOXES]
    made.fill(
        [
            Result(
                case=case.name,
                seed=seed,
                status="completed",
                passed=True,
                scores=FLOWN | (BOXES if has else {}) | ({} if stack else {"compensated.auc": 0.8}),
                ran={"stack.boxes": "reported" if has else "none"} if stack else {},
            )
            for case in made.cases
            for seed, has in enumerate(boxes, 1)
        ]
    )
    made.settle_conditions()
    return made


def test_a_suite_names_the_checks_that_it_could_not_judge():
    summary = summarise(record(MINE, False, False))
    assert summary.verdict == "PASS" and "no boxes" in summary.reason and "Not judged: tracking.auc" in summary.reason
    assert summarise(record(MINE, True, False)).verdict == "FAIL"


@pytest.mark.parametrize(
    ("baseline", "candidate", "failed", "judged"),
    [((None, 1), (MINE, 1), False, True), ((None, 1), (MINE, 0), False, False), ((MINE, 1), (MINE, 0), True, False)],
)
def test_a_comparison_holds_a_stack_to_the_boxes_that_it_used_to_report(baseline, candidate, failed, judged):
    found = compare(*(record(stack, *[boxes] * 3) for stack, boxes in (baseline, candidate)))
    assert (bool(found.failures), "tracking.auc" in found.judged) == (failed, judged)
    assert "compensated.auc" in found.unjudged


def test_the_stack_replaces_the_suites_trackers():
    plan = load_plan("leaderboard", Changes(stack=StackSettings("ros2", "./go")))
    assert {case.system for case in plan.record.cases} == {"ros2"}
    case = plan.record.cases[0]
    assert case.conditions["stack.launch"] == "./go" and "tracker.name" not in case.conditions


def test_a_class_and_a_commands_scripts_go_to_a_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nodes").mkdir()
    (tmp_path / "nodes/go.py").touch()
    scenario, root = next(iter(load_plan("smoke").scenarios.values())), tmp_path / "sent"
    pack([scenario], [], root, StackSettings("ros2", "python3 nodes/go.py --fast"))
    pack([scenario], [], root, MINE)
    there = moved(Job("case", 1, scenario, "", 20, stack=MINE), root, Path.home()).stack.name
    assert there == f"{root}{MINE.name}" and Path(there).with_name("follow_me.py").is_file()
    assert Path(f"{root}{tmp_path}/nodes/go.py").is_file()
