"""`testbed/Chase-v0`: the whole simulator, with the agent in the follower's place."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from testbed.controllers.followers.learned import Translator, in_body_axes
from testbed.controllers.spaces import action_for
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array, into_body
from testbed.core.plugins import nearest
from testbed.envs.rewards import Truth
from testbed.envs.task import Scenarios, Task, checked_render_mode, privileged
from testbed.loop.simulation import Exposure, Simulation
from testbed.reports.video import draw_boxes
from testbed.stacks.local import local_stack, tracker_for
from testbed.stacks.pipeline import Answer
from testbed.tracker.adapters import adapt
from testbed.tracker.types import Image, Tracker

OBSERVATIONS = ("track", "pixels", "depth", "both")
_LAST_USER: "WeakValueDictionary[int, ChaseEnv]" = WeakValueDictionary()  # of each ready tracker, by its id


def _timed(tracker: Any) -> Tracker:
    """A user's own object need not take the time between frames."""
    takes_time = "dt_s" in inspect.signature(getattr(tracker, "track", _timed)).parameters
    return tracker if takes_time else adapt(type(tracker).__name__, lambda: tracker, {})


def _parts(observation: str | Sequence[str]) -> list[str]:
    names = list(observation) if isinstance(observation, list | tuple) and observation else [str(observation)]
    for name in names:
        if name not in OBSERVATIONS:
            raise BadInputError(f"There is no observation '{name}'. {nearest(str(name), OBSERVATIONS)}")
    return [part for name in names for part in (("track", "pixels") if name == "both" else (name,))]


class _Agent:
    """In the controller's place: it asks for what the last action did."""

    def __init__(self, reads_depth: bool) -> None:
        self.setpoint, self.reads_depth = Setpoint(), reads_depth

    def step(self, now: Situation) -> Setpoint:
        return self.setpoint


class ChaseEnv(gymnasium.Env[Any, NDArray[np.float32]]):
    """Follow the target. One step is one period of `control_hz`. docs/environments.md has the details.

    Spaces
        The action is a body velocity and a yaw rate, or body rates and a thrust, each from -1 to 1. The observation is
        `track` (the newest box that has arrived, the telemetry, and what follows from them), `pixels` (the newest
        frame that has arrived) or `depth` (likewise, in metres, with 0 where there is no reading). A list of them
        gives a dict, and `both` stands for the first two.
    Reward
        The sum of `info["reward_terms"]`.
    Start
        Hovering behind the target, which is at rest. `reset(seed=n)` builds the world of `testbed run --seed n`.
    End
        `info["ending"]` is `collision` or `lost` (terminated), or `completed` (truncated).
    Arguments
        `scenario`, a file or shipped name, or several; `observation`; `size`, the picture's width and height;
        `settings`, like `--set`; `tracker`, a name as for `--tracker` or a ready object; `render_mode`;
        `prevent_collisions`, whose acting shows in `info["prevented"]`; and those of `Task`: `action`, `gimbal`,
        `control_hz`, `reward`, `randomise` and `lost_after_s`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        scenario: Scenarios = "day_chase",
        observation: str | Sequence[str] = "track",
        settings: Mapping[str, Any] | None = None,
        tracker: str | Tracker | None = None,
        render_mode: str | None = None,
        size: tuple[int, int] | None = None,
        prevent_collisions: bool | None = None,
        **task: Any,
    ) -> None:
        self._parts, self._as_dict = _parts(observation), observation == "both" or not isinstance(observation, str)
        settings = ({"depth": {}} if "depth" in self._parts else {}) | dict(settings or {})
        if prevent_collisions is not None:
            settings["follow.prevent_collisions"] = prevent_collisions
        if size is not None:
            if np.shape(size) != (2,):
                raise BadInputError(f"size is (width, height) in pixels, and this is {size!r}.")
            settings |= {"camera.width": size[0], "camera.height": size[1]}
        unasked = tracker is None and "tracker.name" not in settings
        if observation == "pixels" and unasked and task.setdefault("gimbal", "locked") != "auto":
            tracker, settings = "truth", {"tracker.latency_ms": 0} | settings  # nothing looks at its boxes
        self._task = Task(scenario, settings, tracker if isinstance(tracker, str) else None, **task)
        self._given = None if isinstance(tracker, str) else tracker
        self._trackers: dict[str, Tracker | None] = {}
        self.scenario, self.interface = self._task.scenarios[0], self._task.interface
        found = {part: self._space(part) for part in self._parts}
        self.observation_space = spaces.Dict(list(found.items())) if self._as_dict else found[self._parts[0]]
        self.action_space = self._task.action_space
        self.metadata = self.metadata | {"render_fps": self.interface.control_hz}
        self.render_mode = checked_render_mode(render_mode)
        self._simulation: Simulation | None = None

    def _space(self, part: str) -> spaces.Space[Any]:
        scenarios = self._task.scenarios
        if part == "track":
            return self._task.track_space
        if part == "pixels":
            if len(shapes := {(each.camera.height, each.camera.width) for each in scenarios}) > 1:
                raise BadInputError("The scenarios' pictures differ in size. Give one with size=(width, height).")
            return spaces.Box(0, 255, (*shapes.pop(), 3), np.uint8)
        cameras = [each.depth for each in scenarios if each.depth]
        if len(cameras) < len(scenarios):
            raise BadInputError("The observation `depth` needs a depth camera, and the settings take it away.")
        if len(shapes := {(each.height, each.width) for each in cameras}) > 1:
            raise BadInputError("The scenarios' depth frames differ in size. Set depth.width and depth.height.")
        drawn_m = self._task.ranges.get("depth.range_m", ())
        return spaces.Box(0, max(*(each.range_m for each in cameras), *drawn_m, 1), shapes.pop(), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self._claim_the_tracker()
        self._over = True  # until it has started
        self.scenario = self._task.scenario_for(int(self.np_random.integers(2**31)) if seed is None else seed)
        if (key := self.scenario.tracker.name + repr(self.scenario.tracker.options)) not in self._trackers:
            self._trackers[key] = _timed(self._given) if self._given else tracker_for(self.scenario)
        tracker, self._agent = self._trackers[key], _Agent("depth" in self._parts)
        pictures = bool(tracker or self.render_mode or "pixels" in self._parts)
        self._simulation = simulation = Simulation(self.scenario, pictures, oracle=tracker is None)
        simulation.start(
            local_stack(self.scenario, simulation.mission, tracker, self._agent, simulation.stopwatch), self
        )
        self._translator, self._image = Translator(simulation.mission, self.interface), simulation.newest.frame.image
        self._action: Array = np.zeros(self.interface.action_size)
        self._followed_s, self._over = 0.0, False
        return self._observe(simulation), privileged(self._truth(simulation, self._action)) | {"prevented": False}

    def step(self, action: NDArray[np.float32]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulation = self._running()
        if self._over:
            raise gymnasium.error.ResetNeeded("The episode is over. Call reset().")
        numbers = self._task.checked(action)
        self._agent.setpoint, prevented = self._translator.setpoint(numbers.tolist()), False
        for _ in range(self._task.ticks_a_step):
            self._translator.hear(simulation.situation)
            simulation.step()
            prevented |= simulation.situation.prevented is not None
            if simulation.ended:
                break
        verdict = self._task.judge(self._truth(simulation, numbers), self._followed_s, simulation.ended == "completed")
        terminated, truncated = bool(verdict.terminated), bool(verdict.truncated)
        self._action, self._followed_s, self._over = numbers, verdict.followed_s, terminated or truncated
        info = verdict.info | {"prevented": prevented}
        return self._observe(simulation), float(verdict.reward), terminated, truncated, info

    @property
    def mission(self) -> Mission:
        """This episode's. With `situation` and `action_for`, it lets a controller give demonstrations."""
        return self._running().mission

    @property
    def situation(self) -> Situation:
        return replace(self._running().situation, dt_s=1 / self.interface.control_hz, rate_hz=self.interface.control_hz)

    def action_for(self, setpoint: Setpoint) -> NDArray[np.float32]:
        if "rates" in (setpoint.frame, self.interface.action) or self.interface.gimbal == "agent":
            raise BadInputError("Only a velocity has an action, and not with action='rates' or gimbal='agent'.")
        asked, own, yaw_rate = in_body_axes(setpoint, self.situation.vehicle)
        return np.array(action_for(self.interface, asked, own, yaw_rate), np.float32).clip(-1, 1)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same arguments and random numbers, and no episode under way."""
        return vars(self) | {"_simulation": None, "_trackers": {}}

    def _claim_the_tracker(self) -> None:
        if self._given is None:
            return
        if _LAST_USER.get(id(self._given), self)._simulation:
            raise BadInputError("Another environment is using this tracker. Give its name, or one object to each.")
        _LAST_USER[id(self._given)] = self

    def _running(self) -> Simulation:
        if self._simulation is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._simulation

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        if answer:
            self._image = exposure.frame.image

    def on_tick(self, *_: object) -> None:
        pass

    def _observe(self, simulation: Simulation) -> Any:
        now = simulation.situation
        seen: dict[str, Any] = {"track": self._translator.observe(now)}
        if "pixels" in self._parts:
            seen["pixels"] = np.array(self._image)
        if now.depth:
            seen["depth"] = np.nan_to_num(now.depth.metres)
        return {part: seen[part] for part in self._parts} if self._as_dict else seen[self._parts[0]]

    def _truth(self, simulation: Simulation, action: Array) -> Truth:
        tick, mission = simulation.tick, simulation.mission
        drone, target = tick.drone, tick.target
        seen = into_body(tick.camera, (target.centre - drone.position).tolist())
        return Truth(
            t_s=tick.t_s,
            position=np.array(drone.position),
            velocity=np.array(drone.velocity),
            attitude=np.array(drone.attitude),
            target_position=np.array(target.position),
            target_velocity=np.array(target.velocity),
            in_camera=np.array(seen),
            half_view=simulation.camera.lens.real.half_view,
            wanted_range_m=mission.distance_m,
            wanted_height_m=mission.height_m,
            in_view=tick.in_view,
            collided=simulation.ended == "collision",
            action=action,
            last_action=self._action,
        )

    def render(self) -> Image | None:
        if self._simulation is None or self.render_mode is None:
            return None
        exposure, box = self._simulation.newest, self._simulation.situation.sighting.box
        assert exposure.frame.image is not None
        return draw_boxes(exposure.frame.image, exposure.frame.truth.box, box, exposure.predicted)

    def close(self) -> None:
        if self._simulation:
            self._simulation.close()
            self._simulation = None
