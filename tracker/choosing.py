"""Which of the things in sight is the one that is wanted, if any is."""

import math

import numpy as np

from testbed.core.errors import BadInputError
from testbed.tracker.crowd import SETTLED_HITS, Thing
from testbed.tracker.likeness import colours_of
from testbed.tracker.motion import place_of, share_of
from testbed.tracker.response import chance, size_of
from testbed.tracker.types import Detection, Image, Track, Wanted

# Log-odds, for each unit of: likeness, the squared log of the size against the expected one, and the distance from
# the expected place in widths of the picture. The last two are bounded, so a target that is far off is still found.
PER_LIKENESS, USUAL_LIKENESS = 8.0, 0.7
PER_SIZE, MOST_FOR_SIZE, PER_PLACE, MOST_FOR_PLACE = 4.0, 2.0, 8.0, 3.0
CUT, OTHER_KIND, OFFSET = 2.0, 4.0, 2.0
USUAL_EVIDENCE, MOST_EVIDENCE = 2.0, 2.0  # log-odds of a score
AVERAGED_S = 0.5
# The best is taken once it has been watched for so long, has these odds, and leads the next by so much.
WATCHED_S, LEAST_ODDS, LEAST_LEAD = (0.25, 1.0), (1.0, -1.0), (1.5, 0.0)
LEAST_IN_FLIGHT = 0.6  # odds. Footage holds its target, but a drone may be facing away from it

_CARS = {"car", "sedan", "hatchback", "suv", "pickup", "van", "truck", "vehicle"}
CLASSES = dict.fromkeys(_CARS, _CARS) | {  # what detectors call each kind
    "truck": _CARS | {"bus", "lorry"},
    "person": {"person", "pedestrian", "people", "human"},
    "cyclist": {"cyclist", "rider", "bicycle", "bike", "person", "people"},
    "drone": {"drone", "uav", "airplane", "aeroplane", "kite", "bird"},
}


class Chooser:
    """`per_evidence` is how much a detection's score says of which one it is, and not merely of what it is."""

    def __init__(self, wanted: Wanted, per_evidence: float, least_hits: int = SETTLED_HITS) -> None:
        self._wanted, self._per_evidence, self._least_hits = wanted, per_evidence, least_hits
        self._colours = None if wanted.picture is None else colours_of(wanted.picture)
        self._odds: dict[Thing, float] = {}

    def ranked(self) -> list[Thing]:
        return sorted(self._odds, key=lambda thing: -self._odds[thing])

    def choose(self, things: list[Thing], image: Image, dt_s: float) -> Thing | None:
        self._odds = {thing: self._odds.get(thing, 0.0) for thing in things}
        for thing in things:
            if not thing.misses:
                share = max(1 / thing.hits, share_of(dt_s, AVERAGED_S))
                self._odds[thing] += share * (self._odds_now(thing, image) - self._odds[thing])
        ranked = [thing for thing in self.ranked() if thing.hits > 1]  # a false box is seldom seen twice
        if not ranked or (best := ranked[0]).misses or best.hits < self._least_hits or best.age_s < WATCHED_S[0]:
            return None
        rivals = [self._odds[thing] for thing in ranked[1:] if thing.box.iou(best.box) < 0.3]
        least_odds, least_lead = (float(np.interp(best.age_s, WATCHED_S, each)) for each in (LEAST_ODDS, LEAST_LEAD))
        least_odds = max(least_odds, LEAST_IN_FLIGHT) if self._wanted.expected else least_odds
        return best if self._odds[best] >= max(least_odds, max(rivals, default=-math.inf) + least_lead) else None

    def undecided(self) -> Track:
        """Its confidence tells the caller whether to go on looking this way."""
        odds = [odds for thing, odds in self._odds.items() if thing.hits > 1]
        return Track(None, min(chance(max(odds)), 0.49) if odds else 0.0, False)

    def _odds_now(self, thing: Thing, image: Image) -> float:
        seen, (rows, columns) = thing.last, image.shape[:2]
        box, odds = seen.box, -OTHER_KIND * self._other_kind(seen)
        if self._colours is not None:
            odds += PER_LIKENESS * (float((self._colours @ thing.newest_colours).max()) - USUAL_LIKENESS)
        if not math.isnan(seen.score):
            evidence = math.log((seen.score + 1e-6) / (1 - seen.score + 1e-6))
            odds += self._per_evidence * (min(evidence, MOST_EVIDENCE) - USUAL_EVIDENCE)
        odds -= CUT * (min(box.left, box.top, columns - box.left - box.width, rows - box.top - box.height) < 1)
        if not (expected := self._wanted.expected):
            return odds + OFFSET / 4
        off = place_of(box) - place_of(expected)
        odds -= min(PER_SIZE * math.log(size_of(box) / size_of(expected)) ** 2, MOST_FOR_SIZE)
        return odds + OFFSET - min(PER_PLACE * math.hypot(0.7 * off.real, off.imag) / columns, MOST_FOR_PLACE)

    def _other_kind(self, seen: Detection) -> bool:
        kind = self._wanted.kind.lower()
        if not kind or seen.label is None or str(seen.label) == kind:
            return False
        if isinstance(seen.label, int) and not kind.isdigit():
            raise BadInputError(
                f"The detector gives the class {seen.label}, and the target is a {kind}. Name its classes in an "
                f"attribute, as in names = {{{seen.label}: '{kind}'}}, or name that column _."
            )
        return seen.label not in CLASSES.get(kind, ())
