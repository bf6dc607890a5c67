"""Follows the other things that look like the target, so that each is still known when the target is lost."""

import math
from dataclasses import dataclass

from testbed.tracker.crops import Window
from testbed.tracker.motion import Shift, moved_to, place_of, share_of
from testbed.tracker.response import Match, size_of
from testbed.tracker.types import Box

MOST_TRAILS = 12
FORGET_S = 2.5  # unseen
COAST_S = 1.0  # unseen, after which a thing is taken to have stopped
MISSES = 3  # looks in a row that do not find a thing end its trail
KNOWN_AFTER_S = 0.25  # a thing that was seen beside the target for this long is not the target
KNOWN_COST = 2.5  # and these are the log-odds of that, allowing for trails that get crossed


@dataclass(eq=False)
class Trail:
    box: Box
    velocity: complex  # over the ground, in pixels a second
    sighting: Match  # the latest
    unseen_s: float = 0.0
    step_s: float = 0.0  # between its last two sightings
    fresh: bool = True  # seen in this image
    sightings: int = 1
    misses: int = 0
    beside_s: float = 0.0  # seen together with the target

    # Its standing as a candidate for the target.
    cost: float = 0.0  # the log-odds against the target having got to it
    odds: float = -math.inf
    support: float = 0.0
    steady_s: float = 0.0

    @property
    def known(self) -> float:
        """From 0 to 1: how surely this is a distractor. It fades while the thing is unseen."""
        return min(self.beside_s / KNOWN_AFTER_S, 1) * max(1 - self.unseen_s / FORGET_S, 0)

    def distance(self, box: Box) -> float:
        """In units of how far it may have strayed."""
        return abs(place_of(box) - place_of(self.box)) / (size_of(self.box) * (0.8 + 1.5 * self.unseen_s))


class Trails:
    def __init__(self) -> None:
        self.all: list[Trail] = []

    def advance(self, dt_s: float) -> None:
        kept = [trail for trail in self.all if trail.unseen_s < FORGET_S and trail.misses < MISSES]
        self.all = sorted(kept, key=lambda trail: trail.unseen_s)[:MOST_TRAILS]
        for trail in self.all:
            coast_s = min(dt_s, max(COAST_S - trail.unseen_s, 0))
            trail.box = moved_to(trail.box, place_of(trail.box) + trail.velocity * coast_s)
            trail.unseen_s, trail.fresh = trail.unseen_s + dt_s, False

    def carry(self, shift: Shift) -> None:
        for trail in self.all:
            trail.box = moved_to(trail.box, shift(place_of(trail.box)))

    def give_up(self, target: Box) -> None:
        """After a claim: that trail is now the target's, and the others are candidates no more."""
        self.all = [trail for trail in self.all if trail.box.iou(target) < 0.2]
        for trail in self.all:
            trail.odds, trail.support, trail.steady_s = -math.inf, 0.0, 0.0

    def owns(self, box: Box, expected: Box) -> float:
        """From 0 to 1: how surely this box is on a known distractor, and not on the target that is expected."""
        trail = self.nearest(box)
        if trail is None:
            return 0.0
        nearer_px = abs(place_of(box) - place_of(expected)) - abs(place_of(box) - place_of(trail.box))
        return trail.known * min(max(2 * nearer_px / size_of(expected), 0), 1)

    def nearest(self, box: Box) -> Trail | None:
        trail = min(self.all, key=lambda trail: trail.distance(box), default=None)
        return trail if trail and trail.distance(box) < 1 else None

    def add(self, sighting: Match, velocity: complex) -> Trail | None:
        """The trail that this continues or begins, or None if it was already seen in this image."""
        trail = self.nearest(sighting.box)
        if trail and trail.fresh and trail.box.iou(sighting.box) > 0.2:
            return None
        if trail is None or trail.fresh:
            self.all.append(Trail(sighting.box, velocity, sighting))
            return self.all[-1]
        step_s = trail.unseen_s
        trail.beside_s = trail.known * KNOWN_AFTER_S if step_s > 0.5 else trail.beside_s
        if step_s:
            trail.velocity += share_of(step_s, 0.2) * (place_of(sighting.box) - place_of(trail.box)) / step_s
        trail.box, trail.sighting, trail.step_s, trail.fresh = sighting.box, sighting, step_s, True
        trail.unseen_s, trail.misses, trail.sightings = 0.0, 0, trail.sightings + 1
        return trail

    def looked(self, window: Window) -> None:
        """Call after a window's sightings were added: what was well inside it and not seen was missed."""
        for trail in self.all:
            x, y = trail.box.center
            inside = max(abs(x - window.left - window.side / 2), abs(y - window.top - window.side / 2))
            trail.misses += not trail.fresh and inside < 0.4 * window.side
