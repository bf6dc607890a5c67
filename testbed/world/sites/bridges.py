"""A map's bridges. One that crosses a road or a railway is raised over it, with ramps. The rest lie on the ground."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import shapely
import shapely.ops

from testbed.core.geometry import Array
from testbed.world.grading import Heights
from testbed.world.ground import Ground
from testbed.world.mesh import Mesh, join, quads
from testbed.world.props import BRIDGE, CONCRETE
from testbed.world.routes import distances
from testbed.world.scenery import SceneryBuilder
from testbed.world.sites.features import Features, Road
from testbed.world.sites.shapes import Mask, Shapes, as_array, strips
from testbed.world.sites.tags import says
from testbed.world.textures import Texture

TOP_M, THICK_M, PARAPET_M, PARAPET_WIDTH_M = 5.4, 0.8, 1.0, 0.25
RAMP_M, STEP_M, EDGE_M, RAILWAY_M = 45.0, 4.0, 0.6, 4.5


class Deck(NamedTuple):
    line: Array
    lift_m: Array  # of each point, above the ground
    spans: Mask  # whether each step is clear of the ground, or else a ramp
    half_width_m: float
    surface: Texture
    sunk: bool = False  # the roof of a tunnel, whose way is cut through the ground

    def steps(self, left_m: float, right_m: float) -> Array:
        return strips(as_array([shapely.linestrings(self.line)]), left_m, right_m, 2 * STEP_M)[0]

    @property
    def outlines(self) -> Shapes:
        """Of each step."""
        return as_array(shapely.convex_hull(shapely.multipoints(self.steps(-self.half_width_m, self.half_width_m))))

    @property
    def low(self) -> Mask:
        """The steps that nothing can pass under."""
        return np.asarray(~self.spans | (np.minimum(self.lift_m[1:], self.lift_m[:-1]) < TOP_M - 0.3))


def plan_bridges(features: Features, track: Array | None) -> list[Deck]:
    """The ground has one height at each place, so a bridge that the track goes over is never raised."""
    rails = [Road(*way, RAILWAY_M, Texture.EARTH, {}) for way in features.rails]
    ways = [*features.roads, *(each for each in rails if each.tags["railway"] != "tram")]
    lower = shapely.STRtree([shapely.linestrings(way.points) for way in ways if not says(way.tags, "bridge")])
    at_node: dict[int, list[Road]] = defaultdict(list)
    for way in ways:
        for node in way.nodes:
            at_node[node].append(way)
    bridges = [(way, shapely.linestrings(way.points)) for way in ways if way.bridge]
    raised = {id(way) for way, line in bridges if _crosses(line, lower) and not _is_ridden(way, line, track)}
    for way, line in [*bridges, *bridges[::-1]]:  # a long bridge is mapped in several parts
        if any(id(other) in raised for end in (0, -1) for other in at_node[way.nodes[end]]) and not _is_ridden(
            way, line, track
        ):
            raised.add(id(way))
    decks = []
    for way, line in bridges:
        span = shapely.get_coordinates(shapely.segmentize(line, STEP_M))
        none = np.empty((0, 2))
        before, after = (_ramp(way, end, at_node, raised) if id(way) in raised else none for end in (0, -1))
        lifts_m: list[Array] = [
            TOP_M * (1 - distances(ramp) / distances(ramp)[-1])[1:] if len(ramp) else np.empty(0)
            for ramp in (before, after)
        ]
        lift_m = np.r_[lifts_m[0][::-1], np.full(len(span), TOP_M * (id(way) in raised)), lifts_m[1]]
        spans = np.repeat((False, True, False), (len(lifts_m[0]), len(span) - 1, len(lifts_m[1])))
        decks.append(Deck(np.r_[before[:0:-1], span, after[1:]], lift_m, spans, way.width_m / 2 + EDGE_M, way.surface))
    return decks


def _crosses(line: shapely.LineString, lower: shapely.STRtree) -> bool:
    return bool(len(lower.query(shapely.ops.substring(line, 0.02, 0.98, normalized=True), "crosses")))


def _is_ridden(way: Road, line: shapely.LineString, track: Array | None) -> bool:
    if track is None:
        return False
    near = shapely.points(track[shapely.dwithin(line, shapely.points(track), way.width_m / 2 + 5)])
    return bool(len(near) and np.ptp(shapely.line_locate_point(line, near)) > 0.7 * line.length)


def _ramp(way: Road, end: int, at_node: dict[int, list[Road]], raised: set[int]) -> Array:
    """From the bridge's end down the straightest road, as far as the next junction. None if the bridge goes on."""
    others = [each for each in at_node[way.nodes[end]] if each is not way]
    if not others or any(id(each) in raised for each in others):
        return np.empty((0, 2))
    ahead, choices = way.points[end] - way.points[1 if end == 0 else -2], []
    for other in others:
        place = other.nodes.index(way.nodes[end])
        for rows in (slice(place, None), slice(place, None, -1)):
            nodes, line = other.nodes[rows], other.points[rows]
            last = next((i for i, node in enumerate(nodes) if i and len(at_node[node]) > 1), len(nodes) - 1)
            if last:
                choices.append((ahead @ (line[1] - line[0]) / np.hypot(*(line[1] - line[0])), line[: last + 1]))
    road = shapely.linestrings(max(choices, key=lambda each: each[0])[1])
    length_m = min(RAMP_M, max(road.length - 6, road.length / 2))
    return np.asarray(shapely.get_coordinates(shapely.segmentize(shapely.ops.substring(road, 0, length_m), STEP_M)))


def in_the_way(decks: list[Deck]) -> Shapes:
    """What a road at the ground cannot pass through."""
    return as_array([step for deck in decks if deck.lift_m.any() for step in deck.outlines[deck.low | deck.sunk]])


def carried(decks: list[Deck], natural: Heights, spots: Array) -> Array:
    """The natural heights, but in a tunnel, or on a bridge that lies on the ground, a straight line from end to end."""
    heights_m, points = natural(spots), shapely.points(spots)
    for deck in (each for each in decks if each.sunk or not each.lift_m.any()):
        line = shapely.linestrings(deck.line)
        if (on := shapely.dwithin(line, points, deck.half_width_m + 3)).any():
            shares = shapely.line_locate_point(line, points[on], normalized=True)
            straight_m = np.interp(shares, (0, 1), natural(deck.line[[0, -1]]))
            heights_m[on] = (np.minimum if deck.sunk else np.maximum)(straight_m, heights_m[on])
    return heights_m


def raise_bridges(built: SceneryBuilder, decks: list[Deck], features: Features, room: shapely.Geometry) -> None:
    """What would stand in the room of the chase is left out, and so is a parapet across another road."""
    for deck in decks:
        half_m, top_m, raised = deck.half_width_m, _top_m(deck, built.ground), bool(deck.lift_m.any())
        ends_m = np.c_[top_m[:-1], top_m[:-1], top_m[1:], top_m[1:]]
        kept = ~(deck.low & shapely.intersects(room, deck.outlines)) & raised
        corners = deck.steps(-half_m, half_m)
        under_m = np.where(deck.spans[:, None], ends_m - THICK_M, -built.ground.down_m(corners) - 0.3)
        blocks = [(corners[kept], under_m[kept], ends_m[kept], deck.surface)]
        for edge_m in (-half_m, half_m - PARAPET_WIDTH_M):
            corners = deck.steps(edge_m, edge_m + PARAPET_WIDTH_M)
            clear = ~shapely.intersects(room, shapely.convex_hull(shapely.multipoints(corners)))
            clear = kept if raised else clear & (features.off_road_m(corners.mean(1)) > 0)
            blocks.append((corners[clear], ends_m[clear] - 0.3, ends_m[clear] + PARAPET_M, Texture.CONCRETE))
        meshes = [_blocks(*block) for block in blocks]
        owners = np.concatenate([np.tile(np.arange(len(block[0])) // 4, 6) for block in blocks])
        built.add_solids(join(*meshes), owners, BRIDGE)


def _top_m(deck: Deck, ground: Ground) -> Array:
    """Over a valley, the ground itself may leave the room beneath."""
    ground_m, along_m = -ground.down_m(deck.line), distances(deck.line)
    if not (deck.lift_m.any() and deck.spans.any()):
        return np.asarray(ground_m + deck.lift_m)
    span = np.flatnonzero(np.r_[deck.spans, False] | np.r_[False, deck.spans])
    top_m = ground_m + deck.lift_m
    top_m[span] = np.maximum(top_m[span], np.interp(along_m[span], along_m[span[[0, -1]]], top_m[span[[0, -1]]]))
    return top_m


def _blocks(corners: Array, low_m: Array, high_m: Array, surface: Texture) -> Mesh:
    """Six faces for each outline, face after face."""
    low, high = np.dstack((corners, low_m)), np.dstack((corners, high_m))
    middles = (low + high).mean(1) / 2
    walls = [np.stack((low[:, i - 1], low[:, i], high[:, i], high[:, i - 1]), axis=1) for i in range(4)]
    rest = (
        quads(each, CONCRETE, Texture.CONCRETE, (each[..., :2] + each[..., 2:]) / 10, inside=middles)
        for each in (low, *walls)
    )
    return join(quads(high, CONCRETE if surface == Texture.CONCRETE else (1, 1, 1), surface, corners / 15), *rest)
