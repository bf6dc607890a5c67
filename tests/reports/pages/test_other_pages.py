import math
from types import SimpleNamespace as Namespace

import numpy as np
import pytest
from scipy import stats

from testbed.batch.evaluation.benchmark import Request, evaluate
from testbed.live.viewer import Viewer
from testbed.reports.publish import publish
from testbed.reports.standings import conclusion, standings
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import Bound, Case, Result, SuiteRecord

SYSTEMS = ("ossl", "kcf", "nanotrack", "my_trackers/siamese_v2.py:SiameseTracker", "csrt")


def suite_in(folder, bounds=()):
    """Every case follows throughout. With `kcf` at night, seed 2 is far off its range and fails."""
    cases = [Case(name=f"{s}, tracker={t}", scenario=s, system=t) for s in ("day", "night") for t in SYSTEMS]
    record = SuiteRecord(format=2, name="gate", seeds=[1, 2], margins={}, bounds=list(bounds), cases=cases)
    for case in cases:
        for seed in record.seeds:
            bad = (case.name, seed) == ("night, tracker=kcf", 2)
            scores = {"follow.following": 1.0, "follow.range_rmse_m": 9.0 if bad else 1.0, "tracking.auc": 0.7}
            scores["occlusion.reacquire_s_worst"] = math.inf if bad else 0.2
            record.runs.append(
                Result(case=case.name, seed=seed, status="completed", passed=not bad, scores=scores, has_report=True)
            )
    publish_suite(folder, record)
    return record


@pytest.mark.parametrize(
    ("bound", "tab", "words"),
    [
        ({"measure": "follow.range_rmse_m", "max": 3}, "follow.range_rmse_m", "1 of 2 miss ≤ 3 m"),
        ({"measure": "follow.range_rmse_m", "max": 3, "of": "worst", "over": "suite"}, "follow.range_rmse_m", "miss ≤"),
        ({"measure": "occlusion.reacquire_s_worst", "max": 1}, "occlusion.reacquire_s_worst", "never"),
        ({"measure": "follow.following", "min": 0.9}, "passed", "1 of 2 did not pass"),
    ],
)
def test_a_suite_opens_on_what_failed(page, tmp_path, bound, tab, words):
    suite_in(tmp_path, [Bound(**bound)])
    page.goto((tmp_path / "report.html").as_uri())
    assert page.get_attribute(".tabs input:checked + label", "title") == tab
    (marked,) = page.locator(".matrix td:visible:has(.fail)").all()
    assert words in marked.inner_text() and "night, tracker=kcf" in marked.locator("a").get_attribute("title")


def test_a_case_leads_to_its_runs_and_a_run_leads_back(phone, tmp_path, make_run, spoilt_text):
    record, run = suite_in(tmp_path, [Bound(measure="follow.range_rmse_m", max=3)]), make_run()
    publish(run.folder)
    phone.goto((run.folder / "report.html").as_uri())
    assert phone.is_hidden("#way-back")
    place = tmp_path / next(each.folder for each in record.runs if not each.passed)
    place.parent.mkdir(parents=True)
    run.folder.rename(place)
    phone.goto((tmp_path / "report.html").as_uri())
    assert spoilt_text(phone) == []
    phone.tap(".matrix td:visible:has(.fail) a")
    phone.tap(".case:target a")
    phone.wait_for_url((place / "report.html").as_uri())
    phone.tap("#way-back a")
    assert phone.inner_text(".case:target h3") == "night, tracker=kcf 1 of 2 pass"


def evaluated(folder, shifts, labels="100,100,40,30\n" * 20, **options):
    """`shifts` gives each tracker's error in pixels on each sequence. The target is 40 px wide."""
    (folder / "clips" / "anno").mkdir(parents=True)
    for tracker, errors_px in shifts.items():
        (folder / "results" / tracker).mkdir(parents=True)
        for number, error_px in enumerate(errors_px):
            (folder / "clips" / "anno" / f"clip{number}.txt").write_text(labels)
            (folder / "results" / tracker / f"clip{number}.txt").write_text(f"{100 + error_px},100,40,30\n" * 20)
    return evaluate(Request(folder / "clips", folder / "out", results=[folder / "results"], **options))


def test_a_benchmark_marks_losses_and_calls_a_tie_a_tie(phone, tmp_path, spoilt_text):
    shifts = {"first": [2, 5, 2, 5], "near": [5, 2, 3, 6], "poor": [25, 25, 90, 25], "with_a_long_name_" * 2: [9] * 4}
    metrics = evaluated(tmp_path, shifts, checks={"tracking.auc": {"min": 0.5}})
    first, near = (
        [row["auc"] for row in metrics["trackers"][name]["sequences"].values()] for name in ("first", "near")
    )
    gap = standings(metrics)["near"].gap
    assert (gap.low, gap.high) == pytest.approx(stats.ttest_rel(near, first).confidence_interval())
    phone.goto((tmp_path / "out" / "report.html").as_uri())
    assert phone.inner_text("#verdict h2") == "FAIL" and "poor" in phone.inner_text("#verdict tr.fail")
    assert phone.inner_text("#standings h2") == "No clear winner: these sequences do not tell first from near."
    assert phone.locator("#standings [data-label=Reading]").all_inner_texts() == ["a tie", *["clearly behind"] * 2]
    assert f"{gap.low:+.3f} to {gap.high:+.3f}" in phone.inner_text("#standings")
    (lost,) = phone.locator("#sequences td:has(.tag)").all()
    assert lost.get_attribute("data-label") == "poor" and "lost 100%" in lost.inner_text()
    assert "Normalised precision" in phone.text_content("#scores thead")
    assert set(spoilt_text(phone)) <= {"with_a_long_name_" * 2}


@pytest.mark.parametrize(
    ("shifts", "words"),
    [
        ({"a": [1, 2, 1], "b": [20, 22, 21]}, "a is clearly ahead of b"),
        ({"a": [1, 2, 1], "b": [1, 2, 1]}, "No clear winner"),
        ({"a": [1], "b": [20]}, "One sequence gives no interval"),
    ],
)
def test_only_a_clear_lead_is_called_one(tmp_path, shifts, words):
    assert conclusion(evaluated(tmp_path, shifts)).startswith(words)


def test_a_sequence_whose_target_shows_only_at_first_is_not_lost(tmp_path):
    metrics = evaluated(tmp_path, {"a": [90]}, labels="100,100,40,30\n" + "nan,nan,nan,nan\n" * 19)
    assert standings(metrics)["a"].lost == []


@pytest.fixture
def viewer(monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    return Viewer("<b>chase")


def test_the_live_view_starts_flies_and_ends_with_the_verdict(phone, viewer, tmp_path, expect, spoilt_text):
    frame = Namespace(image=np.zeros((48, 64, 3), np.uint8), truth=Namespace(box=None))
    simulation = Namespace(
        newest=Namespace(number=0, frame=frame, predicted=None),
        tick=Namespace(t_s=0, range_m=15, height_m=12, mode="hold"),
        situation=Namespace(sighting=Namespace(box=None)),
    )
    with viewer:
        phone.goto(viewer.url)
        expect(phone.locator("#text")).to_contain_text("being built")
        assert phone.title() == "Starting: <b>chase" and phone.is_hidden("img")
        viewer.show(simulation)
        expect(phone.locator("#text")).to_have_text("0.0 s · range 15.0 m · height 12.0 m · hold")
        viewer.finish("FAIL", "The drone hit <a> tree.", tmp_path / "report.html")
    expect(phone.locator("#word")).to_have_text("FAIL")
    assert phone.inner_text("#text") == "The drone hit <a> tree."
    assert phone.inner_text("#report") == f"Report: {tmp_path / 'report.html'}"
    phone.wait_for_function("document.querySelector('img').naturalWidth === 64")
    assert spoilt_text(phone) == []


def test_the_live_view_says_so_when_a_run_gives_no_verdict(page, viewer, expect):
    with pytest.raises(KeyboardInterrupt), viewer:
        page.goto(viewer.url)
        expect(page.locator("#text")).to_contain_text("being built")
        raise KeyboardInterrupt
    expect(page.locator("#word")).to_have_text("Stopped")
    assert page.is_hidden("#report")
