"""Makes a tracker of a detector: picks the target among its boxes, and keeps to it."""

import math
from collections.abc import Callable

from testbed.tracker.choosing import Chooser
from testbed.tracker.crowd import SETTLED_HITS, Crowd, Thing
from testbed.tracker.expectation import within
from testbed.tracker.likeness import colours_in
from testbed.tracker.opencv import one_thread
from testbed.tracker.types import USUAL_PERIOD_S, Box, Detection, Hint, Image, Track, Wanted

PER_EVIDENCE = 0.3
FIRST_IOU = 0.2  # the operator's box may be loose
LOST_AFTER_S, LOST_AFTER_MISSES = 0.3, 3  # then a box is believed only once it has been seen several times
STRANGER_AFTER = 5  # images in which a thing was seen apart from the target
# The most that a link to the target may cost. One false box misleads the caller's estimate, and a missed one does not.
SEEN_GATE, MISSED_GATE, RETURN_GATE = 5.5, 4.0, 6.5
CONFIDENCE = 0.93  # in a box that was linked. A detector's score is of its class, and says little of its place


class Picker:
    def __init__(self, spec: str, detect: Callable[[Image], list[Detection]]) -> None:
        self._spec, self._detect = spec, detect
        self._restart(None)

    def _restart(self, chooser: Chooser | None) -> None:
        self._crowd, self._chooser = Crowd(), chooser
        self._target: Thing | None = None
        self._apart: dict[Thing, int] = {}

    def describe(self) -> dict[str, str]:
        return {"name": self._spec, "style": "detector"}

    def look_for(self, wanted: Wanted) -> None:
        self._restart(Chooser(wanted, PER_EVIDENCE))

    def init(self, image: Image, box: Box) -> None:
        self._restart(None)
        self._crowd.advance(image, 0.0)
        self._crowd.link(image, self._detect(image))
        self._target = max(self._crowd.things, key=lambda thing: thing.box.iou(box), default=None)
        if not self._target or self._target.box.iou(box) < FIRST_IOU:
            self._target = Thing(Detection(box), colours_in(image, box))
            self._crowd.things.append(self._target)

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        detections, dt_s = self._detect(image), USUAL_PERIOD_S if dt_s is None else dt_s
        with one_thread():
            self._crowd.advance(image, dt_s, self._target)
            if self._target:
                self._keep(self._target, image, detections, hint)
            elif chooser := self._chooser:
                self._crowd.link(image, detections)
                self._target = chooser.choose(self._crowd.things, image, dt_s)
                if not self._target:
                    return chooser.undecided()
        assert self._target
        return Track(self._target.box, 0.0 if self._target.misses else CONFIDENCE, not self._target.misses)

    def _keep(self, target: Thing, image: Image, detections: list[Detection], hint: Hint | None) -> None:
        target.box, target.sigma_px = (hint.box, hint.sigma_px) if hint else (within(target.box, image), None)
        lost = target.unseen_s > LOST_AFTER_S and target.misses > LOST_AFTER_MISSES
        target.gate = -math.inf if lost else MISSED_GATE if target.misses > 1 else SEEN_GATE
        self._crowd.link(image, detections)
        self._apart = {thing: self._apart.get(thing, 0) for thing in self._crowd.things if thing is not target}
        seen = [thing for thing in self._apart if not thing.misses]
        if not target.misses:
            for thing in seen:
                self._apart[thing] += thing.hits >= SETTLED_HITS and not thing.box.iou(target.box)
        elif lost:
            self._take_back(target, [each for each in seen if self._apart[each] < STRANGER_AFTER])

    def _take_back(self, target: Thing, candidates: list[Thing]) -> None:
        costs = {each: target.cost(each.last, each.colours) for each in candidates if each.hits >= SETTLED_HITS}
        if min(costs.values(), default=math.inf) < RETURN_GATE:
            self._crowd.things.remove(target)
            self._target = min(costs, key=costs.__getitem__)
            self._target.colours = target.colours
