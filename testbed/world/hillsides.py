"""How hills look: the colours of their cover, and where soil and rock show."""

import numpy as np

from testbed.core.geometry import Array
from testbed.world.draping import paired, smooth_normals
from testbed.world.mesh import COLOUR, FIELDS, FINISH, LAYER, NORMAL, POSITION, UV, Mesh
from testbed.world.noise import noise
from testbed.world.scenery import SUNK_M
from testbed.world.site import Site
from testbed.world.textures import Texture

DRY, WOODED = np.array((1.22, 1.06, 1.05)), np.array((0.5, 0.6, 0.62))
BARE_SLOPES = (0.4, 0.85)  # from where soil begins to show, to where nothing grows
UNCOVERED = -1.0  # in place of how bare it is, for paving that is to look as it does on the flat


def woods(site: Site, spots: Array) -> Array:
    """Above 0 in the woods on the hills. Beyond the trees that are drawn, they are painted on the ground."""
    seed = _seed(site)
    return noise(spots, 330, seed) + 0.55 * noise(spots, 90, seed + 1) - 0.45


def hillsides(site: Site, texture: Texture, tile_m: float) -> Mesh:
    """The ground's own triangles. In place of a finish, each corner has how bare it is."""
    ground, seed = site.ground, _seed(site)
    spots, normals = ground.points, smooth_normals(ground)
    beyond = np.clip((np.abs(spots[:, :2]).max(1) - site.half_m) / 150, 0, 1)
    wild = np.maximum(np.clip((site.to_road_m(spots[:, :2]) - 6) / 14, 0, 1), beyond)  # verges match the roads' own
    dry = np.clip(0.35 + 0.3 * noise(spots, 170, seed + 2) + 0.2 * noise(spots, 40, seed + 3), -0.3, 1)
    wooded = np.clip(0.5 + 2.5 * woods(site, spots), 0, 1) * np.maximum(beyond, 0.45 * (site.settings.kind == "upland"))
    dry *= texture == Texture.GRASS
    colours = (1 + np.outer(wild * dry, DRY - 1)) * (1 + np.outer(wild * wooded, WOODED - 1))
    slopes = np.hypot(normals[:, 0], normals[:, 1]) / -normals[:, 2]
    points = np.empty((len(spots), FIELDS), np.float32)
    points[:, POSITION], points[:, NORMAL] = spots + np.array((0, 0, SUNK_M)), normals
    points[:, UV], points[:, LAYER], points[:, COLOUR] = spots[:, :2] / tile_m, texture, colours
    points[:, FINISH] = np.interp(slopes + 0.08 * noise(spots, 60, seed + 4), BARE_SLOPES, (0.25, 0.85)) * (1 - wooded)
    if site.settings.site and texture == Texture.PAVING:
        points[beyond < 1, FINISH] = UNCOVERED
    return np.asarray(points[paired(ground)])


def _seed(site: Site) -> int:
    """The roads' own, so that looks draw nothing from the site's stream."""
    return int(abs(site.roads.junctions[0, 0]) * 1000)
