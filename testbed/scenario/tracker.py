"""The `tracker` section."""

from typing import Annotated, Literal

from testbed.scenario.fields import AnyCase, Delay, Option, Section


class TrackerSettings(Section):
    name: str = "ossl"
    """A built-in tracker, an installed entry point, or `truth`."""
    latency_ms: Annotated[Delay | Literal["measured"], AnyCase] = "measured"
    """Time that each call takes on the simulated clock. `measured` charges the wall-clock time of the call."""
    options: dict[str, Option] = {}
    """Passed to the tracker."""
