"""OSSL's default algorithm: follow the target, search when it is lost, and undo a wrong choice.

1. Expect. Take the caller's hint, or else carry on the target's course and measure the camera's motion.
2. Look. One pass of the network scores each cell of a window against the first template and a recent one.
3. Learn. The filter learns the target against the other things that the network finds, which are followed too.
4. Search. After a loss, wide windows sweep where the target could be. Until a candidate has gathered enough support,
   the target is reported hidden and nothing is learnt.
5. Wait. A candidate that is far from the hint waits longer, because a look-alike ahead leaves a tunnel first.
6. Undo. What was known before a break in the track is kept, and spare passes look for a rival that it prefers.

Without hints, passes beyond the first come from an allowance, so a long search costs little more than following does.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from testbed.tracker.branches import Branches
from testbed.tracker.expectation import Expectation, Reach, within
from testbed.tracker.first_box import meet
from testbed.tracker.lookout import MOST_SPARE, Lookout
from testbed.tracker.memory import Memory
from testbed.tracker.motion import Shift, place_of
from testbed.tracker.response import CALLERS_HINT, FAINTEST, Match, chance, size_of
from testbed.tracker.review import Crossing, Review
from testbed.tracker.search import Finding, Search
from testbed.tracker.settings import Settings
from testbed.tracker.trails import KNOWN_COST, Trails
from testbed.tracker.types import Box, Hint, Image, Track

# Log-odds needed to: move the box, call the target visible, learn from it, and take it without asking the filter.
GLIMPSED, SEEN, SURE, PLAIN = -1.1, 0.0, 1.4, 3.5
FOUND_AFAR = 1.5  # and to jump to a candidate before the target counts as lost
PER_SCORE, UNDECIDED = 2.5, 0.2  # while the track is unbroken, a score counts only by what it lies beyond the latter
STRANGE = -0.1  # a score by the trusted filter that puts the choice in question
UNCOVERED_SHARE = 0.7  # of the target must show to be learnt from
LOST_AFTER_S = 0.09
GROWN, CHECK_EVERY = 1.4, 5  # a box with a side this many times the trusted one is checked every so many images
MEASURE_EVERY = 4  # images, for the camera's motion while the target is in sight


@dataclass(frozen=True)
class _Choice:
    sighting: Match
    others: list[Match]  # in the same window
    odds: float
    plain: bool  # so clear that the filter was not asked
    followed: bool = True  # and not jumped to


class _Outcome(NamedTuple):
    """A track as the network frames it."""

    box: Box
    confidence: float
    visible: bool


class Pursuit:
    def __init__(self, settings: Settings, branches: Branches, image: Image, box: Box) -> None:
        first, self._framing = meet(settings, branches, image, box)
        self._branches, self._memory, self._trails = branches, Memory(branches, first), Trails()
        self._expectation = Expectation(image, first.box, settings.motion)
        self._lookout = Lookout(branches, self._expectation)
        self._search: Search | None = None
        self._review: Review | None = None
        self._crossing: Crossing | None = None
        self._calm = False
        self._unchecked = 0  # images

    def step(self, image: Image, hint: Hint | None, dt_s: float) -> Track:
        box, confidence, visible = self._step(
            image, hint and replace(hint, box=self._framing.for_network(hint.box)), dt_s
        )
        box = self._framing.for_user(box)
        if self._review and self._expectation.trust is not CALLERS_HINT:
            confidence = min(confidence, self._review.most_confidence)
        return Track(_clipped(box, image) if visible else box, confidence, visible)

    def _step(self, image: Image, hint: Hint | None, dt_s: float) -> _Outcome:
        expectation = self._expectation
        self._carry(expectation.advance(image, hint, dt_s), dt_s)
        self._measure(image, 1 if expectation.unseen_s else MEASURE_EVERY)
        self._trails.advance(dt_s)
        self._memory.advance(dt_s)
        self._lookout.advance(dt_s)
        self._crossing = self._crossing and self._crossing.advance(dt_s)
        if expectation.unseen_s < LOST_AFTER_S:
            return self._follow(image)
        self._search = self._search or Search(self._branches, expectation, self._lookout, self._trails, self._memory)
        return self._take(image, self._search.step(image, dt_s, self._review.course if self._review else None))

    def _measure(self, image: Image, every: int) -> None:
        if shift := self._expectation.measure(image, every):
            self._carry(shift, 0.0)

    def _carry(self, shift: Shift, dt_s: float) -> None:
        self._trails.carry(shift)
        if self._review:
            self._review.course.advance(shift, dt_s)

    def _follow(self, image: Image) -> _Outcome:
        expectation, memory = self._expectation, self._memory
        choice = self._find(image)
        sighting, expected = choice.sighting, expectation.hint.box
        strange = not (choice.plain or self._review) and memory.trusted.score(sighting) < STRANGE
        if choice.odds < SEEN or not choice.followed or strange:
            self._review = self._review or Review(expectation.course, self._lookout, self._trails, memory)
            if not choice.followed:
                self._review.restart(0.0)
        box = within(self._branches.settle(sighting.box, chance(choice.odds), expected), image)
        if choice.odds < SEEN:
            return self._take(image, Finding(box if choice.odds > GLIMPSED else None, choice.odds))

        expectation.seen(image, box, choice.followed)
        self._note(choice.others, box)
        self._trails.looked(sighting.response.window)
        if finding := self._second_thoughts(image, choice, box):
            return self._take(image, finding)
        self._learn(image, choice, box)
        return _Outcome(box, chance(choice.odds), True)

    def _take(self, image: Image, finding: Finding) -> _Outcome:
        """For any image in which the target was not simply followed."""
        box = within(finding.box or self._expectation.hint.box, image)
        self._memory.skip()
        self._calm = False
        if not finding.claimed:
            self._expectation.missed()
            return _Outcome(box, min(chance(finding.odds), 0.49), False)
        self._expectation.seen(image, box, followed=False)
        self._trails.give_up(box)
        self._search = self._crossing = None
        if self._review:
            self._review.restart(finding.cost)
        return _Outcome(box, max(chance(finding.odds), 0.5), True)

    def _find(self, image: Image) -> _Choice:
        """A narrow look while all is calm, else the usual one, and a further one if that is not convincing."""
        hint, trust, memory = self._expectation.hint, self._expectation.trust, self._memory
        hint = replace(hint, box=self._expectation.size.temper(hint.box))
        # In flight a hint follows our own boxes, so one that slides onto a part of the target needs the whole window.
        if narrow := self._calm and self._branches.narrows and trust is not CALLERS_HINT and not memory.teaches:
            choice = self._choose(self._branches.look(image, hint, trust, memory.now.templates, narrow=True))
            narrow = choice.odds > SURE and choice.sighting.box.iou(hint.box) > 0.3
        if not narrow:
            choice = self._choose(self._branches.look(image, hint, trust, memory.now.templates, 1 + memory.teaches))
        box = choice.sighting.box
        alone = all(each.evidence < FAINTEST for each in choice.others) and not self._crossing
        self._calm = alone and choice.odds > SURE + 1 and box.iou(hint.box) > 0.5
        return choice if choice.odds > SURE else self._look_again(image, choice)

    def _look_again(self, image: Image, first: _Choice) -> _Choice:
        """Where the camera's motion would have carried the target, or else over a wider area."""
        self._measure(image, 1)
        expected, reach, known = self._expectation.hint.box, self._expectation.reach(image), self._memory.now
        carried = max(reach.places[:2], key=lambda place: abs(place - place_of(expected)))
        if abs(carried - place_of(expected)) > 0.7 * size_of(expected) and self._lookout.affords():
            second = self._choose(self._lookout.at(image, carried, replace(known, box=expected)))
        elif first.odds < SEEN and self._lookout.affords():
            second = self._choose(self._lookout.sweep(image, reach, known))
        else:
            return first
        box = second.sighting.box
        if box.iou(first.sighting.box) > 0.3:
            return second if second.odds > first.odds else first
        odds = self._memory.odds(second.sighting) - reach.cost(box) - KNOWN_COST * self._trails.owns(box, expected)
        return replace(second, followed=False) if odds > FOUND_AFAR and second.odds > SURE else first

    def _choose(self, found: list[Match]) -> _Choice:
        """Between things that the network ranks alike, the filter and the distractors' trails decide."""
        known, expected = self._memory.now, self._expectation.hint.box

        def merit(each: Match) -> float:
            return math.log(each.rank) + known.weight * known.score(each) - self._trails.owns(each.box, expected)

        close = [each for each in found if each.rank > 0.1 * found[0].rank]
        best = max(close, key=merit) if len(close) > 1 else found[0]
        owned, overlap = self._trails.owns(best.box, expected), best.box.iou(expected)
        odds = best.evidence - best.doubt - KNOWN_COST * owned
        plain = odds > PLAIN and not self._memory.teaches and overlap > 0.4
        if not plain:
            score = known.score(best)
            odds += known.weight * PER_SCORE * (score - min(max(score, -UNDECIDED), UNDECIDED))
            if overlap < 0.2 and (owned > 0.3 or score < -2 * UNDECIDED):  # no longer the track, but a candidate
                odds = min(odds, self._memory.odds(best) - KNOWN_COST * owned - 1)
        return _Choice(best, [each for each in found if each is not best], odds, plain)

    def _note(self, others: list[Match], box: Box) -> None:
        """What is seen beside the target is a distractor."""
        velocity = self._expectation.course.velocity
        for each in others:
            overlap = each.box.iou(box)
            if overlap < 0.05:
                self._memory.note(each)
            trail = overlap < 0.25 and each.evidence > FAINTEST and self._trails.add(each, velocity)
            if trail and not self._review:
                trail.beside_s += trail.step_s

    def _second_thoughts(self, image: Image, choice: _Choice, box: Box) -> Finding | None:
        """A better claim than the followed box's, if there is one. Otherwise spare time goes to meeting distractors."""
        memory = self._memory
        if not memory.trusted.filter:
            self._review = None if self._review and self._review.closed else self._review
            return None
        better = self._swapped(choice, box) or self._part(image, choice.sighting, box)
        if self._review and not better:
            better = self._review.rival(image, choice.sighting, self._expectation.course.velocity)
            self._review = None if self._review.closed and not better else self._review
        elif not better and self._lookout.affords(keeping=MOST_SPARE - 1):
            around = Reach((place_of(box),), 4 * size_of(box), 4 * size_of(box))
            self._note(self._lookout.sweep(image, around, memory.now, least=3), box)
        if not better:
            return None
        memory.revert()
        if better.box.iou(box) < 0.3:
            self._expectation.overrule()
        return Finding(self._branches.reconcile(better.box, memory.now.box), memory.odds(better), claimed=True)

    def _swapped(self, choice: _Choice, box: Box) -> Match | None:
        """The other of two things that merged and parted, if their courses say that it is the target."""
        touching = (trail for trail in self._trails.all if trail.known > 0.5 and trail.fresh and trail.box.iou(box))
        for trail in touching:
            if not self._crossing or self._crossing.age_s <= 0.25:  # later than that, the two are parting
                self._crossing = Crossing.of(trail, box, self._expectation.course.velocity)
        other = next((each for each in choice.others if each.evidence > SEEN), None)
        if self._crossing and other and self._crossing.shows_swap(other.box, box):
            known = self._memory.trusted
            return other if known.score(other) > known.score(choice.sighting) - 0.2 else None
        return None

    def _part(self, image: Image, followed: Match, box: Box) -> Match | None:
        """A box that has grown fast may hold two things. The target is then the part that is its old size."""
        known, self._unchecked = self._memory.trusted, self._unchecked + 1
        grown = max(box.width / known.box.width, box.height / known.box.height) > GROWN
        if not (grown and self._unchecked >= CHECK_EVERY and self._lookout.affords(keeping=6)):
            return None
        self._unchecked = 0
        found = self._lookout.at(image, place_of(box), known)
        parts = [each for each in found if each.evidence > SURE and 0.15 < each.box.iou(box) < 0.6]
        part = max(parts, key=known.score, default=None)
        smaller = part and size_of(part.box) < 0.85 * size_of(box)
        return part if part and smaller and known.score(part) > known.score(followed) + 0.15 else None

    def _learn(self, image: Image, choice: _Choice, box: Box) -> None:
        sighting = choice.sighting
        crowded = any(trail.known > 0.5 and trail.box.iou(box) > 0.1 for trail in self._trails.all)
        covered = sighting.shown < UNCOVERED_SHARE or self._expectation.size.leaving(box, image)
        if crowded or covered or min(choice.odds, sighting.evidence) < SURE:
            self._memory.skip()
            return
        self._memory.learn(sighting, box, asked=not choice.plain, in_question=self._review is not None)


def _clipped(box: Box, image: Image) -> Box:
    """The part that is in the picture, of a box that is centred in it."""
    rows, columns = image.shape[:2]
    left, top = max(box.left, 0.0), max(box.top, 0.0)
    return Box(left, top, min(box.left + box.width, columns) - left, min(box.top + box.height, rows) - top)
