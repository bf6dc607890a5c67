import json
import math
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from testbed.cli import app
from testbed.core.errors import BadInputError
from testbed.reports.comparison import compare
from testbed.reports.comparison_text import conclusion
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import MARGINS, Bound, Result, load_record, write_baseline

AUC, RANGE = "tracking.auc", "follow.range_rmse_m"


@pytest.mark.parametrize(
    ("seeds", "noise", "shift", "verdict"),
    [
        (1, 0, {}, "unchanged"),
        (8, 0, {AUC: -0.005}, "worse"),
        (8, 0, {AUC: 0.005}, "better"),
        (8, 0, {AUC: 0.005, RANGE: 0.05}, "worse"),
        (8, 0, {AUC: -0.005, RANGE: -0.5}, "improved"),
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
    assert (found.verdict, found.passed) == (verdict, verdict not in ("regressed", "too few seeds"))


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


@pytest.mark.parametrize("status", ["collision", "crashed", "hung", "failed", "missing", "unscored"])
def test_a_new_collision_or_a_run_without_a_result_fails_an_improvement(made_up, status):
    before, after = made_up(), made_up(shift={AUC: 0.1})
    if status == "unscored":
        del after.runs[3].scores[AUC]
    else:
        after.runs[3].status = status
    found = compare(before, after)
    assert not found.passed and found.failures[0].startswith("day, seed 3")
    assert bool(compare(after, before).failures) == (status not in ("collision", "unscored"))


def test_one_run_that_is_lost_by_chance_is_named_and_two_do_not_pass(made_up):
    cases = [f"case {number}" for number in range(6)]
    before, after = made_up(cases=cases), made_up(cases=cases, noise=0.2)
    after.runs[0].scores[RANGE] = 30
    assert compare(before, after).passed and compare(after, before).passed
    assert "Far worse, in too few runs to tell from chance: case 0, seed 0" in conclusion(compare(before, after))
    after.runs[-1].scores[RANGE] = 30
    assert compare(before, after).verdict == "too few seeds"


@pytest.mark.parametrize(("noise", "verdict"), [(0, "regressed"), (0.05, "worse")])
def test_one_run_that_stops_passing_fails_unless_it_may_be_chance(made_up, noise, verdict):
    cases = [f"case {number}" for number in range(6)]
    after = made_up(cases=cases, noise=noise)
    after.runs[0].passed = False
    assert compare(made_up(cases=cases), after).verdict == verdict


def test_runs_that_stop_passing_their_own_checks_regress(made_up):
    after = made_up()
    for run in after.runs:
        run.passed = False
    assert compare(made_up(), after).verdict == "regressed"


def test_never_and_an_earlier_collision_flatter_no_comparison(made_up):
    before, after = made_up(), made_up(shift={RANGE: -1})
    for run in before.runs + after.runs:
        run.status = "collision"
    assert compare(before, after).verdict == "unchanged"
    before, after, again = made_up(), made_up(), "occlusion.reacquire_s_worst"
    for run in before.runs + after.runs:
        run.scores[again] = 0.3 if run.seed else math.inf
    assert compare(before, after, {again: 0.2}).verdict == "unchanged"
    after.runs[1].scores[again] = math.inf
    assert "has become never" in compare(before, after, {again: 0.2}).failures[0]
    assert compare(after, before, {again: 0.2}).passed


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"trackers": ["truth"]}, "tracker.name"),
        ({"seeds": "1"}, "seeds"),
        ({"settings": ["duration_s=2"]}, "duration_s"),
        ({"settings": ["rig=ideal"]}, "rig: typical, then ideal"),
        ({"settings": ["rig_scale=0.1"]}, "rig_scale"),
        ({"settings": ["target.speed_mps=0.1"]}, "target.speed_mps"),
        ({"settings": ["world.wind.speed_mps=0"]}, "world.wind"),
        ({"settings": ["follow.distance_m=9"]}, "follow.distance_m"),
        ({"settings": ["faults=[{kind: tracker_hung, at_s: 1}]"]}, "faults"),
        ({"settings": ["checks.follow.least_clearance_m=null"]}, "checks.follow.least_clearance_m"),
        ({"trackers": ["kcf"], "controllers": ["ibvs"], "settings": ["camera.fps=5", "airframe.mass_kg=2"]}, None),
    ],
)
def test_another_test_is_refused_and_another_system_is_not(plan_of, changes, named):
    before, after = (plan_of("scenarios: day_chase", **each).record for each in ({}, changes))
    for record in (before, after):
        record.fill([Result(case="day_chase", seed=seed, status="completed") for seed in record.seeds])
    with pytest.raises(BadInputError, match=named) if named else nullcontext():
        assert compare(before, after).passed
    assert compare(before, after, other_test=True).passed


@pytest.mark.parametrize(
    "change", [{"versions": {"world": 2}}, {"versions": {RANGE: 9}}, {"bounds": [Bound(measure="passed", min=0)]}]
)
def test_other_versions_or_checks_of_the_suite_make_another_test(made_up, change):
    with pytest.raises(BadInputError, match="same test"):
        compare(made_up(), made_up().model_copy(update=change))


def test_a_setting_that_the_baseline_did_not_know_counts_as_its_default(plan_of):
    before, same, other = (
        plan_of("scenarios: day_chase\nseeds: 1", settings=given).record for given in ([], [], ["world.size_m=900"])
    )
    del before.cases[0].conditions["world.size_m"], before.defaults["world.size_m"]
    for record in (before, same, other):
        record.fill([Result(case="day_chase", seed=1, status="completed")])
    assert compare(before, same).passed
    with pytest.raises(BadInputError, match="size_m: 480, then 900"):
        compare(before, other)


def test_flying_low_or_shaking_regresses_and_an_easier_chase_is_another_test(command, suite_file):
    path, parts = (
        suite_file(seeds=3, trackers="truth", settings={"duration_s": 4, "rig": "ideal"}),
        Path(__file__).with_name("parts.py"),
    )
    assert command("suite", path, "--out=before")[0] == 0
    pinned = "--set=controller.compute_ms=0"
    for controller, score in (("Low", "follow.height_rmse_m"), ("Wobble", "follow.jerk_rms_mps3")):
        command("suite", path, f"--out={controller}", f"--controller={parts}:{controller}", pinned)
        status, said, _ = command("compare", "before", controller)
        assert status == 1 and score in said.partition("REGRESSED")[2] and f"{len(MARGINS)} scores were judged" in said
    command("suite", path, "--out=easy", "--set=duration_s=0.5", "--set=target.speed_mps=0.1")
    status, said, errors = command("compare", "before", "easy")
    assert (status, said) == (2, "") and "duration_s: 4, then 0.5" in errors
    assert "different tests" in command("compare", "before", "easy", "--allow-other-test")[1]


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
        ({"format": 3}, "Upgrade"),
        ({"runs": stored["runs"] * 2}, "repeated"),
        ({"cases": []}, "not"),
    ):
        (tmp_path / "baseline.json").write_text(json.dumps(stored | change))
        with pytest.raises(BadInputError, match=message):
            load_record(tmp_path)


def test_format_1_was_flown_with_the_ideal_rig(plan_of):
    stored = load_record(Path(__file__).with_name("baseline.json"))
    for rig, expected in (("typical", [("ideal", "typical", True)]), ("ideal", [])):
        today = plan_of("scenarios: night_chase\nseeds: 2", settings=[f"rig={rig}"]).record
        today.fill(stored.runs)
        found = compare(stored, today, other_test=True).differences
        assert [(each.baseline, each.candidate, each.of_test) for each in found if "rig" in each.name] == expected
    suite = load_record(Path(__file__).with_name("format_1_suite"))
    assert all(case.command[-2:] == ["--set", "rig=ideal"] for case in suite.cases)


def test_a_margin_that_is_asked_for_is_never_skipped(command, made_up, tmp_path):
    write_baseline(path := tmp_path / "baseline.json", made_up())
    status, _, errors = command("compare", path, path, "--margin=follow.effort=0.1")
    assert status == 2 and "follow.effort" in errors
