"""Woods that are only seen from afar."""

import math
from functools import cache

import numpy as np

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.mesh import COLOUR
from testbed.world.scenery import VIEW_M, Layer, Part, Prop
from testbed.world.sites.plot import Plot

CLUMP_M = 16.0  # apart, and high
WOODED_ABOVE = {"country": 0.3, "highway": 0.5, "upland": 0.5, "park": 0.9, "forest": -9.0, "field": 1.6}  # of noise


@cache
def _clump(variant: int) -> Prop:
    """A few trees in a few cards."""
    cards = props.foliage(np.random.default_rng([9, variant]), 9, 12.0, 6.0, (6.0, 6.0, 5.0))
    cards[..., COLOUR] *= 0.85
    return Prop((Part(cards, Layer.FOLIAGE),), (), props.TREE)


def plant_clumps(site: Plot, spots: Array) -> None:
    rng, chosen = site.rng, site.rng.integers(4, size=len(spots))
    for variant in range(4):
        mine = spots[chosen == variant]
        scale = np.minimum(rng.uniform(0.8, 1.15, len(mine)), site.headroom_m(mine, CLUMP_M) / CLUMP_M)
        tint = rng.uniform(0.8, 1.1, (len(mine), 1))
        site.built.stand(_clump(variant), mine, rng.uniform(0, math.tau, len(mine)), scale, tint)


def plant_far_woods(site: Plot) -> None:
    """Beyond the single plants beside a track. A forest has its own."""
    if site.settings.kind != "forest":
        spots = site.scattered(CLUMP_M, VIEW_M)
        wooded = site.field(spots) > WOODED_ABOVE.get(site.settings.kind, 0.9)
        plant_clumps(site, spots[wooded & (site.to_route_m(spots) > site.detailed_m + CLUMP_M)])
