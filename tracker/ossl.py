"""OSSL: a Siamese similarity response plus the response of a filter that is learnt while tracking."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from testbed.tracker.crops import (
    CHANNELS,
    CROP_PX,
    TEMPLATE_GRID,
    Window,
    cell_boxes,
    sample_grid,
    search_side,
)
from testbed.tracker.errors import BadInputError
from testbed.tracker.motion import MotionModel
from testbed.tracker.opencv import one_thread
from testbed.tracker.plugins import nearest
from testbed.tracker.runtimes import CARD, RUNTIMES, SHIPPED, Maps
from testbed.tracker.settings import Settings
from testbed.tracker.subspace import SubspaceFilter, sigmoid
from testbed.tracker.types import Box, Hint, Image, Track

K = dict(
    min_side=56,
    seen=0.5,
    weak=0.25,
    learn=0.8,
    refind=0.85,
    size=0.5,
    floor=1.0,
    prior=0.5,
    shape=0.3,
    every=4,
    trate=0.3,
    gate=0.0,
)


@dataclass(frozen=True)
class Sighting:
    """The best candidate in one window."""

    box: Box
    response: float
    confidence: float
    rank: float
    window: Window
    maps: Maps


class Ossl:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.runtime not in RUNTIMES:
            raise BadInputError(f"OSSL has no runtime '{settings.runtime}'. {nearest(settings.runtime, RUNTIMES)}")
        folder = Path(settings.weights).expanduser() if settings.weights else SHIPPED
        self._calibration = json.loads((folder / CARD).read_text())["calibration"]
        self._runtime = RUNTIMES[settings.runtime](folder)

    def describe(self) -> dict[str, str]:
        return {"name": "ossl", "runtime": self._runtime.description}

    def init(self, image: Image, box: Box) -> None:
        with one_thread():
            self._templates = np.zeros((1, 2, TEMPLATE_GRID**2, CHANNELS), np.float32)
            window = Window.around(*box.center, self._side(box))
            maps, inner = self._run(image, window), window.to_crop(box)
            self._templates[:] = sample_grid(maps.features[0], inner)
            self._filter = SubspaceFilter(maps.embedding[0], inner, self._settings.memory)
            self._motion = MotionModel(image, box, True)
        self._box, self._unseen, self._since = box, 0, 0

    def _side(self, box: Box) -> float:
        side = search_side(box.width, box.height)
        return min(max(side, K["min_side"]), 1.7 * side)

    def _run(self, image: Image, window: Window) -> Maps:
        return self._runtime(window.cut(image).transpose(2, 0, 1)[None].astype(np.float32, order="C"), self._templates)

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        with one_thread():
            return self._track(image, hint)

    def _track(self, image: Image, hint: Hint | None) -> Track:
        s = self._settings
        expected = hint or (self._motion.expect(image, self._box, self._unseen) if s.motion else Hint(self._box, 0))
        side = self._side(expected.box)
        best = self._look(image, Window.around(*expected.box.center, side), expected)
        if best.confidence < K["seen"] and s.occlusion == "search":
            n = self._unseen
            x, y = expected.box.center
            if n % 3 == 0:
                w = Window.around(x, y, side * 1.8)
            else:
                r = side * (0.7 + 0.25 * math.sqrt(n) * ((n * 0.618) % 1))
                h, wd = image.shape[:2]
                w = Window.around(
                    min(max(x + r * math.cos(2.4 * n), 0), wd), min(max(y + r * math.sin(2.4 * n), 0), h), side * 1.3
                )
            other = self._look(image, w, expected)
            if other.confidence > K["refind"]:
                best = other
        visible = best.confidence >= K["seen"] or s.occlusion != "search"
        old = self._box
        if visible or best.confidence > K["weak"]:
            rate = K["size"] * best.confidence
            w, h = old.width * (best.box.width / old.width) ** rate, old.height * (best.box.height / old.height) ** rate
            self._box = Box.around(*best.box.center, max(w, 3), max(h, 3))
        else:
            self._box = expected.box
        self._motion.correct(self._box, visible and not self._unseen)
        self._unseen = 0 if visible else self._unseen + 1
        self._since += 1
        if best.confidence > K["learn"] and self._since >= K["every"]:
            self._since = 0
            inner = best.window.to_crop(self._box)
            if s.recent_template:
                self._templates[0, 1] += K["trate"] * (
                    sample_grid(best.maps.features[0], inner) - self._templates[0, 1]
                )
            if s.semantic_weight:
                self._filter.remember(best.maps.embedding[0], inner)
                self._filter.refit()
        return Track(self._box, best.confidence, visible)

    def _look(self, image: Image, window: Window, expected: Hint) -> Sighting:
        maps = self._run(image, window)
        lam = self._settings.semantic_weight
        sim, sem = maps.score.ravel(), self._filter.logits(maps.embedding[0])
        response = (sigmoid(sim) + lam * sigmoid(sem)) / (1 + lam)
        boxes, wanted = cell_boxes(maps.sides[0]), window.to_crop(expected.box)
        spread = (K["floor"] ** 2 * wanted[2] * wanted[3]) + (expected.sigma_px * CROP_PX / window.side) ** 2
        far = ((boxes[:, :2] - wanted[:2]) ** 2).sum(1) / spread
        odd = np.abs(np.log(boxes[:, 2:] / wanted[2:])).sum(1)
        rank = response * (1 - K["prior"] + K["prior"] * np.exp(-far / 2)) * np.exp(-K["shape"] * odd)
        peak = int(rank.argmax())
        near = (np.abs(boxes[:, :2] - boxes[peak, :2]) < 0.25 * boxes[peak, 2:]).all(1)
        votes = near * sigmoid(sim) ** 2 + 1e-12 * near
        box = votes @ boxes / votes.sum()
        a, b, c = self._calibration
        logit = a * sim[near].max() + (b * sem[near].max() if lam else 0) + c - K["gate"] * min(far[peak], 9)
        return Sighting(
            window.to_image(box), float(response[peak]), float(sigmoid(logit)), float(rank[peak]), window, maps
        )
