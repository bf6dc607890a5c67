"""Where a gimbal points between two of its reports, which may be a fifth of a second apart."""

import math
from collections import deque

from testbed.controllers.types import VehicleState
from testbed.core.geometry import Quaternion, from_euler, to_euler, wrap

LAG_S = 0.06  # with which a gimbal follows its commands
FASTEST = math.radians(150)  # per second
MEMORY = 0.95  # of how well it obeys, from one report to the next


class GimbalPredictor:
    """The last report is carried on by what the commands since should have done, as far as the gimbal obeys."""

    def __init__(self, axes: int) -> None:
        self._axes = axes
        self._commands: deque[tuple[float, tuple[float, float]]] = deque(maxlen=512)
        self._report: Quaternion | None = None
        self._obeyed = self._asked = 1e-4
        self._angles = 0.0, 0.0, 0.0  # of the last report

    def note(self, t_s: float, pointing: tuple[float, float]) -> None:
        self._commands.append((t_s, pointing))

    def predict(self, state: VehicleState) -> Quaternion | None:
        if state.gimbal is None:
            return None
        body = to_euler(state.attitude)
        if self._report is None:
            self._t_s, self._model, self._turned = state.t_s, list(to_euler(state.gimbal)[1:]), [0.0, 0.0]
        self._follow_commands(state.t_s)
        if state.gimbal != self._report:
            angles = to_euler(state.gimbal)
            for axis in range(1 + (self._axes == 3) if self._report else 0):
                turned = self._turned[axis]
                self._obeyed = MEMORY * self._obeyed + turned * wrap(angles[1 + axis] - self._angles[1 + axis])
                self._asked = MEMORY * self._asked + turned * turned + 1e-12
            self._report, self._angles, self._body, self._turned = state.gimbal, angles, body, [0.0, 0.0]
            return state.gimbal
        share, (roll, pitch, yaw) = min(max(self._obeyed / self._asked, 0.0), 1.0), self._angles
        roll += body[0] - self._body[0] if self._axes == 1 else 0.0
        yaw += share * self._turned[1] if self._axes == 3 else body[2] - self._body[2]
        return from_euler(roll, pitch + share * self._turned[0], yaw)

    def _follow_commands(self, until_s: float) -> None:
        commands = self._commands
        while commands and self._t_s < until_s:
            while len(commands) > 1 and commands[1][0] <= self._t_s + 1e-9:
                commands.popleft()
            dt_s = min(until_s, commands[1][0] if len(commands) > 1 else math.inf) - self._t_s
            for axis, wanted in enumerate(commands[0][1]):
                turn = wrap(wanted - self._model[axis]) * -math.expm1(-dt_s / LAG_S)
                turn = min(max(turn, -FASTEST * dt_s), FASTEST * dt_s)
                self._model[axis] += turn
                self._turned[axis] += turn
            self._t_s += dt_s
        self._t_s = max(self._t_s, until_s)
