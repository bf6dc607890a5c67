"""How the scene, and what is in the target's box, move from one picture to a later one."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from testbed.controllers.types import Flow, View
from testbed.core.geometry import Array, Intrinsics
from testbed.tracker.types import Box, Image

WIDEST_PX = 320
EVERY_S = 0.23  # long enough for parallax, and seldom enough to cost little
LONGEST_S = 0.7  # beyond this, corners are not found again
COLUMNS, ROWS = 8, 6  # each cell of this grid gives one corner, or lamps and windows would give them all
WINDOW_PX, LEVELS, MARGIN_PX = (13, 13), 2, 6
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)
WORST_MISFIT = 0.75  # what is left after matching, over the corner's contrast. Pure noise leaves about 1
PATCH_PX, SEARCH_PX = 16, 3
HOVER_M, HOVER_S = 0.5, 3.0
LEAST_PARTING_PX = 5.0  # between the box and the ground that it was over, to tell which its contents went with


@dataclass(frozen=True)
class _Picture:
    stamp_s: float
    grey: np.ndarray
    view: View
    box: Box | None


class CornerFollower:
    def __init__(self, camera: Intrinsics) -> None:
        self._camera = camera
        self._before: _Picture | None = None
        self._earlier: _Picture | None = None

    def follow(self, image: Image, stamp_s: float, view: View, box: Box | None) -> Flow | None:
        """None for most pictures. No corner is chosen on the target, which is in `box`."""
        if self._before and 0 <= stamp_s - self._before.stamp_s < EVERY_S:
            return None
        grey, scale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 1
        while grey.shape[1] > 1.5 * WIDEST_PX:
            grey, scale = cv2.pyrDown(grey), scale * 2
        now = _Picture(stamp_s, grey, view, box and Box(*(each / scale for each in box)))
        before, self._before = self._before, now
        if not before or not 0 < stamp_s - before.stamp_s <= LONGEST_S or before.grey.shape != grey.shape:
            return None
        if np.array_equal(before.grey, grey):  # a working camera has noise
            return Flow(before.stamp_s, [], frozen=True)
        # With the ground's own motion taken out, a corner keeps its shape and has only a little way to go.
        steadied, motion = self._steadied(before, now, scale)
        gain = cv2.mean(before.grey)[0] / max(cv2.mean(steadied)[0], 1.0)  # the exposure may have changed
        corners = _matches(before, cv2.convertScaleAbs(steadied, alpha=gain), motion) * scale + (0.5, 0.5, 0.5, 0.5, 0)
        carried, earlier = _carried(before, now, steadied, motion), self._earlier
        if not (earlier and _hovered(earlier, now)):
            self._earlier = now
        elif carried is None and (carried := _carried(earlier, now, *self._steadied(earlier, now, scale))) is not None:
            self._earlier = now  # a slow target needs longer to part from its ground, and a hover allows that
        return Flow(before.stamp_s, corners.tolist(), carried)

    def _steadied(self, before: _Picture, now: _Picture, scale: int) -> tuple[np.ndarray, Array]:
        motion, size = _ground_motion(before.view, now.view, self._camera, scale), now.grey.shape[::-1]
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpPerspective(now.grey, motion, size, flags=flags, borderMode=cv2.BORDER_REPLICATE), motion


def _hovered(before: _Picture, now: _Picture) -> bool:
    near = math.dist(before.view.origin, now.view.origin) < HOVER_M
    return near and before.box is not None and 0 < now.stamp_s - before.stamp_s < HOVER_S


def _ground_motion(before: View, after: View, camera: Intrinsics, scale: int) -> Array:
    """The homography from the earlier picture to the later. It leaves out distortion, being only a first guess."""
    (x, y), focal_px = camera.centre_px, camera.focal_px / scale
    lens = np.array((((x - 0.5) / scale, focal_px, 0), ((y - 0.5) / scale, 0, focal_px * camera.aspect), (1, 0, 0)))
    parallax = np.outer(after.origin - before.origin, after.ground.normal) / max(
        after.ground.height_m(before.origin), 1
    )
    return np.asarray(lens @ after.axes.T @ (np.eye(3) - parallax) @ before.axes @ np.linalg.inv(lens))


def _corners(picture: _Picture) -> tuple[np.ndarray, Array]:
    """With their contrasts. They are looked for at half the size, which passes over the sensor's noise."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(picture.grey), 5)
    strength[:4] = strength[-4:] = strength[:, :4] = strength[:, -4:] = 0
    if picture.box:
        left, top, width, height = (round(each / 2) for each in picture.box)
        cv2.rectangle(strength, (left - 4, top - 4, width + 8, height + 8), (0,), cv2.FILLED)
    high, wide = max(len(strength) // ROWS, 1), max(strength.shape[1] // COLUMNS, 1)
    rows, columns = len(strength) // high, strength.shape[1] // wide
    cells = strength[: rows * high, : columns * wide].reshape(rows, high, columns, wide).swapaxes(1, 2)
    best, cell = cells.reshape(-1, high * wide).argmax(1), np.arange(rows * columns)
    x, y = cell % columns * wide + best % wide, cell // columns * high + best // wide
    contrasts = 255 * np.sqrt(np.maximum(strength[y, x], 0))
    return 2 * np.column_stack((x, y)).astype(np.float32)[contrasts > 0], contrasts[contrasts > 0]


def _matches(before: _Picture, steadied: np.ndarray, motion: Array) -> Array:
    """A row for each corner that is found again: x and y then, x and y now, and its noise."""
    start, contrasts = _corners(before)
    if not len(start):
        return np.empty((0, 5))
    end, found, left = cv2.calcOpticalFlowPyrLK(
        before.grey, steadied, start, start.copy(), winSize=WINDOW_PX, maxLevel=LEVELS, criteria=STOP,
        minEigThreshold=1e-6,
    )  # fmt: skip
    end = cv2.perspectiveTransform(end[None], motion)[0]
    misfits = np.where(found.ravel() == 1, left.ravel(), np.inf) / contrasts
    inside = ((end > MARGIN_PX) & (end < np.subtract(steadied.shape[::-1], MARGIN_PX))).all(1)
    return np.column_stack((start, end, 0.05 + misfits**2))[inside & (misfits < WORST_MISFIT)].astype(float)


def _patch(grey: np.ndarray, box: Box, margin_px: int) -> np.ndarray:
    (x, y), side = box.center, PATCH_PX + 2 * margin_px
    across, down = box.width / PATCH_PX, box.height / PATCH_PX
    cut = np.array(((across, 0, x - across * side / 2), (0, down, y - down * side / 2)))
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpAffine(grey, cut, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _carried(before: _Picture, now: _Picture, steadied: np.ndarray, motion: Array) -> float | None:
    """See `Flow.carried`."""
    if not (before.box and now.box):
        return None
    stayed = cv2.perspectiveTransform(np.array([[before.box.center]]), motion)[0, 0]
    apart = abs(stayed - now.box.center)
    if math.hypot(*apart) < LEAST_PARTING_PX or max(apart / before.box[2:]) * PATCH_PX < SEARCH_PX:
        return None
    contents = _patch(before.grey, before.box, 0)
    with_box, with_ground = (
        float(cv2.matchTemplate(_patch(grey, box, SEARCH_PX - 1), contents, cv2.TM_CCOEFF_NORMED).max())
        for grey, box in ((now.grey, Box.around(*now.box.center, *before.box[2:])), (steadied, before.box))
    )
    return with_box - max(with_ground, 0.3)  # noise alone matches nearly that well
