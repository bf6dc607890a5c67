"""The autopilot that a scenario names."""

from testbed.autopilot.base import Autopilot
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario


def make_autopilot(scenario: Scenario, drone: Drone, offered: bool = False) -> Autopilot:
    """One that is `offered` is left hovering, for a program that speaks MAVLink itself."""
    if offered:
        from testbed.autopilot.offered import OfferedEmbedded, OfferedPx4

        return (OfferedPx4 if scenario.autopilot.backend == "px4" else OfferedEmbedded)(scenario, drone)
    if scenario.autopilot.backend == "px4":
        from testbed.autopilot.px4 import Px4Autopilot

        return Px4Autopilot(scenario, drone)
    if scenario.autopilot.link == "direct":
        return EmbeddedAutopilot(scenario, drone)
    from testbed.autopilot.lockstep import MavsdkAutopilot

    return MavsdkAutopilot(scenario, drone)
