"""Where a gimbal points between two of its reports, which may be a fifth of a second apart."""

import math
from collections import deque

from testbed.controllers.types import VehicleState
from testbed.core.geometry import Quaternion, from_euler, inverse, multiply, pitched_on, to_euler, wrap

LAG_S = 0.06  # with which a gimbal follows its commands
FASTEST = math.radians(150)  # per second
MEMORY = 0.95  # of how well it obeys, from one report to the next
TRUSTED = math.radians(3) ** 2  # it is taken to obey until it has failed to make turns of about this, squared


class GimbalPredictor:
    """The last report is carried on by what the commands since should have done, as far as the gimbal obeys."""

    def __init__(self, axes: int) -> None:
        self._axes = axes
        self._commands: deque[tuple[float, tuple[float, float]]] = deque(maxlen=512)
        self._report: Quaternion | None = None
        self._obeyed = self._asked = 0.0
        self._angles, self._reported_s = (0.0, 0.0), 0.0  # the pitch and yaw of the last report, and its time
        self._skew = 1.0, 0.0, 0.0, 0.0  # from an ideal gimbal's attitude to that report's
        self.period_s = 0.0  # between reports, of late

    def note(self, t_s: float, pointing: tuple[float, float]) -> None:
        self._commands.append((t_s, pointing))

    def predict(self, state: VehicleState) -> Quaternion | None:
        if state.gimbal is None:
            return None
        if self._report is None:
            self._t_s, self._model, self._turned = state.t_s, list(to_euler(state.gimbal)[1:]), [0.0, 0.0]
        self._follow_commands(state.t_s)
        if state.gimbal == self._report:
            share = min(max((self._obeyed + TRUSTED) / (self._asked + TRUSTED), 0.0), 1.0)
            pitch, yaw = (angle + share * turned for angle, turned in zip(self._angles, self._turned, strict=True))
            return multiply(self._ideal(state, pitch, yaw), self._skew)
        angles = to_euler(state.gimbal)[1:]
        if self._report:
            self.period_s = MEMORY * self.period_s + (1 - MEMORY) * (state.t_s - self._reported_s)
            for axis, turned in enumerate(self._turned[: 1 + (self._axes == 3)]):
                self._obeyed = MEMORY * self._obeyed + turned * wrap(angles[axis] - self._angles[axis])
                self._asked = MEMORY * self._asked + turned * turned
        self._report, self._reported_s, self._angles, self._turned = state.gimbal, state.t_s, angles, [0.0, 0.0]
        self._skew = multiply(inverse(self._ideal(state, *angles)), state.gimbal)
        return state.gimbal

    def _ideal(self, state: VehicleState, pitch: float, yaw: float) -> Quaternion:
        if self._axes == 1:
            return pitched_on(state.attitude, pitch)
        return from_euler(0.0, pitch, yaw if self._axes == 3 else state.yaw)

    def _follow_commands(self, until_s: float) -> None:
        commands = self._commands
        self._t_s = max(self._t_s, min(commands[0][0], until_s) if commands else until_s)
        while self._t_s < until_s:
            while len(commands) > 1 and commands[1][0] <= self._t_s + 1e-9:
                commands.popleft()
            dt_s = min(until_s, commands[1][0] if len(commands) > 1 else math.inf) - self._t_s
            for axis, wanted in enumerate(commands[0][1]):
                turn = wrap(wanted - self._model[axis]) * -math.expm1(-dt_s / LAG_S)
                turn = min(max(turn, -FASTEST * dt_s), FASTEST * dt_s)
                self._model[axis] += turn
                self._turned[axis] += turn
            self._t_s += dt_s
