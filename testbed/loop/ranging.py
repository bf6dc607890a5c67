"""The scenario's depth camera and range finder, joined to the stack."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from testbed.core.geometry import Pose
from testbed.core.stopwatch import Stopwatch
from testbed.flight.drone import Drone
from testbed.render.depth import DepthRenderer, DepthSource
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Camera
from testbed.sensors.ranging import Sampler, depth_camera, range_finder
from testbed.sensors.rig import Rig
from testbed.stacks.seam import Stack


class Ranging:
    def __init__(self, scenario: Scenario, camera: Camera, rig: Rig, stack: Stack, stopwatch: Stopwatch) -> None:
        self._stopwatch, world, drawn = stopwatch, camera.world, scenario.depth and stack.reads_depth
        self._sensors: list[tuple[Sampler[Any], Callable[[Any], None]]] = []
        if drawn or scenario.range_finder:
            source = camera.renderer if isinstance(camera.renderer, DepthSource) else DepthRenderer(world.scenery)
            if scenario.range_finder:
                self._sensors.append((range_finder(scenario, world, source), stack.add_range))
            if drawn:
                self._sensors.append((depth_camera(scenario, world, source, rig), stack.add_depth))

    def step(self, now_us: int, drone: Drone) -> None:
        for sampler, deliver in self._sensors:
            if now_us >= sampler.idle_until_us:
                with self._stopwatch("render"):
                    body = drone.history[-1]
                    readings = sampler.arrivals(now_us, Pose(body.position, body.attitude))
                for reading in readings:
                    deliver(reading)

    def read_still(self, stamp_s: float, drone: Drone) -> None:
        """Each sensor at once, while the world stands at its start."""
        body = drone.history[-1]
        for sampler, deliver in self._sensors:
            deliver(replace(sampler.read(0.0, Pose(body.position, body.attitude)), t_s=stamp_s))


def describe_ranging(scenario: Scenario, reads_depth: bool) -> dict[str, dict[str, str]]:
    parts = {}
    if depth := scenario.depth:
        drawn = f"{depth.width}x{depth.height} at {depth.fps:g} frames a second"
        parts["depth"] = {"name": drawn if reads_depth else "not drawn, since nothing reads it"}
    if finder := scenario.range_finder:
        parts["range finder"] = {"name": f"{finder.rate_hz:g} readings a second"}
    return parts
