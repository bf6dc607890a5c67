"""`testbed airsim check`: all that a run does to an AirSim, one step at a time."""

import time
from contextlib import closing

import numpy as np

from testbed.airsim.level import OUR_OBJECTS, connect
from testbed.airsim.renderer import UNEVEN_M, AirSimRenderer, Report, chase_view, place
from testbed.airsim.survey import surface_below
from testbed.camera.lens import Lens
from testbed.camera.truth import find_truth
from testbed.render.lighting import make_lighting
from testbed.render.shots import Shot
from testbed.scenario.schema import Scenario
from testbed.tracker.errors import CouldNotFinishError
from testbed.world.build import World, build_world

ROUTE_PROBES = 60
FRAMES = 20


def check(scenario: Scenario, report: Report) -> None:
    """Reports each step that passes. The first that fails raises an error that names the fix."""
    world, lens = build_world(scenario), Lens(scenario.camera)
    light = make_lighting(scenario.world, world.sun_azimuth)
    with closing(AirSimRenderer(scenario, world, light, lens.ideal, report)) as renderer:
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
        report("speed", f"{rate:.0f} frames a second, with {renderer.level.counts.retries} retries")
        if world.own_level:
            report("route", _check_route(renderer, scenario, world))
    with closing(connect(scenario.renderer.airsim)) as client:
        if left := client.call("simListSceneObjects", OUR_OBJECTS):
            raise CouldNotFinishError(f"{len(left)} spawned objects could not be removed. Restart AirSim.")
    report("restored", "every spawned object is gone")


def _shot(scenario: Scenario, world: World, t_s: float) -> Shot:
    return Shot(t_s, chase_view(scenario, world, t_s), np.zeros(3), np.zeros(3), world.cast.at(t_s), 0.001, 1.0)


def _check_route(renderer: AirSimRenderer, scenario: Scenario, world: World) -> str:
    """Nothing collides with the user's scenery, so this is the one warning that the route goes through some."""
    route, ground_m, covers = renderer.route(ROUTE_PROBES), renderer.origin[2], world.scenery.obstacles
    height_m = scenario.follow.height_m + scenario.target.altitude_m
    over = []
    for spot in route:
        if (np.hypot(*(covers[:, :2] - spot).T) > np.hypot(*covers[:, 3:5].T)).all():
            top_m = ground_m - surface_below(renderer.level, np.r_[spot, ground_m - height_m - 60])
            if top_m > height_m - 1:
                raise CouldNotFinishError(
                    f"Something {top_m:.0f} m tall stands at {place(spot)}, where the drone flies at {height_m:g} m. "
                    "Move target.route, or lift the whole chase with renderer.airsim.ground_z_m."
                )
            over += [spot] * bool(top_m > UNEVEN_M)
    if over:
        return f"scenery is on or over it at {len(over)} of {len(route)} spots, the first at {place(over[0])}"
    return f"open to the sky at all {len(route)} spots"


def tidy(scenario: Scenario) -> int:
    """Removes the objects of a run that was killed. Returns how many."""
    with closing(connect(scenario.renderer.airsim)) as client:
        left = client.call("simListSceneObjects", OUR_OBJECTS)
        return sum(client.call_all([("simDestroyObject", name) for name in left]))


def contents(scenario: Scenario) -> dict[str, list[str]]:
    with closing(connect(scenario.renderer.airsim)) as client:
        return {"asset": client.call("simListAssets"), "actor": client.call("simListSceneObjects", ".*")}
