"""`testbed/Follow-v0`: many chases at once, without pictures or scenery."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from testbed.controllers.spaces import TRACK_SIZE
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.envs.randomising import extremes
from testbed.envs.rewards import Truth
from testbed.envs.surrogate import fleet, stepping
from testbed.envs.surrogate.courses import MOMENT, SAMPLE_SIZE, Courses, make_courses, past_steps
from testbed.envs.surrogate.settings import refuse_unmodelled
from testbed.envs.surrogate.tracker_model import load_tracker_model
from testbed.envs.task import Scenarios, Task, checked_render_mode, privileged
from testbed.reports.video import draw_boxes
from testbed.scenario.schema import PHYSICS_HZ, CameraSettings
from testbed.tracker.types import Box, Image
from testbed.world.routes import SAMPLE_S

MAX_ENVS, MAX_COURSES, MAX_BYTES = 262_144, 4096, 2_000_000_000
PADDING = 8  # rows that lie a power of two apart would push each other out of the processor's cache
Info = dict[str, Any]
Indices = NDArray[np.int64]
Track = NDArray[np.float32]


class FollowVectorEnv(VectorEnv[Track, Track, Any]):
    """Follow the target, from boxes that a model of the tracker draws. docs/environments.md has the details.

    Spaces, reward and end
        As in `Chase-v0` with `observation="track"`. A drone can hit only the ground and the target.
    Start
        `reset(seed=n)` prepares the chases of the seeds from n on, `courses` of them, and environment i starts on that
        of n + i. Each later episode is one of them at random.
    Arguments
        `num_envs`; `scenario`, a file or shipped name, or several; `settings`, like `--set`; `tracker`, which is
        `truth`, `ossl` or a file from `testbed fit`; `courses`; `autoreset_mode`; `render_mode`; `max_episode_steps`;
        and those of `Task`: `action`, `gimbal`, `control_hz`, `reward`, `randomise` and `lost_after_s`.
    """

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        scenario: Scenarios = "day_chase",
        settings: Mapping[str, Any] | None = None,
        tracker: str | Path | None = None,
        courses: int = 128,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        observation: str = "track",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **task: Any,
    ) -> None:
        if observation != "track":
            raise BadInputError("Follow-v0 has no pictures. Use testbed/Chase-v0 for pixels.")
        for name, count, most in (("num_envs", num_envs, MAX_ENVS), ("courses", courses, MAX_COURSES)):
            if not (isinstance(count, int | np.integer) and 1 <= count <= most):
                raise BadInputError(f"{name} should be a whole number from 1 to {most:,}, and is {count!r}.")
        if tracker not in (None, "truth"):  # as with --tracker, a slow one never inherits the scenario's latency
            settings = {"tracker.latency_ms": "measured", **(settings or {})}
        self._task = Task(scenario, settings, None, **task)
        scenarios, self.interface = self._task.scenarios, self._task.interface
        if tracker is None and len({each.tracker.name for each in scenarios}) > 1:
            raise BadInputError("The scenarios name different trackers. Choose one with `tracker`.")
        refuse_unmodelled(scenarios + extremes(scenarios, self._task.ranges))
        a_second = SAMPLE_SIZE * 4 / SAMPLE_S + MOMENT.itemsize * self.interface.control_hz
        _fits(courses * max(each.duration_s for each in scenarios) * a_second, "Use fewer courses or shorter episodes.")
        self.tracker_model = load_tracker_model(tracker or scenarios[0].tracker.name)
        self._tracker, self._mode = stepping.tracker_row(self.tracker_model), AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self._mode, "render_fps": self.interface.control_hz}
        self.render_mode, self._most_steps = checked_render_mode(render_mode), max_episode_steps
        self.num_envs, self._count, self._all = int(num_envs), int(courses), np.arange(num_envs)
        self.single_observation_space, self.single_action_space = self._task.track_space, self._task.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._courses: Courses | None = None
        self._seed: int | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Track, Info]:
        if not isinstance(seed, int | None):
            raise BadInputError("Give one whole number as the seed. Environment i gets that number plus i.")
        mask = (options or {}).get("reset_mask")
        if mask is not None and (self._courses is None or seed is not None or np.shape(mask) != (self.num_envs,)):
            raise BadInputError(
                "reset_mask has a flag for each environment. It takes no seed, and needs a reset first."
            )
        super().reset(seed=seed)
        if seed is not None or self._courses is None:
            self._prepare(int(self.np_random.integers(2**31)) if seed is None else seed)
            self._restart(self._all, self._all % self._count)
        else:
            self._restart(self._all if mask is None else np.flatnonzero(mask))
        self._sense(self._all if mask is None else np.flatnonzero(mask))
        return self._tracks, _with_masks(privileged(self._truth(self._actions)), np.ones(self.num_envs, bool))

    def _prepare(self, seed: int) -> None:
        courses = self._courses
        if courses is None or seed != self._seed:
            scenarios = [self._task.scenario_for(seed + index) for index in range(self._count)]
            courses = make_courses(scenarios, self.interface, self.tracker_model)
        blocks, depth = math.ceil(self.num_envs / fleet.LANES), past_steps(courses)
        _fits(blocks * depth * fleet.PAST.itemsize, "Use fewer environments or shorter delays.")
        self._courses, self._seed, self._clock = courses, seed, 0
        episodes = np.zeros(self.num_envs, stepping.EPISODE)
        block = fleet.block_type(courses.rotor_count)
        self._batch = stepping.Batch(np.zeros(blocks, block), np.zeros((blocks, depth), fleet.PAST), episodes)
        fleet.as_rows(self._batch.blocks)[:] = courses.starts[0][:, None]  # for the lanes that are left over
        self._measured = np.zeros((stepping.TRUTH_SIZE, self.num_envs + PADDING))
        self._tracks, self._followed_s = np.zeros((self.num_envs, TRACK_SIZE), np.float32), np.zeros(self.num_envs)
        self._actions: Array = np.zeros((self.num_envs, self.interface.action_size))
        self._over = np.zeros(self.num_envs, bool)

    @property
    def seeds(self) -> Indices:
        """For each environment, the seed with which `Chase-v0` or `testbed run` flies its present chase."""
        return np.asarray(self._batch.episodes["course"] + self._seed)

    def step(self, actions: Track) -> tuple[Track, Array, NDArray[np.bool_], NDArray[np.bool_], Info]:
        courses = self._courses
        if courses is None or (self._mode == AutoresetMode.DISABLED and self._over.any()):
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        numbers, ticks = self._task.checked(actions, (self.num_envs,)), self._task.ticks_a_step
        steps = round(PHYSICS_HZ / self.interface.control_hz)
        stepping.advance(self._batch, courses, self._clock, numbers, ticks, steps // ticks)
        self._clock += steps
        (fresh,) = self._over.nonzero()
        if len(fresh):
            self._restart(fresh)
            numbers[fresh] = 0
        self._sense(self._all)
        out_of_time = self._measured[stepping.OUT_OF_TIME, :-PADDING] > 0
        reward, terminated, truncated, self._followed_s, info = self._task.judge(
            self._truth(numbers), self._followed_s, out_of_time
        )
        if self._most_steps:
            truncated |= ~terminated & (self._batch.episodes["step"] >= self._most_steps)
        if len(fresh):
            for values in (reward, *info["reward_terms"].values()):
                values[fresh] = 0
        self._actions, self._over = numbers, terminated | truncated
        info = _with_masks(info, np.ones(self.num_envs, bool))
        if self._mode == AutoresetMode.SAME_STEP and self._over.any():
            info = self._restart_now(info)
        return self._tracks, reward, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """The newest box of each, on a blank picture."""
        if self._courses is None or self.render_mode is None:
            return None
        return tuple(_sketch(track, self._task.scenarios[0].camera) for track in self._tracks)

    def _restart_now(self, info: Info) -> Info:
        ended, over, last = np.flatnonzero(self._over), self._over.copy(), np.full(self.num_envs, None, object)
        for index in ended.tolist():
            last[index] = self._tracks[index]
        self._restart(ended)
        self._sense(ended)
        final = {"final_obs": last, "_final_obs": over, "final_info": info, "_final_info": over.copy()}
        return info | privileged(self._truth(self._actions)) | final

    def _restart(self, which: Indices, numbers: Indices | None = None) -> None:
        assert self._courses
        numbers = self.np_random.integers(self._count, size=len(which)) if numbers is None else numbers
        stepping.restart(self._batch, fleet.as_rows(self._batch.blocks), self._courses.starts, which, numbers)
        self._actions[which], self._followed_s[which], self._over[which] = 0, 0, False

    def _sense(self, which: Indices) -> None:
        assert self._courses
        fresh = np.empty_like if which is self._all else np.copy  # since the last ones were handed out
        self._tracks, self._measured = fresh(self._tracks), fresh(self._measured)
        tracks, rng = self._tracks.view(stepping.TRACK)[:, 0], self.np_random
        stepping.sense(self._batch, self._courses, self._clock, which, self._tracker, rng, tracks, self._measured)

    def _truth(self, actions: Array) -> Truth:
        rows = self._measured[:, :-PADDING]
        flags = {"in_view": rows[stepping.IN_VIEW] > 0, "collided": rows[stepping.COLLIDED] > 0}
        fields = {name: rows[which].T for name, which in stepping.IN_TRUTH.items()}
        return Truth(**fields, **flags, action=actions, last_action=self._actions)


def _with_masks(info: Info, every: NDArray[np.bool_]) -> Info:
    """Gymnasium marks which environments have each entry. All do."""
    nested = {key: _with_masks(value, every) for key, value in info.items() if type(value) is dict}
    return info | nested | {f"_{key}": every for key in info}


def _sketch(track: Track, camera: CameraSettings) -> Image:
    seen, x, y, width, height = track[:5].tolist()
    across, down = camera.width, camera.height
    box = Box.around((x + 1) * across / 2, (y + 1) * down / 2, width * across, height * down) if seen else None
    return draw_boxes(np.full((down, across, 3), 96, np.uint8), None, box, None)


def _fits(size: float, advice: str) -> None:
    if size > MAX_BYTES:
        raise BadInputError(f"That needs {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g}. {advice}")


class FollowEnv(gymnasium.Env[Track, Track]):
    """One `Follow-v0`, for tools that take no vector environment. A batch is hundreds of times quicker.

    With `courses`, later episodes are among those that were prepared, as in a batch. Without, each has a new seed.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, courses: int | None = None, num_envs: int = 1, **arguments: Any) -> None:
        if num_envs != 1 or "autoreset_mode" in arguments:
            raise BadInputError("num_envs and autoreset_mode are for a batch. Make that with gymnasium.make_vec.")
        self._endless, count = courses is None, 1 if courses is None else courses
        self._batch = batch = FollowVectorEnv(1, courses=count, autoreset_mode=AutoresetMode.DISABLED, **arguments)
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space
        self.interface, self.render_mode = batch.interface, batch.render_mode
        self.metadata = self.metadata | {"render_fps": batch.interface.control_hz}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Track, Info]:
        super().reset(seed=seed)
        if seed is None and self._endless:
            seed = int(self.np_random.integers(2**31))
        observations, info = self._batch.reset(seed=seed)
        return observations[0], _first(info)

    def render(self) -> Any:
        return (self._batch.render() or [None])[0]

    def step(self, action: Track) -> tuple[Track, float, bool, bool, Info]:
        observations, reward, terminated, truncated, info = self._batch.step(np.asarray(action)[None])
        return observations[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), _first(info)


def _first(info: Info) -> Info:
    return {key: _first(each) if isinstance(each, dict) else each[0] for key, each in info.items() if key[0] != "_"}
