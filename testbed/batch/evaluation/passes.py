"""One pass of a tracker over a sequence, in a worker process, stored for `--resume`."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batch.evaluation.playing import RealTime, play
from testbed.batch.pool import work_through
from testbed.batch.worker import Limits, Watchdog, Worker
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.boxes import Floats, Mask
from testbed.reports.files import make_folder, write_text
from testbed.tracker.footage import Footage
from testbed.tracker.labels import Boxes
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box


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


class _NotLoadedError(BadInputError):
    """A mistake in naming the tracker, unless it has just tracked another sequence. Then it is a crash."""


def run_passes(jobs: list[PassRequest], workers: int, done: Callable[[PassRequest], None]) -> list[Pass]:
    """One tracker's jobs. Whatever it does to its processes, the caller's and other trackers' are safe."""
    passes: dict[Path, Pass] = {}

    def work(worker: Worker, job: PassRequest) -> None:
        try:
            passes[job.store] = _stored(job) or worker.call(partial(_track, job), Limits(job.timeout_s, job.timeout_s))
        except (BadInputError, CouldNotFinishError) as error:
            by_chance = isinstance(error, _NotLoadedError) and any(not each.reused for each in list(passes.values()))
            raise (CouldNotFinishError if by_chance else type(error))(f"Sequence {job.sequence}: {error}") from error
        done(job)

    longest_first = sorted(jobs, key=lambda job: -job.frames)
    work_through(longest_first, [Worker(__name__) for _ in jobs[:workers]], work)
    return [passes[job.store] for job in jobs]


def try_tracker(job: PassRequest) -> None:
    """Starts it and no more, so that a wrong name or option shows before hours go into other trackers."""
    run_passes([replace(job, frames=0)], 1, lambda _: None)


def _as_pass(rows: Floats, tracker: dict[str, str], reused: bool) -> Pass:
    """A row a frame: the box, whether it was seen, milliseconds of the call, and when the answer was available."""
    return Pass(rows[:, :4], rows[:, 4] == 1, rows[:, 5], rows[:, 6], tracker, reused)


def _stored(job: PassRequest) -> Pass | None:
    try:
        stored = json.loads(job.store.read_bytes())
        return _as_pass(np.array(stored["rows"], float).reshape(-1, 7), stored["tracker"], reused=True)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _track(job: PassRequest, watchdog: Watchdog) -> Pass:
    """A new tracker for every pass, so that no result depends on which sequences its worker had before."""
    who, rows, decoded = f"tracker '{job.spec}'", np.full((job.frames, 7), np.nan), itertools.count()
    with watchdog.starting(who):
        try:
            tracker = make_tracker(job.spec, job.options)
        except BadInputError as error:
            raise _NotLoadedError(str(error)) from error

    def frames() -> Any:
        for frame, _ in zip(itertools.islice(job.footage.timed(job.fps), job.frames), decoded, strict=False):
            with watchdog.calling(who):  # all the time that is not spent decoding
                yield frame

    for answer in play(tracker, frames(), job.box, job.real_time):
        box = np.round(answer.track.box or [np.nan] * 4, 4)  # as result files hold it, so that they score the same
        rows[answer.frame] = [*box, answer.track.visible, answer.call_ms, answer.available_s]
    if (count := next(decoded)) != job.frames:
        raise BadInputError(f"only {count} of the {job.frames} frames in {job.footage.path} can be decoded.")
    if job.frames:
        make_folder(job.store.parent)
        write_text(job.store, json.dumps({"tracker": tracker.describe(), "rows": rows.tolist()}))
    return _as_pass(rows, tracker.describe(), reused=False)
