"""Every setting of a scenario, with its unit, range and default."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator, model_validator

from testbed.controllers.registry import BUILT_IN
from testbed.core.plugins import nearest
from testbed.reports.measures import MEASURES
from testbed.scenario.autopilot import AutopilotSettings, Fault
from testbed.scenario.fields import (
    AnyCase,
    Count,
    Delay,
    KeyedError,
    Number,
    Option,
    Section,
    in_order,
)
from testbed.scenario.renderer import RendererSettings
from testbed.scenario.safety import SAFETY, safety_bounds
from testbed.scenario.target import TargetSettings
from testbed.scenario.tracker import TrackerSettings

PHYSICS_HZ = 250

WorldKind = Literal["town", "country", "park", "field", "highway"]
Light = Literal["noon", "afternoon", "overcast", "dusk", "night", "unlit"]


ComputeTime = Annotated[
    Annotated[Delay, Tag("float")] | Annotated[Literal["measured"], AnyCase, Tag("str")],
    Discriminator(lambda value: "str" if str(value).lower() == "measured" else "float"),
]


class Wind(Section):
    speed_mps: Number = Field(0, ge=0, le=25)
    """Steady wind."""
    from_deg: Number = Field(270, ge=0, le=360)
    """The compass direction that it comes from."""
    gust_mps: Number = Field(0, ge=0, le=10)
    """Standard deviation of the gusts on each horizontal axis."""


class WorldSettings(Section):
    kind: Annotated[WorldKind, AnyCase] = "town"
    """The landscape and its roads."""
    light: Annotated[Light, AnyCase] = "noon"
    """`night` has street lamps and a town's sky glow; `unlit` has only the moon and headlights."""
    weather: Annotated[Literal["clear", "fog", "rain"], AnyCase] = "clear"
    """Fog leaves about 70 m of sight. Rain adds streaks, haze and wet ground."""
    wind: Wind = Wind()
    traffic: Count = Field(10, ge=0, le=100)
    """Other road users moving around the target at any time."""
    size_m: Number = Field(480, ge=250, le=2000)
    """Side of the square that the roads cover."""
    unlit_share: Number = Field(0, ge=0, le=1)
    """At least this share of the target's route has no street lamp."""
    covers_per_min: Number = Field(0, ge=0, le=8)
    """Bridges and tree tunnels over the route, each sized to hide the target for one to two seconds."""
    corridor_width_m: Number = Field(36, ge=0, le=200)
    """Within this distance of the route, nothing is taller than `corridor_height_m`."""
    corridor_height_m: Number = Field(9, ge=7, le=100)
    """The followers avoid no obstacles, so keep this below the height that they fly at."""


class CameraSettings(Section):
    width: Count = Field(640, ge=32, le=4096)
    """Pixels."""
    height: Count = Field(480, ge=32, le=4096)
    """Pixels."""
    fps: Number = Field(30, ge=1, le=120)
    """Frames a second."""
    fov_deg: Number = Field(70, ge=10, le=130)
    """Horizontal field of view, before distortion."""
    mount: Annotated[Literal["gimbal", "fixed"], AnyCase] = "gimbal"
    """A gimbal keeps the horizon level and takes pointing commands. A fixed camera tilts with the body."""
    pitch_deg: Number = Field(-30, ge=-90, le=30)
    """Pitch of a fixed camera on the body; negative looks down."""
    gimbal_pitch_deg: Annotated[tuple[Number, Number], AfterValidator(in_order)] = (-90, 20)
    """The gimbal's lowest and highest pitch."""
    gimbal_yaw_deg: Number = Field(90, ge=0, le=180)
    """How far the gimbal turns either side of the nose."""
    gimbal_rate_dps: Number = Field(120, gt=0, le=1000)
    """The gimbal's fastest slew."""
    latency_ms: Delay = 60
    """From the middle of the exposure until the tracker can take the frame."""
    max_exposure_ms: Number = Field(16, ge=0.5, le=100)
    """Auto-exposure lengthens the exposure up to this, or the frame period, and then raises the gain."""
    max_gain: Number = Field(32, ge=1, le=512)
    """Highest sensor gain."""
    readout_ms: Number = Field(0, ge=0, le=50)
    """Rolling shutter: time from the top row to the bottom row. 0 is a global shutter."""
    distortion_k1: Number = Field(0, ge=-0.3, le=0.3)
    """Radial distortion as OpenCV defines it; negative is barrel."""
    vibration_deg: Number = Field(0.03, ge=0, le=3)
    """RMS shake of the camera about each axis, unseen by the telemetry."""
    drop_share: Number = Field(0, ge=0, le=0.9)
    """Share of frames that never reach the tracker."""

    @model_validator(mode="after")
    def _lens_can_exist(self) -> "CameraSettings":
        corner = math.tan(math.radians(self.fov_deg) / 2) * math.hypot(1, self.height / self.width)
        least = -0.12 / corner**2  # at -4/27 the picture folds over in the corners
        if self.distortion_k1 < least:
            raise ValueError(f"needs distortion_k1 of at least {least:.3f} at this field of view")
        return self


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
    min_height_m: Number | None = Field(None, ge=0, le=500)
    """Its floor. Left out, it is 2 m, or half of the wanted height above the ground if that is less."""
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
    mount_error_deg: Number = Field(0, ge=-15, le=15)
    """Error of the calibrated camera pitch and yaw."""
    focal_error: Number = Field(0, ge=-0.3, le=0.3)
    """Relative error of the calibrated focal length."""


class AirframeSettings(Section):
    mass_kg: Number = Field(1.5, ge=0.2, le=25)
    """Take-off mass."""
    inertia_kgm2: tuple[Annotated[Number, Field(ge=0.001, le=5)], ...] = Field(
        (0.029, 0.029, 0.055), min_length=3, max_length=3
    )
    """About the forward, right and down axes."""
    thrust_to_weight: Number = Field(2, ge=1.2, le=6)
    """At full throttle."""
    motor_lag_ms: Number = Field(30, ge=1, le=200)
    """Time constant of a rotor's thrust."""
    drag_per_s: Number = Field(0.15, ge=0, le=2)
    """Deceleration for each m/s of air speed."""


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
    world: WorldSettings = WorldSettings()
    target: TargetSettings = TargetSettings()
    camera: CameraSettings = CameraSettings()
    tracker: TrackerSettings = TrackerSettings()
    controller: ControllerSettings = ControllerSettings()
    follow: FollowSettings = FollowSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    airframe: AirframeSettings = AirframeSettings()
    renderer: RendererSettings = RendererSettings()
    autopilot: AutopilotSettings = AutopilotSettings()
    faults: list[Fault] = Field([], max_length=100)
    """Things that go wrong in flight."""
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

    def all_checks(self) -> dict[str, Check]:
        """What a run is judged by. A `min` or `max` of the scenario's own takes the place of a safety check's."""
        bounds = safety_bounds(self.follow.distance_m, self.follow.height_m, self.target.altitude_m)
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
        return self
