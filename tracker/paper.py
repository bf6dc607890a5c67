"""The paper's algorithm: the best cell of one window is the target, and nothing is searched for.

It serves the paper's variants and any `occlusion` but `search`. They run on our network, and read the text as follows.
The loss is equation 5, as equation 3 is linear. The update subtracts the gradient, which equation 11 adds. The filter
is fitted on the first frame, is 1 x 1 with a bias, and weighs target and background equally. The temporal
regularisation of section 4.3.2 is not defined there, and is left out.
"""

from testbed.tracker.branches import Branches
from testbed.tracker.expectation import Expectation, within
from testbed.tracker.response import Match, chance
from testbed.tracker.settings import Settings
from testbed.tracker.types import Box, Hint, Image, Track

STORE_ABOVE, TRAIN_BELOW = 0.8, 0.3  # the paper's r_max and r_min
LEARN_EVERY_S = 0.13
REFIT_EVERY = 3  # samples


class PapersPursuit:
    def __init__(self, settings: Settings, branches: Branches, image: Image, box: Box) -> None:
        self._settings, self._branches = settings, branches
        self._templates = branches.start(image, box)
        self._expectation = Expectation(image, box, settings.motion)
        self._sure_s, self._samples = 0.0, 0

    def step(self, image: Image, hint: Hint | None, dt_s: float) -> Track:
        expectation = self._expectation
        expectation.advance(image, hint, dt_s)
        sighting = self._branches.look(image, expectation.hint, expectation.trust, self._templates)[0]
        confidence = chance(sighting.evidence - sighting.doubt)
        box = within(self._branches.settle(sighting.box, confidence, expectation.hint.box), image)
        expectation.seen(image, box, followed=True)
        self._learn(sighting, box, dt_s)
        return Track(box, confidence, self._settings.occlusion == "off" or sighting.peak >= TRAIN_BELOW)

    def _learn(self, sighting: Match, box: Box, dt_s: float) -> None:
        every_image = self._settings.update == "paper"
        sure = self._settings.occlusion == "off" or sighting.peak > STORE_ABOVE
        self._sure_s = self._sure_s + dt_s if sure else 0.0
        stores = sure and (every_image or self._sure_s >= LEARN_EVERY_S)
        if stores:
            self._templates = self._branches.remember(sighting, box, self._templates)
            self._sure_s, self._samples = 0.0, self._samples + 1
        if sighting.peak < TRAIN_BELOW if every_image else stores and self._samples % REFIT_EVERY == 0:
            self._branches.train()
