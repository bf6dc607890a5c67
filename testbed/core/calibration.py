"""A camera's calibration, from the file that OpenCV's or ROS's tools write."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ruamel.yaml import YAML, YAMLError

from testbed.core.errors import BadInputError
from testbed.core.geometry import Intrinsics

MAX_BYTES = 5_000_000  # OpenCV's sample can store every corner that it found
NAMES = {  # in lower case and without underscores
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "camera matrix": ("cameramatrix", "k", "mtx"),
    "distortion": ("distortioncoefficients", "distcoeffs", "distcoeff", "dist", "d"),
}
MODELS = ("plumb_bob", "rational_polynomial", "")


def read_calibration(path: Path) -> Intrinsics:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        stored = _entries(path.read_text(encoding="utf-8-sig"))
        if stored.get("distortionmodel", "") not in MODELS or stored.get("fisheyemodel"):
            raise ValueError("it is for a fisheye lens or another model than OpenCV's standard one (ROS's plumb_bob)")
        stored |= dict(zip(("width", "height"), stored.get("cameraresolution", ()), strict=False))
        width, height, matrix, distortion = (_numbers(stored, what) for what in NAMES)
        if len(distortion) == 4 and any(distortion) and not {"distortionmodel", "fisheyemodel"} & stored.keys():
            raise ValueError(
                "four distortion coefficients may be a fisheye's, which is not supported. "
                "If they are k1, k2, p1 and p2, add a fifth that is 0"
            )
        region = dict(stored.get("roi") or {})
        whole = (region.get("width", 0), region.get("height", 0)) in ((0, 0), (width[0], height[0]))
        if max(stored.get("binningx", 0), stored.get("binningy", 0)) > 1 or not whole:
            raise ValueError(
                "it has binning or a region of interest. Calibrate the picture that the camera really sends"
            )
        if len(matrix) != 9 or matrix[6:] != [0, 0, 1] or matrix[1] or matrix[3]:
            raise ValueError("its camera matrix is not fx 0 cx, 0 fy cy, 0 0 1")
        return calibrated(width[0], height[0], (matrix[0], matrix[4]), (matrix[2], matrix[5]), distortion)
    except OSError as error:
        raise BadInputError(f"Cannot read the calibration {path}: {error.strerror}.") from error
    except (ValueError, TypeError, YAMLError, cv2.error, SystemError, RecursionError) as error:
        raise BadInputError(f"Cannot use the calibration {path}: {' '.join(str(error).split())[:300]}.") from error


def calibrated(
    width: float, height: float, focal_px: tuple[float, float], centre_px: tuple[float, float], distortion: list[float]
) -> Intrinsics:
    """From OpenCV's numbers, in which the middle of the first pixel is at 0. Raises ValueError if they are unfit."""
    if not all(side == int(side) and 32 <= side <= 10_000 for side in (width, height)):
        raise ValueError("its width and height should be whole numbers from 32 to 10,000")
    if not (min(focal_px) > width / 5 and 0.5 < focal_px[1] / focal_px[0] < 2 and math.isfinite(focal_px[0])):
        raise ValueError(
            f"focal lengths of {focal_px[0]:g} and {focal_px[1]:g} pixels do not suit a width of {width:g}"
        )
    offset_px = centre_px[0] + 0.5 - width / 2, centre_px[1] + 0.5 - height / 2
    if not (abs(offset_px[0]) < width / 5 and abs(offset_px[1]) < height / 5):
        raise ValueError(
            f"its centre is far from the middle of a {width:g}x{height:g} picture, so the size may be wrong"
        )
    if len(distortion) not in (0, 4, 5, 8, 12, 14) or any(distortion[8:]):
        raise ValueError("it should have 4, 5 or 8 distortion coefficients")
    k1, k2, p1, p2, k3, k4, k5, k6 = [*distortion, *[0.0] * 8][:8]
    lens = Intrinsics(
        int(width), int(height), focal_px[0], k1, offset_px, focal_px[1] / focal_px[0], (k2, p1, p2, k3, k4, k5, k6)
    )
    if not np.allclose(lens.project(lens.ray(lens.rim)), lens.rim, atol=0.5):
        raise ValueError("its distortion folds over before the picture's corners. Calibrate with the board there too")
    return lens


def _entries(text: str) -> dict[str, Any]:
    if "opencv" in text[:100] or "opencv-matrix" in text or text.startswith("%YAML:"):
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        found: Any = {key: _plain(storage.getNode(key)) for key in storage.root().keys()}  # noqa: SIM118
    else:
        found = next(iter(YAML(typ="safe", pure=True).load_all(text)), None)  # `ros2 topic echo` ends with ---
    if not isinstance(found, dict):
        raise ValueError("it is neither OpenCV's YAML, XML or JSON nor ROS's YAML")
    return {str(key).lower().replace("_", ""): value for key, value in found.items()}


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return _plain(node.getNode("data"))
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(min(node.size(), 20))]
    return node.real() if node.isInt() or node.isReal() else node.string()


def _numbers(stored: dict[str, Any], what: str) -> list[float]:
    value: Any = next((stored[name] for name in NAMES[what] if name in stored), None)
    value = value.get("data") if isinstance(value, dict) else value
    rows = value if isinstance(value, list) else [value]
    if value is None or len(rows) > 20 or (not rows and what != "distortion"):
        raise ValueError(f"it gives no {what}")
    return [float(number) for row in rows for number in (row[:20] if isinstance(row, list) else [row])]
