"""The `tracker` section."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from testbed.core.errors import BadInputError
from testbed.hil.profile import LatencyProfile, check_profile, read_profile
from testbed.scenario.fields import Delay, Option, Section


def _read(value: Any) -> Any:
    """A profile is read in, so that the stored scenario holds it."""
    if isinstance(value, str) and value.lower() == "measured":
        return "measured"
    try:
        if isinstance(value, str) and Path(value).is_absolute():  # as the loader leaves anything like a file's name
            return read_profile(Path(value))
        return check_profile(value, "this") if isinstance(value, dict) else value
    except BadInputError as error:
        raise ValueError(f"needs a latency profile, and {error}") from error


def _kind(value: Any) -> str:
    return "[profile]" if isinstance(value, LatencyProfile) else "str" if value == "measured" else "float"


Latency = Annotated[
    Annotated[Delay, Tag("float")]
    | Annotated[Literal["measured"], Tag("str")]
    | Annotated[LatencyProfile, Tag("[profile]")],
    Discriminator(_kind),
    BeforeValidator(_read),
]


class TrackerSettings(Section):
    name: str = "ossl"
    """A built-in tracker, an installed entry point, or `truth`."""
    latency_ms: Latency = "measured"
    """Time that each call takes on the simulated clock. `measured` charges the wall-clock time of the call, and the
    path of a file from `testbed hil profile` replays a board's."""
    options: dict[str, Option] = Field(default={})
    """Passed to the tracker."""
