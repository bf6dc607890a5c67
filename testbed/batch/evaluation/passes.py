"""One pass of a tracker over a sequence, in a worker process, stored so that a later call can resume."""

import faulthandler
import hashlib
import itertools
import json
import multiprocessing
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batch.evaluation.ingredients import Ingredients, stamps
from testbed.batch.evaluation.playing import RealTime, play
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.boxes import Floats
from testbed.reports.files import write_text
from testbed.tracker.footage import Footage
from testbed.tracker.labels import Boxes
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Hint, Image, Track, Tracker

PROBE_FRAMES = 4  # tracked again before a stored pass is believed


@dataclass(frozen=True)
class Job:
    spec: str
    options: dict[str, Any]
    sequence: str
    footage: Footage
    frames: int
    box: Box
    real_time: RealTime | None
    store: Path
    fresh: bool
    timeout_s: float  # for one call of the tracker


@dataclass(frozen=True)
class Pass:
    """A row for each frame, NaN where the tracker skipped it."""

    boxes: Boxes  # its best guess, also where it doubts that the target is visible
    call_ms: Floats
    available_s: Floats
    tracker: dict[str, str]
    reused: bool


def run_passes(jobs: list[Job], workers: int, done: Callable[[Job], None]) -> list[Pass]:
    """One tracker's jobs. Whatever it does to its processes, the caller's and other trackers' are safe."""
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(min(workers, len(jobs)), context, initializer=_start_worker) as pool:
        try:
            longest_first = sorted(range(len(jobs)), key=lambda index: -jobs[index].frames)
            futures = {pool.submit(_run_or_reuse, jobs[index]): index for index in longest_first}
            passes = {}
            for future in as_completed(futures):
                passes[futures[future]] = future.result()
                done(jobs[futures[future]])
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            if isinstance(error, BrokenProcessPool):
                raise CouldNotFinishError(
                    f"Tracker '{jobs[0].spec}' crashed its process, or one call took over {jobs[0].timeout_s:g} s."
                ) from error
            raise
    return [passes[index] for index in range(len(jobs))]


@cache
def _ingredients() -> Ingredients:
    return Ingredients()


def _start_worker() -> None:
    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C and ends its workers
    threading.Thread(target=end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    _ingredients()


class _Watched:
    """A new tracker for every pass, so that no result depends on which sequences its worker had before."""

    def __init__(self, job: Job) -> None:
        self._timeout_s = job.timeout_s
        with self._calling():
            self._tracker: Tracker = make_tracker(job.spec, job.options)
        self.describe = self._tracker.describe

    @contextmanager
    def _calling(self) -> Iterator[None]:
        faulthandler.dump_traceback_later(self._timeout_s, exit=True)  # works inside compiled code too
        try:
            with _ingredients().watching():
                yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def init(self, image: Image, box: Box) -> None:
        with self._calling():
            self._tracker.init(image, box)

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        with self._calling():
            return self._tracker.track(image, hint)


def _run_or_reuse(job: Job) -> Pass:
    tracker = _Watched(job)
    described = tracker.describe()
    settings = [job.spec, job.options, described, job.box, job.frames, job.real_time, stamps(job.footage.files)]
    key = hashlib.sha256(repr([*settings, platform.node(), os.environ.get("TESTBED_MODELS")]).encode()).hexdigest()
    try:
        rows = _stored_rows(job, key)
        reused = rows is not None
        if rows is None:
            rows = _track(job, tracker, job.real_time, job.frames)
            files = _ingredients().stamps(job.spec, job.options)
            probe = _probe(job) if job.real_time else rows[:PROBE_FRAMES, :5]
            if files is not None:
                stored = {"key": key, "files": files, "probe": probe.tolist(), "rows": rows.tolist()}
                write_text(job.store, json.dumps(stored))
    except (BadInputError, CouldNotFinishError) as error:
        raise type(error)(f"Sequence {job.sequence}: {error}") from error
    return Pass(rows[:, :4], rows[:, 5], rows[:, 6], described, reused)


def _track(job: Job, tracker: Any, real_time: RealTime | None, frames: int) -> Floats:
    """A row a frame: the box, confidence, milliseconds of the call, and when the answer was available."""
    rows = np.full((frames, 7), np.nan)
    decoded = itertools.count()
    images = (image for image, _ in zip(itertools.islice(job.footage, frames), decoded, strict=False))
    for answer in play(tracker, images, job.box, real_time):
        box = np.round(answer.track.box or [np.nan] * 4, 4)  # as result files hold it, so that they score the same
        rows[answer.frame] = [*box, answer.track.confidence, answer.call_ms, answer.available_s]
    if (count := next(decoded)) != frames:
        raise BadInputError(f"only {count} of the {job.frames} frames in {job.footage.path} can be decoded.")
    return rows


def _probe(job: Job) -> Floats:
    return _track(job, _Watched(job), None, min(PROBE_FRAMES, job.frames))[:, :5]


def _stored_rows(job: Job, key: str) -> Floats | None:
    if job.fresh:
        return None
    try:
        stored = json.loads(job.store.read_bytes())
        unchanged = stored["key"] == key and stamps(stored["files"]) == stored["files"]
        probe, rows = np.array(stored["probe"], float), np.array(stored["rows"], float).reshape(job.frames, 7)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    # The probe catches what no file shows, such as an environment variable.
    return rows if unchanged and np.array_equal(_probe(job), probe, equal_nan=True) else None
