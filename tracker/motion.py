"""How the picture and the things in it move. Places are complex numbers, x + iy in pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from testbed.tracker.types import Box, Image

THUMBNAIL_PX = 128  # its longer side
GRID = 6, 4  # points that are followed, across and down
LEAST_AGREEING = 6  # of those
VELOCITY_S, GROUND_VELOCITY_S = (
    0.15,
    0.5,
)  # the times over which velocities in the picture and on the ground are averaged
PICTURE_COAST_S, COAST_S = 0.25, 3.0  # and those over which they fade while the target is unseen
CARRY = 0.8  # of its velocity in the picture
USUAL_S, RETURN_S = 3.0, 1.0  # the time over which its usual place is averaged, and in which a camera brings it back


def place_of(box: Box) -> complex:
    return complex(*box.center)


def moved_to(box: Box, place: complex, scale: float = 1.0) -> Box:
    return Box.around(place.real, place.imag, box.width * scale, box.height * scale)


def share_of(dt_s: float, memory_s: float) -> float:
    """The weight of a new value in an average that forgets over `memory_s`."""
    return dt_s / (dt_s + memory_s)


@dataclass(frozen=True)
class Shift:
    """What the camera's motion did to the ground's picture between two images: a turn and zoom, then a step."""

    turn: complex = 1
    step: complex = 0

    def __call__(self, place: complex) -> complex:
        return self.turn * place + self.step


class CameraMotion:
    """Gives a shift for every image. Measuring is dear, so between measurements the last one is carried on."""

    def __init__(self, image: Image) -> None:
        self._previous = _thumbnail(image)
        self._rate = 0j  # pixels a second, at the target
        self._assumed, self._since_s = 0j, 0.0  # since the last measurement

    def assume(self, dt_s: float) -> Shift:
        self._assumed += self._rate * dt_s
        self._since_s += dt_s
        return Shift(1, self._rate * dt_s)

    def measure(self, image: Image, target: complex) -> Shift:
        """What the assumed shifts have missed."""
        previous, self._previous = self._previous, _thumbnail(image)
        shift = _fit(previous, self._previous, image.shape[1]) if previous.shape == self._previous.shape else None
        assumed, since_s, self._assumed, self._since_s = self._assumed, self._since_s, 0j, 0.0
        if shift is None:
            self._rate = 0j
            return Shift()
        self._rate = (shift(target) - target) / since_s if since_s else 0j
        return Shift(shift.turn, shift.step - shift.turn * assumed)


def _fit(previous: np.ndarray, current: np.ndarray, width_px: int) -> Shift | None:
    """Follows a grid of points between two thumbnails, and gives the shift that most of them agree on."""
    before = _POINTS * np.array(previous.shape[::-1], np.float32)
    after, found, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, before, before.copy(), winSize=(8, 8), maxLevel=3, criteria=_ENOUGH
    )
    followed = found.ravel() > 0
    if followed.sum() < LEAST_AGREEING:
        return None
    fit, agreeing = cv2.estimateAffinePartial2D(
        before[followed], after[followed], ransacReprojThreshold=0.7, maxIters=30, refineIters=1
    )
    if fit is None or agreeing.sum() < LEAST_AGREEING or not 0.7 < math.hypot(*fit[:, 0]) < 1.4:
        return None
    return Shift(complex(*fit[:, 0]), complex(*fit[:, 2]) * width_px / previous.shape[1])


_POINTS = ((np.mgrid[: GRID[0], : GRID[1]].reshape(2, -1).T + 1) / np.add(GRID, 1)).astype(np.float32, order="C")
_ENOUGH = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03


def _thumbnail(image: Image) -> np.ndarray:
    """Averages only four pixels for each of its own: reading a whole large frame would cost as much as the network."""
    size = [max(round(side * THUMBNAIL_PX / max(image.shape[:2])), 8) for side in image.shape[1::-1]]
    return cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_RGB2GRAY)


class Course:
    """Where the target should be, by three guesses that each hold for some cameras.

    It keeps to its usual part of the picture, as the camera follows it; it keeps it over the ground; or it stopped.
    """

    def __init__(self, place: complex) -> None:
        self.in_picture = self.over_ground = self.stopped = self._last = self._usual = place
        self.velocity = self._picture_velocity = 0j  # pixels a second
        self.unseen_s = 0.0

    def advance(self, shift: Shift, dt_s: float) -> None:
        self.stopped = shift(self.stopped)
        self.over_ground = shift(self.over_ground) + self.velocity * _fading(self.unseen_s, dt_s, COAST_S)
        self.in_picture += self._picture_velocity * _fading(self.unseen_s, dt_s, PICTURE_COAST_S) * CARRY
        if self.unseen_s > PICTURE_COAST_S:
            self.in_picture += share_of(dt_s, RETURN_S) * (self._usual - self.in_picture)
        self.unseen_s += dt_s

    def correct(self, place: complex, followed: bool) -> None:
        """A jump to a target that was not `followed` there is no velocity."""
        if followed and self.unseen_s:
            over_ground, in_picture = (place - self.stopped) / self.unseen_s, (place - self._last) / self.unseen_s
            self._usual += share_of(self.unseen_s, USUAL_S) * (place - self._usual)
            self.velocity += share_of(self.unseen_s, GROUND_VELOCITY_S) * (over_ground - self.velocity)
            self._picture_velocity += share_of(self.unseen_s, VELOCITY_S) * (in_picture - self._picture_velocity)
        self.in_picture = self.over_ground = self.stopped = self._last = place
        self.unseen_s = 0.0


def _fading(since_s: float, dt_s: float, fade_s: float) -> float:
    """The seconds of travel in the next `dt_s`, at a velocity that began to fade `since_s` ago."""
    return fade_s * (math.exp(-since_s / fade_s) - math.exp(-(since_s + dt_s) / fade_s))
