"""What grows in a forest, made to be seen from beneath and from close by."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.geometry import Array
from testbed.world.mesh import NORMAL, POSITION, SQUARE_UV, Mesh, join, quads, skin
from testbed.world.props import TREE
from testbed.world.scenery import VIEW_M, Layer, Part, Prop
from testbed.world.textures import Texture

Rng = np.random.Generator
CLOSE_M, SEEN_M = 30.0, 40.0  # small plants are drawn out to the first. Past the second, thickets stand in for trees
HEIGHT_M = 17.0  # of a tree, before it is scaled
GROVE_M, THICKET_M = 18.0, 10.0  # across
BARKS = ((0.62, 0.52, 0.42), (0.78, 0.73, 0.62), (0.66, 0.48, 0.36))
LEAF, NEEDLE = np.array((0.62, 0.72, 0.38)), np.array((0.42, 0.53, 0.36))
BARK_TILE_M = 2.4


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _wood(spine: ArrayLike, radii_m: ArrayLike, sides: int, colour: ArrayLike) -> Mesh:
    """A round stem in bark, through those points."""
    points, radii = np.asarray(spine, float), np.asarray(radii_m, float)
    axis = _unit(points[-1] - points[0])
    across = _unit(np.cross(axis, (0, 0, 1) if abs(axis[2]) < 0.9 else (1, 0, 0)))
    angle = np.linspace(0, math.tau, sides + 1)[:, None]
    circle = np.cos(angle) * across + np.sin(angle) * np.cross(axis, across)
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()] / BARK_TILE_M
    uv = skin(np.stack(np.broadcast_arrays(angle.T / math.tau, along[:, None]), axis=2)).reshape(-1, 4, 2)
    middles = ((points[1:] + points[:-1]) / 2).repeat(sides, axis=0)
    mesh = quads(skin(points[:, None] + radii[:, None, None] * circle), colour, Texture.BARK, uv, inside=middles)
    out = mesh[..., POSITION] * (1, 1, -1) - middles[:, None]
    mesh[..., NORMAL] = _unit(out - (out @ axis)[..., None] * axis) * (1, 1, -1)
    return mesh


def _cards(feet: Array, length: Array, width: Array, colour: Array, texture: Texture, sides: int = 2) -> Mesh:
    """Each grows from the middle of its lower edge. Leaves let light through, so both sides are lit as the top."""
    corners = feet[:, None] + (SQUARE_UV[:, :1] - 0.5) * width[:, None] + SQUARE_UV[:, 1:] * length[:, None]
    front = quads(corners, colour[:, None], texture)
    mesh = join(front, front[:, ::-1])[: sides * len(front)]
    mesh[..., NORMAL] = (0, 0, -1)
    return mesh


def _shades(rng: Rng, count: int, colour: Array) -> Array:
    return np.asarray(colour * rng.uniform(0.72, 1.15, (count, 1)) * (1 + rng.normal(0, 0.07, (count, 1)) * (1, 0, 0)))


def _ways(around: Array, rise: ArrayLike) -> Array:
    return np.c_[np.cos(around) * np.cos(rise), np.sin(around) * np.cos(rise), np.sin(rise) * np.ones_like(around)]


def _sprays(
    rng: Rng, feet: Array, around: Array, rise: Array, size_m: ArrayLike, colour: Array, texture: Texture, roll: float
) -> Mesh:
    """Cards that point that way, each rolled about its stalk by up to `roll`."""
    length, level = _ways(around, rise), _ways(around + math.pi / 2, 0.0)
    rolled, size = rng.uniform(-roll, roll, (len(feet), 1)), np.reshape(size_m, (-1, 1))
    width = np.cos(rolled) * level + np.sin(rolled) * np.cross(length, level)
    return _cards(feet, length * size, width * size, _shades(rng, len(feet), colour), texture)


def _spiral(rng: Rng, count: int) -> Array:
    return np.arange(count) * 2.4 + rng.uniform(0, math.tau) + rng.normal(0, 0.3, count)


def is_conifer(variant: int) -> bool:
    return variant % 3 == 2


def _plant(name: str, seen_m: float, *meshes: Mesh, drapes: bool = False) -> Prop:
    """Wood is drawn with the leaves, from near to far, so that what they hide costs nothing."""
    return Prop((Part(join(*meshes), Layer.FOLIAGE, (0, seen_m)),), (), name, drapes=drapes)


@cache
def tall_tree(variant: int, spread: float) -> Prop:
    """Straight and bare for its first 5 m. Its crown covers its share of a canopy with a tree to 25 `spread`² m²."""
    rng, bark = np.random.default_rng([1, variant]), BARKS[variant % 3]
    radius_m, lean = rng.uniform(0.13, 0.27), rng.normal(0, 0.05, 2)
    heights_m = np.array((-0.3, 0.5, 5.0, 13.5))
    spine = np.c_[np.maximum(heights_m[:, None] - 5, 0) * lean, heights_m]
    count = 6
    around, up_m = _spiral(rng, count), np.linspace(7.0, 13.0, count) + rng.normal(0, 0.3, count)
    feet = np.c_[(up_m[:, None] - 5) * lean, up_m]
    if is_conifer(variant):
        rise, size_m, leaf = rng.uniform(-0.5, -0.1, count), np.linspace(4.8, 3.4, count), (NEEDLE, Texture.FIR)
        feet[:-1, 2] += 1.5
        rise[-1] = 1.4
    else:
        rise, size_m, leaf = np.linspace(0.2, 0.8, count), rng.uniform(4.0, 5.0, count), (LEAF, Texture.CROWN)
    crown = _sprays(rng, feet, around, rise, size_m * spread, *leaf, 0.8)
    tips = feet + _ways(around, rise) * size_m[:, None] * spread * 0.55
    limbs = [_wood((feet[i] - (0, 0, 0.9), tips[i]), (0.4 * radius_m, 0.02), 3, bark) for i in (0, 1)]
    trunk = _wood(spine, radius_m * np.array((1.65, 1.05, 0.85, 0.2)), 5, bark)
    reach_m = 4 * spread
    return replace(
        _plant(TREE, SEEN_M, trunk, *limbs, crown), blocks=(((-reach_m, -reach_m, 0), (reach_m, reach_m, HEIGHT_M)),)
    )


@cache
def low_branch(variant: int) -> Prop:
    """It grows forwards from a trunk at the origin, 1.7 to 4.5 m up."""
    rng = np.random.default_rng([2, variant])
    up_m, reach_m = 1.7 + 0.4 * (variant % 8), rng.uniform(1.8, 2.8)
    start, tip = np.array((0, 0, up_m)), np.array((reach_m, 0, up_m + 0.6))
    feet, around = np.array((0.45 * start + 0.55 * tip, tip)), rng.normal((rng.choice((-0.8, 0.8)), 0), 0.2)
    leaves = _sprays(rng, feet, around, rng.uniform(-0.5, 0.2, 2), rng.uniform(1.2, 1.6, 2), LEAF, Texture.SPRAY, 1.1)
    return _plant("a branch", CLOSE_M, _wood((start, tip), (0.055, 0.012), 3, BARKS[0]), leaves, drapes=True)


@cache
def sapling(variant: int) -> Prop:
    """About 4 m tall."""
    rng, count = np.random.default_rng([3, variant]), 4
    top = np.r_[rng.normal(0, 0.25, 2), 2.6]
    feet, rise = np.linspace(0.4, 1, count)[:, None] * top, np.linspace(0.4, 1.2, count) ** 2
    leaf = (NEEDLE * 1.1, Texture.FIR) if is_conifer(variant) else (LEAF * 1.05, Texture.SPRAY)
    leaves = _sprays(rng, feet, _spiral(rng, count), rise, rng.uniform(1.4, 1.9, count), *leaf, 1.3)
    return _plant("a sapling", SEEN_M, _wood(((0, 0, -0.1), top), (0.04, 0.012), 3, BARKS[0]), leaves)


@cache
def shrub(variant: int) -> Prop:
    """About 1.6 m tall."""
    rng, count = np.random.default_rng([4, variant]), 3
    rise, size_m = rng.uniform(0.9, 1.45, count), rng.uniform(1.4, 1.9, count)
    feet = np.tile((0, 0, -0.15), (count, 1))
    return _plant(
        "a bush", SEEN_M, _sprays(rng, feet, _spiral(rng, count), rise, size_m, LEAF * 0.85, Texture.SPRAY, 0.4)
    )


@cache
def fern(variant: int) -> Prop:
    rng, count = np.random.default_rng([5, variant]), 3
    around, rise = np.arange(count) * math.tau / count, rng.uniform(0.55, 0.9, count)
    leaves = _sprays(rng, np.tile((0, 0, -0.05), (count, 1)), around, rise, 0.95, LEAF * 0.9, Texture.FERN, 0.2)
    return _plant("a fern", 20, leaves)


@cache
def log(variant: int) -> Prop:
    rng = np.random.default_rng([6, variant])
    half_m, radius_m = rng.uniform(1.2, 2.8), rng.uniform(0.1, 0.2)
    along_m = np.array((-half_m - 0.03, -half_m, half_m, half_m + 0.1))
    spine = np.c_[along_m, np.zeros(4), np.full(4, radius_m / 2)]
    wood = _wood(spine, radius_m * np.array((0, 1, 0.75, 0)), 5, np.multiply(BARKS[variant % 3], 0.85))
    return _plant("a log", CLOSE_M, wood, drapes=True)


def _walls(rng: Rng, across_m: float) -> Mesh:
    feet, around = np.c_[rng.uniform(-1, 1, (2, 2)), (-1, -1)], rng.uniform(0, math.pi) + np.array((0, math.pi / 2))
    width = _ways(around, 0.0) * 1.3 * across_m
    return _cards(feet, np.tile((0, 0, 14.0), (2, 1)), width, _shades(rng, 2, np.ones(3)), Texture.THICKET)


def _tops(rng: Rng, across_m: float, side: int) -> Mesh:
    count, size_m = side * side, 1.75 * across_m / side
    places = np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2 + rng.uniform(-0.25, 0.25, (count, 2))
    length = _ways(around := _spiral(rng, count), rng.uniform(0.0, 0.25, count)) * size_m
    feet = np.c_[places * across_m / side, rng.uniform(12, 14.5, count)] - length / 2
    width = _ways(around + math.pi / 2, 0.0) * size_m
    return _cards(feet, length, width, _shades(rng, count, LEAF * 0.75), Texture.LEAVES, 1)


@cache
def grove(variant: int) -> Prop:
    """GROVE_M square of forest, in a few cards."""
    rng = np.random.default_rng([7, variant])
    parts = Part(_walls(rng, GROVE_M), Layer.FOLIAGE, (0, 90)), Part(_tops(rng, GROVE_M, 2), Layer.FOLIAGE)
    return Prop(parts, (), TREE, drapes=True)


@cache
def thicket(variant: int) -> Prop:
    """What single trees look like from too far away to draw them."""
    rng, near_m = np.random.default_rng([8, variant]), SEEN_M - 3
    walls, tops = _walls(rng, THICKET_M), _tops(rng, THICKET_M, 2)
    return Prop((Part(walls, Layer.FOLIAGE, (near_m, 66)), Part(tops, Layer.FOLIAGE, (near_m, VIEW_M))), (), TREE)
