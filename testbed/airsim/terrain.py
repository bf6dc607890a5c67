"""The ground of the user's level along the target's route, measured with depth pictures."""

import math

import numpy as np

from testbed.airsim.frames import looking
from testbed.airsim.level import Level
from testbed.airsim.ranging import SKY_M, depth_through
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array, Intrinsics, Pose, from_euler
from testbed.scenario.schema import Scenario
from testbed.world.build import World
from testbed.world.ground import FLAT, Ground, ground_from
from testbed.world.routes import PATH_STEP_M, TRAVELLED

PROBE_FROM_M, HIGHEST_M = 3.0, 300.0  # above the ground, under any bridge; and above any hill
ACROSS, AHEAD = Intrinsics(3, 1, PROBE_FROM_M), Intrinsics(1, 1, 1.0)  # the first sees a metre to each side
LONGEST_STRIDE_M = 8
SMOOTH_M = 0.1  # a stride is halved if the ground is further than this from where its slope led
STEP_M = 0.5  # the most that the ground may rise or fall in a metre
WAIST_M = 1.2  # at this height the route must be free
LEVEL_M = 0.15
ADVICE = "Change target.route, or set renderer.airsim.ground_z_m to drive at one height, in the air if need be."


def place(spot: Array) -> str:
    return f"north {round(spot[0])}, east {round(spot[1])}"


def survey_ground(level: Level, scenario: Scenario, world: World) -> tuple[float, Ground]:
    """The level's z at the take-off point, and the ground from there. `world` is laid out on the flat."""
    if (given_m := scenario.renderer.airsim.ground_z_m) is not None:
        return given_m, FLAT
    driven_m = np.max(world.cast.journeys[:, : 1 + min(scenario.target.lookalikes, 1), TRAVELLED])
    a_metre, path = round(1 / PATH_STEP_M), world.cast.route
    along = slice(0, int(driven_m / PATH_STEP_M) + 4 * a_metre, a_metre)
    route = np.c_[path.points[along], path.yaw[along]]
    first = _first_below(level, route[0], (-scenario.follow.height_m, -HIGHEST_M), "the first waypoint")
    start_m = first[1, 2]
    home = _first_below(level, np.r_[world.home, route[0, 2]], start_m - np.array((PROBE_FROM_M, HIGHEST_M)), "home")
    points = np.concatenate((home, *_walk(level, route, first)))
    if np.ptp(points[:, 2]) < LEVEL_M:
        return float(start_m), FLAT
    points[:, 2] -= (home_m := float(home[1, 2]))
    return home_m, _sheet(points)


def _below(level: Level, spot: Array, from_m: float) -> Array:
    """The ground to the left of a spot and its yaw, under it, and to its right. Its z is infinite if there is none."""
    pose = Pose(np.r_[spot[:2], from_m], from_euler(0, -math.pi / 2, spot[2]))
    z_m = from_m + depth_through(level, pose, ACROSS, SKY_M)[0].astype(float)
    if math.isfinite(z_m[1]):  # a wall or a ditch beside the route is no camber
        z_m[np.abs(z_m - z_m[1]) > STEP_M] = z_m[1]
    return np.c_[spot[:2] + np.outer((-1, 0, 1), (-math.sin(spot[2]), math.cos(spot[2]))), z_m]


def _first_below(level: Level, spot: Array, from_m: Array | tuple[float, ...], name: str) -> Array:
    for each in from_m:
        if math.isfinite(z_m := _below(level, spot, each)[1, 2]):
            return _below(level, spot, max(z_m - PROBE_FROM_M, each))
    raise BadInputError(f"There is no ground under {name}, at {place(spot)}. {ADVICE}")


def _walk(level: Level, route: Array, first: Array) -> list[Array]:
    """In long strides where the ground is even and the way is free, and a metre at a time where not."""
    found, at, stride, slope = [first], 0, 1, 0.0
    while stride := min(stride, len(route) - 1 - at):
        here = found[-1][1]
        there = _below(level, route[at + stride], here[2] + slope * stride - PROBE_FROM_M)
        rise_m = there[1, 2] - here[2]
        even = abs(rise_m - slope * stride) < SMOOTH_M if stride > 1 else abs(rise_m) < STEP_M
        if even and _is_free(level, here, there[1]):
            found.append(there)
            at, stride, slope = at + stride, min(2 * stride, LONGEST_STRIDE_M), rise_m / stride
        elif stride > 1:
            stride //= 2
        elif even or not _is_free(level, here, np.r_[there[1, :2], here[2]]):
            raise BadInputError(f"Something stands in the target's way at {place(there[1])}. {ADVICE}")
        else:
            what = "ends" if math.isinf(rise_m) else f"has a step of {abs(rise_m):.1f} m"
            raise BadInputError(f"The ground {what} at {place(there[1])}. {ADVICE}")
    return found


def _is_free(level: Level, here: Array, there: Array) -> bool:
    """Seen from a little way back, since a camera does not see what is very near."""
    way = (there - here) / math.dist(here, there)
    eye = here - (0, 0, WAIST_M) - 0.5 * way
    return math.isinf(depth_through(level, looking(eye, eye + way), AHEAD, math.dist(here, there) + 0.5).item())


def _sheet(points: Array) -> Ground:
    """Of the points that are a little apart, so that a road that is driven twice has one height."""
    ground = ground_from(points[np.sort(np.unique(np.round(points[:, :2] / 0.7), axis=0, return_index=True)[1])])
    middles = points[1::3]
    between = (middles[2:] + middles[1:-1]) / 2
    off_m = np.abs(ground.down_m(between) - between[:, 2])
    if off_m.max(initial=0) > 2 * STEP_M:
        raise BadInputError(
            f"The route passes over itself near {place(between[off_m.argmax()])}, and the ground can have only one "
            f"height there. {ADVICE}"
        )
    return ground
