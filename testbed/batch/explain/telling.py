"""From the flights of an inquiry to its record, and its one sentence."""

from typing import Any

from pydantic_core import to_jsonable_python

from testbed.batch.explain.causes import NO_FLIGHT, Attempt, Inquiry
from testbed.batch.flights import Flight
from testbed.reports.explanation import Explanation, Flown, Trial, spelt
from testbed.reports.links import Break
from testbed.scenario.changing import setting
from testbed.scenario.schema import Scenario


def explanation_of(
    scenario: Scenario, inquiry: Inquiry, folder: str, broke: Break | None, flights: int, notes: list[str], whole: bool
) -> Explanation:
    """`folder` holds the flights, as seen from the run's."""

    def flown(flight: Flight) -> Flown:
        passed, place = flight.held, f"{folder}/{flight.result.folder}"
        return Flown(
            folder=place, passed=passed, margin=round(flight.margin, 3), cause=flight.result.cause * (not passed)
        )

    def trial(attempt: Attempt) -> Trial:
        were: dict[str, Any] = {}
        for each in attempt.easings:
            if each.fault is None:
                were |= {key: _as_flown(scenario, key) for key in each.settings}
            else:
                were["faults"] = [*were.get("faults", ()), scenario.faults[each.fault].model_dump(exclude_unset=True)]
        everything = attempt is inquiry.everything and len(attempt.easings) > 2
        return Trial(
            name=" + ".join(each.name for each in attempt.easings),
            blames=" together with ".join(each.blames for each in attempt.easings),
            remedy="everything easy at once" if everything else attempt.remedy,
            settings=to_jsonable_python(were, exclude_none=True),
            eased={key: value for each in attempt.easings for key, value in each.settings.items()},
            verdict=attempt.verdict,
            note=attempt.note,
            chance=attempt.chance and round(attempt.chance, 4),
            flights=list(map(flown, attempt.flights)),
        )

    causes = list(map(trial, inquiry.causes))
    rest = [each for each in inquiry.singles + inquiry.others if not any(each is cause for cause in inquiry.causes)]
    for each in rest if inquiry.lucky else ():
        each.note = each.easings[0].untried or "Nothing could be seen to do better than the nudges."
    verdict, summary = _conclusion(inquiry, causes, whole)
    return Explanation(
        verdict=verdict,
        summary=summary,
        finished=whole,
        causes=causes,
        first_break=broke,
        flights=flights,
        controls=list(map(flown, inquiry.controls)),
        others=list(map(trial, rest)),
        notes=notes,
    )


def _as_flown(scenario: Scenario, key: str) -> Any:
    value = setting(scenario, key)
    return "measured" if (key, value) == ("controller.compute_ms", None) else value


def _conclusion(inquiry: Inquiry, causes: list[Trial], whole: bool) -> tuple[Any, str]:
    def tally(flights: list[Flight]) -> str:
        return f"{sum(each.held for each in flights)} of {len(flights)}"

    controls = tally(inquiry.controls[1:])
    if causes:
        first, named = causes[0], spelt(causes[0].settings)
        also = f", and it also passes with {' or '.join(each.remedy for each in causes[1:])}" * (len(causes) > 1)
        return "explained", (
            f"The likeliest cause is {first.blames}{f' ({named})' * bool(named)}: with {first.remedy}, "
            f"{tally(inquiry.causes[0].flights[1:])} nudged flights pass, against {controls} as it was{also}."
        )
    if not whole:
        return "incomplete", "It was stopped before any cause was found."
    if inquiry.lucky and inquiry.controls[0].held:
        words = f"The failure did not repeat: it passed when flown again, and so did {controls} nudged flights."
        return "unexplained", words
    if inquiry.lucky:
        return "luck", f"No one cause shows: this flight is on an edge, and {controls} pass after a mere nudge."
    if (everything := inquiry.everything) and everything.verdict == "no help":
        if everything.flights[0].held:
            return "luck", "No one cause shows: it failed narrowly, and passes only narrowly with everything made easy."
        untried = ", ".join(
            each.remedy for each in inquiry.singles if each.verdict == "untried" and each.note != NO_FLIGHT
        )
        return "stack", (
            "It still fails with everything made easy at once, so look to the stack, or to what the scenario asks of it"
            f"{f' (untried: {untried})' * bool(untried)}."
        )
    if saved := [each.remedy for each in inquiry.singles if each.verdict in ("luck", "unchecked")]:
        return "unexplained", (
            f"No cause was shown: it passed once with {' or '.join(saved)}, "
            f"but not surely more often than after a mere nudge, which saved {controls}."
        )
    return "unexplained", "No one easing saves it, and no few were found that do: more --flights may find them."
