"""Read a window's responses: weigh each cell by how well it fits what was expected, and pick the best."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.tracker.crops import CROP_PX, Window
from testbed.tracker.runtimes import Maps
from testbed.tracker.types import Box, Hint

K = dict(
    min_side=56,
    seen=0.5,
    weak=0.25,
    learn=0.8,
    refind=0.85,
    size=0.75,
    floor=1.0,
    prior=0.5,
    shape=0.3,
    every=4,
    trate=0.3,
    gate=0.0,
    rival=3.0,
    rivalmin=0.3,
    zoom=1.0,
    refit=2,
    lam=1.0,
    pos=1.0,
    hgate=0.5,
    hfloor=0.6,
    semc=1.0,
    vsure=0.5,
    most=1.7,
    hcap=9,
    brief=3,
    again=0.75,
    spow=1,
    useprior=1,
    showvis=0.0,
    showlearn=0.7,
    showsize=0.0,
    hgrow=0.02,
)


@dataclass(frozen=True)
class Response:
    """What the two branches say of each cell of one window, in row order."""

    window: Window
    maps: Maps
    similarity: np.ndarray  # from 0 to 1, like the next
    combined: np.ndarray  # the paper's equation 12, over 1 + lambda
    evidence: np.ndarray  # the calibrated log-odds that the cell's box is on the target
    boxes: np.ndarray  # in the crop

    def remoteness(self, expected: Hint, floor: float) -> np.ndarray:
        """Each cell's squared distance from the expected centre, in standard deviations.

        `floor` is added to the hint's own, in target sizes.
        """
        x, y, width, height = self.window.to_crop(expected.box).tolist()
        variance = floor**2 * width * height + (expected.sigma_px * CROP_PX / self.window.side) ** 2
        return ((self.boxes[:, 0] - x) ** 2 + (self.boxes[:, 1] - y) ** 2) / variance

    def misfit(self, box: Box) -> np.ndarray:
        """How far each cell's width and height are from the box's, in log ratios."""
        *_, width, height = self.window.to_crop(box).tolist()
        return np.abs(np.log(self.boxes[:, 2] / width)) + np.abs(np.log(self.boxes[:, 3] / height))

    def agreeing(self, cell: int, reach: float) -> np.ndarray:
        """The cells whose box is centred within `reach` of this one's size from its centre."""
        x, y, width, height = self.boxes[cell].tolist()
        return (np.abs(self.boxes[:, 0] - x) < reach * width) & (np.abs(self.boxes[:, 1] - y) < reach * height)

    def vote(self, cells: np.ndarray) -> Box:
        votes = self.similarity[cells] ** 2 + 1e-12
        return self.window.to_image(votes @ self.boxes[cells] / votes.sum())


class Rivals:
    """Look-alikes seen beside the target, followed so that none takes its place when it is hidden.

    They are kept as offsets from the target, which the camera's motion leaves alone.
    """

    def __init__(self) -> None:
        self._offsets: list[tuple[float, float]] = []

    def claim(self, response: Response, expected: Box) -> np.ndarray | None:
        """The cells that a rival explains better than the target does."""
        if not self._offsets:
            return None
        target = response.window.to_crop(expected)
        places = target[:2] + np.array([(0, 0), *self._offsets]) * (CROP_PX / response.window.side)
        distances = np.square(response.boxes[:, None, :2] - places).sum(-1)
        return distances[:, 1:].min(1) < np.minimum(distances[:, 0], 0.6 * target[2] * target[3])

    def update(self, response: Response, target: Box, among: np.ndarray | None) -> None:
        """Note the peaks away from `target`; with `among`, only those in these cells."""
        scores = response.similarity * (response.remoteness(Hint(target, 0), 0.6) > 1)
        scores = scores if among is None else scores * among
        self._offsets = []
        while len(self._offsets) < 3 and scores[cell := int(scores.argmax())] > K["rivalmin"]:
            rival = response.window.to_image(response.boxes[cell])
            if rival.iou(target) < 0.1:
                self._offsets.append((rival.center[0] - target.center[0], rival.center[1] - target.center[1]))
            scores = scores * ~response.agreeing(cell, 0.6)


def size_of(box: Box) -> float:
    return math.sqrt(box.width * box.height)
