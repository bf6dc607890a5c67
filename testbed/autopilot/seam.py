"""What the stepping core needs from any autopilot."""

from typing import Protocol

from testbed.controllers.geometry import Array
from testbed.controllers.types import Setpoint, VehicleState


class Autopilot(Protocol):
    @property
    def mode(self) -> str: ...

    @property
    def limited(self) -> bool:
        """At its speed or tilt limit."""
        ...

    def launch(self, height_m: float) -> None:
        """Arm, take off and enter offboard mode, stepping the drone meanwhile."""
        ...

    def telemetry(self) -> VehicleState:
        """What the onboard computer has of the vehicle's state, on the drone's clock."""
        ...

    def command(self, setpoint: Setpoint) -> None: ...

    def motors(self) -> Array:
        """The commands for the next physics step, shape (1, 4)."""
        ...

    def describe(self) -> dict[str, str]: ...

    def close(self) -> None: ...
