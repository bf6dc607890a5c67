"""Motion blur from each pixel's own motion, and the optical low-pass filter that keeps edges from shimmering."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.render.shots import Shot

TAPS = 8
BYTES_0_AND_2 = np.uint32(0x00FF00FF)
ROUNDING = np.uint32(0x00040004)


def step_size_px(shot: Shot, focal_px: float, ground_down_m: float = 0.0) -> float:
    """Of the motion code, so that it spans the fastest motion that this shot is likely to hold."""
    fastest = 1.5 * math.hypot(*shot.turn_rate.tolist()) + (math.hypot(*shot.velocity.tolist()) + 5) / max(
        ground_down_m - shot.pose.position[2], 4
    )
    return max(1.0, round(fastest * shot.exposure_s * focal_px / 4) / 2)


@lru_cache
def tap_offsets(step_px: float, soften: bool = True) -> NDArray[np.int64]:
    """Shape (256, TAPS, 2): for each motion code, where to sample, as x and y.

    `soften` spreads the taps over a 2 by 2 square, whose middle is half a pixel right of and below the pixel.
    """
    code = np.arange(256)
    motion = np.c_[code % 16 - 8, code // 16] * step_px
    along = (np.arange(TAPS) + 0.5) / TAPS - 0.5
    square = np.array(((0, 0), (1, 1), (1, 0), (0, 1), (0, 1), (1, 0), (1, 1), (0, 0)))
    return np.rint(motion[:, None] * along[:, None]).astype(np.int64) + square * soften


@jit()
def blur(source: NDArray[np.uint32], offsets: NDArray[np.int64], result: NDArray[np.uint32]) -> None:
    """Pixels are RGBA packed in one word, with the motion code in alpha. Two channels are summed at once."""
    height, width = source.shape
    pixels, reach = source.ravel(), np.abs(offsets[:, :, 0]).max()
    low, high = np.empty(width, np.uint32), np.empty(width, np.uint32)
    starts = np.empty(TAPS, np.uint64)
    for y in range(height):
        x = 0
        while x < width:
            code, end = source[y, x] >> 24, x + 1
            if x < reach or x >= width - reach:
                for k in range(TAPS):
                    row = min(max(y + offsets[code, k, 1], 0), height - 1)
                    starts[k] = row * width + min(max(x + offsets[code, k, 0], 0), width - 1)
            else:
                while end < width - reach and source[y, end] >> 24 == code:
                    end += 1
                for k in range(TAPS):
                    starts[k] = min(max(y + offsets[code, k, 1], 0), height - 1) * width + x + offsets[code, k, 0]
            taps = starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7]
            first = np.uint64(x)
            for i in range(np.uint64(end - x)):  # unsigned, so that the loop vectorises
                even, odd = ROUNDING, ROUNDING
                for start in taps:
                    pixel = pixels[start + i]
                    even = np.uint32(even + (pixel & BYTES_0_AND_2))
                    odd = np.uint32(odd + ((pixel >> np.uint32(8)) & BYTES_0_AND_2))
                low[first + i], high[first + i] = even, odd
            x = end
        for x in range(width):
            result[y, x] = ((low[x] >> 3) & BYTES_0_AND_2) | (((high[x] >> 3) & BYTES_0_AND_2) << 8)
