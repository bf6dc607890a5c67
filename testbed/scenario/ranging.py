"""The `depth` and `range_finder` sections."""

from pydantic import Field, model_validator

from testbed.core.geometry import Intrinsics
from testbed.scenario.fields import Count, Delay, KeyedError, Number, Section


class DepthSettings(Section):
    """A stereo camera that is fixed to the body. Left out, there is none, and `depth: {}` gives these defaults."""

    width: Count = Field(160, ge=8, le=640)
    """Pixels."""
    height: Count = Field(120, ge=8, le=480)
    """Pixels."""
    fps: Number = Field(15, ge=1, le=90)
    """Frames a second."""
    fov_deg: Number = Field(87, ge=10, le=130)
    """Horizontal field of view."""
    pitch_deg: Number = Field(0, ge=-90, le=30)
    """Its pitch on the body; negative looks down."""
    range_m: Number = Field(20, ge=1, le=100)
    """The farthest that it reads in daylight, along its axis."""
    min_range_m: Number = Field(0.4, ge=0.1, le=5)
    """The nearest that it reads."""
    dark_range_m: Number = Field(6, ge=0, le=100)
    """The farthest that it reads with no light but its own projector's."""
    latency_ms: Delay = 60
    """From the exposure until the stack has the frame."""
    noise_m: Number = Field(0.2, ge=0, le=2)
    """Standard deviation of the error at 10 m. It grows with the square of the range."""
    holes: bool = True
    """False keeps the readings that stereo loses: at edges, on thin things and near the end of its reach."""

    @model_validator(mode="after")
    def _reads_something(self) -> "DepthSettings":
        if self.min_range_m >= self.range_m:
            raise KeyedError("min_range_m", "should be less than range_m")
        return self

    def lens(self) -> Intrinsics:
        return Intrinsics.from_fov(self.width, self.height, self.fov_deg)


class RangeFinderSettings(Section):
    """A laser along the body's down axis. Left out, there is none, and `range_finder: {}` gives these defaults."""

    rate_hz: Number = Field(20, ge=1, le=250)
    """Readings a second."""
    range_m: Number = Field(40, ge=1, le=200)
    """The farthest that it reads."""
    latency_ms: Delay = 20
    """From the reading until the stack has it."""
    noise_m: Number = Field(0.03, ge=0, le=2)
    """Standard deviation of the error."""
