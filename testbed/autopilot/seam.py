"""What the stepping core needs from any autopilot."""

from pathlib import Path
from typing import Protocol

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.geometry import Array
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario


class Autopilot(Protocol):
    @property
    def mode(self) -> str: ...

    @property
    def limited(self) -> bool:
        """At its speed or tilt limit."""
        ...

    def launch(self, height_m: float) -> None:
        """Arm, take off and enter offboard mode, stepping the drone meanwhile. Then the chase's clock starts."""
        ...

    def telemetry(self) -> VehicleState:
        """What the onboard computer has of the vehicle's state, on the drone's clock."""
        ...

    def command(self, setpoint: Setpoint) -> None: ...

    def motors(self) -> Array:
        """The commands for the next physics step, shape (1, 4)."""
        ...

    def describe(self) -> dict[str, str]: ...

    def keep_logs(self, folder: Path) -> None:
        """The flight is over: put any logs of its own into the run's folder."""
        ...

    def close(self) -> None: ...


def make_autopilot(scenario: Scenario, drone: Drone) -> Autopilot:
    if scenario.autopilot.backend == "px4":
        from testbed.autopilot.px4 import Px4Autopilot

        return Px4Autopilot(scenario, drone)
    if scenario.autopilot.link == "direct":
        return EmbeddedAutopilot(scenario, drone)
    from testbed.autopilot.lockstep import MavsdkAutopilot

    return MavsdkAutopilot(scenario, drone)
