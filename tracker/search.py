"""The search for a lost target, and the rules by which a candidate is claimed."""

import math
from dataclasses import dataclass, replace

from testbed.tracker.branches import Branches
from testbed.tracker.expectation import Expectation, Reach
from testbed.tracker.lookout import Lookout
from testbed.tracker.memory import Memory
from testbed.tracker.motion import Course, moved_to, place_of
from testbed.tracker.response import CALLERS_HINT, Match, size_of
from testbed.tracker.trails import KNOWN_COST, Trail, Trails
from testbed.tracker.types import Box, Hint, Image

# Log-odds that a candidate is the target: to give its box as a guess, to gather support, and to be claimed at once.
GUESSED, PLAUSIBLE, CERTAIN = -2.5, 0.3, 3.0
ENOUGH_SUPPORT = 0.3  # log-odds above PLAUSIBLE, times seconds
PATIENCE_S, LENIENCE = 1.5, 1.3  # looks change, so after this long a steady candidate needs this much less
FAINTEST, STEADY = -2.0, 1.5  # the network's log-odds for a candidate, and for a steady one
UNBROKEN, BRIEF_S = 2.0, 0.4  # log-odds for a thing in the very place after a brief loss
GUESS_PER_EVIDENCE = 0.4  # a guess needs no caution, so the network has more say in it
SEEN_AGAIN = 1.1  # and for one near a hint
EARLY_S = 0.7  # of a loss: too soon for another thing to be in the place of the hint
VETO, WEAKEST_VETO, VETO_FADES_S = -0.2, -0.55, 4.0  # the least score near a hint, at first and after this long
# The filter's least score at the exits of a hiding place, where passers-by come out too: at first, and after this long.
AT_AN_EXIT, LEAST_AT_AN_EXIT, EXIT_FADES_S = 0.6, 0.3, 14.0
MINDS_TRAILS_S = 4.0  # of a loss with hints. By then the target may have taken over a distractor's trail
NEAR_SIZES = 1.1  # a candidate this near to the hint waits only LEAST_WAIT_S
LEAST_WAIT_S, WAIT_PER_SIZE_S, LONGEST_WAIT_S, FORGET_AFTER_S = 0.06, 2.3, 1.66, 0.28


@dataclass(frozen=True)
class Finding:
    box: Box | None  # the best guess, if it is not the expected place
    odds: float
    claimed: bool = False
    cost: float = 0.0  # the log-odds against the target having got there


class Search:
    """Lasts from one loss to the claim that ends it. It learns nothing."""

    def __init__(
        self, branches: Branches, expectation: Expectation, lookout: Lookout, trails: Trails, memory: Memory
    ) -> None:
        self._branches, self._expectation, self._lookout = branches, expectation, lookout
        self._trails, self._memory = trails, memory
        self._probation = Probation()
        self._images = self._explored = 0

    def step(self, image: Image, dt_s: float, earlier: Course | None) -> Finding:
        """`earlier` is the course from a break before this loss, in case the one that was just lost was an impostor."""
        self._images += 1
        reach = self._expectation.reach(image)
        if self._expectation.hint.exits:  # the place then says little, so the target has to be told by its looks
            self._lookout.grant(1)
            finding = self._alone(image, reach)
            return replace(finding, claimed=finding.claimed and self._familiar())
        if self._expectation.trust is CALLERS_HINT:
            return self._near_hint(image, reach, dt_s)
        if earlier:
            reach = replace(reach, places=(*reach.places, Reach.of(earlier, 0, image).places[0]))
        return self._alone(image, reach)

    def _alone(self, image: Image, reach: Reach) -> Finding:
        """The looks take turns between the leading candidate and the places where a better one may be."""
        leader = self._leader()
        its_turn = leader and (leader.sightings < 2 or self._images % 6 in _turns(leader))
        self._weigh(self._look(image, reach, leader if its_turn else None), reach)
        if self._lookout.affords(keeping=4):
            self._weigh(self._look(image, reach, None if its_turn else leader), reach)
        if (leader := self._leader()) is None:
            return Finding(None, GUESSED - 1)
        claimed = leader.fresh and (leader.support > ENOUGH_SUPPORT or leader.odds > CERTAIN)
        return Finding(self._branches.reconcile(leader.box, self._memory.now.box), leader.odds, claimed, leader.cost)

    def _familiar(self) -> bool:
        leader, faded = self._leader(), min(self._expectation.unseen_s / EXIT_FADES_S, 1)
        needed = AT_AN_EXIT + (LEAST_AT_AN_EXIT - AT_AN_EXIT) * faded
        return not (leader and self._memory.now.filter) or self._memory.score(leader.sighting) > needed

    def _look(self, image: Image, reach: Reach, candidate: Trail | None) -> list[Match]:
        """The newest templates may be of an occluder or an impostor, so the trusted ones get turns too."""
        self._explored += candidate is None
        turn = candidate.sightings if candidate else self._explored + self._explored // 6
        known = self._memory.now if turn % 2 else self._memory.trusted
        if candidate:
            return self._lookout.near(image, candidate.box, known)
        if self._explored % 3:
            return self._lookout.explore(image, reach, known)
        return self._lookout.at(image, reach.places[self._explored // 3 % 3 % len(reach.places)], known)

    def _weigh(self, found: list[Match], reach: Reach) -> None:
        for each in found:
            trail = each.evidence > FAINTEST and self._trails.add(each, self._expectation.course.velocity)
            if not trail:
                continue
            # A thing that was out of reach when it was first seen does not become the target as the reach grows.
            first, cost = trail.odds == -math.inf, reach.cost(each.box)
            if first and each.box.iou(self._expectation.hint.box) > 0.3:
                cost -= UNBROKEN * math.exp(-self._expectation.unseen_s / BRIEF_S)
            trail.cost = cost if first else min(trail.cost, cost + 1)
            odds = self._memory.odds(each) - trail.cost - KNOWN_COST * trail.known
            trail.odds = odds if first else (odds + trail.odds) / 2
            step_s = min(trail.step_s, 0.2)
            trail.steady_s = max(trail.steady_s + (step_s if each.evidence > STEADY else -step_s), 0)
            needed = PLAUSIBLE - LENIENCE * min(trail.steady_s / PATIENCE_S, 1)
            trail.support = max(trail.support + (odds - needed) * step_s, 0)
        self._trails.looked(found[0].response.window)

    def _leader(self) -> Trail | None:
        def standing(trail: Trail) -> float:
            return trail.odds + GUESS_PER_EVIDENCE * (trail.sighting.evidence - 1) - 3 * trail.unseen_s - trail.misses

        least = GUESSED - 2 * min(self._expectation.unseen_s, 1)  # the expected place is soon a poor guess
        return max((trail for trail in self._trails.all if standing(trail) > least), key=standing, default=None)

    def _near_hint(self, image: Image, reach: Reach, dt_s: float) -> Finding:
        """One look is at the hint. The other alternates between a candidate on probation and the sweep.

        The newest templates may be of a passing light or an occluder, so early in a loss older ones look there too.
        """
        hint, known = self._expectation.hint, self._memory.now
        near = self._branches.look(image, hint, CALLERS_HINT, known.templates)
        if self._expectation.unseen_s < EARLY_S:
            near += self._branches.look(image, hint, CALLERS_HINT, self._memory.earlier[0].templates)
        waiting = self._probation.place(hint.box)
        if waiting and self._images % 2:
            second = self._branches.look(image, Hint(waiting, 0.0), CALLERS_HINT, known.templates)
        else:
            second = self._lookout.sweep(image, reach, known)
        self._follow_distractors([*near, *second])
        best = min(
            filter(self._convinces, (*near, *second)),
            key=lambda each: abs(place_of(each.box) - place_of(hint.box)),
            default=None,
        )
        if self._probation.admits(best.box if best else None, hint.box, dt_s) and best:
            box = self._branches.settle(best.box, 1.0, hint.box)
            return Finding(box, best.evidence - best.doubt, True, reach.cost(best.box))
        return Finding(None, min(near[0].evidence - near[0].doubt, -1))

    def _convinces(self, sighting: Match) -> bool:
        """A hint says much of the place, so near it the filter only has a veto, which weakens as the loss goes on."""
        unseen_s, expected = self._expectation.unseen_s, self._expectation.hint.box
        if sighting.evidence - sighting.doubt <= SEEN_AGAIN:
            return False
        if unseen_s < MINDS_TRAILS_S and self._trails.owns(sighting.box, expected) > 0.5:
            return False
        in_place = unseen_s < EARLY_S and sighting.box.iou(expected) > 0.3
        needed = VETO + (WEAKEST_VETO - VETO) * min(unseen_s / VETO_FADES_S, 1)
        return in_place or self._memory.now.weight * self._memory.score(sighting) > needed

    def _follow_distractors(self, found: list[Match]) -> None:
        for each in found:
            if each.evidence > FAINTEST and (trail := self._trails.nearest(each.box)) and trail.known:
                self._trails.add(each, trail.velocity)


def _turns(leader: Trail) -> tuple[int, ...]:
    """The images, of each six, in which the leading candidate gets the first look."""
    if leader.odds > PLAUSIBLE:
        return 1, 2, 3, 4, 5
    return (1, 3, 5) if leader.odds > -1 or leader.sighting.evidence > STEADY else (1, 4)


class Probation:
    """Makes a candidate wait before it is taken for a target that the caller's hint has been coasting on.

    One wrong box resets the caller's estimate, and a look-alike that drives ahead leaves a tunnel first. So a candidate
    waits the longer the farther it is from the hint. If a nearer one turns up meanwhile, that one is the target.
    """

    def __init__(self) -> None:
        self._offset: complex | None = None  # from the hint's centre, in target sizes
        self._waited_s = self._missed_s = 0.0

    def place(self, expected: Box) -> Box | None:
        """Where the waiting candidate should be now."""
        if self._offset is None:
            return None
        return moved_to(expected, place_of(expected) + self._offset * size_of(expected))

    def admits(self, candidate: Box | None, expected: Box, dt_s: float) -> bool:
        """Call once for each image, with its confident candidate that is nearest to the hint."""
        self._waited_s += dt_s
        if candidate is None:
            self._missed_s += dt_s
            self._offset = None if self._missed_s > FORGET_AFTER_S else self._offset
            return False
        offset = (place_of(candidate) - place_of(expected)) / size_of(expected)
        wait_s = min(LEAST_WAIT_S + WAIT_PER_SIZE_S * max(abs(offset) - NEAR_SIZES, 0), LONGEST_WAIT_S)
        if self._offset is None:
            self._waited_s = 0.0
        elif abs(offset - self._offset) > 1:
            if abs(offset) > abs(self._offset):
                self._missed_s += dt_s
                self._offset = None if self._missed_s > FORGET_AFTER_S else self._offset
                return False
            self._waited_s = wait_s - LEAST_WAIT_S
        self._offset, self._missed_s = offset, 0.0
        return self._waited_s >= wait_s
