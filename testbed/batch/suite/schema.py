"""Every setting of a suite file."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from testbed.core.plugins import nearest
from testbed.reports.comparison import check_margin
from testbed.reports.suite_record import MAX_RUNS, SUITE_MEASURES
from testbed.scenario.fields import AnyCase, Count, KeyedError, Number, Section
from testbed.scenario.schema import Check

MAX_CASES = 2000
FIRST_SEED = 1


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def as_seeds(value: Any) -> Any:
    """A count, a range such as `11-20`, or a list of seeds."""
    if isinstance(value, list):
        return value
    first, dash, last = str(value).replace(" ", "").partition("-")
    try:
        ends = [float(first), float(last)] if dash else [FIRST_SEED, FIRST_SEED + float(first) - 1]
    except ValueError:
        ends = [math.nan, math.nan]
    if not all(float(end).is_integer() and end < 2**53 for end in ends) or not 0 <= ends[1] - ends[0] < MAX_RUNS:
        raise ValueError(
            f"should be a count from 1 to {MAX_RUNS:,}, a range such as 11-20, a list or own, not {value!r}"
        )
    return list(range(int(ends[0]), int(ends[1]) + 1))


OneOrMore = BeforeValidator(_as_list)


class SuiteSection(Section):
    @model_validator(mode="before")
    @classmethod
    def _known(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise KeyedError(str(key), f"is not a setting. {nearest(str(key), cls.model_fields)}")
        return data


class Entry(SuiteSection):
    name: str = Field(min_length=1)
    """A scenario, tracker or controller."""
    label: str | None = Field(None, min_length=1, max_length=100)
    """Its name in the report, and for pairing with a baseline."""
    settings: dict[str, Any] = Field({})
    """Scenario settings for the runs that use it."""


Entries = Annotated[list[Annotated[Entry, BeforeValidator(_as_entry)]], OneOrMore]


class SuiteCheck(Check, SuiteSection):
    of: Annotated[Literal["mean", "median", "worst"], AnyCase] = "mean"
    over: Annotated[Literal["case", "suite"], AnyCase] = "case"
    """`case` checks each cell of the matrix by itself, and `suite` all runs together."""


class Suite(SuiteSection):
    description: str = Field("", max_length=2000)
    scenarios: Entries = Field(min_length=1)
    seeds: Annotated[list[Annotated[Count, Field(ge=0, lt=2**63)]], BeforeValidator(as_seeds)] = Field(
        [1, 2, 3, 4, 5], min_length=1
    )
    trackers: Entries = Field([])
    """Left out, each scenario's own."""
    controllers: Entries = Field([])
    settings: dict[str, Any] = Field({})
    """For every run, by dotted name or nested."""
    matrix: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field({})
    """Settings to vary, each with its values."""
    checks: dict[str, Annotated[list[SuiteCheck], OneOrMore]] = Field({}, validate_default=True)
    """Besides these, every run has to pass its own checks, unless `passed` is bounded here or set to `null`."""
    margins: dict[str, Number | None] = Field({})
    """For `testbed compare`, on top of the defaults. `null` leaves a score out."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("has a seed twice, which would count one flight as two")
        return seeds

    @field_validator("checks", mode="before")
    @classmethod
    def _with_passed(cls, checks: Any) -> Any:
        if not isinstance(checks, dict):
            return checks
        checks = {"passed": {"min": 1}} | checks
        return {name: bounds for name, bounds in checks.items() if (name, bounds) != ("passed", None)}

    @field_validator("checks")
    @classmethod
    def _measurable(cls, checks: dict[str, list[SuiteCheck]]) -> dict[str, list[SuiteCheck]]:
        for name, bounds in checks.items():
            if not (scale := SUITE_MEASURES.get(name)):
                raise KeyedError(name, f"is not a score. {nearest(name, SUITE_MEASURES)}")
            ends = [end for bound in bounds for end in (bound.min, bound.max) if end is not None]
            if not ends or min(ends) < scale.low or max(ends) > scale.high:
                raise KeyedError(name, f"needs a bound from {scale.low:g} to {scale.high:g}")
        return checks

    @field_validator("margins")
    @classmethod
    def _comparable(cls, margins: dict[str, float | None]) -> dict[str, float | None]:
        for name, margin in margins.items():
            try:
                check_margin(name, margin)
            except ValueError as error:
                raise KeyedError(name, str(error)) from error
        return margins
