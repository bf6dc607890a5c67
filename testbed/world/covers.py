"""Bridges, roofs and tunnels of trees, placed and sized from the target's own journey so that they hide it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.schema import Scenario
from testbed.scenario.world import UNCLEARED
from testbed.world import props, roofs
from testbed.world.actors import Cast
from testbed.world.clearing import START_ROOM_M
from testbed.world.roofs import Cells, Roofing
from testbed.world.routes import SAMPLE_S, TRAVELLED, YAW, at_distance, distances
from testbed.world.scenery import Prop
from testbed.world.site import Site, rectangle
from testbed.world.textures import ROAD_WIDTH_M

FIRST_AT_S, LAST_BEFORE_S = 5.0, 4.0
COVER_HEIGHT_M = 5.5
OVERHANG_M = 2.5  # crowns hide more than their trunks span
SHORT_S = 2.0  # the longest that one straight bridge or tunnel is made to hide for
OPEN_FOR_S = 1.5  # between two covers
GROWS_BY = 4  # rows of the journey, at each step
MARGIN_M = 0.7  # of roof around a line of sight
ROOFINGS = {"town": roofs.DECK, "city": roofs.DECK, "highway": roofs.DECK, "campus": roofs.SHELTER}
WITHOUT = {
    "corner": "goes round too few corners. Raise target.turn_share",
    "junction": "crosses too few junctions. Ask for fewer",
    "stop": "stops too seldom. Add a `stop` to events",
    "turn": "turns round too seldom. Add a `turn_round` to events",
}
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class _Chase:
    """A row for every SAMPLE_S."""

    scenario: Scenario
    journey: Array
    size_m: Array  # of the target
    lane_m: float  # how far it keeps to the right
    own_level: bool

    @property
    def times_s(self) -> Array:
        return np.arange(len(self.journey)) * SAMPLE_S

    @property
    def speed(self) -> Array:
        return np.asarray(np.gradient(self.journey[:, TRAVELLED]) / SAMPLE_S)

    def yaw_at(self, travelled_m: Array) -> Array:
        return np.interp(travelled_m, self.journey[:, TRAVELLED], self.journey[:, YAW])

    def road_middle(self, rows: int | slice) -> Array:
        yaw = self.journey[rows, YAW]
        return np.asarray(self.journey[rows, :2] - self.lane_m * np.stack((-np.sin(yaw), np.cos(yaw)), axis=-1))


def place_covers(site: Site, cast: Cast, scenario: Scenario, own_level: bool) -> None:
    settings = scenario.world
    wanted = int(settings.covers_per_min * scenario.duration_s / 60)
    if not wanted:
        return
    journey = cast.journeys[: math.ceil(scenario.duration_s / SAMPLE_S), 0]
    lane_m = 0 if scenario.target.route else site.roads.style.lanes_m[0]
    chase = _Chase(scenario, journey, cast.models[0].size_m, lane_m, own_level)
    free = (chase.times_s > FIRST_AT_S) & (chase.times_s < scenario.duration_s - LAST_BEFORE_S)
    ideals_s = np.linspace(FIRST_AT_S + 2, scenario.duration_s - 6, wanted).tolist()
    plans = list(enumerate(zip(ideals_s, cycle(settings.covers_at))))
    scarcest_first = ("turn", "stop", "corner", "junction", "straight", "anywhere")
    for placed, (number, (ideal_s, where)) in enumerate(
        sorted(plans, key=lambda each: scarcest_first.index(each[1][1]))
    ):
        hidden_s = site.rng.uniform(*settings.cover_s)
        if where == "anywhere":
            ideal_s = site.rng.uniform(FIRST_AT_S, scenario.duration_s)
        plain = where == "straight" and hidden_s <= SHORT_S and settings.kind not in UNCLEARED and not settings.site
        usable = free & _places(site, chase, where)
        if plain:
            if scenario.events or scenario.target.behaviour == "dodge":  # its walls would stand in the way of a turn
                for spot in journey[_places(site, chase, "turn"), :2][::10]:
                    usable &= np.hypot(*(journey[:, :2] - spot).T) > 25
            leaves_free = _straight_cover(site, chase, usable, ideal_s, hidden_s, number) if usable.any() else None
        else:
            leaves_free = _fitted_cover(
                site, chase, _best_rows(chase, usable, free, ideal_s, hidden_s, where), free, hidden_s
            )
        if leaves_free is None:
            cause = f"The target {WITHOUT[where]}" if where in WITHOUT else "Ask for fewer"
            raise BadInputError(f"world.covers_per_min: only {placed} of {wanted} fit on the route. {cause}.")
        free &= leaves_free


def _places(site: Site, chase: _Chase, where: str) -> Mask:
    """When the target is at a place of that kind."""
    travelled_m, speed = chase.journey[:, TRAVELLED], chase.speed
    reach_m = 2 + 1.5 * chase.size_m[0]
    bend, wide_bend = (
        np.abs(chase.yaw_at(travelled_m + m) - chase.yaw_at(travelled_m - m)) for m in (reach_m, 2 * reach_m)
    )
    if where == "junction":
        meeting = site.roads.junctions[[len(site.roads.exits[i]) > 2 for i in range(len(site.roads.junctions))]]
        near = (np.hypot(*(chase.journey[:, :2] - each).T) < site.roads.style.half_width_m + 2 for each in meeting)
        return np.asarray(sum(near, np.zeros(len(speed))) > 0)
    return {
        "straight": speed > 0.5 * speed.max(),
        "corner": (bend > min(0.7, reach_m / 12)) & (wide_bend < 2.1),
        "stop": (speed < 0.01) & (travelled_m > 0),
        "turn": (bend > 2.3) & _widened(bend > 2.85, 3.0),  # the sharpest corners do not come right round
        "anywhere": speed >= 0,
    }[where]


def _straight_cover(site: Site, chase: _Chase, usable: Mask, ideal_s: float, hidden_s: float, number: int) -> Mask:
    """A short bridge or tunnel. Returns the times that it leaves free for others."""
    scenario, journey, times, speed, style = chase.scenario, chase.journey, chase.times_s, chase.speed, site.roads.style
    length_m, _, height_m = chase.size_m
    shadow_m = length_m + 0.6 * height_m * scenario.follow.distance_m / scenario.follow.height_m
    beyond_m = COVER_HEIGHT_M * scenario.follow.distance_m / scenario.follow.height_m
    half_span_m, cover_m = ROAD_WIDTH_M[style.texture] / 2, shadow_m + speed * hidden_s
    # Seen from behind, a cover hides the road beyond it. It goes where that is straight and the target keeps going.
    start_m, end_m = (journey[:, TRAVELLED] + way * cover_m / 2 for way in (-1, 1))
    enters_s, leaves_s = (np.interp(at + beyond_m, journey[:, TRAVELLED], times) for at in (start_m, end_m))
    late_s = np.abs(leaves_s - enters_s - cover_m / np.maximum(speed, 0.1))
    penalty = np.abs(times - ideal_s) + 30 * np.abs(chase.yaw_at(end_m + beyond_m) - chase.yaw_at(start_m)) + 5 * late_s
    best = int(np.where(usable, penalty, np.inf).argmin())
    spot, yaw, size_m = chase.road_middle(best), journey[best, YAW], cover_m[best]
    ramp_m = 45.0 if scenario.world.kind == "highway" else 0.0
    if ramp_m or (scenario.world.kind == "town" and number % 2 == 0):
        prop = props.bridge(size_m, half_span_m, ramp_m)
    else:
        prop = props.tree_tunnel(max(4.0, size_m - OVERHANG_M), style.half_width_m + 0.8, site.rng)
    _stand(site, chase, prop, spot, yaw)
    site.reserve(rectangle(spot, yaw, size_m / 2 + (9 if ramp_m else 2), half_span_m + ramp_m))
    return np.asarray(np.hypot(*(journey[:, :2] - spot).T) > (size_m + cover_m) / 2 + 1.5 * speed)


def _best_rows(chase: _Chase, usable: Mask, free: Mask, ideal_s: float, hidden_s: float, where: str) -> Iterator[int]:
    """Places to try, the best first. That of a stop, a bend or a junction is its middle."""
    reach, usable = round(hidden_s / SAMPLE_S), usable.copy()
    crowded_s = np.convolve(~free, np.ones(reach + 1), "full")[reach // 2 :][: len(free)] * SAMPLE_S
    penalty = np.abs(chase.times_s - ideal_s) + 20 * crowded_s
    if where == "straight":
        rows = np.arange(len(free))
        before, after = (chase.journey[:, YAW].take(rows + way * reach // 2, mode="clip") for way in (-1, 1))
        penalty += 30 * np.abs(after - before)
    while usable.any():
        best = int(np.where(usable, penalty, np.inf).argmin())
        edges = np.flatnonzero(np.diff(np.r_[False, usable, False]))
        first, end = (
            edges[np.searchsorted(edges, best, "right") - 1 :][:2] if where in WITHOUT else (best - 10, best + 10)
        )
        yield int(first + end) // 2
        usable[max(first, 0) : end] = False


def _fitted_cover(site: Site, chase: _Chase, rows: Iterator[int], free: Mask, hidden_s: float) -> Mask | None:
    """A roof that follows the route, at the first of those places that has room. Returns the times that stay free."""
    scenario, style = chase.scenario, site.roads.style
    roofing = ROOFINGS.get(scenario.world.kind, roofs.CROWNS)
    roofing = roofing._replace(under_m=max(roofing.under_m, 1.25 * scenario.target.altitude_m + chase.size_m[2] + 1))
    half_m, sights = max(ROAD_WIDTH_M[style.texture] / 2, 3.0), _sight_lines(chase, roofing)
    for row in rows:
        yaw = chase.journey[row, YAW]
        if style.block_m and not style.winding_m and chase.lane_m:  # the streets run north and east
            yaw = round(yaw / (math.pi / 2)) * math.pi / 2
        frame = _Frame(
            _nearest_on_road(site, chase, row), yaw, half_m / max(3, round(half_m / 2.9)), roofing.overhang_m
        )
        cells, hidden = _grown(chase, frame, row, free, half_m, sights, hidden_s, site.route[0])
        if len(cells):
            break
    else:
        return None
    _stand(site, chase, roofs.roof(cells, frame.cell_m, roofing, site.rng), frame.origin, frame.yaw)
    site.reserve(frame.to_world(cells[:, None] + roofs.CORNERS))
    if not chase.own_level:
        corners = np.unique(roofs.outer_sides(cells).reshape(-1, 2), axis=0)
        spots = frame.to_world(corners[corners.sum(1) % 3 == 0])
        site.built.stand(roofs.post(roofing), spots[_off_the_roads(site, spots, roofing.post_m)])
    return ~_widened(hidden | frame.holds(cells, chase.journey[:, :2]), OPEN_FOR_S)


def _widened(times: Mask, by_s: float) -> Mask:
    rows = round(by_s / SAMPLE_S)
    return np.asarray(np.convolve(times, np.ones(2 * rows + 1), "full")[rows:-rows] > 0)


@dataclass(frozen=True)
class _Frame:
    """The grid of a roof's cells."""

    origin: Array
    yaw: float
    cell_m: float
    overhang_m: float

    def to_grid(self, spots: Array) -> Array:
        turned = (spots - self.origin) @ (1, 1j) * np.exp(-1j * self.yaw) / self.cell_m
        return np.stack((turned.real, turned.imag), axis=-1)

    def to_world(self, places: Array | Cells) -> Array:
        turned = places @ np.array((1, 1j)) * np.exp(1j * self.yaw) * self.cell_m
        return np.asarray(self.origin + np.stack((turned.real, turned.imag), axis=-1))

    def holds(self, cells: Cells, spots: Array) -> Mask:
        return np.isin(np.floor(self.to_grid(spots)).astype(int) @ (1 << 20, 1), cells @ (1 << 20, 1))

    def hides(self, cells: Cells, sights: Array) -> Mask:
        more = round(self.overhang_m / self.cell_m)
        return np.asarray(self.holds((cells[:, None] + _square(more)).reshape(-1, 2), sights).all(0))


def _square(reach: int) -> Cells:
    return np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach


def _nearest_on_road(site: Site, chase: _Chase, row: int) -> Array:
    """So that the cells line up with the road: a junction if one is near, and otherwise the road's middle."""
    spot = chase.road_middle(row)
    apart_m = np.hypot(*(site.roads.junctions - spot).T)
    return site.roads.junctions[apart_m.argmin()] if apart_m.min() < 15 and chase.lane_m else spot


def _grown(
    chase: _Chase, frame: _Frame, row: int, free: Mask, half_m: float, sights: Array, hidden_s: float, home: Array
) -> tuple[Cells, Mask]:
    """The cells, and when they hide the target. There are none if the least that would do has no room.

    That least is over the target at that row, and hides it there. It then grows both ways for as long as it may.
    """
    journey, travelled_m = chase.journey, chase.journey[:, TRAVELLED]
    middles, across = frame.to_grid(chase.road_middle(slice(None))), math.ceil(half_m / frame.cell_m) + 1
    around = _square(across)

    def across_road(at_m: float) -> Cells:
        at = min(int(np.searchsorted(travelled_m, at_m)), len(journey) - 1)
        near = np.floor(middles[at]).astype(int) + around
        offset = (near + 0.5 - middles[at]) @ (1, 1j) * np.exp(1j * (frame.yaw - journey[at, YAW]))
        return np.asarray(near[(np.abs(offset.real) < 0.75) & (np.abs(offset.imag) < half_m / frame.cell_m)])

    def has_room(cells: Cells, hides: Mask) -> bool:
        from_home_m = np.hypot(*(frame.to_world(cells + 0.5) - home).T).min() - frame.cell_m
        return bool(from_home_m > START_ROOM_M and not (hides & ~free).any())

    lag_m = float(np.hypot(*(sights[:, row].mean(0) - journey[row, :2])))  # a roof hides what is this far beyond it
    margin = _square(1)

    def hiding(first: int, last: int) -> Cells:
        along_m = np.arange(travelled_m[first], travelled_m[last] + frame.cell_m / 3, frame.cell_m / 3) - lag_m
        crossed = np.floor(frame.to_grid(sights[:, first : last + 1, None]) + margin * MARGIN_M / frame.cell_m)
        return np.concatenate((*map(across_road, along_m.tolist()), crossed.reshape(-1, 2).astype(int)))

    over = [across_road(at_m) for at_m in travelled_m[row] - np.arange(0, lag_m + 0.01, frame.cell_m / 3)]
    cells = np.unique(np.concatenate((*over, hiding(row, row))), axis=0)
    hidden, ends, ways = frame.hides(cells, sights), {-1: row, 1: row}, [-1, 1]
    if not has_room(cells, hidden):
        return cells[:0], hidden
    while ways:
        ways.reverse()
        way, reached = ways[0], min(max(ends[ways[0]] + GROWS_BY * ways[0], 0), len(journey) - 1)
        more = np.unique(np.r_[cells, hiding(*sorted((ends[way], reached)))], axis=0)
        hides = frame.hides(more, sights)
        if reached != ends[way] and hides.sum() * SAMPLE_S <= hidden_s and has_room(more, hides):
            cells, hidden, ends[way] = more, hides, reached
        else:
            ways.remove(way)
    return cells, hidden


def _sight_lines(chase: _Chase, roofing: Roofing) -> Array:
    """Where the roof must be to hide the target's tail and its nose, shape (2, rows, 2).

    That is from a drone that keeps its distance by the shortest way.
    """
    follow, spots, yaw = chase.scenario.follow, chase.journey[:, :2], chase.journey[:, YAW]
    ahead = np.c_[np.cos(yaw), np.sin(yaw)]
    drone, places = complex(*(spots[0] - follow.distance_m * ahead[0])), []
    for spot in (spots @ (1, 1j)).tolist():
        drone = spot + (drone - spot) * follow.distance_m / max(abs(drone - spot), 1e-9)
        places.append((drone.real, drone.imag))
    roof_m = roofing.under_m + roofing.thick_m - chase.scenario.target.altitude_m
    if follow.height_m <= roof_m:
        raise BadInputError(
            f"world.covers_per_min: a cover here is {roof_m:.1f} m above the target, so it would hide nothing from "
            f"{follow.height_m:g} m up. Raise follow.height_m, or leave the covers out."
        )
    crossings = []
    for way, up_m in ((-1, 0.0), (1, chase.size_m[2])):
        end = spots + way * chase.size_m[0] / 2 * ahead
        share = (roof_m - up_m) / (follow.height_m - up_m)
        crossings.append(end + share * (np.array(places) - end))
    return np.array(crossings)


def _off_the_roads(site: Site, spots: Array, radius_m: float) -> Mask:
    """Also off the corners that traffic cuts."""
    roads, clear = site.roads, np.ones(len(spots), bool)
    for edge in roads.near(spots.mean(0), float(np.hypot(*np.ptp(spots, axis=0))) + 20) if len(spots) else ():
        along_m = distances(roads.lines[edge])
        line = at_distance(roads.lines[edge], along_m, np.arange(0, along_m[-1], 0.5))
        clear &= np.linalg.norm(spots[:, None] - line, axis=2).min(1) > roads.style.half_width_m + radius_m + 0.6
    return clear


def _stand(site: Site, chase: _Chase, prop: Prop, spot: Array, yaw: float) -> None:
    site.built.stand(roofs.as_blocks(prop) if chase.own_level else prop, spot[None], yaw, anyway=True)
