"""Read a window's response: weigh each cell by how well its box fits what was expected, and pick the best."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.tracker.crops import CROP_PX, Window
from testbed.tracker.runtimes import Maps
from testbed.tracker.subspace import sigmoid
from testbed.tracker.types import Box, Hint

SHAPE_PENALTY = 0.3  # for each unit of log ratio between a box's sides and the expected ones


@dataclass(frozen=True)
class Trust:
    """How firmly the tracker holds to an expected position."""

    slack: float  # in target sizes, added to the expectation's own standard deviation
    pull: float  # the share of a response that is lost far from it
    most_doubt: float  # what that can take off the confidence, in log-odds


OWN_GUESS = Trust(slack=1.0, pull=0.5, most_doubt=0.0)  # footage jumps, and a firmer hold loses more than it saves
CALLERS_HINT = Trust(slack=0.6, pull=0.9, most_doubt=9.0)


@dataclass(frozen=True)
class Sighting:
    """The best candidate in one window."""

    box: Box
    peak: float  # the combined response there
    confidence: float
    shown: float  # the share of the target that nothing hides
    window: Window
    maps: Maps


@dataclass(frozen=True)
class Response:
    """What the two branches say of each cell of one window, in row order."""

    window: Window
    maps: Maps
    similarity: np.ndarray  # from 0 to 1
    combined: np.ndarray  # the paper's equation 12, over 1 + lambda
    evidence: np.ndarray  # the calibrated log-odds that the cell's box is on the target
    boxes: np.ndarray  # in the crop

    def best(self, expected: Hint, trust: Trust, vote_reach: float) -> Sighting:
        """Cells whose boxes are centred within `vote_reach` target sizes of the winner's refine it."""
        xs, ys, widths, heights = self.boxes.T
        x, y, width, height = self.window.to_crop(expected.box).tolist()
        variance = trust.slack**2 * width * height + (expected.sigma_px * CROP_PX / self.window.side) ** 2
        surprise = ((xs - x) ** 2 + (ys - y) ** 2) / (2 * variance)
        misfit = np.abs(np.log(widths / width)) + np.abs(np.log(heights / height))
        prior = (1 - trust.pull + trust.pull * np.exp(-surprise)) * np.exp(-SHAPE_PENALTY * misfit)
        cell = int((self.combined * prior).argmax())

        x, y, width, height = self.boxes[cell].tolist()
        voters = (np.abs(xs - x) <= vote_reach * width) & (np.abs(ys - y) <= vote_reach * height)
        votes = self.similarity[voters] ** 2 + 1e-12
        box = self.window.to_image(votes @ self.boxes[voters] / votes.sum())
        doubt = min(max(surprise[cell] - 1, 0), trust.most_doubt)
        confidence = float(sigmoid(self.evidence[voters].max() - doubt))
        shown = float(sigmoid(self.maps.scores[0, 1].flat[cell]))
        return Sighting(box, float(self.combined[cell]), confidence, shown, self.window, self.maps)


def size_of(box: Box) -> float:
    return math.sqrt(box.width * box.height)
