"""OSSL before it has a box: its network goes over each image with the operator's picture as the template."""

import math
from collections.abc import Iterator
from itertools import cycle, islice

import cv2
import numpy as np

from testbed.core.errors import BadInputError
from testbed.tracker.branches import Branches
from testbed.tracker.choosing import Chooser
from testbed.tracker.crops import Window
from testbed.tracker.crowd import Crowd
from testbed.tracker.response import CALLERS_HINT, Match, Trust, chance, size_of
from testbed.tracker.types import Box, Detection, Hint, Image, Track, Wanted

TEMPLATE_PX, FILLS = 40, 0.88  # the target's size in the template, and its share of each side of the picture
SQUARER = 0.6  # power of the picture's aspect: a car is long from the side, and short from behind
WINDOW_SIZES, STRIDE = 4.4, 0.7  # a window's side in sizes of the target, and the share of it between two windows
SWEEP_IMAGES, FAR_SWEEP_IMAGES, FAR = 8, 32, 0.55  # a sweep takes so many, at the expected size and at this share of it
SMALLEST, SCALE_STEP = 1 / 50, 1.8  # of the image's longer side; without an expected size, all from there up are tried
WATCHED = 3  # of the best things get a look of their own in every image
FAINTEST = -2.0  # log-odds
PER_EVIDENCE = 0.8
ANYWHERE = Trust(slack=1.0, pull=0.0, most_doubt=0.0)


class Scan:
    def __init__(self, branches: Branches, wanted: Wanted) -> None:
        if wanted.picture is None:
            raise BadInputError("OSSL knows no kinds of thing, so it needs a picture of the target or a first box.")
        self._branches, self._expected = branches, wanted.expected
        mirrored = wanted.picture[:, ::-1]
        self._templates = np.stack([branches.start(*_staged(each))[:, 0] for each in (wanted.picture, mirrored)], 1)
        self._crowd, self._chooser = Crowd(), Chooser(wanted, PER_EVIDENCE, SWEEP_IMAGES + 2)
        self._sweeps: list[tuple[Iterator[Window], int]] = []

    def step(self, image: Image, dt_s: float) -> Track:
        """The first track with a box is of the target."""
        self._sweeps = self._sweeps or [_sweep(image, *each) for each in self._sizes(max(image.shape[:2]))]
        self._crowd.advance(image, dt_s)
        watched = [self._look_at(image, thing.box) for thing in self._chooser.ranked()[:WATCHED]]
        windows = [window for sweep, each_image in self._sweeps for window in islice(sweep, each_image)]
        swept = [match for window in windows for match in self._look_over(image, window)]
        matches = watched + [each for each in swept if all(each.box.iou(other.box) < 0.2 for other in watched)]
        self._crowd.link(image, [Detection(m.box, chance(m.evidence)) for m in matches if m.evidence > FAINTEST])
        chosen = self._chooser.choose(self._crowd.things, image, dt_s)
        return Track(chosen.box, max(chosen.last.score, 0.5), True) if chosen else self._chooser.undecided()

    def _sizes(self, longer_px: int) -> list[tuple[float, int]]:
        """Of the target, each with the number of images that its sweep takes."""
        least_px = max(SMALLEST * longer_px, 12)
        if not self._expected:
            return [(least_px * SCALE_STEP**step, SWEEP_IMAGES) for step in range(6)]
        size_px = size_of(self._expected)
        return [
            (max(size_px, least_px), SWEEP_IMAGES),
            *[(FAR * size_px, FAR_SWEEP_IMAGES)] * (FAR * size_px > least_px),
        ]

    def _look_at(self, image: Image, box: Box) -> Match:
        response = self._branches.respond(image, self._branches.window(box), box, self._templates, sized=False)
        return response.sightings(Hint(box, 0.0), CALLERS_HINT)[0]

    def _look_over(self, image: Image, window: Window) -> list[Match]:
        square = Box(0, 0, window.side / WINDOW_SIZES, window.side / WINDOW_SIZES)
        response = self._branches.respond(image, window, square, self._templates, sized=False)
        return [each for each in response.sightings(Hint(square, 0.0), ANYWHERE) if _whole(each.box, window)]


def _whole(box: Box, window: Window) -> bool:
    """What the window's edge cuts is left to its neighbour."""
    left, top = box.left - window.left, box.top - window.top
    return min(left, top, window.side - left - box.width, window.side - top - box.height) > 0.01 * window.side


def _sweep(image: Image, size_px: float, images: int) -> tuple[Iterator[Window], int]:
    """Windows that cover the image again and again, and how many to take of each image."""
    side = WINDOW_SIZES * size_px
    counts = [math.ceil(whole / (STRIDE * side)) for whole in image.shape[:2]]
    ys, xs = (((np.arange(n) + 0.5) * whole / n).tolist() for n, whole in zip(counts, image.shape, strict=False))
    return cycle([Window.around(x, y, side) for y in ys for x in xs]), math.ceil(len(xs) * len(ys) / images)


def _staged(picture: Image) -> tuple[Image, Box]:
    """The picture on a plain ground of its rim's colour, and the target's box there."""
    stretch = (picture.shape[1] / picture.shape[0]) ** (SQUARER / 2)
    width, height, pad = TEMPLATE_PX * stretch, TEMPLATE_PX / stretch, 3 * TEMPLATE_PX
    small = cv2.resize(picture, (round(width / FILLS), round(height / FILLS)), interpolation=cv2.INTER_AREA)
    rim = np.median(np.vstack([small[0], small[-1], small[:, 0], small[:, -1]]), 0).tolist()
    staged = np.asarray(cv2.copyMakeBorder(small, pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=rim), np.uint8)
    return staged, Box.around(staged.shape[1] / 2, staged.shape[0] / 2, width, height)
