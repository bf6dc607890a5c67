"""`testbed track`: one tracker on one piece of footage."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from testbed.batch.evaluation.playing import Answer, play
from testbed.batch.evaluation.results import write_boxes
from testbed.core.errors import BadInputError
from testbed.reports.video import VideoWriter
from testbed.tracker.footage import Footage
from testbed.tracker.labels import Boxes
from testbed.tracker.types import Box, Tracker, Wanted


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise BadInputError(f"{path} is the footage itself, the picture or the other output. Choose another name.")
        if path.is_dir():
            raise BadInputError(f"{path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise BadInputError(f"{path} exists. Choose another name, or pass --overwrite.")
        taken.add(path.resolve())


def track_footage(
    tracker: Tracker,
    footage: Footage,
    start: Box | Wanted,
    out: Path,
    video: Path | None,
    guesses: bool,
    fps: float | None,
    step: Callable[[], None],
) -> tuple[Boxes, list[float]]:
    """The boxes, and each call's milliseconds. After a fault the frames done so far are kept beside `out`."""
    boxes, call_ms = [], []
    answers = play(tracker, footage.timed(fps), start)
    try:
        for answer in _filmed(answers, video, fps or footage.fps or 30.0) if video else answers:
            track = answer.track
            boxes.append(track.box if track.box and (track.visible or guesses) else Box(*[np.nan] * 4))
            call_ms.append(answer.call_ms)
            step()
    except BaseException:
        if len(boxes) > 1:
            write_boxes(out.with_name(f"{out.name}.incomplete"), np.array(boxes))
        raise
    if not boxes:
        raise BadInputError(f"{footage.path} holds no frames.")
    write_boxes(out, np.array(boxes))
    return np.array(boxes), call_ms


def _filmed(answers: Iterable[Answer], path: Path, fps: float) -> Iterator[Answer]:
    with ExitStack() as stack:
        for answer in answers:
            if answer.frame == 0:
                writer = VideoWriter(path, fps, answer.image.shape[1], answer.image.shape[0])
                stack.callback(writer.close)
            seen, guessed = (answer.track.box, None) if answer.track.visible else (None, answer.track.box)
            writer.add(answer.image, None, seen, guessed, answer.t_s)
            yield answer
