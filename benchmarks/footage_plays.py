"""Hard plays made from labelled real clips, and the split of those clips into a tuning set and an untouched set.

A play is drawn from its clip's name, its kind and a seed, and paints each frame only when it is asked for. Whatever it
pastes comes from clips of the same set.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from testbed.tracker.footage import Footage, open_footage
from testbed.tracker.labels import has_box, read_boxes, read_numbers

UNTOUCHED = ("building4", "person11", "truck2", "wakeboard10")  # no weight or setting was ever chosen on these
FRAMES = 90  # of a hard play, at most
HIDDEN_BELOW = 0.25  # the share of the target that must show for a frame to have a label


@dataclass(frozen=True)
class Play:
    clip: str
    kind: str
    fps: float
    truth: np.ndarray  # NaN while the target is hidden
    frame: Callable[[int], np.ndarray]
    first_box: np.ndarray | None = None  # if the tracker is not given the first label

    def pick(self, order: np.ndarray, kind: str) -> "Play":
        """These frames, from the first one that has a label."""
        order = order[has_box(self.truth[order]).argmax() :]
        fps = self.fps / abs(order[1] - order[0])
        return Play(self.clip, kind, fps, self.truth[order], lambda index: self.frame(order[index]))

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """The target's centre and size in each frame, with the gaps bridged."""
        index, known = np.arange(len(self.truth)), has_box(self.truth)
        boxes = np.column_stack([np.interp(index, index[known], side) for side in self.truth[known].T])
        return boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]

    def cut_out(self, index: int) -> np.ndarray:
        """The target nearest to that frame, with a rim of its surroundings."""
        known = np.flatnonzero(has_box(self.truth))
        index = known[np.abs(known - index).argmin()]
        left, top, width, height = self.truth[index]
        centre = float(left + width / 2 - 0.5), float(top + height / 2 - 0.5)
        return cv2.getRectSubPix(self.frame(index), (round(1.3 * width), round(1.3 * height)), centre)


def open_clip(folder: Path) -> Play:
    """A folder with video.mp4 and groundtruth_rect.txt, or a sequence of `testbed export`. Decoded on first use."""
    if (folder / "video.mp4").exists():
        footage, truth = open_footage(folder / "video.mp4"), read_boxes(folder / "groundtruth_rect.txt")
    else:
        footage, truth = open_footage(folder), read_boxes(folder / "groundtruth.txt")
        truth[read_numbers(folder / "visible.txt")[:, 0] < HIDDEN_BELOW] = np.nan
    return Play(folder.name, "forwards", footage.fps or 30.0, truth, lambda index: _decoded(footage)[index])


@lru_cache(maxsize=6)
def _decoded(footage: Footage) -> list[np.ndarray]:
    return list(footage)


@dataclass(frozen=True)
class Props:
    """What a hard play may draw on."""

    rng: np.random.Generator
    other: Play  # another clip
    noise: np.ndarray  # of a real camera in the dark


def skip(play: Play, props: Props) -> Play:
    """A second or a third of the frames."""
    step = 3 if len(play.truth) >= FRAMES else 2
    return play.pick(np.arange(0, len(play.truth), step), play.kind)


def leave(play: Play, props: Props) -> Play:
    """The view pans until the target is out of it, waits, and pans back to somewhere else."""
    (centres, sizes), rng = play.path(), props.rng
    extent = np.array(play.frame(0).shape[1::-1])
    view = (extent * (0.4, 0.7)).astype(int)
    side = 1 if centres[:, 0].mean() < extent[0] / 2 else -1
    begin, end = rng.uniform(0.15, 0.25), rng.uniform(0.45, 0.6)
    progress = np.linspace(0, 1, len(centres))
    away = np.interp(progress, (begin, begin + 0.12, end, end + 0.12), (0, 1, 1, 0))
    middle = cv2.GaussianBlur(centres, (1, 9), 0, borderType=cv2.BORDER_REPLICATE)
    middle[:, 0] += side * away * (view[0] / 2 + 1.2 * sizes[:, 0].max())
    middle[:, 1] += np.interp(progress, (begin + 0.12, end), (0, rng.uniform(-0.3, 0.3) * view[1]))
    return _through(play, np.clip(middle - view / 2, 0, extent - view).astype(int), view)


def edge(play: Play, props: Props) -> Play:
    """The picture's edge cuts the first box, and then the target comes wholly into view."""
    (centres, sizes), extent = play.path(), np.array(play.frame(0).shape[1::-1])
    axis, view = props.rng.integers(2), (extent * 0.5).astype(int)
    side = 1 if centres[0, axis] < extent[axis] / 2 else -1
    middle = centres.copy()
    cut = side * (view[axis] / 2 - props.rng.uniform(0, 0.15) * sizes[0, axis])
    middle[:, axis] += cut * np.interp(np.arange(len(centres)), (4, 30), (1, 0.3))
    return _through(play, np.clip(middle - view / 2, 0, extent - view).astype(int), view)


def half_gone(play: Play, props: Props) -> Play:
    """The edge cuts the first box. The target goes out there, and later comes wholly into view."""
    (centres, sizes), rng = play.path(), props.rng
    extent = np.array(play.frame(0).shape[1::-1])
    axis, view = rng.integers(2), (extent * 0.4).astype(int)
    side = 1 if centres[0, axis] < extent[axis] / 2 else -1
    beyond = np.interp(np.linspace(0, 1, len(centres)), (0.03, 0.15, 0.3, 0.5), (rng.uniform(-0.15, 0), 1, 1, -2))
    middle = centres.copy()
    middle[:, axis] += side * np.maximum(view[axis] / 2 + beyond * sizes[:, axis], 0)
    return _through(play, np.clip(middle - view / 2, 0, extent - view).astype(int), view)


def _through(play: Play, corners: np.ndarray, view: np.ndarray) -> Play:
    low = np.clip(play.truth[:, :2] - corners, 0, view)
    high = np.clip(play.truth[:, :2] + play.truth[:, 2:] - corners, 0, view)
    truth = np.hstack([low, high - low])
    truth[truth[:, 2:].prod(1) < HIDDEN_BELOW * play.truth[:, 2:].prod(1)] = np.nan

    def frame(index: int) -> np.ndarray:
        left, top = corners[index]
        return play.frame(index)[top : top + view[1], left : left + view[0]].copy()

    return replace(play, truth=truth, frame=frame)


def loose(play: Play, props: Props) -> Play:
    """A first box drawn in a hurry."""
    size = play.truth[0, 2:] * props.rng.uniform(1.3, 1.7, 2)
    centre = play.path()[0][0] + props.rng.uniform(-0.12, 0.12, 2) * play.truth[0, 2:]
    return replace(play, first_box=np.r_[centre - size / 2, size])


def sweep(play: Play, props: Props) -> Play:
    """A piece of another clip slides over the target, and hides it for about a fifth of the play."""
    (centres, sizes), rng = play.path(), props.rng
    size, source = np.median(sizes, axis=0), props.other.frame(0)
    left, top = rng.integers(source.shape[1] // 2), rng.integers(source.shape[0] // 2)
    piece = source[top : top + source.shape[0] // 2, left : left + source.shape[1] // 3]
    piece = cv2.resize(piece, (round(size[0] * rng.uniform(3, 5)), round(size[1] * 3)))
    across = (np.linspace(0, 1, len(centres)) - rng.uniform(0.35, 0.5)) * rng.choice((-1, 1)) * 4 * piece.shape[1]
    places = centres + np.outer(across, (1, 0))
    covered = np.clip((piece.shape[1] / 2 - np.abs(across)) / sizes[:, 0] + 0.5, 0, 1)
    truth = np.where((1 - covered < HIDDEN_BELOW)[:, None], np.nan, play.truth)
    return replace(play, truth=truth, frame=lambda index: _paste(play.frame(index), piece, places[index]))


def cross(play: Play, props: Props) -> Play:
    """Another clip's target passes in front of this one."""
    return _escort(play, props, props.other.cut_out, nearest=0.35)


def twin(play: Play, props: Props) -> Play:
    """The target itself, as it looks at another time, passes in front. Only its motion gives it away."""
    return _escort(play, props, lambda index: play.cut_out((index + 20) % len(play.truth)), nearest=0.55)


def decoy(play: Play, props: Props) -> Play:
    """A copy of the target in other colours keeps near it, while the target is hidden or out of the picture."""
    order, gain = props.rng.choice([(2, 0, 1), (1, 2, 0), (2, 1, 0)]), props.rng.choice((0.6, 1.5))

    def repainted(index: int) -> np.ndarray:
        patch = play.cut_out((index + 20) % len(play.truth))
        paint = cv2.convertScaleAbs(np.ascontiguousarray(patch[..., order]), alpha=gain)
        share = _oval(*patch.shape[:2], 0.6)
        return cv2.blendLinear(paint, patch, share, 1 - share)

    hide = sweep if props.rng.random() < 0.5 else leave
    if hide is leave:
        return leave(_escort(play, props, repainted, nearest=2.0, speed=2.0), props)
    return _escort(sweep(play, props), props, repainted, nearest=1.6, speed=4.0)


def _escort(play: Play, props: Props, look: Callable, nearest: float, speed: float = 12.0) -> Play:
    """Pastes a thing of the target's size on a line past it. Distances are in target sizes, speeds in sizes a play."""
    (centres, sizes), rng = play.path(), props.rng
    turn = rng.normal(0, 0.5) + np.pi * rng.integers(2) + (np.pi / 2 if nearest > 1 else 0)
    along, aside = np.array([np.cos(turn), np.sin(turn)]), np.array([-np.sin(turn), np.cos(turn)])
    travel = (np.linspace(0, 1, len(centres)) - rng.uniform(0.35, 0.55)) * speed
    places = centres + (np.outer(travel, along) + nearest * aside) * sizes

    def frame(index: int) -> np.ndarray:
        patch = cv2.resize(look(index), np.maximum(1.3 * sizes[index], 2).round().astype(int))
        return _paste(play.frame(index), patch, places[index], _oval(*patch.shape[:2], 0.9))

    return replace(play, frame=frame)


def _oval(rows: int, columns: int, radius: float) -> np.ndarray:
    distance = np.hypot(np.linspace(-1, 1, rows)[:, None], np.linspace(-1, 1, columns))
    return np.clip((radius - distance) * 5 + 0.5, 0, 1).astype(np.float32)


def _paste(image: np.ndarray, patch: np.ndarray, centre: np.ndarray, share: np.ndarray | None = None) -> np.ndarray:
    size = np.array(patch.shape[1::-1])
    corner = np.round(centre - size / 2).astype(int)
    low, high = np.maximum(corner, 0), np.minimum(corner + size, image.shape[1::-1])
    if (high <= low).any():
        return image
    image = image.copy()
    under = image[low[1] : high[1], low[0] : high[0]]
    part = np.s_[low[1] - corner[1] : high[1] - corner[1], low[0] - corner[0] : high[0] - corner[0]]
    under[:] = patch[part] if share is None else cv2.blendLinear(patch[part], under, share[part], 1 - share[part])
    return image


def dark(play: Play, props: Props) -> Play:
    """Night falls, and a real camera's noise shows."""
    rows, columns = play.frame(0).shape[:2]
    noise = np.pad(props.noise, ((0, rows + 64), (0, columns + 64), (0, 0)), "wrap")
    shifts = props.rng.integers(64, size=(len(play.truth), 2))
    gains = np.interp(np.linspace(0, 1, len(play.truth)), (0.2, 0.5), (0.6, props.rng.uniform(0.08, 0.2)))

    def frame(index: int) -> np.ndarray:
        top, left = shifts[index]
        return cv2.addWeighted(play.frame(index), gains[index], noise[top : top + rows, left : left + columns], 2, -256)

    return replace(play, frame=frame)


def read_noise(dark_frame: Path) -> np.ndarray:
    """What a blur takes out of a real dark picture, around 128."""
    picture = cv2.cvtColor(cv2.imread(str(dark_frame)), cv2.COLOR_BGR2RGB).astype(np.float32)
    return (np.clip(picture - cv2.GaussianBlur(picture, (0, 0), 2), -6, 6) + 128.5).astype(np.uint8)


HARD = (skip, leave, edge, half_gone, loose, sweep, cross, twin, decoy, dark)


def both_ways(clip: Play) -> Iterator[Play]:
    index = np.arange(len(clip.truth))
    yield clip.pick(index, "forwards")
    yield clip.pick(index[::-1], "backwards")


def hard_plays(clip: Play, clips: Sequence[Play], noise: np.ndarray, seeds: range) -> Iterator[Play]:
    """One play of each kind for each seed, each over a stretch of the clip, in either direction."""
    others = [other for other in clips if other is not clip] or [clip]
    for seed in seeds:
        for make in HARD:
            rng = np.random.default_rng([zlib.crc32(f"{clip.clip} {make.__name__}".encode()), seed])
            step = 2 if clip.fps > 20 and len(clip.truth) >= 2 * FRAMES and make is not skip else 1
            order = np.arange(len(clip.truth))[:: step * rng.choice((-1, 1))]
            count = FRAMES * (3 if make is skip else 1)
            stretch = clip.pick(order[rng.integers(max(len(order) - count, 0) + 1) :][:count], make.__name__)
            play = make(stretch, Props(rng, others[rng.integers(len(others))], noise))
            if has_box(play.truth[:1]).all():
                yield play
