"""`testbed hil check`: whether a tracker runs on this board, follows a made-up target, and how quickly."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from testbed.tracker.types import Box, Image, Tracker

FPS = 30
LEAST_IOU = 0.5


@dataclass(frozen=True)
class Trial:
    call_ms: list[float]
    mean_iou: float


def _frames(count: int) -> Iterator[tuple[Image, Box]]:
    """A red car seen from behind, which weaves over mottled ground."""
    blotches = np.random.default_rng(0).integers(70, 130, (30, 40, 3)).astype(np.uint8)
    ground = np.asarray(cv2.resize(blotches, (640, 480)), np.uint8)
    car = np.full((44, 60, 3), (200, 30, 30), np.uint8)
    car[6:20, 8:52], car[27:32, 3:13], car[27:32, 47:57], car[38:] = (30, 40, 60), 250, 250, 15
    for number in range(count):
        left, top = round(290 + 90 * math.sin(number / 40)), round(220 + 40 * math.sin(number / 25))
        image = ground.copy()
        image[top : top + 44, left : left + 60] = car
        yield image, Box(left, top, 60, 44)


def try_tracker(tracker: Tracker, count: int) -> Trial:
    """At a camera's pace, since a board's clocks follow its load."""
    frames = _frames(count + 1)
    tracker.init(*next(frames))
    call_ms, overlaps = [], []
    for image, truth in frames:
        began = time.perf_counter()
        track = tracker.track(image)
        call_ms.append((time.perf_counter() - began) * 1000)
        overlaps.append(truth.iou(track.box) if track.box and track.visible else 0.0)
        time.sleep(max(0.0, 1 / FPS - call_ms[-1] / 1000))
    return Trial(call_ms, float(np.mean(overlaps)))
