"""Trackers and controllers that misbehave on purpose, for an agent to offer."""

import math
import os
import signal
import time
from dataclasses import replace

import numpy as np

from testbed.controllers.followers.predictive import Predictive
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Track


class Echo:
    """Answers with what it was given, so that a test can see what arrived."""

    def init(self, image, box):
        self._box = box

    def track(self, image, hint=None):
        return Track(hint.box if hint else Box(*image.mean((0, 1)), float(image.sum())), 0.5, True)


class Troubled:
    """A built-in tracker that is `extra_ms` slower, and does `trouble` on call number `at`."""

    def __init__(self, inner="ossl", extra_ms=0, trouble="", at=0, pause_s=3600):
        self._inner, self._extra_s, self._trouble, self._at = make_tracker(inner), extra_ms / 1000, trouble, at
        self._calls, self._pause_s = 0, pause_s

    def init(self, image, box):
        self._inner.init(image, box)

    def track(self, image, hint=None, dt_s=None):
        self._calls += 1
        if self._calls == self._at:
            if self._trouble == "pause":
                time.sleep(self._pause_s)
            elif self._trouble == "raise":
                raise ValueError("out of cheese")
            else:
                os.kill(os.getppid() if self._trouble == "kill_agent" else os.getpid(), signal.SIGKILL)
                time.sleep(60)
        time.sleep(self._extra_s)
        return self._inner.track(image, hint, dt_s)


class Ponderous(Predictive):
    def step(self, now):
        time.sleep(0.07)
        return super().step(now)


class Ranging(Predictive):
    """Its flight depends on every reading of both sensors."""

    def step(self, now):
        readings = float(np.nansum(now.depth.metres)) + now.depth.t_s + now.range_finder.metres + now.range_finder.t_s
        return replace(super().step(now), acceleration=(math.sin(readings), 0.0, 0.0))
