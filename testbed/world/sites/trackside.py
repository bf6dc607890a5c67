"""The road that is laid under a route where there is no map."""

import numpy as np
from scipy import ndimage

from testbed.core.geometry import Array
from testbed.world.mesh import join, skin
from testbed.world.roads import Style
from testbed.world.routes import Path, at_distance, distances, rightward
from testbed.world.scenery import Layer
from testbed.world.site import Site
from testbed.world.sites.network import Network, both_ways
from testbed.world.terrain import flat
from testbed.world.textures import ROAD_WIDTH_M

RUN_ON_M = 150.0  # straight on beyond both ends, for the take-off and the traffic
STEP_M, EDGE_M = 2.0, 160.0  # between its points, and between its junctions
CLEAR_UP_M = 1.2


def road_under(path: Path, style: Style) -> Network:
    """The route is its right-hand lane."""
    ends = (
        path.points[end] + way * RUN_ON_M * np.array((np.cos(path.yaw[end]), np.sin(path.yaw[end])))
        for end, way in ((0, -1), (-1, 1))
    )
    lane = _even(np.vstack((next(ends), path.points, next(ends))), 1.0)
    middle = lane - style.lanes_m[0] * np.nan_to_num(rightward(lane))
    middle = _even(ndimage.gaussian_filter1d(middle, 1 + style.lanes_m[0], axis=0, mode="nearest"), STEP_M)
    cuts = np.linspace(0, len(middle) - 1, max(2, round(len(middle) * STEP_M / EDGE_M)) + 1).astype(int)
    lines = {(i, i + 1): middle[cuts[i] : cuts[i + 1] + 1] for i in range(len(cuts) - 1)}
    return Network(style._replace(block_m=0, spacing_m=STEP_M), middle[cuts], both_ways(lines))


def _even(line: Array, step_m: float) -> Array:
    along_m = distances(line)
    return at_distance(line, along_m, np.linspace(0, along_m[-1], round(along_m[-1] / step_m) + 1))


def lay_road(site: Site) -> None:
    """Where it meets itself, the carriageway lies over the verges, and the earlier pass over the later."""
    roads, texture = site.roads, site.roads.style.texture
    line = np.vstack((roads.junctions[0], *(roads.lines[edge][1:] for edge in roads.edges)))
    right, along_m, width_m = rightward(line), distances(line), ROAD_WIDTH_M[texture]
    turned = np.r_[0, np.hypot(*np.diff(right, axis=0).T).cumsum()]
    rows = np.flatnonzero(np.diff(np.floor(turned / 0.06 + along_m / 12), prepend=-1, append=np.inf)[:-1])
    rows, inner, meshes = np.union1d(rows, len(line) - 1), roads.style.half_width_m / width_m, []
    for side, height_m in (((-0.5, -inner), -0.035), ((-inner, inner), -0.005), ((inner, 0.5), -0.035)):
        edges = line[rows, None] + width_m * np.array(side)[:, None] * right[rows, None]
        uv = np.stack(np.broadcast_arrays(0.5 + 0.996 * np.array(side), along_m[rows, None] / width_m), axis=2)
        heights_m = height_m - 0.02 * (along_m[rows[:-1], None, None] / along_m[-1]) ** 0.5
        meshes.append(flat(site, skin(edges), texture, heights_m, skin(uv).reshape(-1, 4, 2)))
    site.built.lay(join(*meshes), Layer.ROAD)
    for lane_m in roads.style.lanes_m:  # on the inside of a bend, what stands beside the road may stand in it
        lanes = np.r_[line + lane_m * right, line - lane_m * right]
        site.built.keep_clear(lanes, CLEAR_UP_M, min(lane_m, 1.3))
