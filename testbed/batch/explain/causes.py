"""Which easings save a failed flight more surely than luck does.

The flight is first flown again with nudges, which ease nothing. An easing that saves it is then flown with the same
nudges, and is a cause only if it saves so many more of them that chance is an unlikely reason. Neither the failure nor
the first rescue counts in that test, since each was picked for how it ended.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations

from testbed.batch.explain.easings import Easing, eased, nudged
from testbed.batch.flights import Flight, Flights, Order
from testbed.batch.reducing import fewest
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.explanation import Verdict
from testbed.scenario.schema import Scenario

CONTROLS, CHECKS, MORE = 4, 3, 2  # nudged flights without an easing and with one, and more of each if that is close
LEVEL = 0.05
STEADY = 0.1  # margins within this of each other are of one flight, and an easing has to gain as much
PAIRS, PARTS = 2, 3  # that are tried on a guess
NO_FLIGHT = "It was not reached."


class SpentError(Exception):
    """No flight is left."""


@dataclass
class Attempt:
    easings: Sequence[Easing]
    flights: list[Flight] = field(default_factory=list)
    verdict: Verdict = "untried"
    note: str = NO_FLIGHT
    chance: float | None = None

    @property
    def remedy(self) -> str:
        return " and ".join(each.remedy for each in self.easings)


class Inquiry:
    """Whatever stops `run`, what it has found so far can be read."""

    def __init__(self, scenario: Scenario, easings: list[Easing], flights: Flights, most: int) -> None:
        self._scenario, self._flights, self._last = scenario, flights, len(flights) + most
        self.controls: list[Flight] = []
        self.singles = [Attempt([each], note=each.untried or NO_FLIGHT) for each in easings]
        self.others: list[Attempt] = []
        self.causes: list[Attempt] = []
        self.everything: Attempt | None = None  # all easings at once
        self._bar = 0.0  # the margin that a saved flight has, in the checks that failed

    def run(self, broke_off: bool) -> None:
        """`broke_off` says that the failure is itself a crash. If it is not, a crash now tells nothing of it."""
        again = self._fly([Order("again", self._scenario, again=1)])[0]
        if again.outcome == "refused":
            raise BadInputError(again.result.cause)
        if again.result.broken and not broke_off:
            raise CouldNotFinishError(f"Flown again, the run broke off. {again.result.cause}")
        self.controls.append(again)
        with suppress(SpentError):
            self._add_controls(CONTROLS)
            margins = list(map(self._margin, self.controls))
            if max(margins) - min(margins) < STEADY and self.controls[0].outcome == "fail":
                self._bar = max(max(margins) + STEADY, 0)
            if not self.lucky:
                self._try_each()
            if not (self.lucky or self.causes):
                self._try_together()

    @property
    def lucky(self) -> bool:
        """Most nudges save it, so nothing could be seen to do better."""
        return 2 * sum(map(self.saved, self.controls[1:])) > len(self.controls) - 1 > 0

    def saved(self, flight: Flight) -> bool:
        return self._shows(flight) and flight.held and self._margin(flight) >= self._bar

    def _shows(self, flight: Flight) -> bool:
        """Not if standing still has come to pass. It may well be that it passed all along, or could not be tried."""
        first = self.controls[0]
        return flight.outcome != "idle" or first.result.status != "completed" or first.metrics["standing_still_passes"]

    def _margin(self, flight: Flight) -> float:
        """A check that was always near its bound is no reason to doubt that the one that failed is cured."""
        return max(flight.margin_of(self.controls[0].failed), -1)

    def _likelihood(self, attempt: Attempt) -> float:
        """Of two conditions that are as unusual, the one that did more of the harm."""
        gain = self._margin(attempt.flights[0]) - min(self._margin(self.controls[0]), 0)
        return attempt.easings[0].unusual * math.sqrt(max(gain, 0))

    def _try_each(self) -> None:
        able = [each for each in self.singles if not each.easings[0].untried]
        self._try(able[: max(self._last - len(self._flights) - CHECKS, 1)])
        helped = [each for each in self.singles if each.verdict == "unchecked"]
        for attempt in helped:
            if moved := [other for other in helped if other.easings[0].name in attempt.easings[0].disturbs]:
                attempt.note = f"It also moves {moved[0].easings[0].blames}, which may be what saved the flight."
        for attempt in sorted(helped, key=lambda each: (bool(each.note), -self._likelihood(each))):
            if self._check(attempt):
                self.causes.append(attempt)
                if len(self.causes) == 1:
                    self._narrow(attempt)

    def _narrow(self, broad: Attempt) -> None:
        for part in broad.easings[0].parts[:PARTS]:
            if self._saves([part]) and self._check(self.others[-1]):
                self.causes[0] = self.others.pop()
                broad.note = f"Its part that matters is {part.blames}."
                return

    def _try_together(self) -> None:
        tried = [each for each in self.singles if each.flights and each.verdict != "untried"]
        before = self.controls[0].margin
        tried.sort(key=lambda each: -(each.flights[0].margin - before) - each.easings[0].unusual / 2)
        easings = [each.easings[0] for each in tried]
        easings += [each.easings[0] for each in self.singles if each.note == NO_FLIGHT]
        for pair in list(combinations(easings[:3], 2))[:PAIRS]:
            if self._saves(pair) and self._check(self.others[-1]):
                self.causes.append(self.others.pop())
                return
        if not easings:
            return
        saved, self.everything = self._saves(easings), self.others[-1]
        if saved:
            needed = fewest(easings, lambda sets: [bool(each) and self._saves(each, listed=False) for each in sets])
            if len(needed) > 1 and self._saves(needed) and self._check(self.others[-1]):
                self.causes.append(self.others.pop())

    def _saves(self, easings: Sequence[Easing], listed: bool = True) -> bool:
        self._try([attempt := Attempt(easings)])
        self.others += [attempt] * listed
        return attempt.verdict == "unchecked"

    def _try(self, attempts: list[Attempt]) -> None:
        orders = []
        for attempt in attempts:
            try:
                orders.append((attempt, self._order(attempt, 0)))
            except BadInputError as error:
                attempt.note = str(error)
        try:
            self._fly([order for _, order in orders])
        finally:  # Ctrl-C keeps those of the batch that had landed
            for attempt, order in orders:
                if flight := self._flights.landed(order):
                    attempt.flights, (attempt.verdict, attempt.note) = [flight], self._first_look(flight)

    def _first_look(self, flight: Flight) -> tuple[Verdict, str]:
        if flight.outcome == "refused" or (flight.result.broken and not self.controls[0].result.broken):
            return "untried", flight.result.cause
        if not self._shows(flight):
            return "untried", "Standing still would have passed, so it shows nothing."
        if self.saved(flight):
            return "unchecked", ""
        return "no help", "It passed, but by little more than a nudge gains." * flight.held

    def _check(self, attempt: Attempt) -> bool:
        """Fisher's exact test, with one second look."""
        for checks, controls in ((CHECKS, CONTROLS), (CHECKS + MORE, CONTROLS + MORE)):
            self._add_controls(controls)
            attempt.flights += self._fly([self._order(attempt, n) for n in range(len(attempt.flights), checks + 1)])
            helped, lucky = (sum(map(self.saved, each[1:])) for each in (attempt.flights, self.controls))
            attempt.chance = chance(helped, checks, lucky, len(self.controls) - 1)
            if attempt.chance <= LEVEL or chance(helped + MORE, CHECKS + MORE, lucky, CONTROLS + MORE) > LEVEL:
                break
        attempt.verdict = "cause" if attempt.chance is not None and attempt.chance <= LEVEL else "luck"
        return attempt.verdict == "cause"

    def _add_controls(self, count: int) -> None:
        numbers = range(len(self.controls), count + 1)
        self.controls += self._fly([Order(f"nudge {n}", nudged(self._scenario, n)) for n in numbers])

    def _order(self, attempt: Attempt, nudge: int) -> Order:
        label = attempt.remedy if len(attempt.easings) < 3 else f"{len(attempt.easings)} things eased"
        return Order(label + f", nudge {nudge}" * bool(nudge), nudged(eased(self._scenario, attempt.easings), nudge))

    def _fly(self, orders: list[Order]) -> list[Flight]:
        if len(self._flights) + self._flights.new_among(orders) > self._last:
            raise SpentError
        return self._flights.fly(orders)


def chance(saved: int, flights: int, lucky: int, controls: int) -> float:
    """That at least `saved` of all the flights that were saved would fall to the easing, if it did nothing."""
    both = saved + lucky
    ways = sum(math.comb(flights, n) * math.comb(controls, both - n) for n in range(saved, min(flights, both) + 1))
    return ways / math.comb(flights + controls, both)
