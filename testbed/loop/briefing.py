"""What the onboard software is told before the flight: what an operator would know, with the scenario's errors."""

import math
from dataclasses import replace

from testbed.controllers.envelope import accel_at_tilt_mps2, usual_clearance_m, usual_floor_m
from testbed.controllers.kinds import TYPICAL
from testbed.controllers.types import DepthCamera, Mission, RangeFinder
from testbed.core.geometry import from_euler
from testbed.loop.portrait import take_portrait
from testbed.render.lighting import make_lighting
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.ranging import DepthSettings
from testbed.scenario.schema import Scenario
from testbed.scenario.world import WorldSettings
from testbed.sensors.stereo import reach_m
from testbed.tracker.types import Wanted
from testbed.world.build import World


def brief(scenario: Scenario, home: tuple[float, float], fall_m: float = 0.0) -> Mission:
    """`fall_m` is how far the route is known to go below home."""
    camera, follow, errors = scenario.camera, scenario.follow, scenario.telemetry
    lens, gimbal = camera.lens(), camera.mount == "gimbal"
    roll, pitch, yaw = map(math.radians, errors.mount_errors_deg)
    typical = TYPICAL[scenario.target.kind]
    autopilot = DEFAULTS | scenario.autopilot.parameters
    tilted_mps2 = accel_at_tilt_mps2(autopilot["MPC_TILTMAX_AIR"])
    accel_mps2 = follow.max_accel_mps2 or tilted_mps2
    half_m = scenario.airframe.half_size_m
    floor_m = usual_floor_m(follow.height_m + scenario.target.altitude_m) - (0 if scenario.range_finder else fall_m)
    return Mission(
        distance_m=follow.distance_m,
        height_m=follow.height_m,
        camera=replace(lens, focal_px=lens.focal_px * (1 + errors.focal_error)),
        mount=from_euler(roll, pitch + (0 if gimbal else math.radians(camera.pitch_deg)), yaw),
        gimbal=gimbal,
        target_max_speed_mps=max(typical.fastest_mps, 1.5 * scenario.target.speed_mps[1]),
        gimbal_axes=camera.gimbal_axes,
        target_height_m=typical.height_m,
        target_size_m=typical.size_m,
        target_flies=scenario.target.kind == "drone",
        home=home,
        max_speed_mps=follow.max_speed_mps or autopilot["MPC_XY_VEL_MAX"],
        max_climb_mps=follow.max_climb_mps or autopilot["MPC_Z_VEL_MAX_UP"],
        max_descent_mps=follow.max_descent_mps or autopilot["MPC_Z_VEL_MAX_DN"],
        max_accel_mps2=min(accel_mps2, tilted_mps2) if scenario.depth else accel_mps2,  # which it counts on to brake
        min_height_m=floor_m if follow.min_height_m is None else follow.min_height_m,
        max_height_m=follow.max_height_m,
        max_radius_m=follow.max_radius_m,
        gimbal_reach_rad=math.radians(camera.gimbal_yaw_deg),
        airframe_m=(math.hypot(*half_m[:2]), half_m[2]),
        clearance_m=follow.clearance_m or usual_clearance_m(follow.height_m + scenario.target.altitude_m),
        prevents_collisions=follow.prevent_collisions,
        depth=_depth_camera(scenario.depth, scenario.world) if scenario.depth else None,
        range_finder=RangeFinder(finder.range_m, finder.noise_m) if (finder := scenario.range_finder) else None,
    )


def wanted_in(scenario: Scenario, world: World, pictures: bool) -> Wanted | None:
    """None if the operator marks the target in the first frame."""
    if scenario.start == "box":
        return None
    return Wanted(scenario.target.kind, take_portrait(scenario, world.cast.models[0]) if pictures else None)


def _depth_camera(depth: DepthSettings, world: WorldSettings) -> DepthCamera:
    """Its range is that in this light and fog. High above the ground, no frame would show that it falls short."""
    mount = from_euler(0, math.radians(depth.pitch_deg), 0)
    return DepthCamera(depth.lens(), mount, reach_m(depth, make_lighting(world, 0.0)), depth.min_range_m, depth.noise_m)
