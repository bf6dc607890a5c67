"""`testbed eval`: check the input, track or read each tracker's results, score them, and write the folder."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from testbed.batch.evaluation.layouts import Benchmark, open_benchmark
from testbed.batch.evaluation.playing import Latency, RealTime
from testbed.batch.evaluation.results import read_results, tracker_folders, write_boxes
from testbed.batch.evaluation.scores import Labelled, delayed_curves, mean_delayed, tracking_scores
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.benchmark_page import OUTPUTS, write_benchmark_report
from testbed.reports.boxes import Protocol, latest
from testbed.reports.files import make_folder, plain, write_json, write_text
from testbed.reports.rows import FORMAT
from testbed.tracker.labels import has_box, read_text
from testbed.tracker.types import Box

if TYPE_CHECKING:
    from testbed.batch.evaluation.passes import Job

MARKER = ".benchmark"  # names the benchmark that an output folder belongs to
Progress = Callable[[str, int, int], None]  # the tracker, frames done, frames in all


@dataclass(frozen=True)
class Request:
    dataset: Path
    out: Path
    trackers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # each with its options
    results: list[Path] = field(default_factory=list)
    protocol: Protocol | None = None  # the benchmark's own when left out
    latency_ms: Latency | None = None  # asks for latency-aware scores
    fps: float | None = None
    jobs: int = 1
    fresh: bool = False
    timeout_s: float = 120.0


def evaluate(request: Request, progress: Progress = lambda *_: None) -> dict[str, Any]:
    """Returns what `metrics.json` holds. A tracker that breaks is listed under `failures` and spoils no other."""
    if not request.trackers and not request.results:
        raise BadInputError("Give --tracker to run a tracker, or --results to score stored results.")
    if request.latency_ms is not None and not request.trackers:
        raise BadInputError("--latency needs --tracker: a late tracker skips frames, which stored results did not.")
    benchmark = open_benchmark(request.dataset)
    protocol = request.protocol or benchmark.protocol
    labels = _read_labels(benchmark)
    lengths = {name: len(labelled.truth) for name, labelled in labels.items()}
    folders = [folder for results in request.results for folder in tracker_folders(results, list(labels))]
    names = _distinct([_short_name(*tracker) for tracker in request.trackers] + [folder.name for folder in folders])
    stored = {
        name: {"source": {"results": str(folder)}, **tracking_scores(labels, read_results(folder, lengths), protocol)}
        for name, folder in zip(names[len(request.trackers) :], folders, strict=True)
    }
    plans = _plan(request, names, benchmark, labels) if request.trackers else {}
    _claim(request.out, benchmark.name)

    trackers, failures = {}, {}
    for name, jobs in plans.items():
        try:
            trackers[name] = _run(request, name, jobs, labels, protocol, progress)
        except CouldNotFinishError as error:
            failures[name] = str(error)
    trackers |= stored
    first = trackers.get(names[0], {})
    metrics = plain(
        {
            "format": FORMAT,
            "status": "failed" if failures else "completed",
            "benchmark": benchmark.name,
            "protocol": protocol,
            "sequences": len(labels),
            "frames": sum(lengths.values()),
            "latency_ms": request.latency_ms,
            "tracker": names[0],
            **{group: first[group] for group in ("tracking", "latency_aware", "timing") if group in first},
            "failures": failures,
            "trackers": trackers,
        }
    )
    write_json(request.out / "metrics.json", metrics)
    write_benchmark_report(request.out, metrics)
    return metrics


def _read_labels(benchmark: Benchmark) -> dict[str, Labelled]:
    labels = {}
    for sequence in benchmark.sequences:
        truth = sequence.truth()
        if not has_box(truth).any():
            raise BadInputError(f"Sequence {sequence.name} has no frame with a target in {sequence.labels}.")
        labels[sequence.name] = Labelled(truth, sequence.attributes(len(truth)))
    return labels


def _short_name(spec: str, options: dict[str, Any]) -> str:
    """Names a folder too."""
    name = ",".join([spec.rpartition(":")[2], *(f"{key}={value}" for key, value in options.items())])
    return re.sub(r"[^\w=,.+-]+", "_", name).strip(".")[:80] or "tracker"


def _distinct(names: list[str]) -> list[str]:
    distinct: list[str] = []
    for name in names:
        numbered = (name if number == 1 else f"{name}-{number}" for number in range(1, len(names) + 1))
        distinct.append(next(each for each in numbered if each not in distinct))
    return distinct


def _plan(
    request: Request, names: list[str], benchmark: Benchmark, labels: dict[str, Labelled]
) -> dict[str, list["Job"]]:
    """Every count is checked here, before hours go into tracking."""
    from testbed.batch.evaluation.passes import Job

    plans: dict[str, list[Job]] = {}
    for sequence in benchmark.sequences:
        truth = labels[sequence.name].truth
        if not has_box(truth)[0]:
            raise BadInputError(f"Sequence {sequence.name} has no target in its first frame to start a tracker on.")
        footage = sequence.footage(len(truth))
        fps = request.fps or footage.fps or sequence.stated_fps() or benchmark.fps
        for name, (spec, options) in zip(names, request.trackers, strict=False):
            store = request.out / "cache" / name
            job = Job(
                spec=spec,
                options=options,
                sequence=sequence.name,
                footage=footage,
                frames=len(truth),
                box=Box(*truth[0].tolist()),
                real_time=None,
                store=store / f"{sequence.name}.json",
                fresh=request.fresh,
                timeout_s=request.timeout_s,
            )
            plans.setdefault(name, []).append(job)
            if request.latency_ms is not None:
                real_time = RealTime(request.latency_ms, fps, len(truth))
                plans[name].append(replace(job, real_time=real_time, store=store / f"{sequence.name}.late.json"))
    return plans


def _claim(out: Path, benchmark: str) -> None:
    """Only an earlier evaluation of the same benchmark is written over."""
    if (out / MARKER).is_file():
        if (earlier := read_text(out / MARKER)) != benchmark:
            raise BadInputError(f"{out} holds an evaluation on {earlier}, not {benchmark}. Choose another --out.")
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} exists and is not an earlier evaluation. Choose another --out.")
    make_folder(out)
    write_text(out / MARKER, benchmark)


def _run(
    request: Request, name: str, jobs: list["Job"], labels: dict[str, Labelled], protocol: Protocol, progress: Progress
) -> dict[str, Any]:
    from testbed.batch.evaluation.passes import run_passes

    finished: list[int] = []

    def done(job: "Job") -> None:
        if not finished:  # from here on an interrupted call must not leave the last one's scores standing
            for output in ("metrics.json", *OUTPUTS):
                (request.out / output).unlink(missing_ok=True)
        finished.append(job.frames)
        progress(name, sum(finished), sum(each.frames for each in jobs))

    make_folder(jobs[0].store.parent)
    # Workers that compete for cores would be charged for each other's work.
    passes = run_passes(jobs, 1 if request.latency_ms == "measured" else request.jobs, done)
    whole = {job.sequence: each for job, each in zip(jobs, passes, strict=True) if job.real_time is None}
    make_folder(request.out / "results" / name)
    for sequence, each in whole.items():
        # pysot-toolkit does not repeat the last box by itself, and would score a NaN otherwise than `otb` does.
        boxes = each.boxes[latest(has_box(each.boxes))] if protocol == "otb" else each.boxes
        write_boxes(request.out / "results" / name / f"{sequence}.txt", boxes)
    call_ms = np.concatenate([each.call_ms[1:] for each in whole.values()])
    scores = {
        "source": passes[0].tracker,
        "passes": {"tracked": sum(not each.reused for each in passes), "reused": sum(each.reused for each in passes)},
        "timing": {"tracker_ms_median": np.median(call_ms) if len(call_ms) else np.nan},
        **tracking_scores(labels, {sequence: each.boxes for sequence, each in whole.items()}, protocol),
    }
    late = [(job.sequence, job.real_time, each) for job, each in zip(jobs, passes, strict=True) if job.real_time]
    if late:
        mean = mean_delayed(
            [delayed_curves(labels[seq].truth, p.boxes, p.available_s, clock.fps, protocol) for seq, clock, p in late]
        )
        scores["latency_aware"] = mean.scores()
        scores["curves"]["over_slack"] = mean.over_slack("auc")
        scores["timing"]["skipped_share"] = np.isnan(np.concatenate([p.available_s for *_, p in late])).mean()
    return scores
