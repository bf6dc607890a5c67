"""How a run uses a board. This never comes from a scenario file, so opening one contacts nobody."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from testbed.scenario.schema import Scenario

PROFILE_NAME = "latency.json"


@dataclass(frozen=True)
class BoardSettings:
    address: str  # HOST:PORT
    key: Path | None = None
    placement: Literal["tracker", "onboard"] = "tracker"
    clock: Literal["lockstep", "realtime"] = "lockstep"
    jpeg: int | None = None  # a quality; None is lossless
    max_lag_ms: float = 100.0  # a real-time run is void once the simulator is this far behind

    def arguments(self, scenario: Scenario) -> list[str]:
        """Of `testbed run`, to use the board in the same way again from inside the run's folder."""
        words = ["--hil", self.address]
        for name in ("key", "placement", "clock", "jpeg", "max_lag_ms"):
            if (value := getattr(self, name)) != getattr(BoardSettings, name):
                words += [f"--{name.replace('_', '-')}", str(value.resolve() if isinstance(value, Path) else value)]
        if (latency := scenario.tracker.latency_ms) != "measured":
            words += ["--set", f"tracker.latency_ms={latency if isinstance(latency, int | float) else PROFILE_NAME}"]
        return words
