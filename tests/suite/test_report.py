import csv
import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scipy import stats

from testbed.reports.aggregates import summarise
from testbed.reports.intervals import estimate
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import load_record

TEXT = "=<script>document.title='ran'</script>|\x07"
FOLLOWING, AGAIN = "follow.following", "occlusion.reacquire_s_median"


@pytest.mark.parametrize(
    ("bound", "verdict"),
    [
        ({"min": 0.9}, "FAIL"),
        ({"min": 0.85, "over": "suite"}, "PASS"),
        ({"min": 0.8}, "PASS"),
        ({"min": 0.8, "of": "worst"}, "FAIL"),
        ({"min": 0, "max": 0.95, "of": "worst"}, "FAIL"),
        ({"min": 0.83, "of": "median"}, "PASS"),
    ],
)
def test_checks_on_aggregates(made_up, bound, verdict):
    record = made_up(5, shift={("night", FOLLOWING): -0.1}, bounds=[{"measure": FOLLOWING} | bound])
    assert summarise(record).verdict == verdict


def test_a_collision_fails_unless_allowed_and_a_broken_run_never_passes(made_up):
    record = made_up(bounds=[{"measure": "passed", "min": 0.5}])
    record.runs[0].status, record.runs[0].passed = "collision", False
    assert (summarise(record).verdict, summarise(record).exit_status) == ("FAIL", 1)
    record.bounds = []
    assert (summarise(record).verdict, summarise(record).exit_status) == ("MEASURED", 0)
    record.runs[1].status = "hung"
    assert (summarise(record).verdict, summarise(record).exit_status) == ("INCOMPLETE", 3)


@pytest.mark.parametrize("of", ["mean", "median", "worst"])
def test_never_is_the_worst_value_also_once_it_is_stored(made_up, tmp_path, of):
    record = made_up(3, ["day"], bounds=[{"measure": AGAIN, "max": 1, "of": of}])
    for run, seconds in zip(record.runs, (0.3, math.inf, math.inf), strict=True):
        run.scores[AGAIN] = seconds
    publish_suite(tmp_path, record)
    summary = summarise(load_record(tmp_path))
    assert summary.verdict == "FAIL" and summary.scores["day"][AGAIN].mean == math.inf
    assert json.loads((tmp_path / "suite.json").read_text(), parse_constant=pytest.fail)
    assert "never" in (tmp_path / "summary.md").read_text()


def test_a_run_without_a_score_is_left_out_only_if_it_followed_to_the_end(made_up):
    record = made_up(3, ["day"], bounds=[{"measure": AGAIN, "max": 1}])
    record.runs[0].scores[AGAIN] = 0.3
    assert summarise(record).verdict == "PASS"
    record.runs[1].scores["follow.success"] = 0
    assert summarise(record).verdict == "FAIL"
    record.runs[1].status, record.runs[1].scores = "crashed", {}
    assert estimate(record.runs, FOLLOWING) is None


def test_a_run_that_ended_early_improves_no_mean(made_up):
    runs = made_up(3, ["day"]).runs
    runs[2].status, runs[2].scores = "collision", {"follow.range_rmse_m": 0.01, FOLLOWING: 0.1}
    assert estimate(runs, "follow.range_rmse_m").mean == pytest.approx((1.5 + 1.48 + 1.5) / 3)
    assert estimate(runs[2:], "follow.range_rmse_m") is None and estimate(runs[2:], FOLLOWING).mean == 0.1


def test_a_stored_suite_of_format_1_keeps_its_scores_and_verdict(command, tmp_path):
    """Half of its runs fail and three never find the target again, which that version overlooked."""
    path = shutil.copytree(Path(__file__).with_name("format_1_suite"), tmp_path / "old") / "suite.json"
    stored = json.loads(path.read_text())
    assert command("report", "old")[0] == command("compare", "old", "old/baseline.json")[0] == 0
    again = json.loads(path.read_text())
    assert all(again[key] == stored[key] for key in ("format", "verdict", "reason", "scores", "runs", "margins"))
    assert [each["value"] for each in again["checks"]] == [each["value"] for each in stored["checks"]]
    stored["runs"][0] |= {"status": "stale", "scores": {}}
    path.write_text(json.dumps(stored))
    assert command("report", "old")[0] == 3


def test_intervals_agree_with_scipy(made_up):
    runs = made_up(cases=["day"], noise=1).runs
    runs[0].passed = False
    found = estimate(runs, "tracking.auc")
    wanted = stats.ttest_1samp([run.scores["tracking.auc"] for run in runs], 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(wanted)
    found = estimate(runs, "passed")
    assert (found.low, found.high) == pytest.approx(stats.binomtest(7, 8).proportion_ci())


def test_every_file_agrees_and_escapes_a_users_text(made_up, tmp_path):
    record = made_up(cases=["day", TEXT], bounds=[{"measure": "passed", "min": 1}])
    record.description, record.notes = TEXT, [TEXT]
    worst = record.runs[-2]
    worst.passed, worst.cause, worst.has_report = False, TEXT, True
    summary = publish_suite(tmp_path, record)
    assert summary.verdict == json.loads((tmp_path / "suite.json").read_text())["verdict"] == "FAIL"
    assert load_record(tmp_path).runs == record.runs
    rows = list(csv.DictReader((tmp_path / "runs.csv").open()))
    assert [float(row[FOLLOWING]) for row in rows] == [run.scores[FOLLOWING] for run in record.runs]
    assert rows[-1]["case"].startswith("'=")
    tests = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (tests.get("tests"), tests.get("failures"), len(tests.findall(".//failure"))) == ("18", "2", 2)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page + (tmp_path / "summary.md").read_text()
    assert page.partition('id="worst"')[2].partition('href="')[2].startswith(f"{worst.folder}/report.html")
    assert all(words in page for words in ("--seed 6", "Low light", "Exposure to controller"))
