"""Read a window's response: weigh each cell by how well its box fits what was expected, and pick the best."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from testbed.tracker.crops import Window
from testbed.tracker.identity import describe_look
from testbed.tracker.runtimes import Maps
from testbed.tracker.types import Box, Hint, Image

SHAPE_PENALTY = 0.3  # for each unit of log ratio between a box's sides and the expected ones
MOST_SIGHTINGS = 4  # in one window
SEPARATE = 0.7  # sizes between the centres of two things
FAINTEST = -3.0  # log-odds of a further thing that is worth following


@dataclass(frozen=True)
class Trust:
    """How firmly the tracker holds to an expected position."""

    slack: float  # in target sizes, added to the expectation's own standard deviation
    pull: float  # the share of a response that is lost far from it
    most_doubt: float  # what that can take off the confidence, in log-odds


OWN_GUESS = Trust(slack=1.0, pull=0.5, most_doubt=0.0)  # footage jumps, and a firmer hold loses more than it saves
CALLERS_HINT = Trust(slack=0.6, pull=0.9, most_doubt=9.0)


@dataclass(frozen=True)
class Match:
    """One thing in a window that could be the target."""

    box: Box
    peak: float  # the combined response there
    rank: float  # that, weighed by how well the box fits what was expected
    evidence: float  # the network's log-odds that the box is on a thing like the target
    doubt: float  # what lying far from a caller's hint takes off those odds
    shown: float  # the share of the thing that nothing hides
    response: "Response"

    @cached_property
    def look(self) -> np.ndarray:
        response = self.response
        return describe_look(response.crop, response.maps.features[0], response.window.to_crop(self.box))


@dataclass(frozen=True)
class Response:
    """What the network says of each cell of one window, in row order."""

    window: Window
    crop: Image
    maps: Maps
    similarity: np.ndarray  # from 0 to 1
    combined: np.ndarray  # the paper's equation 12, over 1 + lambda
    evidence: np.ndarray  # the calibrated log-odds that the cell's box is on the target
    boxes: np.ndarray  # in the crop
    vote_reach: float  # cells whose boxes are centred within this many target sizes of a winner's refine it

    def sightings(self, expected: Hint, trust: Trust, least: int = 1) -> list[Match]:
        """The best, and then the other separate things that are worth following, or enough to make up `least`."""
        xs, ys, widths, heights = self.boxes.T
        x, y, width, height = self.window.to_crop(expected.box).tolist()
        variance = trust.slack**2 * width * height + (expected.sigma_px * self.window.crop_px / self.window.side) ** 2
        surprise = ((xs - x) ** 2 + (ys - y) ** 2) / (2 * variance)
        misfit = np.abs(np.log(widths / width)) + np.abs(np.log(heights / height))
        ranks = self.combined * (1 - trust.pull + trust.pull * np.exp(-surprise)) * np.exp(-SHAPE_PENALTY * misfit)

        found: list[Match] = []
        while len(found) < MOST_SIGHTINGS and ranks[cell := int(ranks.argmax())] >= 0:
            x, y, width, height = self.boxes[cell].tolist()
            apart = np.maximum(np.abs(xs - x) / width, np.abs(ys - y) / height)
            voters = apart <= self.vote_reach
            votes = self.similarity[voters] ** 2 + 1e-12
            found.append(
                Match(
                    box=self.window.to_image(votes @ self.boxes[voters] / votes.sum()),
                    peak=float(self.combined[cell]),
                    rank=float(ranks[cell]),
                    evidence=float(self.evidence[voters].max()),
                    doubt=min(max(float(surprise[cell]) - 1, 0), trust.most_doubt),
                    shown=chance(float(self.maps.scores[0, 1].flat[cell])),
                    response=self,
                )
            )
            ranks[(apart < SEPARATE) | (self.evidence < FAINTEST) & (len(found) >= least)] = -1
        return found


def chance(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def size_of(box: Box) -> float:
    return math.sqrt(box.width * box.height)
