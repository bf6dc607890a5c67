"""`explanation.json`: what made a run fail, and the flights that show it."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from testbed.reports.links import Break
from testbed.reports.suite_record import Stored

EXPLANATION_NAME, FLIGHTS_FOLDER = "explanation.json", "explanation"
LONGEST_SHOWN = 60  # characters of a value
MOST_NAMED = 4
Verdict = Literal["cause", "luck", "unchecked", "no help", "untried"]


class Flown(Stored):
    folder: str  # within the run's
    passed: bool
    margin: float
    cause: str = ""  # why it did not pass


class Trial(Stored):
    """One thing made easy, or several at once."""

    name: str  # wind, or "wind + delay"
    blames: str
    remedy: str
    settings: dict[str, Any]  # as they were in the run
    eased: dict[str, Any]  # as they were made. None leaves one out
    verdict: Verdict
    note: str = ""
    chance: float | None = None  # that nudges alone would have done as well
    flights: list[Flown]  # the first as it is, and the others nudged


class Explanation(Stored):
    format: Literal[1] = 1
    verdict: Literal["explained", "luck", "stack", "unexplained", "incomplete"]
    summary: str
    finished: bool
    causes: list[Trial]  # the likeliest first
    first_break: Break | None
    flights: int
    controls: list[Flown]  # the run again, and then nudged
    others: list[Trial]
    notes: list[str]


def read_explanation(folder: Path) -> Explanation | None:
    """None if the run has none that can be read."""
    try:
        return Explanation.model_validate_json((folder / EXPLANATION_NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def spelt(settings: dict[str, Any]) -> str:
    def value(each: Any) -> str:
        text = f"{each:g}" if isinstance(each, float) else each if isinstance(each, str) else json.dumps(each)
        return text if len(text) <= LONGEST_SHOWN else f"{text[: LONGEST_SHOWN - 3]}..."

    named = [f"{key}={value(each)}" for key, each in settings.items() if key != "faults"]
    return ", ".join(named[:MOST_NAMED]) + f" and {len(named) - MOST_NAMED} more" * (len(named) > MOST_NAMED)
