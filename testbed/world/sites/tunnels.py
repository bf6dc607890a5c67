"""The tunnels that a track goes through. The ground has one height at each place, so each is a roofed cutting."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from scipy import ndimage

from testbed.core.geometry import Array
from testbed.world.routes import distances, rightward
from testbed.world.sites.bridges import STEP_M, TOP_M, Deck
from testbed.world.sites.features import Features
from testbed.world.sites.shapes import across
from testbed.world.textures import Texture

PORTAL_M = 12.0  # a track that goes in or out passes this near to the tunnel's end
HALF_WIDTH_M, WALL_M = 4.5, 0.6
ALONGSIDE_M, ALONGSIDE_COSINE = 3.0, 0.85


def plan_tunnels(features: Features, track: Array, driven: bool) -> list[Deck]:
    """A roof and two walls for each. They follow the track, which has no good fixes in there."""
    ways = [way.points for way in features.tunnels if way.driven or not driven]
    decks = []
    for tunnel in shapely.get_parts(shapely.line_merge(shapely.MultiLineString(ways))):
        for stretch in _between_ends(tunnel, track):
            if not _is_above(stretch, tunnel, features):
                line = shapely.get_coordinates(shapely.linestrings(stretch).simplify(0.3).segmentize(STEP_M))
                lift_m, spans = np.full(len(line), TOP_M), np.ones(len(line) - 1, bool)
                decks.append(Deck(line, lift_m, spans, HALF_WIDTH_M, Texture.CONCRETE, sunk=True))
                aside = (HALF_WIDTH_M - WALL_M / 2) * rightward(line)
                decks += [Deck(line + way * aside, lift_m, ~spans, WALL_M / 2, Texture.CONCRETE) for way in (-1, 1)]
    return decks


def _between_ends(tunnel: shapely.LineString, track: Array) -> Iterator[Array]:
    """The stretches of the track that lead from one end to the other, with no detour."""
    ends, visits = shapely.get_coordinates(tunnel)[[0, -1]], []
    for end, spot in enumerate(ends):
        away_m = np.hypot(*(track - spot).T)
        runs = ndimage.find_objects(ndimage.label(away_m < PORTAL_M)[0])
        visits += [(rows.start + int(away_m[rows].argmin()), end) for (rows,) in runs]
    for (first, entered), (last, left) in pairwise(sorted(visits)):
        length_m = distances(stretch := track[first : last + 1])[-1]
        if entered != left and max(STEP_M, 0.7 * np.hypot(*(ends[1] - ends[0]))) < length_m < 1.3 * tunnel.length + 5:
            yield stretch


def _is_above(stretch: Array, tunnel: shapely.LineString, features: Features) -> bool:
    """Whether a road at the surface runs along most of it, about as near as the tunnel does."""
    points = shapely.points(stretch)
    spot, road = features.index.query(points, "dwithin", shapely.distance(points, tunnel) + ALONGSIDE_M)
    lines = features.lines[road]
    right = across(lines, shapely.line_locate_point(lines, points[spot]))[1]
    alongside = np.abs((right * rightward(np.ascontiguousarray(stretch))[spot]).sum(1)) > ALONGSIDE_COSINE
    return len(np.unique(spot[alongside])) > 0.7 * len(stretch)
