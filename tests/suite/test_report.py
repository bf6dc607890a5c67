import csv
import json
from xml.etree import ElementTree

import pytest
from scipy import stats

from testbed.reports.aggregates import summarise
from testbed.reports.intervals import estimate
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import load_record

TEXT = "=<script>document.title='ran'</script>|\x07"
FOLLOWING = "follow.following"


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
