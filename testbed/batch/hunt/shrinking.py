"""From a flight that failed to the plainest and shortest one that fails in the same way."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from testbed.batch.explain.easings import Easing, eased, of_the_scene
from testbed.batch.flights import Flight, Flights, Order
from testbed.batch.hunt.ranges import Point, Space
from testbed.batch.hunt.referee import witnesses
from testbed.batch.reducing import fewest
from testbed.core.errors import BadInputError
from testbed.reports.losses import GAPS
from testbed.scenario.changing import changed
from testbed.scenario.schema import Scenario

CLEAR_MARGIN = -0.1  # a failure is not shrunk onto the edge of passing, where any change of machine would undo it
HALVINGS = 2
AFTER_HIT_S, AFTER_BREAK_S, USUAL_S = (0.5, 3), (5, 8), (8, 15, 30)
LEAD_IN_S = 2.0
SYMPTOMS = (
    ("follow.least_clearance_m", "came too near an obstacle"),
    (("follow.least_target_distance_m", "follow.least_person_distance_m"), "came too near the target or a person"),
    (("follow.success", "follow.following", "follow.range_rmse_m", "follow.in_view"), "did not keep its place"),
    ("follow.height_rmse_m", "did not keep its height"),
    ("follow.final_failsafe_s", "ended in a failsafe"),
    (("tracking.", "occlusion."), "lost sight of the target"),
)


@dataclass(frozen=True)
class Kind:
    """What makes two failures the same one."""

    symptom: str
    link: str

    @classmethod
    def of(cls, flight: Flight) -> "Kind":
        if flight.result.broken:
            return cls("hung" if flight.result.status == "hung" else "broke off", "")
        if hit := flight.metrics["collision"]:
            return cls(f"hit {hit['what']}", "")
        failed, broke = flight.failed, flight.first_break
        symptoms = (words for names, words in SYMPTOMS if any(name.startswith(names) for name in failed))
        near = any(name in GAPS for name in failed)  # the link may be that of a loss which came with it
        return cls(next(symptoms, f"missed {failed[0]}"), broke.link if broke and not near else "")

    def shown_by(self, flight: Flight) -> bool:
        return flight.outcome == "fail" and Kind.of(flight) == self


def narrow(
    point: Point, failure: Flight, space: Space, fly: Callable[[list[Point]], list[Flight]], width: int
) -> Point:
    """Each dial goes back to its plain value, or as far towards that as the failure lasts."""
    alike, plain = _like(failure), space.plain | {"seed": point["seed"]}

    def last(sets: list[list[Any]]) -> list[bool]:
        return list(map(alike, fly([plain | {dial.key: point[dial.key] for dial in dials} for dials in sets])))

    turned = [dial for dial in space.dials if point[dial.key] != dial.plain]
    needed = fewest(sorted(turned, key=lambda dial: -dial.apart(point[dial.key], dial.plain)), last, width)
    narrowed = plain | {dial.key: point[dial.key] for dial in needed}
    for dial in (dial for dial in needed if not dial.choices):
        passes = dial.plain
        for _ in range(HALVINGS):
            if (middle := dial.rounded((passes + narrowed[dial.key]) / 2)) in (passes, narrowed[dial.key]):
                break
            if alike(fly([narrowed | {dial.key: middle}])[0]):
                narrowed[dial.key] = middle
            else:
                passes = middle
        if passes == dial.plain and alike(fly([narrowed | {dial.key: passes}])[0]):  # it was needed only by chance
            narrowed[dial.key] = passes
    return narrowed


def shrink(failure: Flight, needed: list[str], flights: Flights) -> Flight:
    """`needed` are the settings that it is known not to fail without."""
    if failure.result.status == "collision":  # nothing after it is flown, so the flights that pass get cheaper
        failure = _shortest(failure, flights)
    return _shortest(_plainest(failure, needed, flights), flights)


def _like(failure: Flight) -> Callable[[Flight], bool]:
    kind, margin = Kind.of(failure), max(failure.margin, CLEAR_MARGIN)
    return lambda flight: kind.shown_by(flight) and flight.margin <= margin


def _plainest(failure: Flight, needed: list[str], flights: Flights) -> Flight:
    scenario, alike = failure.scenario, _like(failure)
    easings = [each for each in of_the_scene(scenario) if each.settings and not each.untried]
    easings += [Easing("rig", "", "", {"rig": "ideal", "rig_scale": 1}, 1)] * (scenario.rig != "ideal")
    easings = [each for each in easings if each.fault is not None or not each.settings.keys() & needed]

    def keeping(sets: list[list[Easing]]) -> list[Flight]:
        orders = (eased(scenario, (each for each in easings if each not in kept)) for kept in sets)
        return flights.fly([Order("plainer", each) for each in orders])

    easings.sort(key=lambda each: -each.unusual)
    with suppress(BadInputError):  # a setting that another depends on
        kept = fewest(easings, lambda sets: list(map(alike, keeping(sets))), flights.width)
        return keeping([kept])[0]
    return failure


def _shortest(failure: Flight, flights: Flights) -> Flight:
    """A cut changes the world, which is made for the length of the chase, so each has to be flown."""
    alike, cuts = _like(failure), list(_cuts(failure))
    for first in range(0, len(cuts), flights.width):
        for flight in flights.fly([Order("shorter", each) for each in cuts[first : first + flights.width]]):
            if alike(flight) and (witness := witnesses([flight.scenario], flights)[0]) and not witness.idle:
                return flight
    return failure


def _cuts(failure: Flight) -> Iterator[Scenario]:
    """The shortest first. None ends in the midst of the trouble, where a slip would pass for a loss."""
    scenario, hit, broke = failure.scenario, failure.metrics.get("collision"), failure.first_break
    at_s, after_s = (hit["t_s"], AFTER_HIT_S) if hit else (broke.t_s if broke else 0, AFTER_BREAK_S)
    timed: list[Any] = [*scenario.faults, *scenario.events]
    spare_s = math.floor(max(min((each.at_s for each in timed), default=0) - LEAD_IN_S, 0))
    ends = {(math.ceil(at_s + each) - sooner_s, sooner_s) for each in after_s for sooner_s in (0, spare_s)}
    # In a short flight the first seconds weigh more in a mean, so only an outright loss is sought before the trouble.
    outright = hit or failure.result.broken or "follow.success" in failure.failed
    ends |= {(each, 0) for each in USUAL_S if outright or each > at_s + after_s[0]}
    for duration_s, sooner_s in sorted(end for end in ends if 1 <= end[0] < scenario.duration_s):
        settings: dict[str, Any] = {"duration_s": duration_s}
        for name in ("faults", "events"):
            moved = (each.model_dump() | {"at_s": each.at_s - sooner_s} for each in getattr(scenario, name))
            settings[name] = [each for each in moved if each["at_s"] < duration_s]
        if scenario.world.covers_per_min * scenario.duration_s >= 60:  # so that one is left
            settings["world.covers_per_min"] = max(scenario.world.covers_per_min, math.ceil(60 / duration_s))
        with suppress(BadInputError):
            yield changed(scenario, settings)
