"""`hunt.json`: the ranges of a hunt, each flight of its search, and what it found."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from testbed.core.errors import BadInputError
from testbed.reports.links import Break
from testbed.reports.suite_record import Stored

HUNT_NAME, SUITE_NAME, FOUND = "hunt.json", "found.yaml", "found"
# A failure is `unfair` if no referee passed, and `fickle` if it did not come again. `unjudged` is not yet known.
Outcome = Literal["pass", "fail", "unfair", "fickle", "unjudged", "idle", "refused"]


class Range(Stored):
    key: str
    ends: list[Any]
    choices: bool  # `ends` are all of its values
    plain: Any


class Probe(Stored):
    point: dict[str, Any]
    outcome: Outcome
    margin: float | None
    cause: str = ""
    folder: str = ""
    narrowing: bool = False  # it was flown to learn what a failure needs, and so is near one
    finding: str = ""


class Finding(Stored):
    name: str
    symptom: str
    cause: str  # the verdict's sentence
    first_break: Break | None
    needs: dict[str, Any]  # the dials that are not at their plain values
    seed: int
    other_seeds: tuple[int, int]  # how many failed alike with those settings, and how many were flown
    found_at: int  # the number of its flight in the search
    duration_s: float
    witness: str
    folder: str
    command: list[str]
    explanation: str = ""
    notes: list[str]


class HuntRecord(Stored):
    format: Literal[1] = 1
    scenario: str
    stack: str
    within: str  # the file of ranges, or nothing for the ordinary ones
    runs: int  # that were asked for
    batch: int
    ranges: list[Range]
    fixed: dict[str, Any]
    probes: list[Probe]
    findings: list[Finding]
    flights: int = 0  # with those that judged, shrank and explained
    finished: bool = False
    notes: list[str]

    def count(self, *outcomes: str) -> int:
        return sum(probe.outcome in outcomes for probe in self.probes)

    @property
    def verdict(self) -> tuple[str, str]:
        """A hunt that finds nothing has not shown that there is nothing, so it never says PASS."""
        flown = f"{len(self.probes)} runs: {self.count('pass')} passed and {self.count('fail')} failed."
        for outcome, words in (
            ("unfair", "more failed where no referee passed either, and do not count"),
            ("fickle", "failed, but not again"),
            ("unjudged", "failed, and were not judged"),
            ("idle", "would have passed by standing still"),
            ("refused", "could not be set up"),
        ):
            flown += f" {self.count(outcome)} {words}." * bool(self.count(outcome))
        found = "one failure" if len(self.findings) == 1 else f"{len(self.findings)} different failures"
        if not self.finished:
            return "INCOMPLETE", f"It was stopped with {found}, after {flown}"
        if self.count("fail", "fickle"):
            return "FAIL", f"It found {found} in {flown}"
        if 2 * self.count("pass") < len(self.probes):
            return "INCOMPLETE", f"Most of its flights show nothing, so change the scenario or the ranges. {flown}"
        return "NOTHING FOUND", f"It found no fair failure in {flown} A rarer one may remain."

    @property
    def exit_status(self) -> int:
        return {"INCOMPLETE": 3, "FAIL": 1}.get(self.verdict[0], 0)


def load_hunt(folder: Path) -> HuntRecord:
    try:
        return HuntRecord.model_validate_json((folder / HUNT_NAME).read_bytes())
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise BadInputError(f"{folder / HUNT_NAME} is not a hunt's record ({where}: {first['msg']}).") from error
