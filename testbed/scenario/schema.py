"""Every setting of a scenario, with its unit, range and default."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import (
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    field_validator,
    model_serializer,
    model_validator,
)

from testbed.controllers.registry import BUILT_IN
from testbed.core.plugins import nearest
from testbed.reports.measures import MEASURES
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.autopilot import AutopilotSettings, Fault, FaultKind
from testbed.scenario.camera import CameraSettings
from testbed.scenario.events import Event, check_events
from testbed.scenario.fields import (
    REACH_M,
    AnyCase,
    Count,
    Delay,
    KeyedError,
    Number,
    Option,
    Section,
)
from testbed.scenario.ranging import DepthSettings, RangeFinderSettings
from testbed.scenario.renderer import RendererSettings
from testbed.scenario.rig import drawn
from testbed.scenario.safety import SAFETY, safety_bounds
from testbed.scenario.search import SearchSettings
from testbed.scenario.target import TargetSettings
from testbed.scenario.tracker import TrackerSettings
from testbed.scenario.world import WorldSettings

PHYSICS_HZ = 250


ComputeTime = Annotated[
    Annotated[Delay, Tag("float")] | Annotated[Literal["measured"], AnyCase, Tag("str")],
    Discriminator(lambda value: "str" if str(value).lower() == "measured" else "float"),
]


class ControllerSettings(Section):
    name: str = "predictive"
    """`predictive`, `ibvs` or an installed entry point."""
    compensate: bool = True
    """False treats each box as if it had been exposed on arrival, and changes nothing else."""
    latency_ms: Delay = 10
    """From the tracker's result to the controller."""
    rate_hz: Number = Field(50, ge=2, le=PHYSICS_HZ)
    """Setpoints a second. The period must be a whole number of 4 ms physics steps."""
    compute_ms: ComputeTime | None = None
    """Time that each step takes on the simulated clock, or `measured` for the wall-clock time of the call. Left out,
    a controller or policy of your own is measured, and a built-in one costs nothing."""
    options: dict[str, Option] = {}
    """Passed to the controller."""

    @field_validator("rate_hz")
    @classmethod
    def _whole_steps(cls, rate_hz: float) -> float:
        if not math.isclose(PHYSICS_HZ / rate_hz, round(PHYSICS_HZ / rate_hz)):
            raise ValueError(f"should divide {PHYSICS_HZ}, as 10, 25, 50 and 125 do")
        return rate_hz

    @property
    def charged_ms(self) -> float | str:
        if self.compute_ms is None:
            return 0 if self.name in BUILT_IN else "measured"
        return self.compute_ms

    @property
    def period_us(self) -> int:
        return round(1e6 / self.rate_hz)


class FollowSettings(Section):
    distance_m: Number = Field(15, ge=2, le=150)
    """Wanted horizontal range to the target."""
    height_m: Number = Field(12, ge=1, le=120)
    """Wanted height above the target."""
    max_height_m: Number = Field(120, ge=2, le=500)
    """The envelope's ceiling, above home."""
    min_height_m: Number | None = Field(None, ge=-500, le=500)
    """Its floor: above the ground that a range finder sees, or else above home, where a negative one allows going
    downhill. Left out, it is 2 m, or half of the wanted height above the ground if that is less."""
    max_radius_m: Number = Field(3000, ge=10, le=10_000)
    """Its fence: a circle around home."""
    max_speed_mps: Number | None = Field(None, ge=0.5, le=50)
    """Its horizontal speed limit. Left out, it is the autopilot's `MPC_XY_VEL_MAX`."""
    max_climb_mps: Number | None = Field(None, ge=0.1, le=10)
    """Its climb limit. Left out, it is `MPC_Z_VEL_MAX_UP`."""
    max_descent_mps: Number | None = Field(None, ge=0.1, le=10)
    """Its descent limit. Left out, it is `MPC_Z_VEL_MAX_DN`."""
    max_accel_mps2: Number | None = Field(None, ge=0.5, le=30)
    """Its limit of horizontal acceleration. Left out, it is what a tilt of `MPC_TILTMAX_AIR` gives."""
    clearance_m: Number | None = Field(None, ge=0.05, le=10)
    """The gap to keep from what a depth camera sees. Left out, it is 0.2 m up to a height of 2 m, and 1 m from 6 m."""
    prevent_collisions: bool = True
    """With a depth camera, the envelope keeps that gap for any controller. False tests a controller on its own."""


class TelemetrySettings(Section):
    latency_ms: Number = Field(20, ge=0, le=1000)
    """Age of the vehicle state that the controller receives."""
    position_noise_m: Number = Field(0.15, ge=0, le=10)
    """Standard deviation of the slowly wandering position error."""
    velocity_noise_mps: Number = Field(0.05, ge=0, le=3)
    """Likewise for velocity."""
    attitude_noise_deg: Number = Field(0.15, ge=0, le=10)
    """Likewise for the body's and the gimbal's attitude."""
    clock_offset_ms: Number = Field(0, ge=-500, le=500)
    """Error of the frames' time stamps against the autopilot's clock."""
    clock_drift_ms: Number = Field(0, ge=-100, le=100)
    """That error swings by this much either way, over two minutes."""
    stamp_jitter_ms: Number = Field(0, ge=0, le=50)
    """Standard deviation of a further error, new in each stamp."""
    delay_jitter_ms: Number = Field(0, ge=0, le=200)
    """Standard deviation of `camera.latency_ms`."""
    mount_error_deg: Number = Field(0, ge=-15, le=15)
    """Error of the calibrated camera pitch and yaw. The next three add to it."""
    mount_roll_deg: Number = Field(0, ge=-15, le=15)
    """Error of the calibrated camera roll."""
    mount_pitch_deg: Number = Field(0, ge=-15, le=15)
    """Error of its pitch."""
    mount_yaw_deg: Number = Field(0, ge=-15, le=15)
    """Error of its yaw."""
    focal_error: Number = Field(0, ge=-0.3, le=0.3)
    """Relative error of the calibrated focal length."""
    attitude_lag_ms: Number = Field(8, ge=0, le=100)
    """How much older the embedded autopilot's attitude is than its time stamp, to the nearest 4 ms. PX4 SITL's is 8."""
    gimbal_report_hz: Number | None = Field(None, ge=1, le=250)
    """How often a gimbal reports its attitude. Left out, it does so at every tick."""
    height_drift_m: Number = Field(0, ge=-10, le=10)
    """The autopilot's height comes to be this much too high over the first 30 s."""
    first_box_slack: Number = Field(0, ge=0, le=2)
    """The first box is this share wider and taller than the target."""

    @property
    def mount_errors_deg(self) -> tuple[float, float, float]:
        return (
            self.mount_roll_deg,
            self.mount_error_deg + self.mount_pitch_deg,
            self.mount_error_deg + self.mount_yaw_deg,
        )


class Check(Section):
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _bounded(self) -> "Check":
        if self.min is None and self.max is None:
            raise ValueError("needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has min above max, so it could never pass")
        return self


class Scenario(Section):
    name: str = Field("scenario", min_length=1, max_length=200)
    """The file's name unless given. It is not inherited."""
    description: str = Field("", max_length=2000)
    """What the scenario tests. It is not inherited."""
    seed: Count = Field(1, ge=0, lt=2**63)
    """Fixes the world, the route, the traffic and all noise."""
    duration_s: Number = Field(60, ge=0.5, le=3600)
    """Length of the chase, after take-off."""
    rig: Annotated[Literal["ideal", "typical"], AnyCase] = "typical"
    """`typical` draws an ordinary drone's errors from the seed. A setting that is given is not drawn."""
    rig_scale: Number = Field(1, ge=0.1, le=2)
    """Multiplies the errors that are drawn."""
    start: Annotated[Literal["box", "search"], AnyCase] = "box"
    """With `search` the stack gets no first box, only the target's kind and a picture of it."""
    search: SearchSettings = SearchSettings()
    world: WorldSettings = WorldSettings()
    target: TargetSettings = TargetSettings()
    camera: CameraSettings = CameraSettings()
    depth: DepthSettings | None = None
    range_finder: RangeFinderSettings | None = None
    tracker: TrackerSettings = TrackerSettings()
    controller: ControllerSettings = ControllerSettings()
    follow: FollowSettings = FollowSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    airframe: AirframeSettings = AirframeSettings()
    renderer: RendererSettings = RendererSettings()
    autopilot: AutopilotSettings = AutopilotSettings()
    faults: list[Fault] = Field([], max_length=100)
    """Things that go wrong in flight."""
    events: list[Event] = Field([], max_length=100)
    """What the target does at set times."""
    checks: dict[str, Check | None] = {"follow.following": Check(min=0.9), "tracking.on_target": Check(min=0.8)}
    """Bounds on scores, by dotted name. Given here, they replace these defaults. They add to the safety checks that
    every run has, and a safety check goes only when it is set to `null`."""

    @field_validator("checks")
    @classmethod
    def _measurable(cls, checks: dict[str, Check | None]) -> dict[str, Check | None]:
        for name, check in checks.items():
            if name not in MEASURES:
                raise KeyedError(name, f"is not a score. {nearest(name, MEASURES)}")
            if check is None:
                if name not in SAFETY:
                    raise KeyedError(name, "is null, but there is no such check to remove")
                continue
            low, high = MEASURES[name].low, MEASURES[name].high
            if any(bound is not None and not low <= bound <= high for bound in (check.min, check.max)):
                raise KeyedError(name, f"runs from {low:g} to {high:g}, and the bound is outside that")
        return checks

    @model_serializer(mode="wrap")
    def _without_the_draw(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """What the rig is to draw is left out. Written down, it would count as given."""
        data: dict[str, Any] = dump(self)
        for part, values in drawn(self).items():
            for name in values:
                data.get(part, {}).pop(name, None)
        return data

    def first_place(self) -> tuple[float, float]:
        """How far the drone starts behind the target, and by what angle it is turned from it."""
        turn, away = self.search.drawn(self.seed) if self.start == "search" else (0.0, 1.0)
        return away * self.follow.distance_m, turn

    def suffers(self, kind: FaultKind, t_s: float) -> bool:
        return any(fault.kind == kind and fault.active(t_s) for fault in self.faults)

    def reads_pictures(self, judged: Collection[str] = ()) -> bool:
        """Besides a tracker and a viewer. `judged` are the scores that are needed besides those of its checks."""
        return "scene.mean_brightness" in {*judged, *self.all_checks()} or self.renderer.backend != "embedded"

    def all_checks(self) -> dict[str, Check]:
        """What a run is judged by. A `min` or `max` of the scenario's own takes the place of a safety check's."""
        follow = self.follow
        bounds = safety_bounds(follow.distance_m, follow.height_m, self.target.altitude_m, self.start == "search")
        for name, check in self.checks.items():
            safety = bounds.pop(name, {})
            if check:
                bounds[name] = safety | check.model_dump(exclude_none=True)
        return {name: Check.model_construct(None, **each) for name, each in bounds.items()}

    @model_validator(mode="after")
    def _within_limits(self) -> "Scenario":
        if self.follow.height_m + self.target.altitude_m > self.follow.max_height_m:
            raise KeyedError("follow", "wants a height above its own max_height_m")
        if self.follow.height_m + self.target.altitude_m < (self.follow.min_height_m or 0):
            raise KeyedError("follow", "wants a height below its own min_height_m")
        if any(fault.at_s >= self.duration_s for fault in self.faults):
            raise KeyedError("faults", "has one that starts after the chase has ended")
        if not self.depth and any(fault.kind.startswith("depth_") for fault in self.faults):
            raise KeyedError("faults", "has one of the depth camera, and there is none. Add `depth: {}`")
        if self.start == "search" and self.renderer.backend == "airsim":
            raise KeyedError("start", "cannot be search with AirSim, whose target cannot be pictured in other light")
        if not self.world.site and any(max(map(abs, point[:2])) > REACH_M for point in self.target.route or ()):
            raise KeyedError(
                "target",
                f"has a route that goes over {REACH_M} m from the origin, and so beyond any seeded roads. With "
                "`site: {}` under `world`, the world grows around it instead",
            )
        if self.world.site and self.world.site.map and self.target.behaviour == "u_turn":
            raise KeyedError("target", "cannot have the behaviour u_turn on a map. Give it `turn_round` in events")
        check_events(self.events, self.target, self.world.kind, self.duration_s)
        return self
