"""Clips cut from labelled sequences in GOT-10k's layout, such as those of `testbed export`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from testbed.core.errors import BadInputError
from testbed.tracker.crops import CROP_PX, Window, search_side
from testbed.tracker.footage import open_footage
from testbed.tracker.labels import has_box, read_boxes, read_numbers
from testbed.tracker.training.clips import FRAMES, Clips, framing, later
from testbed.tracker.training.draws import affine_points, chance, normal, sample
from testbed.tracker.types import Box

CONTEXT_PX = 2 * CROP_PX  # stored around the target, so that a crop can be shifted and widened
RECENT_FRAMES = 3  # either side of a moment
CLEAR_SHARE = 0.7  # of the target must show in a frame that starts a clip


def find_sequences(folders: Sequence[Path]) -> list[Path]:
    sequences = []
    for folder in folders:
        found = sorted(path.parent for path in folder.rglob("groundtruth.txt"))
        if not found:
            raise BadInputError(f"{folder} holds no sequence: no groundtruth.txt was found below it.")
        sequences += found
    return sequences


def read_visible(sequence: Path, frames: int) -> np.ndarray:
    """The share of the target that shows in each frame, from the most exact file that the sequence has."""
    readers = {
        "visible.txt": lambda share: share,
        "cover.label": lambda level: level / 8,
        "absence.label": lambda absent: 1 - absent,
    }
    for name, to_share in readers.items():
        if (sequence / name).exists():
            visible = np.nan_to_num(to_share(read_numbers(sequence / name)[:, 0]))
            if len(visible) != frames:
                raise BadInputError(f"{sequence}: {name} has {len(visible)} rows and groundtruth.txt has {frames}.")
            return visible
    return np.ones(frames)


def _read_sequence(sequence: Path, most_frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    boxes, footage = read_boxes(sequence / "groundtruth.txt"), open_footage(sequence)
    if footage.count() != len(boxes):
        raise BadInputError(f"{sequence} has {footage.count()} frames and {len(boxes)} boxes.")
    labelled = has_box(boxes)
    if not labelled[0]:
        raise BadInputError(f"{sequence} has no box in its first frame.")
    visible = read_visible(sequence, len(boxes)) * labelled
    boxes = boxes[np.maximum.accumulate(np.arange(len(boxes)) * labelled)]  # where it was last seen
    step = -(-len(boxes) // most_frames)
    contexts, inner = [], []
    for image, row in islice(zip(footage, boxes, strict=True), 0, None, step):
        box = Box(*row)
        window = Window.around(*box.center, search_side(box.width, box.height) * CONTEXT_PX / CROP_PX, CONTEXT_PX)
        contexts.append(window.cut(image).transpose(2, 0, 1))
        inner.append(window.to_crop(box))
    return np.stack(contexts), np.stack(inner), visible[::step].astype(np.float32)


class Recordings:
    """Holds a square around the target from every frame, 0.2 MB each, on torch's default device."""

    def __init__(self, sequences: Sequence[Path], most_frames: int) -> None:
        each = max(most_frames // len(sequences), FRAMES)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            read = list(pool.map(lambda sequence: _read_sequence(sequence, each), sequences))
        self._contexts, self._boxes, self._visible = (
            torch.cat([torch.as_tensor(part) for part in column]) for column in zip(*read, strict=True)
        )
        lengths = torch.tensor([len(visible) for *_, visible in read])
        self._lengths = lengths.repeat_interleave(lengths)
        self._starts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        self._clear = (self._visible >= CLEAR_SHARE).nonzero()[:, 0]
        self._first_clear = torch.searchsorted(self._clear, self._starts)
        self._clear_count = torch.searchsorted(self._clear, self._starts + self._lengths) - self._first_clear
        partly = (self._visible > 0.05) & (self._visible < 0.9)  # rare, and where trackers go wrong
        self._interest = (1.0 + 2 * partly) * (self._clear_count > 0)
        if not len(self._clear):
            raise BadInputError(f"The target is hidden in every frame of {sequences[0]} and the sequences beside it.")

    def clips(self, count: int) -> Clips:
        moment = torch.multinomial(self._interest, count, replacement=True)[:, None]
        start, length = self._starts[moment], self._lengths[moment]
        first = self._clear[self._first_clear[moment] + torch.randint(2**30, (count, 1)) % self._clear_count[moment]]
        recent = moment + torch.randint(-RECENT_FRAMES, RECENT_FRAMES + 1, (count, FRAMES - 1))
        frames = torch.cat([first, recent.clamp(start, start + length - 1)], 1)
        stranger = chance(0.04, count, FRAMES) * later()[..., 0] > 0  # some other target stands in this one's place
        frames = torch.where(stranger, torch.randint(len(self._visible), (count, FRAMES)), frames)
        visible = self._visible[frames] * (self._starts[frames] == start)

        centre, zoom = framing(count)
        scale = zoom * normal(0.06, count, 1, 2).exp()
        mirror = 1 - 2 * chance(0.5, count, 1, 1) * torch.eye(2)[0]
        boxes = self._boxes[frames]
        points = affine_points(torch.diag_embed(mirror * 2 / CONTEXT_PX / scale), centre, CROP_PX)
        points = points + (boxes[..., :2] * 2 / CONTEXT_PX - 1).reshape(-1, 1, 1, 2)
        contexts = self._contexts[frames.flatten()]
        fill = contexts[..., ::16, ::16].float().mean((2, 3), keepdim=True) / 255
        images = torch.where(points.abs().amax(-1)[:, None] < 1, sample(contexts, points, "border"), fill)
        return Clips(images.unflatten(0, (count, FRAMES)), torch.cat([centre, boxes[..., 2:] * scale], -1), visible)
