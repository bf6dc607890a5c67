"""The network of a map's roads that one kind of user may take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely

from testbed.core.geometry import Array
from testbed.scenario.schema import Scenario
from testbed.world.clearing import START_ROOM_M
from testbed.world.roads import SPACING_M, STYLES, Step
from testbed.world.routes import distances
from testbed.world.sites.features import Road
from testbed.world.sites.network import Network, both_ways
from testbed.world.sites.shapes import Shapes, as_array
from testbed.world.sites.tags import one_way

STYLE_OF = {
    "motor": STYLES["city"],
    "cyclist": STYLES["campus"]._replace(users=("cyclist",), corner_radius_m=6),
    "person": STYLES["campus"],
}
ROOM_M = {"motor": 1.3, "cyclist": 1.0, "person": 0.9}  # that a road's middle needs from a wall


def user_of(scenario: Scenario) -> str:
    return scenario.target.kind if scenario.target.kind in STYLE_OF else "motor"


def street_network(roads: list[Road], scenario: Scenario, box: Array, blocks: Shapes) -> Network | None:
    """Of those inside the box that nothing blocks. None if there are none."""
    user = user_of(scenario)
    pieces = list(_pieces([road for road in roads if user in road.users], box))
    shapes, walls = as_array([shapely.linestrings(line) for _, _, line in pieces]), shapely.STRtree(blocks)
    blocked = set(walls.query(shapes, "dwithin", ROOM_M[user])[0].tolist())
    numbers: dict[object, int] = {}
    junctions, lines, lanes_m, costs, barred = list[Array](), dict[Step, Array](), {}, {}, set[Step]()
    for place, (road, ends, _) in enumerate(pieces):
        if place in blocked:
            continue
        line = shapely.get_coordinates(shapely.segmentize(shapes[place], SPACING_M))
        known = tuple(sorted(numbers.get(end, -1) for end in ends))
        # A step is known by its two ends, so a loop and a second road between them need junctions of their own.
        cuts = sorted({len(line) // 3, 2 * len(line) // 3} - {0, len(line) - 1}) * (
            known in lines or ends[0] == ends[1]
        )
        stops = list(zip((0, *cuts, len(line) - 1), (ends[0], *((place, cut) for cut in cuts), ends[1]), strict=True))
        for row, name in stops:
            if numbers.setdefault(name, len(numbers)) == len(junctions):
                junctions.append(line[row])
        way = one_way(road.tags) * (user != "person")
        for (first, start), (last, end) in pairwise(stops):
            step = numbers[start], numbers[end]
            if (edge := (min(step), max(step))) in lines or start == end:
                continue
            lines[edge] = line[first : last + 1][:: 1 if edge == step else -1].copy()
            for each in (step, step[::-1]):
                lanes_m[each], costs[each] = _lane_m(road, user, bool(way)), road.users[user]
            barred |= {step[::-1] if way > 0 else step} if way else set()
    if not lines:
        return None
    lines = both_ways(lines)
    style = STYLE_OF[user]._replace(block_m=0)
    network = Network(style, np.array(junctions), lines, lanes_m, costs, frozenset(barred))
    return network if scenario.target.route else replace(network, cramped=_cramped(network, scenario, walls))


def _pieces(roads: list[Road], box: Array) -> Iterator[tuple[Road, tuple[object, object], Array]]:
    """From junction to junction, or to the edge of the box, with a name for each end."""
    uses, frame = Counter(node for road in roads for node in road.nodes), shapely.box(*box.ravel())
    for road in roads:
        cuts = sorted({0, len(road.nodes) - 1, *(i for i, node in enumerate(road.nodes) if uses[node] > 1)})
        within = ((road.points >= box[0]) & (road.points <= box[1])).all()
        for first, last in pairwise(cuts) if within or frame.intersects(shapely.linestrings(road.points)) else ():
            line = road.points[first : last + 1]
            names = {tuple(line[0]): road.nodes[first], tuple(line[-1]): road.nodes[last]}
            clipped = () if within else shapely.get_parts(shapely.clip_by_rect(shapely.linestrings(line), *box.ravel()))
            for part in [line] if within else map(shapely.get_coordinates, clipped):
                if distances(part)[-1] > 0.02:
                    start, end = (names.get(tuple(spot), tuple(spot)) for spot in part[[0, -1]])
                    yield road, (start, end), part


def _lane_m(road: Road, user: str, one_way: bool) -> float:
    half_m = road.width_m / 2
    if user == "motor":
        return max(half_m - 1.9, 0) if one_way else max(half_m - 1.7, min(half_m - 1.1, 1.1), 0.1)
    return max(half_m - 0.7, 0.3) if road.driven else min(half_m / 2, 0.8)


def _cramped(network: Network, scenario: Scenario, walls: shapely.STRtree) -> frozenset[Step]:
    """Also those that are too short for their first metres to say which way the target faces."""
    starts, seconds = np.array([line[:2] for line in network.lines.values()]).transpose(1, 0, 2)
    ahead = (seconds - starts) / np.hypot(*(seconds - starts).T)[:, None]
    sights = shapely.linestrings(np.stack((starts, starts - scenario.first_place()[0] * ahead), axis=1))
    room_m = START_ROOM_M + 1 + np.array([network.lanes_m[step] for step in network.lines])
    steps, rows = (
        list(network.lines),
        {*walls.query(sights, "dwithin", room_m)[0], *np.flatnonzero(network.lengths_m < 15)},
    )
    return frozenset(steps[row] for row in rows)
