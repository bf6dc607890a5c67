"""Woods that are only seen from afar."""

import math

import numpy as np

from testbed.core.geometry import Array
from testbed.world import plants
from testbed.world.scenery import VIEW_M
from testbed.world.sites.plot import Plot

WOODED_ABOVE = {"country": 0.3, "highway": 0.5, "upland": 0.5, "park": 0.9, "forest": -9.0, "field": 1.6}  # of noise


def plant_groves(site: Plot, spots: Array) -> None:
    chosen = site.rng.integers(6, size=len(spots))
    for variant in range(6):
        mine = spots[chosen == variant]
        scale = np.minimum(
            site.rng.uniform(0.8, 1.0, len(mine)), site.headroom_m(mine, plants.GROVE_M) / plants.HEIGHT_M
        )
        site.built.stand(plants.grove(variant), mine, site.rng.uniform(0, math.tau, len(mine)), scale)


def plant_far_woods(site: Plot) -> None:
    """Beyond the single plants beside a track. A forest has its own."""
    if site.settings.kind != "forest":
        spots = site.scattered(plants.GROVE_M, VIEW_M)
        wooded = site.field(spots) > WOODED_ABOVE.get(site.settings.kind, 0.9)
        plant_groves(site, spots[wooded & (site.to_route_m(spots) > site.detailed_m + plants.GROVE_M)])
