"""What a suite stores: `suite.json`, its trimmed copy `baseline.json`, and each run's `result.json`."""

import hashlib
import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from testbed.core.errors import BadInputError
from testbed.reports.files import plain, write_text
from testbed.reports.measures import MEASURES, Measure, absent_from_outside

FORMAT = 2
RECORD_NAME, BASELINE_NAME, RESULT_NAME = "suite.json", "baseline.json", "result.json"
MAX_RUNS = 50_000
MAX_BYTES = 300_000_000
DECIMALS = 5  # of a score in a baseline, and so in every comparison

SUITE_MEASURES = {"passed": Measure("Runs that pass their own checks", flown=False), **MEASURES}
# What `testbed compare` judges, and the largest worsening that counts as no change. `latency_aware.auc` is left
# out: with a fixed camera it follows every wobble of the body, and is by far the noisiest.
MARGINS = {
    "passed": 0.1,
    "follow.following": 0.02,
    "follow.visible": 0.02,
    "follow.range_rmse_m": 0.2,
    "follow.height_rmse_m": 0.2,
    "follow.centring_rmse_deg": 1.0,
    "follow.least_clearance_m": 0.5,
    "follow.least_target_distance_m": 0.5,
    "follow.least_person_distance_m": 0.5,
    "follow.jerk_rms_mps3": 1.0,
    "follow.prevented_share": 0.05,
    "tracking.on_target": 0.02,
    "tracking.auc": 0.02,
    "compensated.auc": 0.02,
    "timing.end_to_end_ms_median": 10.0,
}


def _a_number(score: float) -> float:
    if math.isnan(score):
        raise ValueError("should be a number")
    return score


Score = Annotated[float, Field(allow_inf_nan=True), AfterValidator(_a_number)]  # infinity is "never"


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Result(Stored):
    case: str
    seed: int
    status: Annotated[
        Literal["completed", "collision", "failed", "crashed", "hung", "refused", "missing"],  # refused: for bad input
        BeforeValidator(lambda status: "failed" if status == "stale" else status),  # of format 1
    ]
    passed: bool = False
    too_easy: bool = False  # it failed only because standing still would have passed
    overruled: bool = False  # collision prevention acted, for another controller than the default
    cause: str = ""
    scores: dict[str, Score] = {}  # by dotted name; a score that the run could not give is left out
    attributes: dict[str, tuple[int, float]] = {}  # frames, and the AUC on them
    ran: dict[str, str] = {}  # what really ran, such as renderer.device
    board: list[str] = []  # the arguments of `testbed run` that name its board
    has_report: bool = False
    cpu_s: float = 0.0
    setbacks: list[str] = []  # earlier attempts that gave no result
    sequence: str = ""  # what stands in the seed's place, in an evaluation
    sitting: str = ""  # in format 1, whose folders may also hold the results of other calls of `testbed suite`
    format: int = Field(FORMAT, exclude=True)  # its suite's

    @property
    def broken(self) -> bool:
        """It says nothing about the flight. A collision says a lot."""
        return self.status not in ("completed", "collision")

    @property
    def title(self) -> str:
        return f"{self.case}, {self.sequence or f'seed {self.seed}'}"

    @property
    def folder(self) -> str:
        """Within the suite's. The digest keeps apart the names that differ only in signs or letter case."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", self.case)[:80]
        return f"runs/{stem}-{hashlib.sha256(self.case.encode()).hexdigest()[:8]}/seed-{self.seed}"

    def value(self, measure: str) -> float | None:
        return float(self.passed) if measure == "passed" else self.scores.get(measure)

    def cut_short(self, measure: str) -> bool:
        """The score covers only part of the flight, and may look better for it."""
        return self.format > 1 and self.status == "collision" and SUITE_MEASURES[measure].flown


class Case(Stored):
    """One cell of the matrix, flown on every seed."""

    name: str  # pairs it with another suite's. It holds only what varies, so `--tracker` does not change it
    scenario: str
    system: str  # the tracker, and the controller if several are compared
    varied: dict[str, str] = {}
    seed: int | None = None  # its only one, in a suite whose scenarios each keep their own
    command: list[str] = []  # repeats it, given a seed
    conditions: dict[str, str] = {}  # its settings and what ran, less those that all cases share


class Bound(Stored):
    measure: str
    min: float | None = None
    max: float | None = None
    of: Literal["mean", "median", "worst"] = "mean"
    over: Literal["case", "suite"] = "case"

    @property
    def words(self) -> str:
        ends = [f"{sign} {end:.12g}" for sign, end in ((">=", self.min), ("<=", self.max)) if end is not None]
        return f"{self.of} of {self.measure} over each {self.over} {' and '.join(ends)}"


class SuiteRecord(Stored):
    format: Literal[1, 2]
    name: str
    description: str = ""
    sitting: str = ""
    seeds: Annotated[list[int], Field(min_length=1)]
    bounds: list[Bound] = []
    margins: dict[str, Annotated[float, Field(gt=0)]]
    versions: dict[str, int] = {}  # of "world" and of each score, where they are past 1
    notes: list[str] = []
    conditions: dict[str, str] = {}
    defaults: dict[str, str] = {}  # of the test's settings, to stand in for those that an older record lacks
    cases: Annotated[list[Case], Field(min_length=1)]
    runs: list[Result] = []

    def by_case(self) -> dict[str, list[Result]]:
        grouped = defaultdict(list)
        for run in self.runs:
            grouped[run.case].append(run)
        return grouped

    def boxes_of(self, case: Case) -> str | None:
        """Of a user's own stack: `reported`, `none`, or both if its runs differ."""
        return (self.conditions | case.conditions).get("ran.stack.boxes")

    @property
    def absent(self) -> list[str]:
        """The scores that its stack gives in no run."""
        boxes = {self.boxes_of(case) for case in self.cases} - {None}
        return absent_from_outside(boxes != {"none"}) if boxes else []

    def seeds_of(self, case: Case) -> list[int]:
        return self.seeds if case.seed is None else [case.seed]

    def fill(self, results: list[Result]) -> None:
        """Every planned run gets a row, so that none can drop out of a score or a comparison."""
        found = {(run.case, run.seed): run for run in results}
        self.runs = [
            found.get((case.name, seed)) or Result(case=case.name, seed=seed, status="missing", cause="It was not run.")
            for case in self.cases
            for seed in self.seeds_of(case)
        ]
        for run in self.runs:
            run.format = self.format

    def settle_conditions(self) -> None:
        """Move what really ran from the runs into their cases, and what all cases share up to the suite."""
        runs = self.by_case()
        for case in self.cases:
            seen = defaultdict(set)
            for run in runs[case.name]:
                for name, value in run.ran.items():
                    seen[f"ran.{name}"].add(value)
                run.ran = {}
            case.conditions = self.conditions | case.conditions
            for name, values in seen.items():
                values.update(case.conditions[name].split(" | ") if name in case.conditions else ())
                case.conditions[name] = " | ".join(sorted(values))
        first = self.cases[0].conditions
        self.conditions = {k: v for k, v in first.items() if all(case.conditions.get(k) == v for case in self.cases)}
        for case in self.cases:
            case.conditions = {k: v for k, v in case.conditions.items() if k not in self.conditions}


def write_record(path: Path, record: SuiteRecord, summary: dict[str, Any] | None = None) -> None:
    runs = [run.model_dump(exclude={"sitting"}, exclude_defaults=True) for run in record.runs]
    _write_rows(
        path, {"format": record.format} | (summary or {}) | record.model_dump(exclude={"runs"}) | {"runs": runs}
    )


def write_baseline(path: Path, record: SuiteRecord) -> None:
    """Only what a comparison needs, and nothing that changes when the same results are made again."""
    runs = [
        run.model_dump(include={"case", "seed", "status", "passed", "cause"}, exclude_defaults=True)
        | {"scores": {name: round(run.scores[name], DECIMALS) for name in record.margins if name in run.scores}}
        for run in record.runs
    ]
    left_out: Any = {"runs": True, "sitting": True, "notes": True, "cases": {"__all__": {"command"}}}
    _write_rows(path, record.model_dump(exclude=left_out) | {"runs": runs})


def _write_rows(path: Path, content: dict[str, Any]) -> None:
    """A line for each run, which keeps the file small and its diffs readable."""

    def spell(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"  {spell(row)}" for row in value) + "\n ]"
        return json.dumps(plain(value), allow_nan=False)

    write_text(path, "{\n" + ",\n".join(f' "{key}": {spell(value)}' for key, value in content.items()) + "\n}\n")


def read_result(suite: Path, planned: Result) -> Result | None:
    """None if the run has no folder. One that has was flown, and how it ended must not be forgotten."""
    if not (path := suite / planned.folder / RESULT_NAME).parent.exists():
        return None
    try:
        found = Result.model_validate_json(path.read_bytes())
        if (found.case, found.seed) == (planned.case, planned.seed):
            return found
    except (OSError, ValidationError):
        pass
    return Result(case=planned.case, seed=planned.seed, status="failed", cause=f"{path} is missing or damaged.")


def load_record(place: Path) -> SuiteRecord:
    """From a suite's folder, also one whose suite was killed, or from either of its JSON files."""
    path = place
    if place.is_dir():
        path = place / (RECORD_NAME if (place / RECORD_NAME).is_file() else BASELINE_NAME)
    if not path.is_file():
        raise BadInputError(f"{place} is not a suite's or evaluation's folder, nor a {BASELINE_NAME}.")
    record = _parse(path)
    if (count := sum(len(record.seeds_of(case)) for case in record.cases)) > MAX_RUNS:
        raise BadInputError(f"{path} plans more than the limit of {MAX_RUNS:,} runs.")
    planned = {(case.name, seed) for case in record.cases for seed in record.seeds_of(case)}
    stored = {(run.case, run.seed) for run in record.runs}
    if len(planned) < count or len(stored) < len(record.runs) or stored - planned:
        raise BadInputError(f"{path} is damaged: a case, seed or run is repeated, or a run is outside the plan.")
    if unknown := {*record.margins, *(bound.measure for bound in record.bounds)} - set(SUITE_MEASURES):
        raise BadInputError(f"{path} names a score that this version does not know: {min(unknown)}.")
    record.fill(record.runs)
    missing = [run for run in record.runs if run.status == "missing" and path.name == RECORD_NAME]
    late = (read_result(path.parent, run) for run in missing)
    record.fill(record.runs + [run for run in late if run and run.sitting == record.sitting])
    record.settle_conditions()
    if record.format == 1:
        _name_the_rig(record)
    return record


def _name_the_rig(record: SuiteRecord) -> None:
    """Format 1 flew every run with the ideal rig, which it had no name for."""
    if "rig" not in record.conditions:
        record.conditions["rig"] = "ideal"
        for case in record.cases:
            case.command += ["--set", "rig=ideal"] * bool(case.command)


def _parse(path: Path) -> SuiteRecord:
    if path.stat().st_size > MAX_BYTES:
        raise BadInputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    try:
        return SuiteRecord.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        if first["loc"] == ("format",) and isinstance(first["input"], int) and first["input"] > FORMAT:
            problem = f"has format {first['input']}; this version reads up to {FORMAT}. Upgrade uav-testbed"
        else:
            problem = f"is not a suite's record ({'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']})"
        raise BadInputError(f"{path} {problem}.") from error
