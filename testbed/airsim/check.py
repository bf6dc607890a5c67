"""`testbed airsim check`: all that a run does to an AirSim, one step at a time."""

import time
from contextlib import closing

import numpy as np

from testbed.airsim.frames import LEVEL
from testbed.airsim.level import OUR_OBJECTS, connect
from testbed.airsim.renderer import AirSimRenderer, Report, chase_view
from testbed.airsim.terrain import place
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Pose
from testbed.flight.body import SENSED_M
from testbed.render.lighting import make_lighting
from testbed.render.shots import Shot
from testbed.scenario.schema import Scenario
from testbed.sensors.lens import Lens
from testbed.sensors.truth import find_truth
from testbed.world.build import World, build_world

FRAMES, ROUTE_SPOTS = 20, 30


def check(scenario: Scenario, report: Report) -> None:
    """Reports each step that passes. The first that fails raises an error that names the fix."""
    world, lens = build_world(scenario), Lens(scenario.camera)
    light = make_lighting(scenario.world, world.sun_azimuth)
    with closing(AirSimRenderer(scenario, world, light, lens.ideal, report)) as renderer:
        world = renderer.world
        if world.own_level:
            report("route", _nearest_miss(scenario, renderer))
        began = time.perf_counter()
        shots = [_shot(scenario, world, frame / scenario.camera.fps % scenario.duration_s) for frame in range(FRAMES)]
        truths = [find_truth(shot, lens, renderer) for shot in shots]
        rate = FRAMES / (time.perf_counter() - began)
        if truths[0].box is None or truths[0].visible_share < 0.5:
            raise CouldNotFinishError(
                f"Only {truths[0].visible_share:.0%} of the target shows at the first waypoint. Start target.route "
                "in the open, and check renderer.airsim.ground_z_m."
            )
        report("picture", f"{truths[0].visible_share:.0%} of the target shows")
        report("speed", f"{rate:.0f} frames a second, with {renderer.level.retries} retries")
    with closing(connect(scenario.renderer.airsim)) as client:
        if left := client.call("simListSceneObjects", OUR_OBJECTS):
            raise CouldNotFinishError(f"{len(left)} spawned objects could not be removed. Restart AirSim.")
    report("restored", "every spawned object is gone")


def _nearest_miss(scenario: Scenario, renderer: AirSimRenderer) -> str:
    times_s = np.linspace(0, scenario.duration_s, ROUTE_SPOTS)
    places = [chase_view(scenario, renderer.world, t_s).position for t_s in times_s]
    gaps_m = [renderer.surroundings.gap_m(Pose(each, LEVEL)) for each in places]
    if (least_m := min(gaps_m)) >= SENSED_M:
        return f"the follower's place is at least {SENSED_M:g} m from the level at all {ROUTE_SPOTS} spots"
    return f"the follower's place comes within {least_m:.1f} m of the level, at {place(places[gaps_m.index(least_m)])}"


def _shot(scenario: Scenario, world: World, t_s: float) -> Shot:
    return Shot(t_s, chase_view(scenario, world, t_s), np.zeros(3), np.zeros(3), world.cast.at(t_s), 0.001, 1.0)


def tidy(scenario: Scenario) -> int:
    """Removes the objects of a run that was killed. Returns how many."""
    with closing(connect(scenario.renderer.airsim)) as client:
        left = client.call("simListSceneObjects", OUR_OBJECTS)
        return sum(client.call_all([("simDestroyObject", name) for name in left]))


def contents(scenario: Scenario) -> dict[str, list[str]]:
    with closing(connect(scenario.renderer.airsim)) as client:
        return {"asset": client.call("simListAssets"), "actor": client.call("simListSceneObjects", ".*")}
