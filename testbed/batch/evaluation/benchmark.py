"""`testbed eval`: check the input, track or read each tracker's results, score them, and write the folder."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from testbed.batch.evaluation.layouts import Benchmark, open_benchmark
from testbed.batch.evaluation.playing import Latency, RealTime
from testbed.batch.evaluation.results import read_results, tracker_folders, write_result
from testbed.batch.evaluation.scores import Labelled, delayed_curves, mean_delayed, tracking_scores
from testbed.batch.resuming import claim
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import nearest
from testbed.reports.benchmark_page import write_benchmark_report
from testbed.reports.boxes import Protocol, latest
from testbed.reports.evaluation_record import FORMAT, METRICS_NAME, evaluation_verdict
from testbed.reports.files import make_folder, plain, write_json, write_text
from testbed.reports.measures import MEASURES, check
from testbed.tracker.labels import has_box, read_text
from testbed.tracker.types import Box

if TYPE_CHECKING:
    from testbed.batch.evaluation.passes import PassRequest

CHECKABLE = {
    "tracking": ("auc", "dp20", "ndp", "on_target"),
    "latency_aware": ("auc", "dp20", "m_auc", "m_dp"),
    "occlusion": ("unreported",),
    "timing": ("tracker_ms_median", "skipped_share"),
}
UNREPORTED = "occlusion.unreported"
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
    resume: bool = False
    timeout_s: float = 120.0
    checks: dict[str, dict[str, float]] = field(default_factory=dict)  # `min` and `max`, by score


def evaluate(request: Request, progress: Progress = lambda *_: None) -> dict[str, Any]:
    """Returns what `metrics.json` holds. A tracker that breaks is listed under `failures` and spoils no other."""
    if not request.trackers and not request.results:
        raise BadInputError("Give --tracker to run a tracker, or --results to score stored results.")
    if request.latency_ms is not None and not request.trackers:
        raise BadInputError("--latency needs --tracker: a late tracker skips frames, which stored results did not.")
    _check_checks(request)
    benchmark = open_benchmark(request.dataset)
    protocol = request.protocol or benchmark.protocol
    labels = _read_labels(benchmark)
    truths = {name: labelled.truth for name, labelled in labels.items()}
    folders = [folder for results in request.results for folder in tracker_folders(results, list(labels))]
    names = _distinct([_short_name(*tracker) for tracker in request.trackers] + [folder.name for folder in folders])
    stored = {
        name: {"source": {"results": str(folder)}, **tracking_scores(labels, read_results(folder, truths), protocol)}
        for name, folder in zip(names[len(request.trackers) :], folders, strict=True)
    }
    plans = _plan(request, names, benchmark, labels) if request.trackers else {}
    test = {
        "benchmark": benchmark.name,
        "protocol": protocol,
        "sequences": len(labels),
        "frames": sum(map(len, truths.values())),
        "labels": _digest(labels),
        "latency_ms": request.latency_ms,
        "fps": request.fps,
        "bounds": request.checks,
    }
    asked = {"--tracker": request.trackers, "--results": [str(folder) for folder in folders]}
    with claim(request.out, test | asked, request.resume):
        trackers, failures = _run_all(request, plans, labels, protocol, progress)
        trackers = plain(trackers | stored)
        # Stored results beside a tracker are there to be compared with.
        checks = [
            result | {"tracker": name}
            for name in plans or stored
            for result in _checked(trackers.get(name, {}), request.checks, protocol)
        ]
        outcome = {"status": "failed" if failures else "completed", "checks": checks, "failures": failures}
        word, reason = evaluation_verdict(outcome)
        first = trackers.get(names[0], {})
        metrics = {
            **{"format": FORMAT, "verdict": word, "passed": word == "PASS", "reason": reason},
            **outcome,
            **test,
            "tracker": names[0],
            **{group: first[group] for group in CHECKABLE if group in first},
            "trackers": trackers,
        }
        write_json(request.out / METRICS_NAME, metrics)
        write_benchmark_report(request.out, metrics)
    return metrics


def _checked(scores: dict[str, Any], checks: dict[str, dict[str, float]], protocol: Protocol) -> list[dict[str, Any]]:
    """`otb` repeats the last box, which behind a gimbal stays on the target. No check may hold by that alone."""
    results = [check(scores, name, bounds) for name, bounds in checks.items()]
    met = [
        each["min"] or 0 for each in results if each["passed"] and each["name"].startswith(("tracking.", "latency_"))
    ]
    if protocol != "otb" or UNREPORTED in checks or not met:
        return results
    implied = check(scores, UNREPORTED, {"max": round(1 - max(met), 12)})
    return results if implied["passed"] else [*results, implied]


def _check_checks(request: Request) -> None:
    known = [f"{group}.{key}" for group, keys in CHECKABLE.items() for key in keys]
    for name, bounds in request.checks.items():
        if name not in known:
            raise BadInputError(f"--check: an evaluation has no score '{name}'. {nearest(name, known)}")
        scale = MEASURES[name]
        if not scale.low <= bounds.get("min", scale.low) <= bounds.get("max", scale.high) <= scale.high:
            raise BadInputError(f"--check: {name} runs from {scale.low:g} to {scale.high:g}, with min below max.")
        if not name.startswith(("tracking.", UNREPORTED)) and not request.trackers:
            raise BadInputError(f"--check: {name} needs --tracker.")
        if name.startswith(("latency_aware.", "timing.skipped")) and request.latency_ms is None:
            raise BadInputError(f"--check: {name} needs --latency.")


def _digest(labels: dict[str, Labelled]) -> str:
    digest = hashlib.sha256()
    for name in sorted(labels):
        digest.update(name.encode(errors="replace") + np.nan_to_num(labels[name].truth).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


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
) -> dict[str, list["PassRequest"]]:
    """Every count is checked here, before hours go into tracking."""
    from testbed.batch.evaluation.passes import PassRequest

    plans: dict[str, list[PassRequest]] = {}
    for sequence in benchmark.sequences:
        truth = labels[sequence.name].truth
        if not has_box(truth)[0]:
            raise BadInputError(f"Sequence {sequence.name} has no target in its first frame to start a tracker on.")
        footage = sequence.footage(len(truth))
        fps = request.fps or footage.fps or sequence.stated_fps() or benchmark.fps
        if request.latency_ms is not None and not request.fps and not footage.is_steady():
            raise BadInputError(
                f"Sequence {sequence.name} has a variable frame rate, and --latency needs a steady one. "
                "Give --fps to play it at that rate."
            )
        for name, (spec, options) in zip(names, request.trackers, strict=False):
            store = request.out / "cache" / name
            job = PassRequest(
                spec=spec,
                options=options,
                sequence=sequence.name,
                footage=footage,
                fps=None if footage.fps and not request.fps else fps,
                frames=len(truth),
                box=Box(*truth[0].tolist()),
                real_time=None,
                store=store / f"{sequence.name}.json",
                timeout_s=request.timeout_s,
            )
            plans.setdefault(name, []).append(job)
            if request.latency_ms is not None:
                real_time = RealTime(request.latency_ms, fps, len(truth))
                plans[name].append(replace(job, real_time=real_time, store=store / f"{sequence.name}.late.json"))
    return plans


def _run_all(
    request: Request,
    plans: dict[str, list["PassRequest"]],
    labels: dict[str, Labelled],
    protocol: Protocol,
    progress: Progress,
) -> tuple[dict[str, Any], dict[str, str]]:
    """Each tracker's scores, or else its failure. That is stored too, so that resuming cannot turn it into a score."""
    from testbed.batch.evaluation.passes import try_tracker

    notes, trackers = {name: jobs[0].store.with_name("failure.txt") for name, jobs in plans.items()}, {}
    failures = {name: read_text(path) for name, path in notes.items() if path.is_file()}
    for name, trying in [*((name, True) for name in list(plans)[1:]), *((name, False) for name in plans)]:
        try:
            if name not in failures and trying:
                try_tracker(plans[name][0])
            elif name not in failures:
                trackers[name] = _run(request, name, plans[name], labels, protocol, progress)
        except CouldNotFinishError as error:
            failures[name] = str(error)
            make_folder(notes[name].parent)
            write_text(notes[name], failures[name])
    return trackers, failures


def _run(
    request: Request,
    name: str,
    jobs: list["PassRequest"],
    labels: dict[str, Labelled],
    protocol: Protocol,
    progress: Progress,
) -> dict[str, Any]:
    from testbed.batch.evaluation.passes import run_passes

    finished: list[int] = []

    def done(job: "PassRequest") -> None:
        finished.append(job.frames)
        progress(name, sum(finished), sum(each.frames for each in jobs))

    # Workers that compete for cores would be charged for each other's work.
    passes = run_passes(jobs, 1 if request.latency_ms == "measured" else request.jobs, done)
    whole = {job.sequence: each for job, each in zip(jobs, passes, strict=True) if job.real_time is None}
    make_folder(request.out / "results" / name)
    for sequence, each in whole.items():
        # pysot-toolkit does not repeat the last box by itself, and would score a NaN otherwise than `otb` does.
        boxes = each.boxes[latest(has_box(each.boxes))] if protocol == "otb" else each.boxes
        write_result(request.out / "results" / name / f"{sequence}.txt", boxes, each.seen)
    call_ms = np.concatenate([each.call_ms[1:] for each in whole.values()])
    scores: dict[str, Any] = {
        "source": passes[0].tracker,
        "passes": {"tracked": sum(not each.reused for each in passes), "reused": sum(each.reused for each in passes)},
        "timing": {"tracker_ms_median": np.median(call_ms) if len(call_ms) else np.nan},
        **tracking_scores(labels, {sequence: (each.boxes, each.seen) for sequence, each in whole.items()}, protocol),
    }
    late = [(job.sequence, job.real_time, each) for job, each in zip(jobs, passes, strict=True) if job.real_time]
    if late:
        curves = {
            s: delayed_curves(labels[s].truth, p.boxes, p.available_s, clock.fps, protocol) for s, clock, p in late
        }
        for sequence, delayed in curves.items():
            scores["sequences"][sequence]["late_auc"] = delayed.scores()["auc"]
        mean = mean_delayed(list(curves.values()))
        scores["latency_aware"] = mean.scores()
        scores["curves"]["over_slack"] = mean.over_slack("auc")
        scores["timing"]["skipped_share"] = np.isnan(np.concatenate([p.available_s for *_, p in late])).mean()
    return scores
