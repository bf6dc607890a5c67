"""OSSL's two branches, and what they know of the target's looks."""

import json
import math
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.tracker.crops import (
    CHANNELS,
    TEMPLATE_GRID,
    Window,
    cell_boxes,
    correlate,
    fixed_boxes,
    sample_grid,
    size_code,
)
from testbed.tracker.response import Response, Sighting
from testbed.tracker.runtimes import CARD, RUNTIMES, SHIPPED, Maps
from testbed.tracker.settings import Settings
from testbed.tracker.subspace import SubspaceFilter, sigmoid
from testbed.tracker.types import Box, Image

RECENT_RATE = 0.3  # a template that is replaced outright drifts with every error of the box

# Products of these sizes wake BLAS's threads, which then spin for longer than a whole image takes to track.
_one_blas_thread = ThreadpoolController().select(user_api="blas").wrap(limits=1)


class Branches:
    def __init__(self, settings: Settings) -> None:
        if settings.runtime not in RUNTIMES:
            raise BadInputError(f"OSSL has no runtime '{settings.runtime}'. {nearest(settings.runtime, RUNTIMES)}")
        folder = Path(settings.weights).expanduser() if settings.weights else SHIPPED
        self._settings = settings
        self._calibration = _read_calibration(folder / CARD)
        self.runtime = RUNTIMES[settings.runtime](folder)

    @_one_blas_thread
    def start(self, image: Image, window: Window, box: Box) -> None:
        self._templates = np.zeros((1, 2, TEMPLATE_GRID**2, CHANNELS), np.float32)
        maps, inner = self._run(image, window, box), window.to_crop(box)
        self._templates[:] = sample_grid(maps.features[0], inner)
        self._first = maps.embedding[0], inner
        self._filter = SubspaceFilter(*self._first, self._settings.memory)

    def _run(self, image: Image, window: Window, expected: Box) -> Maps:
        crop = np.array([cv2.split(window.cut(image))], np.float32)
        return self.runtime(crop, self._templates, size_code(window.to_crop(expected))[None])

    def respond(self, image: Image, window: Window, expected: Box) -> Response:
        settings, maps = self._settings, self._run(image, window, expected)
        head, weight = maps.scores[0, 0].ravel(), settings.semantic_weight
        similarity = sigmoid(head if settings.similarity == "head" else self._correlate(maps))
        semantic = self._filter.logits(maps.embedding[0]) if weight else np.zeros_like(head)
        per_head, per_semantic, offset = self._calibration
        return Response(
            window,
            maps,
            similarity,
            combined=(similarity + weight * sigmoid(semantic)) / (1 + weight),
            evidence=per_head * head + per_semantic * semantic + offset,
            boxes=cell_boxes(maps.sides[0]) if settings.scale == "head" else fixed_boxes(window.to_crop(expected)),
        )

    @_one_blas_thread
    def _correlate(self, maps: Maps) -> np.ndarray:
        return correlate(*self._first, maps.embedding[0])

    @_one_blas_thread
    def remember(self, sighting: Sighting, box: Box) -> None:
        """Take the box as the target's latest look."""
        inner = sighting.window.to_crop(box)
        if self._settings.recent_template:
            recent = self._templates[0, 1]
            recent += RECENT_RATE * (sample_grid(sighting.maps.features[0], inner) - recent)
        if self._settings.semantic_weight:
            self._filter.remember(sighting.maps.embedding[0], inner)

    @_one_blas_thread
    def train(self) -> None:
        if self._settings.semantic_weight:
            train = self._filter.descend if self._settings.update == "paper" else self._filter.refit
            train()


def _read_calibration(card: Path) -> list[float]:
    try:
        numbers = [float(number) for number in json.loads(card.read_text(encoding="utf-8"))["calibration"]]
        if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
            raise ValueError("the calibration is not three finite numbers")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInputError(f"{card.parent} is not a folder of weights that `testbed train` wrote: {error}") from error
    return numbers
