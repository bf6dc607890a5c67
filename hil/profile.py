"""A board's recorded latency, call by call, to replay with no board attached."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from testbed.core.errors import BadInputError
from testbed.tracker.labels import read_text

MAX_CALLS = 20_000  # a stored scenario holds them all
MAX_BYTES = 1_000_000

Millis = Annotated[float, Field(ge=0, le=60_000, strict=True)]


class LatencyProfile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    format: Literal[1]
    """The version of this layout."""
    tracker: Annotated[str, Field(max_length=500)]
    """The tracker that was timed."""
    init_ms: Millis
    """The call that was given the first box."""
    track_ms: Annotated[tuple[Millis, ...], Field(min_length=1, max_length=MAX_CALLS)]
    """Every later call, in order."""
    recorded: Annotated[dict[str, str], Field(max_length=100)] = {}
    """The board, its state and the scenario, for the record."""

    def replay(self, rng: np.random.Generator) -> Iterator[float]:
        """In the recorded order from a random place, so that spikes keep their rhythm and slow spells their length."""
        yield self.init_ms
        yield from islice(cycle(self.track_ms), int(rng.integers(len(self.track_ms))), None)


def summarise(calls_ms: Sequence[float]) -> str:
    median, high, longest = np.percentile(calls_ms, (50, 99, 100))
    return f"median {median:.2f} ms, 99th percentile {high:.2f} ms, longest {longest:.2f} ms"


def read_profile(path: Path) -> LatencyProfile:
    if not path.is_file():
        raise BadInputError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise BadInputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB")
    return check_profile(read_text(path), str(path))


def check_profile(content: str | dict[str, Any], source: str) -> LatencyProfile:
    try:
        if isinstance(content, str):
            return LatencyProfile.model_validate_json(content)
        return LatencyProfile.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{part}: " for part in problem["loc"][:1])
        raise BadInputError(f"{source} is not from `testbed hil profile` ({place}{problem['msg']})") from error
