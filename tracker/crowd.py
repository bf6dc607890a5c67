"""Links each image's detections to the things that were seen before."""

import math
from dataclasses import dataclass, field

import numpy as np

from testbed.tracker.likeness import colours_in
from testbed.tracker.motion import CameraMotion, Shift, moved_to, place_of, share_of
from testbed.tracker.response import size_of
from testbed.tracker.types import Box, Detection, Image

MOST_DETECTIONS, SAME_IOU = 60, 0.65  # the surest are kept, and one of any two that overlap by more
JITTER, WANDER_PER_S, UNKNOWN_PER_S = 0.15, 0.8, 4.0  # sizes by which a thing may miss the place that is expected
SIZE_SPREAD, SIZE_SPREAD_PER_S = 0.25, 0.3  # of the log of a side
# What a link costs, in log-odds. IDs only tip the balance, since trackers swap them.
PER_UNLIKENESS, USUAL_LIKENESS, OTHER_CLASS, SAME_ID, OTHER_ID, GATE = 14.0, 0.85, 1.0, -1.5, 0.5, 8.0
NEWCOMER = 2.0  # so that a false box does not take a known thing's next detection
VELOCITY_S, LOOK_S = 0.25, 1.0  # the times over which those are averaged
FORGOTTEN_S, FORGOTTEN_MISSES = 0.6, 3
SETTLED_HITS = 3


@dataclass(eq=False)
class Thing:
    last: Detection
    colours: np.ndarray  # averaged
    box: Box = field(init=False)  # where it is expected
    newest_colours: np.ndarray = field(init=False)
    velocity: complex = 0j  # over the ground, in pixels a second
    sigma_px: float | None = None  # of `box`, if a caller's hint put it there
    gate: float = GATE  # the most that a link to it may cost
    hits: int = 1
    misses: int = 0  # in a row
    unseen_s: float = 0.0
    age_s: float = 0.0

    def __post_init__(self) -> None:
        self.box, self.newest_colours = self.last.box, self.colours

    def spread_px(self) -> float:
        size_px = size_of(self.box)
        if self.sigma_px is not None:
            return 1.5 * JITTER * size_px + self.sigma_px + WANDER_PER_S * size_px * min(self.unseen_s, 1.5)
        return size_px * (JITTER + self.unseen_s * (WANDER_PER_S + UNKNOWN_PER_S / self.hits))

    def cost(self, seen: Detection, colours: np.ndarray) -> float:
        """Of taking that for this thing."""
        box, last, spread_px = self.box, self.last, self.spread_px()
        cost = (abs(place_of(seen.box) - place_of(box)) / spread_px) ** 2 / 2
        if cost > GATE - SAME_ID:
            return math.inf
        misfit = math.log(seen.box.width / box.width) ** 2 + math.log(seen.box.height / box.height) ** 2
        cost += misfit / (2 * (SIZE_SPREAD + SIZE_SPREAD_PER_S * min(self.unseen_s, 1.5)) ** 2)
        cost += min(math.log(spread_px / (JITTER * size_of(box))), 2.5)
        likeness = max(self.colours @ colours, self.newest_colours @ colours)
        cost += PER_UNLIKENESS * max(USUAL_LIKENESS - float(likeness), 0)
        cost += OTHER_CLASS * (None not in (seen.label, last.label) and seen.label != last.label)
        return cost + (0 if None in (seen.id, last.id) else SAME_ID if seen.id == last.id else OTHER_ID)

    def take(self, seen: Detection, colours: np.ndarray) -> None:
        if self.unseen_s:
            share = max(share_of(self.unseen_s, VELOCITY_S), 1 / (self.hits + 1))
            self.velocity += share * (place_of(seen.box) - place_of(self.box)) / self.unseen_s
        mixed = self.colours + max(share_of(min(self.unseen_s, 0.1), LOOK_S), 1 / (self.hits + 1)) * (
            colours - self.colours
        )
        self.colours, self.newest_colours = mixed / (np.linalg.norm(mixed) + 1e-12), colours
        self.last, self.box, self.hits, self.misses, self.unseen_s = seen, seen.box, self.hits + 1, 0, 0.0


class Crowd:
    """For each image: `advance`, and then `link`."""

    def __init__(self) -> None:
        self.things: list[Thing] = []
        self._motion: CameraMotion | None = None

    def advance(self, image: Image, dt_s: float, kept: Thing | None = None) -> None:
        """`kept` is not forgotten, however long it goes unseen."""
        shift = self._motion.measure(image, 0j) if self._motion else Shift()
        self._motion = self._motion or CameraMotion(image)
        self.things = [each for each in self.things if each is kept or not _forgotten(each)]
        for thing in self.things:
            thing.box = moved_to(thing.box, shift(place_of(thing.box)) + thing.velocity * dt_s)
            thing.unseen_s, thing.age_s, thing.misses = thing.unseen_s + dt_s, thing.age_s + dt_s, thing.misses + 1

    def link(self, image: Image, detections: list[Detection]) -> None:
        """The cheapest links are made first. What is left over is new."""
        fresh = dict(enumerate((seen, colours_in(image, seen.box)) for seen in _distinct(detections)))
        links = [
            (cost + NEWCOMER * (thing.hits < SETTLED_HITS), place, number)
            for place, thing in enumerate(self.things)
            for number, each in fresh.items()
            if (cost := thing.cost(*each)) < thing.gate
        ]
        for _, place, number in sorted(links):
            if self.things[place].misses and number in fresh:
                self.things[place].take(*fresh.pop(number))
        self.things += [Thing(*each) for each in fresh.values()]


def _forgotten(thing: Thing) -> bool:
    return thing.misses >= FORGOTTEN_MISSES and (thing.unseen_s > FORGOTTEN_S or thing.hits == 1)


def _distinct(detections: list[Detection]) -> list[Detection]:
    kept: list[Detection] = []
    for seen in sorted(detections, key=lambda each: 0 if math.isnan(each.score) else -each.score):
        if len(kept) < MOST_DETECTIONS and all(seen.box.iou(other.box) < SAME_IOU for other in kept):
            kept.append(seen)
    return kept
