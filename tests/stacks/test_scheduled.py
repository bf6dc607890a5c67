from unittest.mock import Mock

import pytest

from testbed.controllers.types import Setpoint
from testbed.core.stopwatch import Stopwatch
from testbed.scenario.schema import Scenario
from testbed.stacks.scheduled import STOPPED, ScheduledStack


@pytest.mark.parametrize(("frame", "repeated_ms"), [("body", 500), ("rates", 200)])
def test_a_busy_controllers_last_setpoint_is_repeated_for_a_while(frame, repeated_ms):
    going = Setpoint((1, 0, 0), frame)
    computer = Mock(failure="", steer=lambda now_s: lambda _: (going, 2_000_000 if now_s else 0))
    stack = ScheduledStack(Scenario(), Mock(), computer, Stopwatch(), "measured")
    sent = {t_ms: stack.tick(t_ms * 1000) for t_ms in range(0, 1000, 20)}
    assert sent[repeated_ms] == going and sent[repeated_ms + 20] == STOPPED
