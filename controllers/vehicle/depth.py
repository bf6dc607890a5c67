"""From what a user's class says and gives of a depth camera, to the small frames that the stack maps and stores."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.types import DepthCamera, DepthFrame
from testbed.core.errors import BadInputError
from testbed.core.geometry import Intrinsics, from_euler

Millimetres = NDArray[np.uint16]  # 0 is no reading
LARGEST = (160, 120)  # a frame is reduced to fit this, at which mapping takes about a millisecond
SIDES_PX, FOV_DEG = (8, 4096), (10, 130)
FARTHEST_M = 65.0  # that `Millimetres` can hold
NO_CAMERA_M = 150.0  # no depth camera's usual reading is this far, so the unit is wrong


def depth_frame(t_s: float, millimetres: Millimetres) -> DepthFrame:
    return DepthFrame(t_s, np.where(millimetres > 0, millimetres * np.float32(0.001), np.float32(np.nan)))


class Reducer:
    """Checks what `source` says of itself, by its `first` frame. Each problem is worded to follow the class's name."""

    def __init__(self, source: Any, first: Any, pitch_rad: float) -> None:
        self.shape = rows, columns = (frame := _array(first)).shape
        self._counts = frame.dtype.kind != "f"
        self._unit_m = _number(source, "unit_m", 1e-5, 1, 0.001 if self._counts else 1.0)
        range_m, least_m = _number(source, "range_m", 1, FARTHEST_M), _number(source, "min_range_m", 0.1, 5, 0.4)
        if least_m >= range_m:
            raise BadInputError("has a min_range_m that is not less than its range_m")
        self._side = side = math.ceil(max(columns / LARGEST[0], rows / LARGEST[1]))
        (across_px, down_px), (x, y) = _lens(source, columns, rows)
        width, height = columns // side, rows // side
        offset_px = (x + 0.5) / side - width / 2, (y + 0.5) / side - height / 2
        lens = Intrinsics(width, height, across_px / side, offset_px=offset_px, aspect=down_px / across_px)
        noise_m = _number(source, "noise_m", 0, 2, 0.2)
        self.camera = DepthCamera(lens, from_euler(0, pitch_rad, 0), range_m, least_m, noise_m)

    def reduce(self, given: Any) -> Millimetres:
        """A block of pixels becomes one of its nearest readings, so that a wire outlasts it and a speck does not."""
        frame, camera, side = _array(given), self.camera, self._side
        if frame.shape != self.shape or (frame.dtype.kind != "f") != self._counts:
            raise BadInputError("changed the size or the type of its frames")
        rows, columns = camera.lens.height, camera.lens.width
        blocks = frame[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
        metres = blocks.astype(np.float32, order="C").reshape(rows, columns, -1)
        metres *= np.float32(self._unit_m)
        metres = np.where(metres >= camera.min_range_m, metres, np.float32(np.inf))
        metres.sort()
        nearest = metres[..., (side - 1) // 2]
        within = nearest <= camera.range_m
        if not within.any() and not self._counts:
            _check_unit(nearest)
        return np.asarray(np.where(within, np.round(nearest.clip(max=FARTHEST_M) * 1000), 0), np.uint16)


def _check_unit(metres: NDArray[np.float32]) -> None:
    """Millimetres that are taken for metres would all be out of range, which looks just like open air."""
    read = metres[np.isfinite(metres)]
    if len(read) and NO_CAMERA_M < read.min() < read.max():
        raise BadInputError(
            f"reads {read.min():.0f} m at the nearest. If those are millimetres, set its unit_m to 0.001"
        )


def _array(given: Any) -> NDArray[Any]:
    frame = np.asarray(given)
    frame = frame[..., 0] if frame.shape[2:] == (1,) else frame
    if frame.ndim != 2 or frame.dtype.kind not in "uif" or frame.dtype.itemsize < 2:
        raise BadInputError(
            f"gave {frame.dtype} of shape {frame.shape}. A frame is rows x columns of integer millimetres or of "
            "float metres, and not a picture of them"
        )
    if not SIDES_PX[0] <= min(frame.shape) <= max(frame.shape) <= min(SIDES_PX[1], 10 * min(frame.shape)):
        raise BadInputError(
            f"gave a frame of shape {frame.shape}. Its sides should be from {SIDES_PX[0]} to {SIDES_PX[1]}, and "
            "within ten times of each other"
        )
    return frame


def _number(source: Any, name: str, low: float, high: float, default: float | None = None) -> float:
    value = getattr(source, name, default)
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise BadInputError(f"needs an attribute {name} from {low:g} to {high:g}, and has {value!r}")
    return float(value)


def _lens(source: Any, columns: int, rows: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """The focal lengths and the centre, which is counted from the middle of the first pixel, as in OpenCV."""
    if (given := getattr(source, "intrinsics", None)) is None:
        if not hasattr(source, "fov_deg"):
            raise BadInputError("needs an attribute fov_deg, or intrinsics = (fx, fy, cx, cy)")
        focal_px = Intrinsics.from_fov(columns, rows, _number(source, "fov_deg", *FOV_DEG)).focal_px
        return (focal_px, focal_px), ((columns - 1) / 2, (rows - 1) / 2)
    try:
        fx, fy, cx, cy = map(float, given)
    except (TypeError, ValueError):
        raise BadInputError(f"has the intrinsics {given!r}, which should be (fx, fy, cx, cy) in pixels") from None
    fits = FOV_DEG[0] <= math.degrees(2 * math.atan2(columns / 2, fx)) <= FOV_DEG[1] and fx / 2 < fy < 2 * fx
    if not (fits and abs(cx / columns - 0.5) < 0.1 and abs(cy / rows - 0.5) < 0.1):
        raise BadInputError(f"has the intrinsics {given!r}, which are not those of a frame of {columns}x{rows}")
    return (fx, fy), (cx, cy)
