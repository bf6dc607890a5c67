"""The depth camera and the range finder, each with its own rate, delay and noise."""

import math
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from testbed.controllers.types import DepthFrame, RangeReading
from testbed.core.geometry import Intrinsics, Pose, from_euler, multiply
from testbed.core.seeds import stream
from testbed.render.depth import Depth, DepthSource
from testbed.render.lighting import make_lighting
from testbed.scenario.schema import Scenario
from testbed.sensors.rig import Rig
from testbed.sensors.stereo import Stereo
from testbed.world.build import World

BEAM = Intrinsics(1, 1, 100.0)
DOWNWARDS = from_euler(0, -math.pi / 2, 0)
Reading = TypeVar("Reading")


class Sampler(Generic[Reading]):
    """Reads at the first physics step of each period. The drone has hovered for a while, so the first has no delay."""

    def __init__(self, rate_hz: float, latency_ms: float, read: Callable[[float, Pose], Reading]) -> None:
        self._rate_hz, self._latency_us, self.read = rate_hz, round(latency_ms * 1000), read
        self._taken = 0
        self._on_their_way: deque[tuple[int, Reading]] = deque()
        self.idle_until_us = 0.0

    def arrivals(self, now_us: int, body: Pose) -> list[Reading]:
        waiting, arrived = self._on_their_way, []
        if now_us >= self._taken * 1e6 / self._rate_hz:
            waiting.append((now_us + self._latency_us * bool(self._taken), self.read(now_us / 1e6, body)))
            self._taken += 1
        while waiting and waiting[0][0] <= now_us:
            arrived.append(waiting.popleft()[1])
        self.idle_until_us = min(self._taken * 1e6 / self._rate_hz, waiting[0][0] if waiting else math.inf)
        return arrived


def depth_camera(scenario: Scenario, world: World, source: DepthSource, rig: Rig) -> Sampler[DepthFrame]:
    settings = scenario.depth
    assert settings
    stereo = Stereo(settings, make_lighting(scenario.world, world.sun_azimuth), stream(scenario.seed, "depth"))
    lens, mount = settings.lens(), from_euler(0, math.radians(settings.pitch_deg), 0)
    last: Depth | None = None

    def read(t_s: float, body: Pose) -> DepthFrame:
        nonlocal last
        pose = Pose(body.position, multiply(body.attitude, mount))
        metres = stereo.read(source.depth(t_s, pose, world.cast.at(t_s), lens, stereo.reach_m))
        if scenario.suffers("depth_black", t_s):
            metres[:] = np.nan
        elif scenario.suffers("depth_frozen", t_s) and last is not None:
            metres = last
        last = metres
        return DepthFrame(t_s + rig.stamp_error_s(t_s), metres)

    return Sampler(settings.fps, settings.latency_ms, read)


def range_finder(scenario: Scenario, world: World, source: DepthSource) -> Sampler[RangeReading]:
    settings, rng = scenario.range_finder, stream(scenario.seed, "range finder")
    assert settings

    def read(t_s: float, body: Pose) -> RangeReading:
        pose = Pose(body.position, multiply(body.attitude, DOWNWARDS))
        metres = source.depth(t_s, pose, world.cast.at(t_s), BEAM, settings.range_m).item()
        metres += settings.noise_m * rng.standard_normal()
        return RangeReading(t_s, max(metres, 0.0) if metres <= settings.range_m else math.nan)

    return Sampler(settings.rate_hz, settings.latency_ms, read)
