"""One labelled sequence: where its files are, and what they hold."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from testbed.core.errors import BadInputError
from testbed.reports.boxes import Mask
from testbed.tracker.footage import Footage, open_footage
from testbed.tracker.labels import Boxes, has_box, read_boxes, read_numbers, read_text

UAV123_STEPS = (1, 3)  # UAV123@10fps keeps every third frame, and its ranges shrink in step


@dataclass(frozen=True)
class Sequence:
    name: str
    labels: Path
    frames: Path  # a video or a folder of images, which need not exist when stored results are scored
    flags: Path | None = None  # one row of attribute flags for the whole sequence
    flag_names: tuple[str, ...] = ()
    own_folder: bool = False  # files beside the labels describe this sequence alone

    def truth(self) -> Boxes:
        boxes = read_boxes(self.labels, lambda: open_footage(self.frames).count())
        if self.own_folder and (absence := self.labels.with_name("absence.label")).is_file():
            boxes[self._per_frame(absence, read_numbers(absence), len(boxes))[:, 0]] = np.nan
        return boxes

    def footage(self, labels: int) -> Footage:
        """The frames that `labels` labels belong to."""
        footage = self._frames(labels)
        try:
            height, width = next(iter(footage)).shape[:2]
        except (BadInputError, StopIteration):  # the pass that needs the frame reports it
            return footage
        boxes = self.truth()
        centres = (boxes[:, :2] + boxes[:, 2:] / 2)[has_box(boxes)]
        if 2 * np.count_nonzero((centres > (width, height)).any(axis=1)) > len(centres):
            raise BadInputError(
                f"Sequence {self.name}: most boxes in {self.labels} lie outside its {width}x{height} frames. "
                "Give left, top, width and height in the pixels that a player shows."
            )
        return footage

    def _frames(self, labels: int) -> Footage:
        if not self.frames.exists():
            raise BadInputError(f"Sequence {self.name}: its frames are not at {self.frames}.")
        footage = open_footage(self.frames)
        count = footage.count()
        if count == labels:
            return footage
        if footage.images and self.name in frame_ranges():
            _, first, last = frame_ranges()[self.name]
            for step in UAV123_STEPS:
                start, stop = (first - 1) // step, (last - 1) // step + 1
                # By the files' own numbers: a missing file must not shift the range.
                images = tuple(image for image in footage.images if start < _number(image) <= stop)
                if len(images) == stop - start == labels:
                    return Footage(self.frames, images)
        raise BadInputError(
            f"Sequence {self.name} has {count} frames in {self.frames} but {labels} labels. "
            "The labels must run from the first frame to the last, with nan where there is no target."
        )

    def stated_fps(self) -> float | None:
        """What GOT-10k's `meta_info.ini` or VOT's `sequence` file says."""
        for name in ("meta_info.ini", "sequence") if self.own_folder else ():
            path = self.labels.with_name(name)
            if path.is_file() and (rate := re.search(r"(?m)^(?:anno_)?fps\s*[:=]\s*(\d+\.?\d*)", read_text(path))):
                return float(rate[1]) or None
        return None

    def attributes(self, frames: int) -> dict[str, Mask]:
        """The frames that have each attribute. Most benchmarks flag whole sequences."""
        found: dict[str, Mask] = {}
        if self.flags is not None:
            flags = read_numbers(self.flags).ravel()
            named = len(self.flag_names) == len(flags)
            names = self.flag_names if named else [f"flag {number + 1}" for number in range(len(flags))]
            found |= {name: np.full(frames, flag > 0) for name, flag in zip(names, flags, strict=True)}
        if self.own_folder:
            if (table := self.labels.with_name("attributes.csv")).is_file():
                found |= self._attribute_table(table, frames)
            for tag in sorted(self.labels.parent.glob("*.tag")):  # VOT's stop after their last 1
                marks = read_numbers(tag)[:frames, 0] > 0 if read_text(tag).strip() else np.zeros(0, bool)
                found[tag.stem] = np.pad(marks, (0, frames - len(marks)))
        return found

    def _attribute_table(self, path: Path, frames: int) -> dict[str, Mask]:
        names = [name.strip(' "') for name in re.split("[,;\t]", read_text(path).partition("\n")[0])]
        marks = self._per_frame(path, read_numbers(path, skip_heading=True), frames)
        if marks.shape[1] != len(names):
            raise BadInputError(f"{path} names {len(names)} attributes but its rows have {marks.shape[1]}.")
        return dict(zip(names, marks.T, strict=True))

    def _per_frame(self, path: Path, rows: np.ndarray, frames: int) -> Mask:
        if len(rows) != frames:
            raise BadInputError(f"Sequence {self.name} has {frames} labels but {len(rows)} rows in {path}.")
        return rows > 0


@cache
def frame_ranges() -> dict[str, tuple[str, int, int]]:
    """Sequences of UAV123 and OTB that are part of a folder: the folder, and the first and last frame's number."""
    rows = csv.DictReader(read_text(Path(__file__).with_name("ranges.csv")).splitlines())
    return {row["sequence"]: (row["folder"], int(row["first"]), int(row["last"])) for row in rows}


def _number(image: Path) -> int:
    return int(image.stem) if image.stem.isdecimal() else 0
