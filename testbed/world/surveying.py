"""Ground for a route whose heights are known."""

import numpy as np
from scipy import ndimage, spatial

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.world.grading import Heights
from testbed.world.routes import at_distance, distances

APART_M, STEP_M = 4.0, 3.0  # two places of a route that are this near may differ by this much in height
SMOOTH_M, RUN_OUT = 2.0, 8
TREND_M, TREND_POINTS = 60.0, 48


def surveyed(route: Array, waypoints: Array) -> Array:
    """Adds the height of the waypoints' line to each point of a route. The points are 1 m apart."""
    along_m = distances(waypoints)
    line = at_distance(waypoints, along_m, np.arange(0, min(along_m[-1], 1.5 * len(route) + 30) + 0.5, 0.5))
    heights_m = line[spatial.cKDTree(line[:, :2]).query(route)[1], 2]
    _refuse_cliffs(line[::2])
    # It is carried on at both ends, or smoothing would flatten them.
    longer = np.pad(np.c_[route, heights_m - heights_m[0]], ((RUN_OUT, RUN_OUT), (0, 0)), "reflect", reflect_type="odd")
    longer[:, 2] = ndimage.gaussian_filter1d(longer[:, 2], SMOOTH_M, mode="nearest")
    return longer


def _refuse_cliffs(line: Array) -> None:
    cells = np.rint(line[:, :2] / APART_M * 2).astype(int)
    cells -= cells.min(0)
    tops = np.full(cells.max(0) + 1, -np.inf)
    np.maximum.at(tops, tuple(cells.T), line[:, 2])
    steps_m = ndimage.maximum_filter(tops, 3)[tuple(cells.T)] - line[:, 2]
    if steps_m.max() > STEP_M:
        north_m, east_m, _ = line[steps_m.argmax()]
        raise BadInputError(
            f"target.route has heights {steps_m.max():.1f} m apart near north {north_m:.0f} m, east {east_m:.0f} m. "
            "The ground has one height at each place, and no cliffs. Smooth the heights there, or leave them all out: "
            "for a track, by setting target.track.heights to false."
        )


def through(route: Array, natural: Heights) -> Heights:
    """The same hills, raised and lowered broadly to meet the route's heights."""
    known = route[np.linspace(0, len(route) - 1, TREND_POINTS).astype(int)]
    gaps_m = known[:, 2] - natural(known[:, :2])

    def heights_m(spots: Array) -> Array:
        weights = (spatial.distance.cdist(spots, known[:, :2], "sqeuclidean") + TREND_M**2) ** -3
        return np.asarray(natural(spots) + weights @ gaps_m / weights.sum(1))

    return heights_m
