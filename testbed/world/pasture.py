"""What stands in the kind `upland`: woods, lone trees, scrub, boulders and marker posts."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from testbed.core.geometry import Array
from testbed.world import props
from testbed.world.hillsides import woods
from testbed.world.mesh import COLOUR, NORMAL, Mesh, box, join, quads, skin
from testbed.world.noise import noise
from testbed.world.scenery import Layer, Part, Prop
from testbed.world.site import Site
from testbed.world.terrain import lay_ground
from testbed.world.textures import Texture

TRUNKS_M, FAR_TREES_M = 170.0, 800.0
PLANTED_M = 330.0  # from the route, so that a larger world costs no more
STONE = (0.6, 0.58, 0.54)


@cache
def _tree(variant: int) -> Prop:
    """Across a valley, a tree is seen from further than on the flat. There it is two crossed cards."""
    near, cone = props.tree(variant), variant % 3 == 2
    top, foot = (0.5, 2.8) if cone else (3.0, 3.0)
    card = np.array(((-foot, 0.6), (foot, 0.6), (top, 8), (-top, 8)))
    ways = np.array(((1, 0), (0, 1), (-1, 0), (0, -1)))
    corners = np.array([np.c_[card[:, :1] * way, card[:, 1]] for way in ways])
    inside = np.c_[ways[:, 1], -ways[:, 0], np.full(4, 4)]
    far = quads(corners, props.GREEN, Texture.NEEDLES if cone else Texture.LEAVES, inside=inside)
    far[..., NORMAL] = 0.6 * far[..., NORMAL] - (0, 0, 0.8)
    far[..., COLOUR] *= 0.66 if cone else 0.9
    begins_m = max(part.range_m[1] for part in near.parts)
    parts = [replace(part, range_m=(0, TRUNKS_M)) if part.layer == Layer.SOLID else part for part in near.parts]
    return replace(near, parts=(*parts, Part(far, Layer.FOLIAGE, (begins_m, FAR_TREES_M))))


@cache
def _boulder(variant: int) -> Prop:
    rng, around = np.random.default_rng(variant), np.arange(6) * math.tau / 6
    radii = np.array((1.0, 0.8, 0.0))[:, None] * rng.uniform(0.65, 1.1, (3, 6))
    up = np.array((-0.2, 0.55, 0.8))[:, None] + np.array((0, 0.25, 0))[:, None] * rng.uniform(-1, 1, (3, 6))
    faces = skin(np.stack((radii * np.cos(around), 0.75 * radii * np.sin(around), up), axis=2)[:, [*range(6), 0]])
    faces = faces.reshape(-1, 4, 3)
    shade = rng.uniform(0.85, 1.1, (len(faces), 1, 1))
    mesh: Mesh = quads(faces, shade * STONE, Texture.ASPHALT, faces[..., :2] / 3 + faces[..., 2:] / 4, inside=(0, 0, 0))
    mesh[..., COLOUR] *= 2
    return Prop((Part(mesh, range_m=(0, 150)),), (((-0.9, -0.7, 0), (0.9, 0.7, 0.8)),), "a boulder", leans=True)


@cache
def _post() -> Prop:
    low, high = (-0.05, -0.05, 0), (0.05, 0.05, 1.0)
    mesh = join(
        box(low, high, (0.85, 0.85, 0.82)), box((-0.055, -0.055, 0.7), (0.055, 0.055, 0.87), (0.1,) * 3, faces=4)
    )
    return Prop((Part(mesh, range_m=(0, 90)),), ((low, high),), "a marker post")


def upland(site: Site, dark: Array) -> None:
    rng, seed = site.rng, int(site.rng.integers(1 << 30))
    lay_ground(site, Texture.GRASS)

    def off_road(spacing_m: float, clear_m: float, within_m: float) -> Array:
        spots = site.scattered(spacing_m)
        to_route_m = site.to_route_m(spots)
        return np.asarray(spots[(site.to_road_m(spots) > clear_m) & (to_route_m > 4.5) & (to_route_m < within_m)])

    spots = off_road(7.5, 9, PLANTED_M)
    grown = (woods(site, spots) + rng.normal(0, 0.22, len(spots)) > 0) | (rng.random(len(spots)) < 0.012)
    conifer = noise(spots, 120, seed) + rng.normal(0, 0.6, len(spots)) > -0.2
    site.plant([_tree(2), _tree(5)], spots[grown & conifer], (1.0, 1.9))
    site.plant([_tree(0), _tree(1), _tree(3)], spots[grown & ~conifer], (0.8, 1.5))
    spots = off_road(5, 6.5, 120)
    scrub = noise(spots, 45, seed + 1) + rng.normal(0, 0.7, len(spots)) > 1.3
    site.plant([props.bush(variant) for variant in range(3)], spots[scrub], (0.45, 1.4))
    for variant in range(3):
        spots = off_road(7, 6.5, 120)
        spots = spots[noise(spots, 35, seed + 2) + rng.normal(0, 0.6, len(spots)) > 1.6]
        yaw, size = rng.uniform(0, math.tau, len(spots)), np.minimum(0.25 + rng.exponential(0.4, len(spots)), 1.6)
        site.built.stand(_boulder(variant), spots, yaw, size)
    for step in site.roads.lines:
        spots = site.roads.lane(step, 4.4)[3::6]
        site.built.stand(_post(), spots[site.clear_of_route(spots, 1)])
