"""Scores stored results with `testbed eval --protocol visible` and with the got10k package, side by side.

    python benchmarks/eval_scoring.py LABEL_FOLDER RESULT_FOLDER

Both folders hold SEQ.txt. got10k asks for a second OpenCV wheel, so install it with `pip install --no-deps got10k`
and add `pip install matplotlib shapely six wget fire`. Times are CPU seconds after imports, the best of five.
"""

import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from got10k.experiments import ExperimentUAV123

from testbed.batch.evaluation.benchmark import Request, evaluate
from testbed.reports.boxes import Curves, sequence_curves
from testbed.tracker.labels import read_boxes


class Labels:
    """What got10k's experiment needs of a dataset when it only scores; its own would ask for the frames."""

    def __init__(self, folder: Path) -> None:
        self.files = sorted(folder.glob("*.txt"))
        self.seq_names = [path.stem for path in self.files]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[None, np.ndarray]:
        boxes = np.loadtxt(self.files[index], delimiter=",")
        boxes[(boxes == 0).all(axis=1)] = np.nan  # got10k knows only UAV123's way to write "no target"
        return None, boxes


def theirs(labels: Path, results: Path, out: Path, plots: bool) -> dict[str, Any]:
    experiment = ExperimentUAV123.__new__(ExperimentUAV123)
    experiment.dataset, experiment.nbins_iou, experiment.nbins_ce = Labels(labels), 21, 51
    experiment.result_dir, experiment.report_dir = str(results.parent), str(out)
    if not plots:
        experiment.plot_curves = lambda names: None
    with contextlib.redirect_stdout(io.StringIO()):
        return experiment.report([results.name])[results.name]


def our_scoring(labels: Path, results: Path) -> dict[str, float]:
    pairs = ((read_boxes(path), read_boxes(results / path.name)) for path in labels.glob("*.txt"))
    return Curves.mean([sequence_curves(truth, boxes, "visible") for truth, boxes in pairs]).scores()


def cpu_s(job: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def main(labels: Path, results: Path, out: Path) -> None:
    request = Request(labels, out / "ours", results=[results], protocol="visible")
    ours, peer = evaluate(request)["trackers"][results.name], theirs(labels, results, out, plots=False)
    for key, their_key in (("auc", "success_score"), ("dp20", "precision_score")):
        worst = max(abs(ours["sequences"][name][key] - row[their_key]) for name, row in peer["seq_wise"].items())
        print(f"{key}: {ours['tracking'][key]:.6f}, got10k {peer['overall'][their_key]:.6f}, worst gap {worst:.1e}")
    for title, our_job, plots in (
        ("read and score", lambda: our_scoring(labels, results), False),
        ("with plots and report", lambda: evaluate(replace(request, resume=True)), True),
    ):
        our_s, their_s = cpu_s(our_job), cpu_s(lambda plots=plots: theirs(labels, results, out, plots))
        print(f"{title}: {our_s:.3f} s, got10k {their_s:.3f} s, ratio {our_s / their_s:.2f}")


if __name__ == "__main__":
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), Path(scratch))
