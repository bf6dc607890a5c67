"""The outside stack that the command line names."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from testbed.autopilot.base import Autopilot
from testbed.controllers.types import Mission
from testbed.core.stopwatch import Stopwatch
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.base import OutsideStack
from testbed.stacks.outside.settings import StackSettings


def make_outside_stack(
    settings: StackSettings,
    scenario: Scenario,
    mission: Mission,
    autopilot: Autopilot,
    stopwatch: Stopwatch,
    starting: Callable[[], AbstractContextManager[None]],
) -> OutsideStack:
    """`starting` guards the start of code that runs in this process."""
    if settings.name == "mavlink":
        from testbed.autopilot.offered import OfferedEmbedded, OfferedPx4
        from testbed.stacks.outside.mavlink import MavlinkStack

        assert isinstance(autopilot, OfferedEmbedded | OfferedPx4)
        return MavlinkStack(settings, scenario, mission, stopwatch, autopilot.program)
    if settings.name == "ros2":
        from testbed.stacks.outside.ros2 import Ros2Stack

        return Ros2Stack(settings, scenario, mission, stopwatch)
    from testbed.stacks.outside.python_class import ClassStack

    return ClassStack(settings, scenario, mission, stopwatch, starting)
