"""What the two environments have in common: their arguments, spaces, rewards and endings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from testbed.controllers.spaces import TRACK, TRACK_BOUND, Interface
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.envs.randomising import Ranges, checked_ranges, draw
from testbed.envs.rewards import Reward, Truth, Values, find_reward
from testbed.reports.following import LONGEST_GAP_S
from testbed.scenario.loading import load_scenario
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import PHYSICS_HZ, Scenario

Scenarios = str | Path | Sequence[str | Path]
ENDINGS = np.array(("", "completed", "lost", "collision"), object)
SHOWN = "t_s", "position", "velocity", "target_position", "target_velocity", "range_m", "height_m", "in_view"


class Verdict(NamedTuple):
    reward: Values
    terminated: Values
    truncated: Values
    followed_s: Values  # when it was last following
    info: dict[str, Any]


class Task:
    def __init__(
        self,
        scenario: Scenarios,
        settings: Mapping[str, Any] | None,
        tracker: str | None,
        *,
        action: str = "velocity",
        gimbal: str = "auto",
        control_hz: float | None = None,
        reward: str | Reward = "follow",
        randomise: Ranges | bool = False,
        lost_after_s: float = LONGEST_GAP_S,
    ) -> None:
        names = [scenario] if isinstance(scenario, str | Path) else list(scenario)
        if not names:
            raise BadInputError("Give at least one scenario.")
        settings = {"autopilot.link": "direct", **(settings or {})}
        scenarios = [load_scenario(name, tracker=tracker, settings=settings) for name in names]
        if any(each.start == "search" for each in scenarios):
            raise BadInputError(
                "An episode starts with the target marked, so it cannot have `start: search`. "
                "Give settings={'start': 'box'}, or fly the policy on this scenario with `testbed run`."
            )
        rate_hz = scenarios[0].controller.rate_hz
        speed_mps = max((DEFAULTS | each.autopilot.parameters)["MPC_XY_VEL_MAX"] for each in scenarios)
        self.interface = Interface(action, gimbal, rate_hz if control_hz is None else control_hz, speed_mps)
        if not self.interface.ticks_a_step(PHYSICS_HZ) or self.interface.control_hz < 2:
            raise BadInputError(f"control_hz should be at least 2 and divide {PHYSICS_HZ}, as 10, 25, 50 and 125 do.")
        if not self.interface.ticks_a_step(rate_hz):
            rate_hz = self.interface.control_hz
        self.ticks_a_step = round(rate_hz / self.interface.control_hz)
        self.scenarios = [
            each.model_copy(update={"controller": each.controller.model_copy(update={"rate_hz": rate_hz})})
            for each in scenarios
        ]
        self.ranges, self._reward = checked_ranges(randomise, self.scenarios), find_reward(reward)
        mounts = [each.camera.mount for each in scenarios] + list(self.ranges.get("camera.mount", ()))
        if gimbal == "agent" and "fixed" in mounts:
            raise BadInputError("gimbal='agent' needs camera.mount: gimbal, and this camera is fixed.")
        if not (isinstance(lost_after_s, int | float) and lost_after_s >= 0):
            raise BadInputError("lost_after_s should be a number of seconds, or math.inf for never.")
        self._lost_after_s = lost_after_s
        self.action_space = spaces.Box(-1, 1, (self.interface.action_size,), np.float32)
        self.track_space = spaces.Box(-TRACK_BOUND, TRACK_BOUND, (len(TRACK),), np.float32)

    def scenario_for(self, seed: int) -> Scenario:
        return draw(self.scenarios, self.ranges, seed)

    def checked(self, action: Any, batch: tuple[int, ...] = ()) -> Array:
        """A copy within the bounds."""
        shape = (*batch, self.interface.action_size)
        try:
            numbers = np.array(action, float, order="C")
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if numbers.shape != shape or not np.isfinite(numbers).all():
            raise BadInputError(f"An action is an array of finite numbers of shape {shape}, and this is {action!r}.")
        return numbers.clip(-1.0, 1.0, out=numbers)

    def judge(self, truth: Truth, followed_s: Values, out_of_time: Values) -> Verdict:
        terms = self._reward(truth)
        if not (isinstance(terms, Mapping) and terms):
            raise BadInputError(f"A reward returns a dict of named terms, and this one returned {terms!r}.")
        zero = 0 * truth.t_s  # a constant term counts for each environment
        terms = {name: zero + term for name, term in terms.items()}
        reward = sum(terms.values())
        if np.shape(reward) != np.shape(truth.t_s) or not np.isfinite(reward).all():
            raise BadInputError(f"A reward's terms are one finite number for each environment, and these are {terms}.")
        followed_s = np.where(truth.following, truth.t_s, followed_s)
        lost = truth.t_s - followed_s > self._lost_after_s + 1e-6
        terminated = lost | truth.collided
        ending = ENDINGS[np.maximum(np.maximum(out_of_time, 2 * lost), 3 * truth.collided)]
        info = privileged(truth) | {"reward_terms": terms, "ending": ending}
        return Verdict(reward, terminated, ~terminated & out_of_time, followed_s, info)


def checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise BadInputError(f"The only render_mode is 'rgb_array', and this is '{render_mode}'.")
    return render_mode


def privileged(truth: Truth) -> dict[str, Any]:
    return {name: getattr(truth, name) for name in (*SHOWN, "following")}
