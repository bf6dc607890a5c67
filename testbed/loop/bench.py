"""How a run uses a board. This never comes from a scenario file, so opening one contacts nobody."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from testbed.core.errors import BadInputError
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Tracker

if TYPE_CHECKING:
    from testbed.loop.simulation import Simulation

PROFILE_NAME = "latency.json"


@dataclass(frozen=True)
class Bench:
    address: str  # HOST:PORT
    key: Path | None = None
    placement: Literal["tracker", "onboard"] = "tracker"
    clock: Literal["lockstep", "realtime"] = "lockstep"
    jpeg: int | None = None  # a quality; None is lossless
    max_lag_ms: float = 100.0  # a real-time run is void once the simulator is this far behind

    @contextmanager
    def open(self, scenario: Scenario, pictures: bool = True) -> Iterator[tuple["Simulation", Tracker | None]]:
        """The simulation, and the tracker in it unless that is `truth`."""
        from testbed.hil.client import RemoteTracker
        from testbed.loop.hil import HilSimulation
        from testbed.loop.onboard import OnboardSimulation

        settings = scenario.tracker
        name = None if settings.name == "truth" else settings.name
        if name is None and (self.placement == "tracker" or settings.options):
            raise BadInputError("The tracker 'truth' takes no options, and uses a board only with --placement onboard.")
        if name and self.clock == "realtime" and settings.latency_ms != "measured":
            raise BadInputError("In real time the latency is the board's own, so tracker.latency_ms cannot be set.")
        kind = OnboardSimulation if self.placement == "onboard" else HilSimulation
        with (
            RemoteTracker(self.address, name, settings.options, key=self.key, jpeg_quality=self.jpeg) as remote,
            closing(kind(scenario, remote, self, pictures or name is not None)) as simulation,
        ):
            yield simulation, remote if name else None

    def arguments(self, scenario: Scenario) -> list[str]:
        """Of `testbed run`, to use the board in the same way again from inside the run's folder."""
        words = ["--hil", self.address]
        for name in ("key", "placement", "clock", "jpeg", "max_lag_ms"):
            if (value := getattr(self, name)) != getattr(Bench, name):
                words += [f"--{name.replace('_', '-')}", str(value.resolve() if isinstance(value, Path) else value)]
        if (latency := scenario.tracker.latency_ms) != "measured":
            words += ["--set", f"tracker.latency_ms={latency if isinstance(latency, int | float) else PROFILE_NAME}"]
        return words
