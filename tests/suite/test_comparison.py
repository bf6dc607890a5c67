import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from testbed.cli import app
from testbed.core.errors import BadInputError
from testbed.reports.comparison import compare
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import load_record

AUC, RANGE = "tracking.auc", "follow.range_rmse_m"


@pytest.mark.parametrize(
    ("seeds", "noise", "shift", "verdict"),
    [
        (1, 0, {}, "unchanged"),
        (8, 0.2, {}, "unchanged"),
        (8, 0, {AUC: -0.005}, "unchanged"),
        (8, 0.2, {AUC: -0.05}, "regressed"),
        (8, 0.2, {AUC: 0.05}, "improved"),
        (8, 0.2, {RANGE: 0.5}, "regressed"),
        (8, 0.2, {RANGE: -0.5}, "improved"),
        (8, 0.2, {RANGE: -0.5, AUC: -0.05}, "regressed"),
        (8, 0.2, {("day", AUC): 0.2, ("night", AUC): -0.1}, "regressed"),
        (8, 5, {}, "too few seeds"),
        (4, 0.01, {}, "too few seeds"),
        (1, 0, {AUC: -0.3}, "too few seeds"),
    ],
)
def test_verdicts(made_up, seeds, noise, shift, verdict):
    found = compare(made_up(seeds), made_up(seeds, noise=noise, shift=shift))
    assert (found.verdict, found.passed) == (verdict, verdict in ("unchanged", "improved"))


def test_the_interval_is_the_paired_t_interval_over_seeds(made_up):
    before, after = made_up(), made_up(noise=1)
    change = next(each for each in compare(before, after).changes if each.measure == AUC)
    old, new = (np.reshape([run.scores[AUC] for run in side.runs], (2, -1)).mean(axis=0) for side in (before, after))
    assert (change.low, change.high) == pytest.approx(stats.ttest_rel(new, old).confidence_interval(), abs=1e-4)


def test_noise_far_above_the_margin_seldom_reads_as_a_regression_and_a_true_one_seldom_passes(made_up):
    """At most 5 and 2.5 in 100 are expected. The bounds leave room for the chance of 100 draws."""
    rng, before = np.random.default_rng(1), made_up()
    assert sum(compare(before, made_up(noise=50, rng=rng)).verdict == "regressed" for _ in range(100)) <= 10
    assert sum(compare(before, made_up(noise=0.3, shift={AUC: -0.02}, rng=rng)).passed for _ in range(100)) <= 5


def test_one_lost_target_in_one_case_is_not_averaged_away(made_up):
    cases = [f"case {number}" for number in range(20)]
    after = made_up(cases=cases, shift={("case 0", AUC): 0.0})
    for run in after.runs[:3]:
        run.scores[AUC] -= 0.3
    found = compare(made_up(cases=cases), after)
    assert not found.passed and [each.case for each in found.changes if each.case] == ["case 0"]


@pytest.mark.parametrize("status", ["collision", "crashed", "hung", "failed", "stale", "missing", "absent", "unscored"])
def test_a_new_collision_or_a_run_without_a_result_fails_an_improvement(made_up, status):
    before, after = made_up(), made_up(shift={AUC: 0.1})
    if status == "absent":
        del after.runs[3]
    elif status == "unscored":
        del after.runs[3].scores[AUC]
    else:
        after.runs[3].status = status
    found = compare(before, after)
    assert not found.passed and found.failures[0].startswith("day, seed 3")
    assert bool(compare(after, before).failures) == (status not in ("collision", "unscored"))


def test_the_command_names_other_conditions_and_keeps_the_baselines_margins(made_up, tmp_path):
    before, after = made_up(), made_up(shift={AUC: -0.05})
    after.margins = {AUC: 0.9}
    before.conditions, after.conditions = {"ran.board.power mode": "15W"}, {"ran.board.power mode": "7W"}
    for name, record in (("before", before), ("after", after)):
        (tmp_path / name).mkdir()
        publish_suite(tmp_path / name, record)
    command = ["compare", str(tmp_path / "before/baseline.json"), str(tmp_path / "after"), f"--out={tmp_path}"]
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 1 and all(word in result.output for word in ("REGRESSED", "different conditions", "7W"))
    assert json.loads((tmp_path / "comparison.json").read_text())["verdict"] == "regressed"
    assert ElementTree.parse(tmp_path / "comparison.xml").getroot().get("failures") != "0"
    assert CliRunner().invoke(app, [*command, "--margin", f"{AUC}=0.1"]).exit_code == 0
    for mistake in ("auc=0.1", f"{AUC}=nan", AUC):
        assert isinstance(CliRunner().invoke(app, [*command, "--margin", mistake]).exception, BadInputError)


def test_a_stored_baseline_of_format_1_opens(tmp_path):
    path = Path(__file__).with_name("baseline.json")
    record = load_record(path)
    assert (record.name, len(record.runs), record.conditions["camera.width"]) == ("smoke", 6, "320")
    assert compare(record, record).verdict == "unchanged"

    stored = json.loads(path.read_text())
    (tmp_path / "baseline.json").write_text(json.dumps(stored | {"runs": stored["runs"][1:]}))
    assert compare(record, load_record(tmp_path)).verdict == "failed"
    for change, message in (
        ({"format": 2}, "Upgrade"),
        ({"runs": stored["runs"] * 2}, "repeated"),
        ({"cases": []}, "not"),
    ):
        (tmp_path / "baseline.json").write_text(json.dumps(stored | change))
        with pytest.raises(BadInputError, match=message):
            load_record(tmp_path)
