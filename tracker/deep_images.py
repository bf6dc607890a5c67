"""Images of more than 8 bits, such as a thermal camera's, brought to 8 bits over the range that they really use."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.tracker.types import Image

SAMPLES = 16  # frames, spread over the footage, from which the one range for all of it is taken
FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
_NO_READING = (0, 65535)  # a border, a closed shutter or a saturated pixel
_MOST_VALUES = 100_000  # of one frame


def used_range(samples: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """Dead pixels and a small, very bright spot do not squeeze the scene. A well-filled scale is kept whole."""
    ends, thinned = [], []
    for sample in samples:
        smooth = cv2.medianBlur(sample.astype(np.float32), 3)
        values = smooth[np.abs(smooth) < 1e30]  # neither NaN nor the largest float, which both mark a gap
        readings = values[~np.isin(values, _NO_READING)]
        values = readings if readings.size and np.ptp(readings) else values
        if values.size and np.ptp(values):
            ends += [values.min(), values.max()]
            thinned.append(values[:: 1 + values.size // _MOST_VALUES])
    if not ends:
        return 0.0, float(np.iinfo(np.uint16).max)
    low, high = float(min(ends)), float(max(ends))
    lower, upper = np.percentile(np.concatenate(thinned), (0.5, 99.5)).tolist()
    if spread := upper - lower:
        low, high = max(low, lower - 2 * spread), min(high, upper + 2 * spread)
    scale = next((scale for scale in FULL_SCALES if high <= scale), 0)
    return (0.0, scale) if low >= 0 and high - low > scale / 2 > 0 else (low, high)


def to_8_bits(image: NDArray[Any], low: float, high: float) -> Image:
    scaled = (np.clip(image.astype(np.float32), low, high) - low) * (255 / (high - low))
    return np.asarray(np.rint(np.nan_to_num(scaled)), dtype=np.uint8)
