"""OSSL's network at work: the windows that it looks through, its templates, and the paper's filter of cells."""

import json
import math
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.tracker.crops import (
    CHANNELS,
    TEMPLATE_GRID,
    Window,
    correlate,
    fixed_boxes,
    head_boxes,
    sample_grid,
    search_side,
    size_code,
)
from testbed.tracker.response import Match, Response, Trust, size_of
from testbed.tracker.runtimes import CARD, RUNTIMES, SHIPPED, Maps
from testbed.tracker.settings import Settings
from testbed.tracker.subspace import SubspaceFilter, sigmoid
from testbed.tracker.types import Box, Hint, Image

RECENT_RATE = 0.3  # a template that is replaced outright drifts with every error of the box
SIZE_RATE = 0.75
SHRINK_RATE = 0.35  # a box that shrinks as fast as it grows zooms in on a part of the target and stays there
SEARCH_ZOOM = 0.9
SMALLEST_WINDOW_PX, ROOMIEST_ZOOM = 56, 1.7  # a tiny target moves many times its size between images
PYRAMID_STEP, PYRAMID_PENALTY, PYRAMID_RATE = 1.0375, 0.9745, 0.59  # SiamFC's

# Products of these sizes wake BLAS's threads, which then spin for longer than a whole image takes to track.
one_blas_thread = ThreadpoolController().select(user_api="blas").wrap(limits=1)


class Branches:
    """Runs the network on a window. With the paper's update or occlusion rule, its filter of cells adds a response."""

    def __init__(self, settings: Settings) -> None:
        if settings.runtime not in RUNTIMES:
            raise BadInputError(f"OSSL has no runtime '{settings.runtime}'. {nearest(settings.runtime, RUNTIMES)}")
        folder = Path(settings.weights).expanduser() if settings.weights else SHIPPED
        self._settings = settings
        self._weight = settings.semantic_weight if settings.occlusion != "search" or settings.update == "paper" else 0
        self._calibration = _read_calibration(folder / CARD)
        self.runtime = RUNTIMES[settings.runtime](folder)
        only_head = settings.similarity == settings.scale == "head" and not self._weight
        self.narrows = only_head and self.runtime.any_size

    def window(self, box: Box) -> Window:
        side = search_side(box.width, box.height)
        if self._settings.scale == "head":  # the pyramid needs the target at one size in every crop
            side = min(max(side * SEARCH_ZOOM, SMALLEST_WINDOW_PX), ROOMIEST_ZOOM * side)
        return Window.around(*box.center, side)

    @one_blas_thread
    def start(self, image: Image, box: Box) -> np.ndarray:
        """The first template and the recent one, both of this box."""
        window = self.window(box)
        templates, inner = np.zeros((1, 2, TEMPLATE_GRID**2, CHANNELS), np.float32), window.to_crop(box)
        maps = self._run(window.cut(image), templates, inner)
        templates[:] = sample_grid(maps.features[0], inner)
        self._first = maps.embedding[0], inner
        if self._weight:
            self._filter = SubspaceFilter(*self._first, self._settings.memory)
        return templates

    def _run(self, crop: Image, templates: np.ndarray, expected: np.ndarray, sized: bool = True) -> Maps:
        planes = crop.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        return self.runtime(planes, templates, size_code(expected)[None] * sized)

    def respond(
        self, image: Image, window: Window, expected: Box, templates: np.ndarray, sized: bool = True
    ) -> Response:
        """Unless it is `sized`, the network is not told the expected shape."""
        settings, crop, inner = self._settings, window.cut(image), window.to_crop(expected)
        maps = self._run(crop, templates, inner, sized)
        head = maps.scores[0, 0].ravel()
        per_head, per_semantic, offset = self._calibration
        evidence = per_head * head + offset
        combined = similarity = sigmoid(head if settings.similarity == "head" else self._correlate(maps))
        if self._weight:
            semantic = self._filter.logits(maps.embedding[0])
            combined = (similarity + self._weight * sigmoid(semantic)) / (1 + self._weight)
            evidence += per_semantic * semantic
        # Without the head, boxes sit a cell apart.
        boxes, vote_reach = (head_boxes(maps.sides), 0.25) if settings.scale == "head" else (fixed_boxes(inner), 0.5)
        return Response(window, crop, maps, similarity, combined, evidence, boxes, vote_reach)

    @one_blas_thread
    def _correlate(self, maps: Maps) -> np.ndarray:
        return correlate(*self._first, maps.embedding[0])

    def look(
        self, image: Image, expected: Hint, trust: Trust, templates: np.ndarray, least: int = 1, narrow: bool = False
    ) -> list[Match]:
        """What is in the usual window around the expected box, the best first."""
        looks = []
        for scale in (1.0,) if self._settings.scale == "head" else (1.0, 1 / PYRAMID_STEP, PYRAMID_STEP):
            box = Box.around(*expected.box.center, expected.box.width * scale, expected.box.height * scale)
            window = self.window(box).narrowed() if narrow else self.window(box)
            response = self.respond(image, window, box, templates)
            looks.append(response.sightings(Hint(box, expected.sigma_px), trust, least))
        return max(looks, key=lambda found: found[0].peak * (1 if found is looks[0] else PYRAMID_PENALTY))

    def settle(self, seen: Box, confidence: float, expected: Box, shrink_rate: float = SHRINK_RATE) -> Box:
        """The centre follows at once and the size more slowly."""
        growth = size_of(seen) / size_of(expected)
        stretch = seen.width / expected.width / growth
        if self._settings.scale == "head":
            growth **= confidence * (SIZE_RATE if growth > 1 else shrink_rate)
            stretch **= confidence * SIZE_RATE
        else:
            growth **= PYRAMID_RATE
        return Box.around(*seen.center, expected.width * growth * stretch, expected.height * growth / stretch)

    def reconcile(self, candidate: Box, last: Box) -> Box:
        """After a gap the target may be any size, so a candidate's box is drawn only a little towards the last."""
        return self.settle(candidate, 1.0, last, shrink_rate=0.6)

    def remember(self, sighting: Match, box: Box, templates: np.ndarray) -> np.ndarray:
        """Takes the box as the target's latest look, and gives the templates that follow from it."""
        maps, inner = sighting.response.maps, sighting.response.window.to_crop(box)
        if self._weight:
            self._filter.remember(maps.embedding[0], inner)
        if self._settings.recent_template:
            templates = templates.copy()
            templates[0, 1] += RECENT_RATE * (sample_grid(maps.features[0], inner) - templates[0, 1])
        return templates

    def train(self) -> None:
        if self._weight:
            train = self._filter.descend if self._settings.update == "paper" else self._filter.refit
            one_blas_thread(train)()


def _read_calibration(card: Path) -> list[float]:
    try:
        numbers = [float(number) for number in json.loads(card.read_text(encoding="utf-8"))["calibration"]]
        if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
            raise ValueError("the calibration is not three finite numbers")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInputError(f"{card.parent} is not a folder of weights that `testbed train` wrote: {error}") from error
    return numbers
