"""A route's file, read into a scenario's settings once all else is known, since the target's kind shapes it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError
from testbed.scenario.events import FASTEST_CAR_MPS
from testbed.scenario.schema import Scenario
from testbed.scenario.tracks.routing import Route, read_route

ANY_ROUTE = [[0, 0], [100, 0]]
FENCE_SPARE_M = 200


def with_route(data: dict[str, Any]) -> dict[str, Any]:
    target = data.get("target")
    if not isinstance(target, dict):
        return data
    if not isinstance(target.get("route"), str):
        if target.get("track") is not None:
            raise BadInputError("target.track is for a target.route that names a file, and this one does not.")
        return data
    scenario = Scenario.model_validate(data | {"target": target | {"route": ANY_ROUTE, "times_s": None}})
    route = read_route(Path(target["route"]), scenario, scenario.target.track)
    target = target | {"route": route.waypoints, "track": None, "route_notes": route.notes or None}
    if not route.is_track:
        return data | {"target": target}
    target["times_s"] = route.times_s
    if route.times_s:
        target["speed_mps"] = _speeds_mps(route)
    world = data.get("world", {})
    site = (world.get("site") or {}) | ({"origin_deg": route.origin[:2]} if route.origin else {})
    return data | {"target": target, "world": world | {"site": site}} | _fence(data, scenario, route)


def _speeds_mps(route: Route) -> list[float]:
    """Its usual and its highest, which is what an operator would expect of it."""
    assert route.times_s
    speeds = np.hypot(*np.diff(route.waypoints, axis=0).T[:2]) / np.diff(route.times_s)
    return list(np.percentile(speeds, (50, 100)).clip(0.1, FASTEST_CAR_MPS).round(1).tolist())


def _fence(data: dict[str, Any], scenario: Scenario, route: Route) -> dict[str, Any]:
    follow = data.get("follow", {})
    reach_m = max(math.dist(point[:2], route.waypoints[0][:2]) for point in route.waypoints) + FENCE_SPARE_M
    if "max_radius_m" in follow or reach_m <= scenario.follow.max_radius_m:
        return {}
    fence_m = min(math.ceil(reach_m / 100) * 100, 10_000)
    route.notes.append(f"follow.max_radius_m was not given, and is raised to {fence_m} to hold the track.")
    return {"follow": follow | {"max_radius_m": fence_m}}
