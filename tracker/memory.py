"""What OSSL knows of the target now, and what it knew while it was last sure which one the target is."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from testbed.tracker.branches import Branches
from testbed.tracker.identity import IdentityFilter
from testbed.tracker.response import Match
from testbed.tracker.types import Box

# A logistic fit to the candidates after losses. The filter counts for most, as the network likes every look-alike.
PER_EVIDENCE, OFFSET, PER_SCORE = 0.4, -0.4, 3.0
MOST_EVIDENCE = 4.0
LEARN_EVERY_S = 0.13
TEACH_EVERY = 3  # samples of the templates for one of the filter
FAMILIAR = 0.6  # a score
REFIT_EVERY = 3  # and for a fit of the paper's filter of cells
TRUST_AFTER_S = 0.6  # the looks just before a loss are often half of the occluder
EARLIER = 2


@dataclass(frozen=True)
class Knowledge:
    templates: np.ndarray
    filter: IdentityFilter | None
    weight: float  # of the filter
    box: Box  # gives the target's size

    def score(self, sighting: Match) -> float:
        return self.filter.score(sighting.look) if self.filter else 0.0

    def odds(self, sighting: Match) -> float:
        """The log-odds that this is the target, wherever it is. Colours alone cannot make a patch of ground one."""
        evidence = min(sighting.evidence, MOST_EVIDENCE)
        return min(PER_EVIDENCE * evidence + OFFSET, evidence - 1) + self.weight * PER_SCORE * self.score(sighting)


class Memory:
    """`trusted` trails `now` by about a second, and stands still while the choice of target is in question."""

    def __init__(self, branches: Branches, first: Knowledge) -> None:
        self._branches = branches
        self.now = self._next = self.trusted = first
        self.earlier = deque([first], EARLIER)  # what was trusted before, the oldest first
        self._sure_s = self._aged_s = 0.0
        self._samples = 0
        self._distractors: list[Match] = []

    def advance(self, dt_s: float) -> None:
        self._sure_s, self._aged_s = self._sure_s + dt_s, self._aged_s + dt_s

    @property
    def teaches(self) -> bool:
        """Whether the filter will learn from this image, if it is fit to be learnt from."""
        return self.now.filter is not None and self._sure_s >= LEARN_EVERY_S and self._samples % TEACH_EVERY == 0

    def odds(self, sighting: Match) -> float:
        """The newer knowledge may be of an impostor and the older out of date, so the kinder of them counts double."""
        lower, higher = sorted((self.now.odds(sighting), self.trusted.odds(sighting)))
        return (lower + 2 * higher) / 3

    def score(self, sighting: Match) -> float:
        """The kindest of the filters' scores."""
        return max(known.score(sighting) for known in (self.now, self.trusted, self.earlier[0]))

    def note(self, distractor: Match) -> None:
        """The filter will learn the two that are most like the target."""
        self._distractors = sorted([*self._distractors, distractor], key=lambda each: each.evidence)[-2:]

    def skip(self) -> None:
        """For an image that is not fit to be learnt from."""
        self._sure_s = 0.0

    def learn(self, sighting: Match, box: Box, asked: bool, in_question: bool) -> None:
        """If the filter was `asked` about this look and found it new, it learns out of turn."""
        if self._sure_s < LEARN_EVERY_S:
            return
        known = self.now.filter
        if known and (self.teaches or (asked and known.score(sighting.look) < FAMILIAR)):
            known, self._distractors = known.learn([sighting.look], [each.look for each in self._distractors]), []
        self.now = Knowledge(self._branches.remember(sighting, box, self.now.templates), known, self.now.weight, box)
        self._sure_s, self._samples = 0.0, self._samples + 1
        if self._samples % REFIT_EVERY == 0:
            self._branches.train()
        if in_question:
            self._next, self._aged_s = self.trusted, TRUST_AFTER_S
        elif self._aged_s >= TRUST_AFTER_S:
            self.earlier.append(self.trusted)
            self.trusted, self._next, self._aged_s = self._next, self.now, 0.0

    def revert(self) -> None:
        """Forgets all that was learnt since the choice was in question."""
        self.now, self._next, self._distractors = self.trusted, self.trusted, []
