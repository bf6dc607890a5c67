"""Parts as the renderer takes them: textures become colours at corners, and what cannot be seen is left out."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world.imported.parts import ModelError, Part

SPLIT_UP_TO = 4000  # triangles in all; beyond that a model slows a run on a CPU
FINEST = 1 / 40  # of the model's length
SOLID_ALPHA = 0.5
_SPOTS = (np.eye(3) + 1 / 3) / 2  # half-way from each corner to the middle, clear of the seams of a texture
_PROBES = np.array([(i + 1 / 3, j + 1 / 3, 7 - i - j + 1 / 3) for i in range(8) for j in range(8 - i)]) / 8


def painted(parts: list[Part]) -> tuple[Array, Array]:
    """The corners and their RGB colours, each triangles x 3 x 3. The third axis is up."""
    shown = []
    for part in _split_where_textures_vary(parts):
        colours = part.colours * _texels(part, _SPOTS)
        alpha = colours[..., 3].mean(axis=1) if part.see_through else np.ones(len(colours))
        if (kept := alpha >= part.least_alpha).any():
            shown.append((part.corners[kept], colours[kept, :, :3], alpha[kept], part.see_through))
    if not shown:
        raise ModelError("all of it is transparent")
    corners, colours, alpha = (np.concatenate([each[field] for each in shown]) for field in range(3))
    part_of = np.repeat(np.arange(len(shown)), [len(each[0]) for each in shown])
    body = ~_ground(corners, part_of, np.array([each[3] for each in shown])[part_of])
    corners, colours, alpha = corners[body], colours[body], alpha[body]
    # The renderer blends nothing. So glass is drawn solid, and a glow or beam that reaches past the body is not drawn.
    solid = corners[alpha >= SOLID_ALPHA] if (alpha >= SOLID_ALPHA).any() else corners
    low, high = solid.min((0, 1)), solid.max((0, 1))
    margin = (high - low).max() * np.array((0.05, 0.05, 0.25))  # a canopy stands above the body
    within = ((corners >= low - margin) & (corners <= high + margin)).all((1, 2))
    return corners[within], colours[within]


def _ground(corners: Array, part_of: NDArray[np.int_], see_through: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A thin sheet under the model is a painted shadow or a floor if it reaches past the rest on both axes.

    So it is with two of three lesser signs: it reaches past on one axis, it is a part of its own, it is see-through.
    """
    heights, spans = corners[..., 2], np.ptp(corners, axis=1)
    low = heights.max(axis=1) <= heights.min() + 0.05 * np.ptp(heights)
    whole = ~np.isin(part_of, part_of[~low])
    sheets = whole | (low & (spans[:, 2] <= 0.02 * spans.max(axis=1)))
    ground = np.zeros(len(corners), bool)
    if sheets.all():
        return ground
    footprint = np.ptp(corners[~sheets], axis=(0, 1))[:2]
    for part in np.unique(part_of[sheets]):
        sheet = np.flatnonzero(sheets & (part_of == part))
        size = np.ptp(corners[sheet], axis=(0, 1))
        thin = size[2] <= 0.1 * size.max()  # shoes are not
        wider, alone, clear = size[:2] > 1.1 * footprint, whole[sheet[0]], see_through[sheet[0]]
        ground[sheet] = thin and (wider.all() or sum((wider.any(), alone, clear)) >= 2)
    return ground


def _texels(part: Part, weights: Array) -> Array:
    """RGBA at each row of `weights` in each triangle."""
    if part.texture is None:
        return np.ones((1, len(weights), 4))
    size = np.array(part.texture.shape[1::-1])
    places = np.floor(np.nan_to_num(weights @ part.uv) * size).astype(int)
    places = places % size if part.repeats else places.clip(0, size - 1)
    return part.texture[places[..., 1], places[..., 0]] / 255


def _split_where_textures_vary(parts: list[Part]) -> list[Part]:
    """The largest triangles are halved first, so that a window painted on one flat side still shows."""
    length = float(np.ptp(np.concatenate([part.corners for part in parts]), axis=(0, 1)).max())
    longest = length
    while longest > FINEST * length and (room := SPLIT_UP_TO - sum(len(part.corners) for part in parts)) > 0:
        chosen = [
            (_sides(part).max(axis=1) > longest) & (np.ptp(_texels(part, _PROBES), axis=1).max(axis=1) > 0.08)
            for part in parts
        ]
        if (count := sum(each.sum() for each in chosen)) > room:
            break
        parts = [_halved(part, each) for part, each in zip(parts, chosen, strict=True)]
        longest /= 1 if count else 1.4
    return parts


def _sides(part: Part) -> Array:
    return np.asarray(np.linalg.norm(np.roll(part.corners, -1, axis=1) - part.corners, axis=2))


def _halved(part: Part, chosen: NDArray[np.bool_]) -> Part:
    order = (_sides(part)[chosen].argmax(axis=1)[:, None] + np.arange(3)) % 3  # the longest side first

    def split(values: Array) -> Array:
        start, end, apex = np.take_along_axis(values[chosen], order[..., None], axis=1).swapaxes(0, 1)
        middle = (start + end) / 2
        return np.concatenate([values[~chosen], np.stack([start, middle, apex], 1), np.stack([middle, end, apex], 1)])

    return replace(part, corners=split(part.corners), colours=split(part.colours), uv=split(part.uv))
