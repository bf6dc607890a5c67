"""The `camera` section."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from testbed.core.geometry import Intrinsics
from testbed.scenario.fields import AnyCase, Count, Delay, Number, Section, in_order


class Calibration(Section):
    """In OpenCV's terms."""

    width: Count
    height: Count
    focal_px: tuple[Number, Number]
    centre_px: tuple[Number, Number]
    distortion: list[Number] = Field([], max_length=14)

    def lens(self) -> Intrinsics:
        from testbed.core.calibration import calibrated

        return calibrated(self.width, self.height, self.focal_px, self.centre_px, self.distortion)


def calibration_settings(path: Path) -> dict[str, Any]:
    """What a calibration file stands for in this section."""
    from testbed.core.calibration import read_calibration

    lens = read_calibration(path)
    size = {"width": lens.width, "height": lens.height}
    focal_px, centre_px = (lens.focal_px, lens.focal_px * lens.aspect), [each - 0.5 for each in lens.centre_px]
    return size | {
        "calibration": size | {"focal_px": focal_px, "centre_px": centre_px, "distortion": [lens.k1, *lens.further]}
    }


class CameraSettings(Section):
    width: Count = Field(640, ge=32, le=4096)
    """Pixels."""
    height: Count = Field(480, ge=32, le=4096)
    """Pixels."""
    fps: Number = Field(30, ge=1, le=120)
    """Frames a second."""
    fov_deg: Number = Field(70, ge=10, le=130)
    """Horizontal field of view, before distortion."""
    calibration: Calibration | None = None
    """The path of OpenCV's or ROS's calibration file, in place of `fov_deg` and `distortion_k1`. It also sets `width`
    and `height`, which you may then scale alike."""
    mount: Annotated[Literal["gimbal", "fixed"], AnyCase] = "gimbal"
    """A gimbal keeps the horizon level and takes pointing commands. A fixed camera tilts with the body."""
    pitch_deg: Number = Field(-30, ge=-90, le=30)
    """Pitch of a fixed camera on the body; negative looks down."""
    gimbal_axes: Count = Field(3, ge=1, le=3)
    """1 is pitch, 2 adds roll, and 3 adds yaw. About an axis that is missing, the camera moves with the body."""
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
        if self.calibration:
            self.lens()
            return self
        corner = math.tan(math.radians(self.fov_deg) / 2) * math.hypot(1, self.height / self.width)
        least = -0.12 / corner**2  # at -4/27 the picture folds over in the corners
        if self.distortion_k1 < least:
            raise ValueError(f"needs distortion_k1 of at least {least:.3f} at this field of view")
        return self

    def lens(self) -> Intrinsics:
        if self.calibration:
            return self.calibration.lens().resized(self.width, self.height)
        return Intrinsics.from_fov(self.width, self.height, self.fov_deg, self.distortion_k1)
