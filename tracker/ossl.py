"""OSSL: a Siamese similarity response plus the response of a filter that is learnt while tracking."""

import math
from dataclasses import asdict, replace

from testbed.tracker.branches import Branches
from testbed.tracker.crops import Window, search_side
from testbed.tracker.motion import MotionModel
from testbed.tracker.opencv import one_thread
from testbed.tracker.response import CALLERS_HINT, OWN_GUESS, Sighting, Trust, size_of
from testbed.tracker.search import Probation, sweep
from testbed.tracker.settings import VARIANTS, Settings
from testbed.tracker.types import Box, Hint, Image, Track

# Confidence needed to: move the box, claim the target, claim it after a loss, learn from it, and jump to it from afar.
GLIMPSED, SEEN, SEEN_AGAIN, SURE, FOUND_AFAR = 0.25, 0.5, 0.75, 0.8, 0.85
UNCOVERED_SHARE = 0.7  # of the target must show to be learnt from
LOST_AFTER = 3  # images unseen
LEARN_EVERY, REFIT_EVERY = 4, 3  # sure images in a row for a sample, and samples for a fit of the filter
SIZE_RATE = 0.75
SHRINK_RATE = 0.25  # a box that shrinks as fast as it grows zooms in on a part of the target and stays there
SMALLEST_PX = 3.0
SEARCH_ZOOM = 0.9
SMALLEST_WINDOW_PX, ROOMIEST_ZOOM = 56, 1.7  # a tiny target moves many times its size between images
HINT_DRIFT = 0.02  # target sizes an image: the least by which a coasting hint grows uncertain

STORE_ABOVE, TRAIN_BELOW = 0.8, 0.3  # the paper's r_max and r_min
PYRAMID_STEP, PYRAMID_PENALTY, PYRAMID_RATE = 1.0375, 0.9745, 0.59  # SiamFC's


class Ossl:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._searches = settings.occlusion == "search"
        self._branches = Branches(settings)

    def describe(self) -> dict[str, str]:
        usual = asdict(VARIANTS[self._settings.variant])
        changed = {name: str(value) for name, value in asdict(self._settings).items() if value != usual[name]}
        runtime = self._branches.runtime.description
        return {"name": "ossl", "variant": self._settings.variant, **changed, "runtime": runtime}

    def init(self, image: Image, box: Box) -> None:
        self._box = self._last_seen = _within(box, image)
        with one_thread():
            self._branches.start(image, self._window(self._box), self._box)
            moving = self._settings.motion
            self._motion = MotionModel(image, self._box, moving) if moving or self._searches else None
        self._probation = Probation()
        self._unseen = 0  # images since the target was last seen
        self._sure = 0  # images in a row that were fit to learn from
        self._samples = 0

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        with one_thread():
            expected = self._expect(image, hint)
            if hint and self._searches and self._unseen >= LOST_AFTER:
                sighting = self._find_again(image, expected)
            else:
                sighting = self._find(image, expected, CALLERS_HINT if hint else OWN_GUESS)
                self._probation = Probation()
        visible = self._is_visible(sighting)
        self._box = _within(self._settle(sighting, visible, expected.box), image)
        if self._motion and visible and not self._unseen:  # a jump to a target found again is no velocity
            self._motion.correct(self._box)
        self._unseen = 0 if visible else self._unseen + 1
        self._last_seen = self._box if visible else self._last_seen
        self._learn(sighting)
        return Track(self._box, sighting.confidence, visible)

    def _expect(self, image: Image, hint: Hint | None) -> Hint:
        if hint is None:
            return self._motion.expect(image, self._box, self._unseen) if self._motion else Hint(self._box, 0.0)
        if self._motion:
            self._motion.skip()
        # The caller's size comes from our own earlier boxes, so it is news only once the target has been out of sight.
        *_, width, height = hint.box if self._unseen else self._box
        box = _within(Box.around(*hint.box.center, width, height), image)
        return Hint(box, max(min(hint.sigma_px, sum(image.shape)), HINT_DRIFT * self._unseen * size_of(box)))

    def _window(self, box: Box) -> Window:
        side = search_side(box.width, box.height)
        if self._settings.scale == "head":  # the pyramid needs the target at one size in every crop
            side = min(max(side * SEARCH_ZOOM, SMALLEST_WINDOW_PX), ROOMIEST_ZOOM * side)
        return Window.around(*box.center, side)

    def _find(self, image: Image, expected: Hint, trust: Trust) -> Sighting:
        near = self._look(image, self._window(expected.box), expected, trust)
        if self._settings.scale == "pyramid":
            near = self._climb_pyramid(image, near, expected, trust)
        if not self._searches or self._is_visible(near):
            return near
        last_seen = self._last_seen if trust is OWN_GUESS else None
        far = self._look(image, sweep(near.window, expected.sigma_px, last_seen, self._unseen, image), expected, trust)
        return far if far.confidence > FOUND_AFAR else near

    def _climb_pyramid(self, image: Image, same: Sighting, expected: Hint, trust: Trust) -> Sighting:
        others = []
        for scale in (1 / PYRAMID_STEP, PYRAMID_STEP):
            box = Box.around(*expected.box.center, expected.box.width * scale, expected.box.height * scale)
            others.append(self._look(image, self._window(box), Hint(box, expected.sigma_px), trust))
        other = max(others, key=lambda sighting: sighting.peak)
        return other if other.peak * PYRAMID_PENALTY > same.peak else same

    def _find_again(self, image: Image, expected: Hint) -> Sighting:
        """The second look alternates between a candidate on probation and the sweep."""
        near = self._look(image, self._window(expected.box), expected, CALLERS_HINT)
        waiting = self._probation.place(expected.box)
        if waiting and self._unseen % 2:
            second = self._look(image, self._window(waiting), Hint(waiting, 0.0), CALLERS_HINT)
        else:
            window = sweep(near.window, expected.sigma_px, None, self._unseen // (2 if waiting else 1), image)
            second = self._look(image, window, expected, CALLERS_HINT)
        confident = filter(self._is_visible, (near, second))
        best = min(confident, key=lambda sighting: math.dist(sighting.box.center, expected.box.center), default=None)
        if self._probation.admits(best.box if best else None, expected.box) and best:
            return best
        return replace(near, confidence=min(near.confidence, GLIMPSED))

    def _look(self, image: Image, window: Window, expected: Hint, trust: Trust) -> Sighting:
        vote_reach = 0.25 if self._settings.scale == "head" else 0.5  # without the head, boxes sit a cell apart
        return self._branches.respond(image, window, expected.box).best(expected, trust, vote_reach)

    def _is_visible(self, sighting: Sighting) -> bool:
        if self._searches:
            return sighting.confidence >= (SEEN if self._unseen < LOST_AFTER else SEEN_AGAIN)
        return self._settings.occlusion == "off" or sighting.peak >= TRAIN_BELOW

    def _settle(self, sighting: Sighting, visible: bool, expected: Box) -> Box:
        """The centre follows at once and the size more slowly. Without a sighting worth following, the box coasts."""
        glimpsed = sighting.confidence > GLIMPSED and self._unseen < LOST_AFTER
        if self._searches and not (visible or glimpsed):
            return expected
        growth = size_of(sighting.box) / size_of(expected)
        stretch = sighting.box.width / expected.width / growth
        if self._settings.scale == "head":
            growth **= sighting.confidence * (SIZE_RATE if growth > 1 else SHRINK_RATE)
            stretch **= sighting.confidence * SIZE_RATE
        else:
            growth **= PYRAMID_RATE
        return Box.around(*sighting.box.center, expected.width * growth * stretch, expected.height * growth / stretch)

    def _learn(self, sighting: Sighting) -> None:
        settings, branches = self._settings, self._branches
        fit = {
            "off": True,
            "gate": sighting.peak > STORE_ABOVE,
            "search": sighting.confidence > SURE and sighting.shown > UNCOVERED_SHARE,
        }
        self._sure = self._sure + 1 if fit[settings.occlusion] else 0
        if settings.update == "paper":
            if self._sure:
                branches.remember(sighting, self._box)
            if sighting.peak < TRAIN_BELOW:
                branches.train()
        elif self._sure and self._sure % LEARN_EVERY == 0:
            branches.remember(sighting, self._box)
            self._samples += 1
            if self._samples % REFIT_EVERY == 0:
                branches.train()


def _within(box: Box, image: Image) -> Box:
    """Centred in the image and no larger than it."""
    rows, columns = image.shape[:2]
    x, y = box.center
    width, height = max(min(box.width, columns), SMALLEST_PX), max(min(box.height, rows), SMALLEST_PX)
    return Box.around(min(max(x, 0), columns), min(max(y, 0), rows), width, height)
