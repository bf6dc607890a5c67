"""OSSL: a Siamese similarity response plus the response of a filter that is learnt while tracking."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from testbed.tracker.branches import Branches
from testbed.tracker.crops import Window, search_side
from testbed.tracker.motion import MotionModel
from testbed.tracker.opencv import one_thread
from testbed.tracker.response import K, Response, Rivals
from testbed.tracker.search import Probation, sweep
from testbed.tracker.settings import VARIANTS, Settings
from testbed.tracker.subspace import sigmoid
from testbed.tracker.types import Box, Hint, Image, Track

STORE_ABOVE, TRAIN_BELOW = 0.8, 0.3  # the paper's r_max and r_min
PYRAMID_STEP, PYRAMID_PENALTY, PYRAMID_RATE = 1.0375, 0.9745, 0.59  # SiamFC's
SMALLEST_PX = 3.0


@dataclass(frozen=True)
class Sighting:
    """The best candidate in one window."""

    box: Box
    peak: float  # the combined response there
    confidence: float
    shown: float  # the share of the target that nothing hides
    response: Response
    claimed: np.ndarray | None  # the cells that belong to look-alikes


class Ossl:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._branches = Branches(settings)

    def describe(self) -> dict[str, str]:
        usual = asdict(VARIANTS[self._settings.variant])
        changed = {name: str(value) for name, value in asdict(self._settings).items() if value != usual[name]}
        runtime = self._branches.runtime.description
        return {"name": "ossl", "variant": self._settings.variant, **changed, "runtime": runtime}

    def init(self, image: Image, box: Box) -> None:
        with one_thread():
            self._branches.start(image, self._window(box), box)
            self._motion = MotionModel(image, box) if self._settings.motion else None
        self._rivals, self._probation = Rivals(), Probation()
        self._box = self._last_seen = box
        self._unseen = 0  # images since the target was last seen
        self._sure = 0  # images in a row that were fit to learn from
        self._learnt = 0

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        with one_thread():
            expected = self._expect(image, hint)
            if hint and self._unseen >= K["brief"] and self._settings.occlusion == "search":
                sighting = self._find_again(image, expected)
            else:
                sighting, self._probation = self._find(image, expected, hinted=hint is not None), Probation()
        visible = self._is_visible(sighting)
        self._box = self._settle(sighting, visible, expected.box, image)
        if self._motion:
            self._motion.correct(self._box, continuous=sighting.confidence > K["vsure"] and not self._unseen)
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
        return Hint(
            Box.around(*hint.box.center, width, height),
            max(hint.sigma_px, K["hgrow"] * self._unseen * (width * height) ** 0.5),
        )

    def _window(self, box: Box, zoom: float = 1.0) -> Window:
        side = search_side(box.width, box.height)
        if self._settings.scale == "head":  # the pyramid needs the target at one size in every crop
            side = min(max(side * K["zoom"], K["min_side"]), K["most"] * side)
        return Window.around(*box.center, side * zoom)

    def _find(self, image: Image, expected: Hint, hinted: bool) -> Sighting:
        if self._settings.scale == "pyramid":
            steps = [self._look_scaled(image, expected, hinted, PYRAMID_STEP**level) for level in (0, -1, 1)]
            return steps[int(np.argmax([s.peak * (PYRAMID_PENALTY if i else 1) for i, s in enumerate(steps)]))]
        window = self._window(expected.box)
        near = self._look(image, window, expected, hinted)
        if self._settings.occlusion != "search" or self._is_visible(near):
            return near
        elsewhere = sweep(window, expected.sigma_px, None if hinted else self._last_seen, self._unseen, image)
        far = self._look(image, elsewhere, expected, hinted)
        return far if far.confidence > K["refind"] else near

    def _find_again(self, image: Image, expected: Hint) -> Sighting:
        """The second look alternates between a candidate on probation and the sweep."""
        window, waiting = self._window(expected.box), self._probation.place(expected.box)
        sightings = [self._look(image, window, expected, hinted=True)]
        if waiting and self._unseen % 2:
            sightings.append(self._look(image, self._window(waiting), Hint(waiting, 0.0), hinted=True))
        else:
            turn = self._unseen // 2 if waiting else self._unseen
            sightings.append(self._look(image, sweep(window, expected.sigma_px, None, turn, image), expected, True))
        confident = [sighting for sighting in sightings if self._is_visible(sighting)]
        best = min(confident, key=lambda each: math.dist(each.box.center, expected.box.center), default=None)
        if self._probation.admits(best.box if best else None, expected.box) and best:
            return best
        return replace(sightings[0], confidence=min(sightings[0].confidence, K["weak"]))

    def _look_scaled(self, image: Image, expected: Hint, hinted: bool, scale: float) -> Sighting:
        box = Box.around(*expected.box.center, expected.box.width * scale, expected.box.height * scale)
        return self._look(image, self._window(box), Hint(box, expected.sigma_px), hinted)

    def _look(self, image: Image, window: Window, expected: Hint, hinted: bool) -> Sighting:
        response = self._branches.respond(image, window, expected.box)
        remoteness = response.remoteness(expected, K["hfloor"] if hinted else K["floor"])
        pull = 0.9 if hinted else K["prior"]
        rank = response.combined * (1 - pull + pull * np.exp(-remoteness / 2))
        rank *= np.exp(-K["shape"] * response.misfit(expected.box))
        claimed = self._rivals.claim(response, expected.box) if K["rival"] else None
        if claimed is not None:
            rank[claimed] *= 0.3
        cell = int(rank.argmax())
        voters = response.agreeing(cell, 0.25 if self._settings.scale == "head" else 0.5)
        doubt = (
            min(K["hgate"] * max(remoteness[cell] - 2, 0), K["hcap"])
            if hinted
            else K["gate"] * min(remoteness[cell], 9)
        )
        if claimed is not None and claimed[cell]:
            doubt += K["rival"]
        confidence = float(sigmoid(response.evidence[voters].max() - doubt))
        shown = float(sigmoid(response.maps.scores[0, 1].flat[cell]))
        return Sighting(response.vote(voters), float(response.combined[cell]), confidence, shown, response, claimed)

    def _is_visible(self, sighting: Sighting) -> bool:
        if self._settings.occlusion == "search":
            return sighting.confidence >= (K["seen"] if self._unseen < K["brief"] else K["again"])
        return self._settings.occlusion == "off" or sighting.peak >= TRAIN_BELOW

    def _settle(self, sighting: Sighting, visible: bool, expected: Box, image: Image) -> Box:
        """The centre follows at once and the size slowly. Without a sighting worth following, the box coasts."""
        glimpsed = sighting.confidence > K["weak"] and self._unseen < K["brief"]
        if self._settings.occlusion == "search" and not (visible or glimpsed):
            found, rate = expected, 0.0
        else:
            found = sighting.box
            rate = (
                K["size"] * sighting.confidence ** K["spow"] * sighting.shown ** K["showsize"]
                if self._settings.scale == "head"
                else PYRAMID_RATE
            )
        rows, columns = image.shape[:2]
        width = min(max(expected.width * (found.width / expected.width) ** rate, SMALLEST_PX), columns)
        height = min(max(expected.height * (found.height / expected.height) ** rate, SMALLEST_PX), rows)
        x, y = found.center
        return Box.around(min(max(x, 0), columns), min(max(y, 0), rows), width, height)

    def _learn(self, sighting: Sighting) -> None:
        settings, branches = self._settings, self._branches
        fit = {
            "off": True,
            "gate": sighting.peak > STORE_ABOVE,
            "search": sighting.confidence > K["learn"] and sighting.shown > K["showlearn"],
        }
        self._sure = self._sure + 1 if fit[settings.occlusion] else 0
        if settings.occlusion == "search" and (self._sure or sighting.claimed is not None):
            # New rivals are noted only beside a sure target. Otherwise the target itself could become one.
            self._rivals.update(sighting.response, self._box, None if self._sure else sighting.claimed)
        if settings.update == "paper":
            if self._sure:
                branches.remember(sighting.response, self._box)
            if sighting.peak < TRAIN_BELOW and settings.semantic_weight:
                branches.filter.descend()
        elif self._sure and self._sure % K["every"] == 0:
            branches.remember(sighting.response, self._box)
            self._learnt += 1
            if self._learnt % K["refit"] == 0 and settings.semantic_weight:
                branches.filter.refit()
