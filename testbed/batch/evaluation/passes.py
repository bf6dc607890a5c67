"""One pass of a tracker over a sequence, in a worker process, stored for `--resume`."""

import faulthandler
import itertools
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batch.evaluation.playing import RealTime, play
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.boxes import Floats, Mask
from testbed.reports.files import make_folder, write_text
from testbed.tracker.footage import Footage
from testbed.tracker.labels import Boxes
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Hint, Image, Track, Tracker


@dataclass(frozen=True)
class PassRequest:
    spec: str
    options: dict[str, Any]
    sequence: str
    footage: Footage
    fps: float | None  # None keeps a video's own times
    frames: int
    box: Box
    real_time: RealTime | None
    store: Path
    timeout_s: float  # for one call of the tracker


@dataclass(frozen=True)
class Pass:
    """A row for each frame, NaN where the tracker skipped it."""

    boxes: Boxes  # its best guess, also where it doubts that the target is visible
    seen: Mask  # where it has no such doubt
    call_ms: Floats
    available_s: Floats
    tracker: dict[str, str]
    reused: bool


def run_passes(jobs: list[PassRequest], workers: int, done: Callable[[PassRequest], None]) -> list[Pass]:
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


def try_tracker(job: PassRequest) -> None:
    """Starts it and no more, so that a wrong name or option shows before hours go into other trackers."""
    run_passes([replace(job, frames=0)], 1, lambda _: None)


def _start_worker() -> None:
    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C and ends its workers
    threading.Thread(target=end_with, args=[multiprocessing.parent_process()], daemon=True).start()


class _Watched:
    """A new tracker for every pass, so that no result depends on which sequences its worker had before."""

    def __init__(self, job: PassRequest) -> None:
        self._timeout_s = job.timeout_s
        with self._calling():
            self._tracker: Tracker = make_tracker(job.spec, job.options)
        self.describe = self._tracker.describe

    @contextmanager
    def _calling(self) -> Iterator[None]:
        faulthandler.dump_traceback_later(self._timeout_s, exit=True)  # works inside compiled code too
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def init(self, image: Image, box: Box) -> None:
        with self._calling():
            self._tracker.init(image, box)

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        with self._calling():
            return self._tracker.track(image, hint, dt_s)


def _run_or_reuse(job: PassRequest) -> Pass:
    try:
        stored = json.loads(job.store.read_bytes())
        rows, described, reused = np.array(stored["rows"], float).reshape(-1, 7), stored["tracker"], True
    except (OSError, ValueError, KeyError, TypeError):
        tracker = _Watched(job)
        rows, described, reused = _track(job, tracker), tracker.describe(), False
        if job.frames:
            make_folder(job.store.parent)
            write_text(job.store, json.dumps({"tracker": described, "rows": rows.tolist()}))
    return Pass(rows[:, :4], rows[:, 4] == 1, rows[:, 5], rows[:, 6], described, reused)


def _track(job: PassRequest, tracker: Tracker) -> Floats:
    """A row a frame: the box, whether it was seen, milliseconds of the call, and when the answer was available."""
    rows = np.full((job.frames, 7), np.nan)
    decoded = itertools.count()
    images = (
        image for image, _ in zip(itertools.islice(job.footage.timed(job.fps), job.frames), decoded, strict=False)
    )
    try:
        for answer in play(tracker, images, job.box, job.real_time):
            box = np.round(answer.track.box or [np.nan] * 4, 4)  # as result files hold it, so that they score the same
            rows[answer.frame] = [*box, answer.track.visible, answer.call_ms, answer.available_s]
        if (count := next(decoded)) != job.frames:
            raise BadInputError(f"only {count} of the {job.frames} frames in {job.footage.path} can be decoded.")
    except (BadInputError, CouldNotFinishError) as error:
        raise type(error)(f"Sequence {job.sequence}: {error}") from error
    return rows
