"""Looks beyond the usual window, and the allowance of time for them."""

import math
from dataclasses import replace

import cv2
import numpy as np

from testbed.tracker.branches import Branches
from testbed.tracker.crops import Window
from testbed.tracker.expectation import Expectation, Reach
from testbed.tracker.memory import Knowledge
from testbed.tracker.motion import moved_to, place_of
from testbed.tracker.response import CALLERS_HINT, OWN_GUESS, Match
from testbed.tracker.types import Box, Hint, Image

SPARE_RATE, MOST_SPARE = 0.06, 12  # further passes of the network that each image earns, and that can be saved up
WIDER = 1.55  # the network still finds a target at this much less than its usual size
COARSE = 1.0  # and underrates it by these log-odds
COLUMNS, ROWS = 32, 24  # of the map of where we have looked
STALE_S = 1.0  # a look says little of a place after this long

_XS = (np.arange(COLUMNS, dtype=np.float32) + 0.5) / COLUMNS
_YS = (np.arange(ROWS, dtype=np.float32)[:, None] + 0.5) / ROWS


class Lookout:
    def __init__(self, branches: Branches, expectation: Expectation) -> None:
        self._branches, self._expectation = branches, expectation
        self._spare = MOST_SPARE - 2.0
        self._sweeps = 0
        self._looked, self._aged_s = np.zeros((ROWS, COLUMNS), np.float32), 0.0

    def advance(self, dt_s: float) -> None:
        self._spare, self._aged_s = min(self._spare + SPARE_RATE, MOST_SPARE), self._aged_s + dt_s

    def grant(self, passes: float) -> None:
        self._spare += passes

    def affords(self, keeping: float = 0) -> bool:
        """Takes one pass from the allowance, if that leaves `keeping` for more urgent needs."""
        enough = self._spare >= keeping + 1
        self._spare -= enough
        return enough

    def at(self, image: Image, place: complex, known: Knowledge) -> list[Match]:
        return self._branches.look(image, Hint(moved_to(known.box, place), 0.0), OWN_GUESS, known.templates)

    def near(self, image: Image, candidate: Box, known: Knowledge) -> list[Match]:
        box = self._branches.reconcile(candidate, known.box)
        return self._branches.look(image, Hint(box, 0.0), OWN_GUESS, known.templates, narrow=self._branches.narrows)

    def sweep(self, image: Image, reach: Reach, known: Knowledge, least: int = 1) -> list[Match]:
        """A wide look where the target most probably is, given where we have lately looked."""
        hint, trust = self._expectation.hint, self._expectation.trust
        box = hint.box if trust is CALLERS_HINT else moved_to(known.box, place_of(hint.box))
        window = self._likeliest(image, reach, WIDER * self._branches.window(box).side)
        response = self._branches.respond(image, window, box, known.templates)
        return response.sightings(Hint(box, hint.sigma_px), trust, least)

    def explore(self, image: Image, reach: Reach, known: Knowledge) -> list[Match]:
        """A sweep whose candidates will get a closer look, and so have the benefit of the doubt."""
        return [replace(each, evidence=each.evidence + COARSE) for each in self.sweep(image, reach, known)]

    def _likeliest(self, image: Image, reach: Reach, side: float) -> Window:
        rows, columns = image.shape[:2]
        xs, ys, likely = _XS * columns, _YS * rows, np.zeros_like(self._looked)
        self._sweeps += 1
        radius_px = reach.radius_px if self._sweeps % 2 else reach.widest_px
        for place in reach.places:
            spread = 1 + ((xs - place.real) / radius_px) ** 2 + ((ys - place.imag) / radius_px) ** 2
            likely += 1 / (spread * spread)
        self._looked *= math.exp(-self._aged_s / STALE_S)
        span = [2 * int(min(0.4 * side / whole, 1) * cells) + 1 for cells, whole in ((COLUMNS, columns), (ROWS, rows))]
        mass = cv2.GaussianBlur(likely * (1 - self._looked) ** 2, span, max(span), borderType=cv2.BORDER_CONSTANT)
        row, column = divmod(int(mass.argmax()), COLUMNS)
        x, y = float(xs[column]), float(ys[row, 0])
        self._looked[(abs(xs - x) <= 0.42 * side) & (abs(ys - y) <= 0.42 * side)], self._aged_s = 1, 0.0
        return Window.around(x, y, side)
