import json
from pathlib import Path

import numpy as np
import pytest

from testbed.batch.evaluation.benchmark import Request, evaluate
from testbed.core.errors import BadInputError
from testbed.reports.files import sole_use

PERFECT = pytest.approx(20 / 21)


@pytest.fixture
def dataset(tmp_path, make_sequence):
    root = tmp_path / "<b> données"
    make_sequence(root / "a/img", root / "a/groundtruth_rect.txt")
    make_sequence(root / "=b/img", root / "=b/groundtruth_rect.txt")
    return root


def stored_results(folder, rows=10):
    folder.mkdir(parents=True)
    for name in ("A", "=b"):
        (folder / f"{name}.txt").write_text("4,8,16,16\n" * rows)
    return folder


@pytest.mark.parametrize(
    ("benchmark", "tracker", "published"),
    [
        ("DTB70", "SiamAPN", {"dp20": 0.784, "ndp": 0.654, "auc": 0.586}),
        ("DTB70", "SiamAPN++", {"dp20": 0.790, "ndp": 0.655, "auc": 0.594}),
        ("UAV20L", "AutoTrack", {"dp20": 0.512, "auc": 0.349}),
    ],
)
def test_published_rows(shared_data, tmp_path, benchmark, tracker, published):
    root = shared_data / "published" / benchmark
    scores = evaluate(Request(root, tmp_path, results=[root / "results" / tracker]))["tracking"]
    assert {key: scores[key] for key in published} == pytest.approx(published, abs=0.001)


def test_a_tracker_beside_stored_results_with_latency(dataset, bright, tmp_path):
    out, still = tmp_path / "out", stored_results(tmp_path / "results/still")
    metrics = evaluate(Request(dataset, out, [(bright, {})], [still.parent], latency_ms=45, jobs=2))
    assert json.loads((out / "metrics.json").read_text()) == metrics
    assert metrics["tracking"]["auc"] == PERFECT and metrics["trackers"]["still"]["tracking"]["on_target"] == 3 / 9
    # The test vector: these frames' results stand for frames 0 to 9, and each frame of lag is 4 px.
    lag_px = 4 * (np.arange(10) - [0, 0, 0, 1, 1, 2, 4, 5, 5, 6])
    overlaps = (16 - lag_px) / (16 + lag_px)
    assert metrics["latency_aware"]["auc"] == pytest.approx((overlaps[:, None] > np.linspace(0, 1, 21)).mean())
    assert metrics["timing"]["skipped_share"] == 0.2
    assert np.loadtxt(out / "results/Bright/a.txt", delimiter=",")[9].tolist() == [40, 8, 16, 16]
    assert "Bright,'=b,otb,10," in (out / "sequences.csv").read_text()
    assert "<b> données" not in (out / "report.html").read_text(encoding="utf-8")
    assert len(list(out.glob("*.svg"))) == 4
    again = evaluate(Request(dataset, tmp_path / "again", results=[out / "results"]))
    assert again["tracking"] == metrics["tracking"]


def stored(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_nothing_is_reused_without_resume_and_nothing_is_touched_by_a_mistake(command, dataset, bright):
    words = ["eval", dataset, "--out=out", "--jobs=1", f"--tracker={bright}", "--check=tracking.auc.min=0.9"]
    status, _, errors = command(*words, "--tracker=tpyo.py:Mine")
    assert status == 2 and "tpyo.py" in errors and not stored("out")
    assert command(*words)[0] == 0
    before = stored("out")
    Path(bright.rpartition(":")[0]).with_name("shift.cfg").write_text("40")
    for more, cause in (([], "holds earlier results"), (["--resume", "--latency=30"], "latency_ms was")):
        status, _, errors = command(*words, *more)
        assert status == 2 and cause in errors and stored("out") == before
    with sole_use(Path("out")):
        assert "Another command" in command(*words, "--resume")[2]
    Path("out/cache/Bright/a.json").unlink()
    status, said, _ = command(*words, "--resume")
    assert status == 1 and "reused 1 of 2" in said and "FAIL" in said


def test_a_crash_stands_when_an_evaluation_is_resumed(command, dataset, bright):
    words = ["eval", dataset / "a", "--out=out", f"--tracker={bright}", "--option=fault=crash"]
    assert command(*words)[0] == 3
    source = Path(bright.rpartition(":")[0])
    source.write_text(source.read_text().replace("os._exit(9)", "None"))
    status, _, errors = command(*words, "--resume")
    assert status == 3 and "Bright" in errors


def test_a_tracker_that_sees_nothing_is_never_on_target(dataset, bright, tmp_path):
    """A gimbal keeps the target where the first box was, and `otb` repeats that box."""
    (dataset / "a/groundtruth_rect.txt").write_text("left,top,w,h\n" + "4,8,16,16\n" * 10)
    trackers = [(bright.replace(":Bright", f":{name}"), {}) for name in ("Blind", "Doubting")]
    tracked = evaluate(Request(dataset / "a", tmp_path / "out", trackers))["trackers"]
    read = evaluate(Request(dataset / "a", tmp_path / "again", results=[tmp_path / "out/results"]))["trackers"]
    for scores in (tracked, read):
        assert scores["Blind"]["tracking"]["auc"] == PERFECT
        assert [each["tracking"]["on_target"] for each in scores.values()] == [0, 0]


def test_two_evaluations_are_compared_by_sequence(command, tmp_path):
    def rows(shift):
        return "".join(f"{4 + 4 * i + shift},8,16,16\n" for i in range(10))

    for name, shift in (("clips", 0), ("old", 1), ("new", 5)):
        for sequence in "abcde":
            path = tmp_path / name / (f"{sequence}/groundtruth_rect.txt" if name == "clips" else f"{sequence}.txt")
            (path.parent / "img").mkdir(parents=True, exist_ok=True)
            path.write_text(rows(shift))
    for name in ("old", "new"):
        assert command("eval", "clips", f"--results={name}", f"--out={name}-scores")[0] == 0
    status, said, _ = command("compare", "old-scores/metrics.json", "new-scores", "--out=compared")
    assert status == 1 and "REGRESSED  Worse by more than the margin: tracking.auc. 2 scores were judged" in said
    assert command("compare", "new-scores", "old-scores")[0] == 0
    (tmp_path / "clips/a/groundtruth_rect.txt").write_text(rows(5))
    command("eval", "clips", "--results=new", "--out=relabelled")
    for other, cause in (("relabelled", "labels"), ("clips", "clips is not")):
        status, _, errors = command("compare", "old-scores", other)
        assert status == 2 and cause in errors


def test_a_stored_evaluation_of_format_1_opens_with_its_scores(command, dataset, tmp_path):
    old = Path(__file__).with_name("format_1_metrics.json")
    status, said, _ = command("compare", old, old)
    assert status == 0 and "0.400" in said
    evaluate(Request(dataset, tmp_path / "new", results=[stored_results(tmp_path / "still")]))
    assert "version of tracking.on_target: 1, then 2" in command("compare", old, "new")[2]


def test_a_broken_tracker_is_named_and_spoils_no_other(dataset, bright, tmp_path):
    trackers = [(bright, {"fault": fault}) for fault in ("raise", "crash")] + [(bright, {})]
    metrics = evaluate(Request(dataset / "a", tmp_path / "out", trackers))
    assert (metrics["status"], list(metrics["trackers"])) == ("failed", ["Bright"]) and "tracking" not in metrics
    raised, crashed = metrics["failures"].values()
    assert "Sequence a" in raised and "ZeroDivisionError" in raised and "crashed" in crashed


def test_a_tracker_that_hangs_is_ended(dataset, bright, tmp_path):
    metrics = evaluate(Request(dataset / "a", tmp_path / "out", [(bright, {"fault": "hang"})], timeout_s=0.5))
    assert "did not answer within 0.5 s" in metrics["failures"]["Bright,fault=hang"]


def test_counts_that_do_not_match_name_the_sequence(dataset, tmp_path):
    out, short = tmp_path / "out", stored_results(tmp_path / "short", 9)
    with pytest.raises(BadInputError, match="Sequence =b has 10 labels but 9 results"):
        evaluate(Request(dataset, out, results=[short]))
    (short / "=b.txt").unlink()
    with pytest.raises(BadInputError, match="Sequence =b has no result"):
        evaluate(Request(dataset, out, results=[short]))
    (dataset / "a/img/000004.png").unlink()
    with pytest.raises(BadInputError, match=r"Sequence a has 9 frames .* but 10 labels"):
        evaluate(Request(dataset, out, [("kcf", {})]))
    assert not out.exists()


def test_other_folders_are_not_written_over(dataset, tmp_path):
    results = [stored_results(tmp_path / "still")]
    with pytest.raises(BadInputError, match="nothing to resume"):
        evaluate(Request(dataset, dataset, results=results))
    evaluate(Request(dataset, tmp_path / "out", results=results))
    with pytest.raises(BadInputError, match="benchmark was"):
        evaluate(Request(dataset / "a", tmp_path / "out", results=results, resume=True))


def test_the_command_prints_the_table_and_refuses_bad_options(command, dataset, tmp_path):
    results = f"--results={stored_results(tmp_path / '[still]')}"
    status, printed, _ = command("eval", dataset, "--out=out", results, "--protocol=visible")
    assert status == 0 and all(words in printed for words in ("protocol visible", "[still]", "0.333", "MEASURED"))
    for options, message in (
        ([], "Give --tracker"),
        ([results, "--latency=30"], "--latency needs --tracker"),
        (["--tracker=kcf", "--latency=30ms"], "not '30ms'"),
        ([results, "--check=tracking.auc"], "such as tracking.auc.min=0.5"),
        ([results, "--check=tracking.acu.min=0.5"], "Did you mean 'tracking.auc'"),
        ([results, "--check=tracking.auc.min=50"], "from 0 to 1"),
        (["--tracker=kcf", "--check=latency_aware.auc.min=0.5"], "needs --latency"),
    ):
        status, _, errors = command("eval", dataset, "--out=other", *options)
        assert status == 2 and message in errors


def test_no_check_holds_by_repeated_boxes_alone(command, dataset, bright):
    (dataset / "a/groundtruth_rect.txt").write_text("left,top,w,h\n" + "4,8,16,16\n" * 10)
    gate = ["eval", dataset / "a", "--check=tracking.auc.min=0.5"]
    for out, source in (
        ("out", f"--tracker={bright.replace(':Bright', ':Blind')}"),
        ("again", "--results=out/results"),
    ):
        status, said, _ = command(*gate, source, f"--out={out}")
        assert status == 1 and "occlusion.unreported of Blind" in said
    assert command(*gate, source, "--out=allowed", "--check=occlusion.unreported.max=1")[0] == 0


def test_a_tracker_that_once_fails_to_load_has_crashed(command, dataset, bright):
    source = Path(bright.rpartition(":")[0])
    once = "mark = Path(__file__ + '.mark'); mark.open('a').write('.'); assert mark.read_text() != '..'"
    source.write_text(f"{source.read_text()}\n{once}\n")
    words = ["eval", dataset, "--out=out", "--jobs=1", f"--tracker={bright}"]
    assert (command(*words)[0], command(*words, "--resume")[0]) == (3, 3)
