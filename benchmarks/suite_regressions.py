"""Twelve regressions that `testbed compare` should catch, as changes to a suite's command. suite_trust.py flies them.

They were written down before any margin was tuned, so change none of them to make it easier to catch.
"""

import math
from dataclasses import replace

from testbed.batch.suite.plan import Changes
from testbed.controllers.registry import make_controller
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box

REGRESSIONS = {
    "The camera's driver buffers 60 ms more": Changes(settings=["camera.latency_ms=120"]),
    "Delay compensation is switched off": Changes(settings=["controller.compensate=false"]),
    "The follower's feed-forward is lost": Changes(settings=["controller.options.feed_forward=0"]),
    "The camera's mount is calibrated 4 degrees off": Changes(settings=["telemetry.mount_error_deg=4"]),
    "The tracker loses its box head": Changes(settings=["tracker.options.variant=subspace"]),
    "Boxes keep a padding of 15%": Changes(trackers=[f"{__file__}:Padded"]),
    "The tracker runs on every other frame": Changes(trackers=[f"{__file__}:Thrifty"]),
    "The tracker withholds every eighth box": Changes(trackers=[f"{__file__}:Flickering"]),
    "The height is held 1 m too low": Changes(controllers=[f"{__file__}:Sagging"]),
    "The velocity command oscillates by 0.7 m/s": Changes(controllers=[f"{__file__}:Ringing"]),
    "The camera is aimed 5 degrees to one side": Changes(controllers=[f"{__file__}:Squinting"]),
    "The speed is capped at 7 m/s": Changes(controllers=[f"{__file__}:Governed"]),
}


class Tracker:
    def __init__(self):
        self.inner, self.calls, self.last = make_tracker("ossl"), 0, None

    def init(self, image, box):
        self.inner.init(image, box)

    def track(self, image, hint=None, dt_s=None):
        self.calls += 1
        self.last = self.answer(image, hint, dt_s)
        return self.last


class Padded(Tracker):
    def answer(self, image, hint, dt_s):
        track = self.inner.track(image, hint, dt_s)
        box = track.box
        return replace(track, box=box and Box.around(*box.center, 1.15 * box.width, 1.15 * box.height))


class Thrifty(Tracker):
    def answer(self, image, hint, dt_s):
        return self.inner.track(image, hint, dt_s) if self.calls % 2 else self.last


class Flickering(Tracker):
    def answer(self, image, hint, dt_s):
        track = self.inner.track(image, hint, dt_s)
        return track if self.calls % 8 else replace(track, visible=False)


class Follower:
    def __init__(self, mission):
        self.inner = make_controller("predictive", mission)

    def step(self, now):
        return self.spoil(self.inner.step(now), now.t_s)


class Sagging(Follower):
    def spoil(self, wanted, t_s):
        return replace(wanted, down_m=wanted.down_m + 1)


class Ringing(Follower):
    def spoil(self, wanted, t_s):
        north, east, down = wanted.velocity
        return replace(wanted, velocity=(north, east + 0.7 * math.sin(2 * math.tau * t_s), down))


class Squinting(Follower):
    def spoil(self, wanted, t_s):
        aside = math.radians(5)
        gimbal = wanted.gimbal and (wanted.gimbal[0], wanted.gimbal[1] + aside)
        return replace(wanted, yaw=wanted.yaw + aside, gimbal=gimbal)


class Governed(Follower):
    def __init__(self, mission):
        super().__init__(replace(mission, max_speed_mps=7))

    def spoil(self, wanted, t_s):
        return wanted
