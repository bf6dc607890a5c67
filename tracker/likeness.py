"""The colours of a thing apart from its surroundings, which are most of what lasts from one view of it to another."""

import cv2
import numpy as np

from testbed.tracker.types import Box, Image

PATCH_PX, RIM_PX = 24, 3
BACKGROUND = 4.0  # how strongly a colour that the rim also has is discounted
EXPOSURES = (0.8, 1.0, 1.25)  # of the frame against the operator's picture

# From log RGB to brightness, red against green and yellow against blue, each in bins of the histogram.
_TO_BINS = np.array([[2 / 3, 2 / 3, 2 / 3], [5, -5, 0], [2.5, 2.5, -5]], np.float32)
_BINS = np.arange(-3, 4, dtype=np.float32)[:, None]
_ALONG = ((np.arange(PATCH_PX) + 0.5 - PATCH_PX / 2) / (PATCH_PX - 2 * RIM_PX)).astype(np.float32)
_X, _Y = (each.ravel() for each in np.meshgrid(_ALONG, _ALONG))
_INSIDE = (abs(_X) < 0.5) & (abs(_Y) < 0.5)
_MIDDLE, _RIM = (each / each.sum() for each in (_INSIDE * np.exp(-(_Y**2) / 0.24 - _X**2 / 0.12), 1 - _INSIDE * 1.0))
_HALVES = np.exp(-((_Y - np.array([[-0.25], [0.25]], np.float32)) ** 2) / 0.06)


def colours_in(image: Image, box: Box) -> np.ndarray:
    """A unit vector. The product of two is their likeness, from 0 to 1."""
    span, (x, y) = PATCH_PX / (PATCH_PX - 2 * RIM_PX), box.center
    step = np.array(box[2:]) * span / (2 * PATCH_PX)
    to_image = np.c_[np.diag(step), (x - 0.5, y - 0.5) - step * (PATCH_PX - 0.5)]
    flags, side = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, 2 * PATCH_PX
    fine = cv2.warpAffine(image, to_image, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return _colours(cv2.resize(fine, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA))


def colours_of(picture: Image) -> np.ndarray:
    """Of a picture that is cropped to the thing: a row for each of EXPOSURES."""
    inner = cv2.resize(picture, (PATCH_PX - 4, PATCH_PX - 4), interpolation=cv2.INTER_AREA)
    patch = np.pad(inner, ((2, 2), (2, 2), (0, 0)), "edge")
    return np.array([_colours(patch * exposure) for exposure in EXPOSURES])


def _colours(patch: np.ndarray) -> np.ndarray:
    """A histogram of each half, upper and lower."""
    light = np.log((patch.reshape(-1, 3).astype(np.float32) + 16) / 120)
    bright, red, yellow = np.maximum(1 - abs(np.clip(_TO_BINS @ light.T, -3, 3)[:, None] - _BINS), 0)
    hues = (red[:, None] * yellow).reshape(len(_BINS) ** 2, -1)

    def counted(weights: np.ndarray) -> np.ndarray:
        return np.asarray((bright * weights.astype(np.float32)) @ hues.T)

    inside = counted(_MIDDLE)
    own = ((inside / (inside + BACKGROUND * counted(_RIM) + 1e-6)) @ hues * bright).sum(0)
    halves = np.array([counted(_MIDDLE * own**2 * half).ravel() for half in _HALVES])
    return np.asarray(np.sqrt(halves / (2 * halves.sum(1, keepdims=True) + 1e-12)).ravel())
