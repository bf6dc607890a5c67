"""After a break in the track, looks out for the real target in case the wrong one is being followed."""

from copy import copy
from dataclasses import dataclass, replace

from testbed.tracker.expectation import Reach
from testbed.tracker.lookout import Lookout
from testbed.tracker.memory import PER_SCORE, Memory
from testbed.tracker.motion import Course, place_of
from testbed.tracker.response import FAINTEST, Match, size_of
from testbed.tracker.trails import KNOWN_COST, Trail, Trails
from testbed.tracker.types import Box, Image

RECOGNISED = 0.55  # the trusted filter's score for the followed one that ends the review
UNFAMILIAR, OFTEN_RIGHT = 0.2, 0.8  # below this score, one that was claimed after a loss proved right so often
SHORTEST_S, LONGEST_S, LONGEST_UNBROKEN_S = 3.0, 30.0, 6.0
LEAD, PLAUSIBLE = 0.7, 0.3  # log-odds: by which a rival must beat the followed one, and that it must reach by itself
UNBROKEN = 1.5  # what both must be higher by, if the followed one was never lost
URGENCY = 0.2  # further passes an image, while one that was claimed after a loss is not recognised
WINS = 3  # looks in a row
CROSSING_S = 2.0  # two things that stay merged for longer may have turned


class Review:
    """Judges the followed one and its rivals alike by what was known before the break."""

    def __init__(self, course: Course, lookout: Lookout, trails: Trails, memory: Memory) -> None:
        self._lookout, self._trails, self._memory = lookout, trails, memory
        self.course = copy(course)  # the target's, coasting on from the break
        self.restart(-UNBROKEN)

    def restart(self, cost: float) -> None:
        """For a new choice. `cost` is the log-odds against the target having got to it."""
        self._cost, self._began_s = cost, self.course.unseen_s
        self._score: float | None = None

    @property
    def _recognised(self) -> bool:
        return not self._memory.trusted.filter or (self._score or 0) > RECOGNISED

    @property
    def most_confidence(self) -> float:
        """For a choice that had no hint to back it."""
        doubted = self._memory.trusted.filter and self._cost > -UNBROKEN and (self._score or 0) < UNFAMILIAR
        return OFTEN_RIGHT if doubted else 1.0

    @property
    def closed(self) -> bool:
        age_s = self.course.unseen_s - self._began_s
        longest_s = LONGEST_S if self._cost >= 0 else LONGEST_UNBROKEN_S
        return age_s > longest_s or (age_s > SHORTEST_S * min(max(self._cost, 0.2), 1) and self._recognised)

    def rival(self, image: Image, followed: Match, velocity: complex) -> Match | None:
        """A thing that has proved more like the target than the followed one, if there is time to look for one."""
        known = self._memory.trusted
        reach = Reach.of(self.course, size_of(known.box), image)
        hopeful = max(self._trails.all, key=lambda trail: trail.support, default=None)
        if not (found := self._look(image, reach, followed.box, hopeful)):
            return None
        score = known.score(followed)
        self._score = score if self._score is None else self._score + 0.3 * (score - self._score)
        for each in found:
            if each.evidence < FAINTEST or each.box.iou(followed.box) > 0.2:
                continue
            trail = self._trails.add(each, velocity) or self._trails.nearest(each.box)
            if trail and self._wins(trail, each, reach.cost(each.box), max(score, self._score)):
                return each
        if hopeful and not hopeful.fresh:
            hopeful.support = max(hopeful.support - 1, 0)
        return None

    def _look(self, image: Image, reach: Reach, followed: Box, hopeful: Trail | None) -> list[Match]:
        known, lookout = self._memory.trusted, self._lookout
        if self._cost > -UNBROKEN and not self._recognised:
            lookout.grant(URGENCY)
        if hopeful and hopeful.support > 0 and hopeful.unseen_s < 0.5 and lookout.affords(keeping=-4):
            return lookout.near(image, hopeful.box, known)
        if lookout.affords(keeping=6 if self._recognised else 2):
            return lookout.explore(image, replace(reach, places=(*reach.places, place_of(followed))), known)
        return []

    def _wins(self, trail: Trail, sighting: Match, cost: float, followed_score: float) -> bool:
        known, handicap = self._memory.trusted, max(-self._cost, 0)
        lead = known.weight * PER_SCORE * (known.score(sighting) - followed_score) - handicap
        lead += max(self._cost - cost - 0.3, 0) - KNOWN_COST * trail.known
        odds = known.odds(sighting) - cost / 2 - handicap
        if lead > LEAD and odds > PLAUSIBLE and sighting.evidence > 0:
            trail.support += 1
        else:  # a sweep sees coarsely, so one that comes close in it earns a nearer look
            trail.support = 0.5 if odds > -1 and lead > (LEAD if trail.support else 0) else 0
        return trail.support >= WINS


@dataclass
class Crossing:
    """A distractor that has merged with the target. Unless it comes out on the far side, the two were swapped."""

    offset: complex  # where it should be from the target, in pixels
    velocity: complex  # of that
    age_s: float = 0.0
    swapped: int = 0  # images that said so

    @classmethod
    def of(cls, trail: Trail, box: Box, velocity: complex) -> "Crossing | None":
        offset, closing = place_of(trail.box) - place_of(box), trail.velocity - velocity
        return cls(offset, closing) if _along(offset, closing) < 0 and abs(closing) > 0.5 * size_of(box) else None

    def advance(self, dt_s: float) -> "Crossing | None":
        self.offset, self.age_s = self.offset + self.velocity * dt_s, self.age_s + dt_s
        return self if self.age_s < CROSSING_S else None

    def shows_swap(self, other: Box, box: Box) -> bool:
        """For a thing that is seen beside the followed box."""
        if _along(self.offset, self.velocity) < 0:
            return False
        behind = _along(place_of(other) - place_of(box), self.velocity) < -0.5
        self.swapped = self.swapped + 1 if behind else 0
        self.age_s = self.age_s if behind else CROSSING_S
        return self.swapped >= 2


def _along(this: complex, that: complex) -> float:
    """The cosine between two directions."""
    return (this * that.conjugate()).real / (abs(this * that) + 1e-9)
