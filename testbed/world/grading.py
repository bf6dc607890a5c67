"""Earthworks: from natural hills and the lines of roads to ground in which every road has a bed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse, spatial

from testbed.core.geometry import Array
from testbed.world.ground import Ground, ground_from
from testbed.world.routes import at_distance, distances, rightward

Heights = Callable[[Array], Array]  # up, in metres, at spots of shape (n, 2)
STEP_M = 2.0  # between the stations of a way
SPACING_M = 8.0  # between the ground's points, away from the ways
DETAILED_M, COARSER = 90.0, 0.05  # further than this from the route, the spacing grows by that share of the distance
SMOOTH = 0.015  # of the spacing is the most that ground may bulge, where it is given fewer points
HORIZON_M = 4500.0  # hills go on this far beyond the site
BANKS_M = (2.5, 6.0)  # rows of points beside a bed
CUT, FILL = 0.9, 0.6  # the steepest banks, above a road and below it
SETTLES_M = 22.0  # the hills lean towards a road's height over about this distance
JUNCTION_SHARE = 0.65  # of a level end is the radius of the round bed at its junction
NEIGHBOURS = 16  # stations that have a say in the height at a point
MARGIN = 0.91  # of the steepest grade, since a triangle of the bed may be a little steeper than its centre line
_AROUND = np.c_[np.cos(np.arange(12) * math.tau / 12), np.sin(np.arange(12) * math.tau / 12)]


@dataclass(frozen=True)
class Way:
    """A road, a trail or the target's own route."""

    line: Array  # (n, 2) north, east; or (n, 3) with the heights that it should have
    half_width_m: float
    steepest: float  # rise over run
    level_ends_m: tuple[float, float] = (0.0, 0.0)  # at junctions, where each road must be level across the other
    surveyed: bool = False  # its heights are kept, however steep


def graded(natural: Heights, ways: Sequence[Way], half_m: float, route: Array, sparing: bool = False) -> Ground:
    """The ways lie within `half_m` of the origin. The ground is ever coarser away from the route, and if it is
    `sparing`, also wherever the hills are smooth."""
    stations = [_stations(way) for way in ways]
    spots = np.concatenate([each[:, :2] for each in stations])
    widths_m = np.concatenate(list(map(_half_widths_m, ways, stations)))
    tree, wild_m = spatial.cKDTree(spots), natural(spots)
    beds_m = _profiles(ways, stations, wild_m, tree)

    sections = np.concatenate(list(map(_sections, ways, stations)))
    sections = sections[np.sort(np.unique(np.rint(sections / 0.4), axis=0, return_index=True)[1])]
    scattered = _scattered(half_m, route, natural if sparing else None)
    apart_m, nearest = tree.query(scattered)
    points = np.concatenate((sections, scattered[apart_m > widths_m[nearest] + BANKS_M[-1] + 3]))

    apart_m, near = tree.query(points, k=min(NEIGHBOURS, len(spots)))
    blur_m = np.clip(0.8 * widths_m[near[:, :1]], STEP_M, 4)
    weights = np.exp((apart_m[:, :1] ** 2 - apart_m**2) / (2 * blur_m**2))
    bed_m = (weights * beds_m[near]).sum(1) / weights.sum(1)  # the same right across a way
    beside_m = np.maximum((apart_m - widths_m[near]).min(1) - 0.3, 0)
    hills_m = natural(points) + _spread(spots, beds_m - wild_m, points, half_m)
    return ground_from(np.c_[points, -np.clip(hills_m, bed_m - FILL * beside_m, bed_m + CUT * beside_m)])


def _stations(way: Way) -> Array:
    along_m = distances(way.line)
    return at_distance(way.line, along_m, np.linspace(0, along_m[-1], max(2, round(along_m[-1] / STEP_M)) + 1))


def _half_widths_m(way: Way, stations: Array) -> Array:
    """Wider at a junction, where corners are cut."""
    along_m, (first_m, last_m) = distances(stations), JUNCTION_SHARE * np.array(way.level_ends_m)
    rounds_m2 = np.maximum(first_m**2 - along_m**2, last_m**2 - (along_m[-1] - along_m) ** 2)
    return np.asarray(np.sqrt(np.maximum(rounds_m2, way.half_width_m**2)))


def _sections(way: Way, stations: Array) -> Array:
    """Points across the bed, up its banks and around its ends. A wide straight needs only half as many."""
    spots, widths_m = stations[:, :2], _half_widths_m(way, stations)[:, None]
    right, number = rightward(spots), np.arange(len(spots))
    on_bed = (np.hypot(*np.gradient(right, axis=0).T) > STEP_M / 80) | (number % 2 == 0) | (way.half_width_m < 4)
    rows = [(0 * widths_m, on_bed), (widths_m, on_bed)]
    rows += [(widths_m + bank_m, number % (2 + i) == 1) for i, bank_m in enumerate(BANKS_M)]
    across = [(spots + side * aside_m * right)[kept] for aside_m, kept in rows for side in (-1, 1)]
    return np.concatenate(
        [*across, *(spots[end] + aside_m[end] * _AROUND for aside_m, _ in rows[1:3] for end in (0, -1))]
    )


def _scattered(half_m: float, route: Array, natural: Heights | None) -> Array:
    """The middles of squares, which are quartered until they are small enough for their distance from the route."""
    tree, rng, found = spatial.cKDTree(route[::8]), np.random.default_rng(0), []
    side_m = 32 * SPACING_M
    axis = side_m * np.arange(-(count := math.ceil((half_m + HORIZON_M) / side_m)), count + 1)
    middles = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)
    while len(middles):
        wanted_m = SPACING_M + COARSER * np.maximum(tree.query(middles)[0] - DETAILED_M, 0)
        done = side_m < math.sqrt(2) * wanted_m
        if natural and (tried := ~done & (side_m < 3 * math.sqrt(2) * wanted_m)).any():
            done[tried] = _bulge_m(natural, middles[tried], side_m) < SMOOTH * wanted_m[tried]
        found.append(middles[done] + rng.uniform(-0.25, 0.25, (done.sum(), 2)) * side_m)  # or they show as rows
        side_m /= 2
        middles = (middles[~done, None] + side_m / 2 * np.array(((1, 1), (1, -1), (-1, 1), (-1, -1)))).reshape(-1, 2)
    return np.concatenate(found)


def _bulge_m(natural: Heights, middles: Array, side_m: float) -> Array:
    """How far each square's middle is from the straight lines across it."""
    across = side_m / 2 * np.array(((1, 0), (0, 1), (1, 1), (1, -1)))
    ends_m = sum(natural((middles[:, None] + way * across).reshape(-1, 2)) for way in (-1, 1))
    return np.asarray(np.abs(np.reshape(ends_m, (-1, 4)) / 2 - natural(middles)[:, None]).max(1))


def _profiles(ways: Sequence[Way], stations: list[Array], wild_m: Array, tree: spatial.cKDTree) -> Array:
    """Heights as near to the natural ones as the grades allow: midway between all in cuttings and all on banks."""
    first, links, rises_m, steepest, given_m = 0, [], [], [], []
    wanted_m, widest_m = wild_m.copy(), max(way.half_width_m for way in ways)
    for way, spots in zip(ways, stations, strict=True):
        along_m, (start_m, end_m) = distances(spots), way.level_ends_m
        links.append(first + np.arange(len(spots) - 1)[:, None] + (0, 1))
        runs_m = np.diff(np.clip(along_m, start_m, max(along_m[-1] - end_m, start_m)))
        shorter_m = 0.35 * way.half_width_m * np.hypot(*np.diff(rightward(spots), axis=0).T)  # a bend's inner lane
        rises_m.append(MARGIN * way.steepest * np.maximum(runs_m - shorter_m, 0))
        if spots.shape[1] > 2:
            wanted_m[first : first + len(spots)] = spots[:, 2]
        steepest.append(np.full(len(spots), MARGIN * way.steepest))
        given_m.append(spots[:, 2] if way.surveyed else np.full(len(spots), np.nan))
        first += len(spots)
    # Ways that meet, cross or run side by side must agree.
    near = tree.query(tree.data, k=NEIGHBOURS, distance_upper_bound=2 * widest_m)[1]
    pairs = np.c_[np.arange(tree.n).repeat(NEIGHBOURS), near.ravel()]
    pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & (pairs[:, 1] < tree.n)]
    apart_m = np.hypot(*(tree.data[pairs[:, 0]] - tree.data[pairs[:, 1]]).T)
    others = pairs[:, 1] - pairs[:, 0] > 1
    others |= ~np.isin(pairs[:, 0], np.concatenate(links)[:, 0])
    edges = np.concatenate((*links, pairs[others]))
    most_m = np.concatenate((*rises_m, (np.concatenate(steepest)[pairs].min(1) * apart_m)[others]))
    heights_m = (_under(wanted_m, edges, most_m) - _under(-wanted_m, edges, most_m)) / 2
    given = np.concatenate(given_m)
    if (known := ~np.isnan(given)).any():
        # Other ways take the surveyed heights where they come near, and lead up to them from there.
        apart_m, nearest = spatial.cKDTree(tree.data[known]).query(tree.data)
        given, known = given[known][nearest], apart_m < 2.5 * widest_m
        free, far_m = ~known[edges].all(1), np.abs(given).max() + np.abs(heights_m).max()
        bounds = (way * _under(np.where(known, way * given, far_m), edges[free], most_m[free]) for way in (-1, 1))
        heights_m = np.where(known, given, np.clip(heights_m, *bounds))
    return heights_m


def _under(heights_m: Array, edges: NDArray[np.int_], most_m: Array) -> Array:
    """The highest heights that are nowhere above these, and differ by at most `most_m` along each edge."""
    count, floor_m = len(heights_m), heights_m.min() - 1
    starts = np.r_[edges[:, 0], edges[:, 1], np.full(count, count)]
    ends = np.r_[edges[:, 1], edges[:, 0], np.arange(count)]
    costs = np.r_[most_m, most_m, heights_m - floor_m] + 1e-9  # an edge of 0 would be no edge
    graph = sparse.csr_matrix((costs, (starts, ends)), (count + 1, count + 1))
    return np.asarray(sparse.csgraph.dijkstra(graph, indices=count)[:count] + floor_m)


def _spread(spots: Array, values: Array, points: Array, half_m: float) -> Array:
    """A smooth field that has about those values at the spots, and fades to 0 away from them."""
    cell_m = SETTLES_M / 3
    reach_m = half_m + 5 * SETTLES_M
    bins = np.arange(math.ceil(2 * reach_m / cell_m) + 1) * cell_m - reach_m
    sums = [np.histogram2d(spots[:, 0], spots[:, 1], (bins, bins), weights=weights)[0] for weights in (values, None)]
    total, count = (cv2.GaussianBlur(each, (0, 0), 3) for each in sums)
    return np.asarray(ndimage.map_coordinates(total / (count + 0.04), (points.T + reach_m) / cell_m - 0.5, order=1))
