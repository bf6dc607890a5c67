"""What a run's record says of its site and of its route's file."""

import numpy as np

from testbed.controllers.types import Mission
from testbed.scenario.schema import Scenario
from testbed.world.build import World
from testbed.world.routes import DOWN, SAMPLE_S, TRAVELLED

CREDIT = "© OpenStreetMap contributors, under the ODbL"


def fall_m(scenario: Scenario, world: World) -> float:
    """How far below home the target's way goes, which whoever knows a site allows for."""
    return max(float(world.ground.down_m(world.cast.journeys[:, 0]).max()), 0.0) if scenario.world.site else 0.0


def describe_site(scenario: Scenario, world: World, mission: Mission) -> dict[str, dict[str, str]]:
    """In the form of `RunInfo.parts`."""
    site, notes, facts = scenario.world.site, [*(scenario.target.route_notes or ()), *world.notes], {}
    if world.place:
        facts = {"name": str(world.place)} | {name: f"{value:.10g}" for name, value in world.place._asdict().items()}
    if site:
        facts |= site.files | ({"credit": CREDIT} if site.map else {})
        notes += _ends_early(scenario, world) + _beyond_limits(scenario, world, mission)
    facts |= {"notes": " ".join(notes)} if notes else {}
    return {"site": facts} if facts else {}


def _ends_early(scenario: Scenario, world: World) -> list[str]:
    """A target that stands is easy to follow, so that time flatters the scores."""
    travelled_m = world.cast.journeys[: int(scenario.duration_s / SAMPLE_S) + 1, 0, TRAVELLED]
    stops_s = float(np.argmax(travelled_m > travelled_m[-1] - 0.5)) * SAMPLE_S
    if not scenario.target.route or scenario.duration_s - stops_s < max(0.1 * scenario.duration_s, 5):
        return []
    return [f"The target stands from {stops_s:.0f} s on, and the rest of the {scenario.duration_s:g} s is scored too."]


def _beyond_limits(scenario: Scenario, world: World, mission: Mission) -> list[str]:
    journey = world.cast.journeys[: int(scenario.duration_s / SAMPLE_S) + 1, 0]
    needs = (
        (
            "reaches {:.0f} m/s",
            np.diff(journey[:, TRAVELLED]).max() / SAMPLE_S,
            mission.max_speed_mps,
            "MPC_XY_VEL_MAX",
        ),
        (
            "leads the drone {:.0f} m up",
            mission.height_m - journey[:, DOWN].min(),
            mission.max_height_m,
            "max_height_m",
        ),
        (
            "goes {:.0f} m from home",
            np.hypot(*(journey[:, :2] - world.home).T).max(),
            mission.max_radius_m,
            "max_radius_m",
        ),
    )
    return [
        f"The target {what.format(needed)}, and the drone's limit is {most:g} ({setting})."
        for what, needed, most, setting in needs
        if needed > most + 0.5
    ]
