import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from testbed.batch.evaluation.benchmark import Request, evaluate
from testbed.cli.evaluate import ProtocolName
from testbed.cli.evaluate import evaluate as command
from testbed.core.errors import BadInputError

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
    assert metrics["tracking"]["auc"] == PERFECT and metrics["trackers"]["still"]["tracking"]["on_target"] == 0.4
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


def test_resuming_reuses_only_what_has_not_changed(dataset, bright, tmp_path, monkeypatch):
    request = Request(dataset, tmp_path / "out", [(bright, {})])
    source = Path(bright.rpartition(":")[0])

    def again(request=request):
        scores = evaluate(request)["trackers"]["Bright"]
        return scores["passes"]["reused"], round(scores["tracking"]["on_target"], 6)

    assert again() == (0, 1)
    assert again() == (2, 1)
    (dataset / "a/img/000010.png").write_bytes((dataset / "a/img/000001.png").read_bytes())
    assert again() == (1, 0.95)
    source.with_name("shift.cfg").write_text("40")  # shows only after the probe's frames
    assert again() == (0, 0.65)
    source.write_text(source.read_text().replace("calls > 5", "calls > 60"))
    assert again() == (0, 0.95)
    monkeypatch.setenv("SHIFT", "60")
    assert again() == (0, 0.1)
    (tmp_path / "out/cache/Bright/a.json").write_text('{"key": ')
    assert again() == (1, 0.1)
    assert again(replace(request, fresh=True)) == (0, 0.1)


def test_a_broken_tracker_is_named_and_spoils_no_other(dataset, bright, tmp_path):
    trackers = [(bright, {"fault": fault}) for fault in ("raise", "crash")] + [(bright, {})]
    metrics = evaluate(Request(dataset / "a", tmp_path / "out", trackers))
    assert (metrics["status"], list(metrics["trackers"])) == ("failed", ["Bright"]) and "tracking" not in metrics
    raised, crashed = metrics["failures"].values()
    assert "Sequence a" in raised and "ZeroDivisionError" in raised and "crashed" in crashed


def test_a_tracker_that_hangs_is_ended(dataset, bright, tmp_path):
    metrics = evaluate(Request(dataset / "a", tmp_path / "out", [(bright, {"fault": "hang"})], timeout_s=0.5))
    assert "over 0.5 s" in metrics["failures"]["Bright,fault=hang"]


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
    with pytest.raises(BadInputError, match="not an earlier evaluation"):
        evaluate(Request(dataset, dataset, results=results))
    evaluate(Request(dataset, tmp_path / "out", results=results))
    with pytest.raises(BadInputError, match="holds an evaluation on"):
        evaluate(Request(dataset / "a", tmp_path / "out", results=results))


def test_the_command_prints_the_table_and_refuses_bad_options(dataset, tmp_path, capsys):
    results, out = [stored_results(tmp_path / "[still]")], tmp_path / "out"
    command(dataset, out, results=results, protocol=ProtocolName.visible)
    printed = capsys.readouterr().out
    assert "protocol visible" in printed and "[still]" in printed and "0.400" in printed
    for options, message in (
        ({}, "Give --tracker"),
        ({"results": results, "latency": "30"}, "--latency needs --tracker"),
        ({"tracker": ["kcf"], "latency": "30ms"}, "not '30ms'"),
    ):
        with pytest.raises(BadInputError, match=message):
            command(dataset, out, **options)
