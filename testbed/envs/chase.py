"""`testbed/Chase-v0`: the whole simulator, with the agent in the follower's place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from testbed.controllers.types import Setpoint, Situation
from testbed.envs import task
from testbed.loop.pipeline import Answer
from testbed.loop.run import tracker_for
from testbed.loop.simulation import Exposure, Simulation
from testbed.loop.tick import Tick
from testbed.reports.following import LONGEST_GAP_S
from testbed.reports.video import draw_boxes
from testbed.scenario.loading import load_scenario
from testbed.tracker.errors import BadInputError
from testbed.tracker.plugins import nearest
from testbed.tracker.types import Image, Tracker


class ChaseEnv(gymnasium.Env[Any, NDArray[np.float32]]):
    """Follow the target. One step is one period of `controller.rate_hz`.

    Spaces
        The action is forward, right and down speed and yaw rate, each from -1 to 1. The observation is `track` (the
        newest box that has arrived, and the telemetry), `pixels` (the newest frame that the tracker has reached) or
        `both`, as a dict. docs/environments.md lists the entries.
    Reward
        The sum of `info["reward_terms"]`.
    Start
        Hovering behind the target, which is at rest. `reset(seed=n)` builds the world of `testbed run --seed n`.
    End
        `info["ending"]` is `collision` or `lost` (terminated), or `completed` (truncated).
    Arguments
        `scenario`, a file or shipped name; `observation`; `settings`, like `--set`; `tracker`, a name as for
        `--tracker` or a ready object; `render_mode`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        scenario: str | Path = "day_chase",
        observation: str = "track",
        settings: Mapping[str, Any] | None = None,
        tracker: str | Tracker | None = None,
        render_mode: str | None = None,
    ) -> None:
        name = tracker if isinstance(tracker, str) else None
        self._tracker = None if isinstance(tracker, str) else tracker
        self.scenario = load_scenario(scenario, tracker=name, settings={"autopilot.link": "direct", **(settings or {})})
        camera = self.scenario.camera
        track = spaces.Box(-task.TRACK_BOUND, task.TRACK_BOUND, (task.TRACK_SIZE,), np.float32)
        pixels = spaces.Box(0, 255, (camera.height, camera.width, 3), np.uint8)
        choices: dict[str, spaces.Space[Any]] = {"track": track, "pixels": pixels}
        choices["both"] = spaces.Dict(dict(choices))
        if observation not in choices:
            raise BadInputError(f"There is no observation '{observation}'. {nearest(observation, choices)}")
        self.observation_space, self.action_space = choices[observation], spaces.Box(-1, 1, (task.ACTION_SIZE,))
        self.metadata = self.metadata | {"render_fps": self.scenario.controller.rate_hz}
        self._observation, self.render_mode = observation, render_mode
        self._simulation: Simulation | None = None
        self._ending: str | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        scenario = self.scenario.model_copy(
            update={"seed": int(self.np_random.integers(2**31)) if seed is None else seed}
        )
        self._tracker = self._tracker or tracker_for(scenario)
        pictures = bool(self._tracker or self.render_mode or self._observation != "track")
        self._simulation = simulation = Simulation(scenario, self._tracker, pictures)
        simulation.start(self)
        self._image, self._following_s, self._ending = simulation.newest.frame.image, 0.0, None
        return self._observe(simulation), self._info(simulation)

    def step(self, action: NDArray[np.float32]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulation = self._simulation
        if simulation is None or self._ending:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        if np.shape(action) != (task.ACTION_SIZE,) or not np.isfinite(action).all():
            raise BadInputError(f"An action is {task.ACTION_SIZE} finite numbers, and this is {action!r}.")
        simulation.step(task.to_setpoint(action, simulation.situation, simulation.mission))
        tick = simulation.tick
        terms = task.reward_terms(tick, simulation.mission, simulation.ended == "collision")
        if terms["following"]:
            self._following_s = tick.t_s
        self._ending = ending = simulation.ended or ("lost" if tick.t_s - self._following_s > LONGEST_GAP_S else None)
        info = self._info(simulation) | {"reward_terms": terms} | ({"ending": ending} if ending else {})
        return (
            self._observe(simulation),
            sum(terms.values()),
            ending in ("collision", "lost"),
            ending == "completed",
            info,
        )

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        if answer:
            self._image = exposure.frame.image

    def on_tick(self, tick: Tick, now: Situation, setpoint: Setpoint) -> None:
        pass

    def _observe(self, simulation: Simulation) -> Any:
        if self._observation == "pixels":
            return np.array(self._image)
        track = task.track_vector(simulation.situation, simulation.mission)
        return track if self._observation == "track" else {"track": track, "pixels": np.array(self._image)}

    def _info(self, simulation: Simulation) -> dict[str, Any]:
        """The truth, which a real drone would not have."""
        tick = simulation.tick
        return {
            "t_s": tick.t_s,
            "position": tick.drone.position.copy(),
            "target_position": tick.target.position.copy(),
            "range_m": tick.range_m,
            "in_view": tick.in_view,
        }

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
