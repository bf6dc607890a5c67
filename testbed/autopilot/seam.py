"""The autopilot that a scenario names."""

from testbed.autopilot.base import Autopilot
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario


def make_autopilot(scenario: Scenario, drone: Drone) -> Autopilot:
    if scenario.autopilot.backend == "px4":
        from testbed.autopilot.px4 import Px4Autopilot

        return Px4Autopilot(scenario, drone)
    if scenario.autopilot.link == "direct":
        return EmbeddedAutopilot(scenario, drone)
    from testbed.autopilot.lockstep import MavsdkAutopilot

    return MavsdkAutopilot(scenario, drone)
