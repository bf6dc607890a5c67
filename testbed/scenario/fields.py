"""The kinds of value that settings are made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

HIGHEST_M = 9000
REACH_M, SITE_REACH_M = 1500, 6000  # of a waypoint, along each axis: among seeded roads, and on a site
LONGEST_TRACK_M = 15_000  # that a world grows around


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def as_pair(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("should give the lower value first")
    return pair


Number = Annotated[float, BeforeValidator(_no_flag)]
Count = Annotated[int, BeforeValidator(_no_flag)]
AnyCase = BeforeValidator(_lower)
Speed = Annotated[Number, Field(gt=0, le=45)]
Delay = Annotated[Number, Field(ge=0, le=5000)]
Coordinate = Annotated[Number, Field(ge=-SITE_REACH_M, le=SITE_REACH_M)]
Option = bool | int | float | str


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class KeyedError(ValueError):
    """A problem with one key of a free mapping, so that the message can point at that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
