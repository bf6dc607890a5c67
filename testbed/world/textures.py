"""Every surface texture, painted from noise and strokes. All tile, and vertex colours tint them."""

from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

SIZE = 512
FACADE_TILE_M = (12.8, 12.0)  # four windows by four storeys
Canvas = NDArray[np.floating[Any]]  # SIZE x SIZE x RGBA, 0 to 1
Rng = np.random.Generator


class Texture(IntEnum):
    """Alpha is the cut-out of foliage, and elsewhere the glow of a lit window."""

    PLAIN = 0
    GRASS = auto()
    EARTH = auto()
    CROP = auto()
    PAVING = auto()
    CONCRETE = auto()
    ASPHALT = auto()
    STREET = auto()
    CROSSING = auto()
    LANE = auto()
    HIGHWAY = auto()
    PATH = auto()
    TRACK = auto()
    PLASTER = auto()
    BRICK = auto()
    OFFICE = auto()
    ROOF_TILES = auto()
    LEAVES = auto()
    NEEDLES = auto()
    CLOUDS = auto()
    HILLSIDE = auto()


# Width in metres that each road texture spans, kerbs and verges included. It repeats at the same length.
ROAD_WIDTH_M = {Texture.STREET: 17.0, Texture.LANE: 10.0, Texture.HIGHWAY: 24.0, Texture.PATH: 5.0, Texture.TRACK: 7.0}
CUT_OUTS = (Texture.LEAVES, Texture.NEEDLES)
GRASS_COLOUR = (0.37, 0.42, 0.23)
WHITE, YELLOW = (0.86, 0.86, 0.82), (0.80, 0.68, 0.25)


@cache
def _noise_bank(coarsest: int, roughness: float) -> Canvas:
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)) * SIZE
    phase = np.exp(2j * np.pi * np.random.default_rng(coarsest).random(frequency.shape, np.float32))
    field = np.fft.irfft2(phase * (frequency >= coarsest / 2) / np.maximum(frequency, coarsest) ** roughness)
    return (field / field.std()).astype(np.float32)


def _noise(rng: Rng, coarsest: int, roughness: float) -> Canvas:
    """Tiling noise of unit variance with about `coarsest` blotches a side. Lower roughness values give finer grain."""
    return np.roll(_noise_bank(coarsest, roughness), tuple(rng.integers(SIZE, size=2)), (0, 1))


def _blotches(rng: Rng) -> Canvas:
    return _noise(rng, 3, 1.4)


def _grain(rng: Rng) -> Canvas:
    return _noise(rng, 24, 0.8)


def _fill(colour: ArrayLike, shade: Canvas) -> Canvas:
    red, green, blue = np.asarray(colour, np.float32)
    return np.dstack((shade * red, shade * green, shade * blue, np.zeros_like(shade)))


def _surface(rng: Rng, colour: ArrayLike, blotchy: float, grainy: float) -> Canvas:
    return _fill(colour, 1 + blotchy * _blotches(rng) + grainy * _grain(rng))


def _blend(base: Canvas, over: Canvas, share: Canvas) -> Canvas:
    return base + (over - base) * np.clip(share, 0, 1).astype(np.float32)[..., None]


def _cracks(rng: Rng, canvas: Canvas, count: int, change: float) -> Canvas:
    marks = np.zeros((SIZE, SIZE), np.uint8)
    for _ in range(count):
        steps = rng.normal(0, 4, (rng.integers(6, 30), 2)) + rng.normal(0, 4, 2)
        cv2.polylines(marks, [(rng.uniform(40, SIZE - 40, 2) + steps.cumsum(0)).astype(np.int32)], False, 255, 1, 16)
    return canvas * (1 + marks * np.float32(change / 255))[..., None]


def _grass(rng: Rng) -> Canvas:
    green, dry = _surface(rng, GRASS_COLOUR, 0.05, 0.13), _surface(rng, (0.52, 0.48, 0.33), 0.03, 0.1)
    return _blend(green, dry, 0.3 * _noise(rng, 6, 1.0) + 0.1)


def _hillside(rng: Rng) -> Canvas:
    """Some 170 m of pasture, which tints the ground, with 0.5 for no change. Soil shows first where alpha is high."""
    canvas = _surface(rng, (0.48, 0.5, 0.46), 0.03, 0.045)
    canvas = _blend(canvas, _surface(rng, (0.66, 0.57, 0.58), 0.02, 0.04), 0.45 * _noise(rng, 8, 1.25) + 0.3)
    scrub = 0.75 * _noise(rng, 8, 1.25) + 0.7 * _noise(rng, 70, 1.3)
    canvas = _blend(canvas, _surface(rng, (0.37, 0.39, 0.38), 0.05, 0.1), (scrub - 0.85) * 2.2)
    canvas[..., 3] = 0.5 + 0.13 * _noise(rng, 16, 1.0)
    return canvas


def _earth(rng: Rng) -> Canvas:
    weeds = _noise(rng, 6, 1.0) - 1.1
    return _blend(_surface(rng, (0.58, 0.50, 0.40), 0.06, 0.07), _surface(rng, (0.3, 0.33, 0.2), 0.05, 0.2), weeds)


def _crop(rng: Rng) -> Canvas:
    rows = np.sin(np.arange(SIZE) * (2 * np.pi * 16 / SIZE)) * 0.45 + 0.6 + 0.25 * _grain(rng) + 0.15 * _blotches(rng)
    return _blend(_surface(rng, (0.42, 0.35, 0.27), 0.05, 0.08), _surface(rng, (0.52, 0.52, 0.3), 0.05, 0.1), rows)


def _slabs(rng: Rng, colour: ArrayLike, pitch: int, joint: float) -> Canvas:
    shade = np.kron(rng.normal(1, 0.025, (SIZE // pitch,) * 2), np.ones((pitch, pitch))).astype(np.float32)
    shade[::pitch] *= joint
    shade[:, ::pitch] *= joint
    return _cracks(rng, _surface(rng, colour, 0.04, 0.035) * shade[..., None], 8, -0.2)


def _asphalt(rng: Rng) -> Canvas:
    canvas = _surface(rng, (0.39, 0.39, 0.405), 0.04, 0.04)
    for _ in range(4):  # repairs
        (row, column), (height, width) = rng.integers(0, SIZE - 120, 2), rng.integers(15, (120, 50))
        canvas[row : row + height, column : column + width] *= rng.uniform(0.86, 1.08)
    return _cracks(rng, canvas, 14, -0.3)


def _across_m(texture: Texture) -> Canvas:
    """Each column's distance from the centre line."""
    return np.abs((np.arange(SIZE, dtype=np.float32) + 0.5) / SIZE - 0.5) * ROAD_WIDTH_M[texture]


def _mark(rng: Rng, canvas: Canvas, where: Canvas, colour: ArrayLike) -> Canvas:
    worn = np.clip(0.8 + 0.2 * _noise(rng, 6, 1.0), 0, 1)
    return _blend(canvas, _fill(colour, np.ones_like(worn)), np.clip(where, 0, 1) * worn)


def _line(across_m: Canvas, at_m: float, dashes: int = 0) -> Canvas:
    line = np.clip((0.09 - np.abs(across_m - at_m)) / 0.035, 0, 1)
    return line * (np.arange(SIZE)[:, None] * dashes / SIZE % 1 < 0.4).astype(np.float32)


def _carriageway(rng: Rng, across_m: Canvas, lanes_m: tuple[float, ...]) -> Canvas:
    wheels = sum(np.exp(-(((np.abs(across_m - lane) - 0.8) / 0.4) ** 2)) for lane in lanes_m)
    return _asphalt(rng) * (1 - 0.07 * np.asarray(wheels))[:, None]


def _street(rng: Rng, crossing: bool = False) -> Canvas:
    across = _across_m(Texture.STREET)
    canvas = _carriageway(rng, across, (1.75,))
    if crossing:
        along = np.arange(SIZE)[:, None] / SIZE
        stripes = (np.abs(along - 0.5) < 0.3) * np.clip(np.cos(across * 2 * np.pi) * 4, 0, 1) * (across < 5.3)
        canvas = _mark(rng, canvas, stripes, WHITE)
    else:
        canvas = _mark(rng, canvas, _line(across, 0, 2) + _line(across, 3.5, 8) * 0.7, WHITE)
    canvas[:, across > 5.5] = _slabs(rng, (0.60, 0.57, 0.54), 16, 0.85)[:, across > 5.5]
    canvas[:, np.abs(across - 5.4) < 0.1] *= 0.7  # gutter
    canvas[:, np.abs(across - 5.6) < 0.1] *= 1.2  # kerb
    return canvas


def _verge(rng: Rng, canvas: Canvas, across_m: Canvas, edge_m: float) -> Canvas:
    ragged = across_m + 0.14 * _noise(rng, 6, 1.0)
    canvas = _blend(canvas, _surface(rng, (0.52, 0.48, 0.40), 0.05, 0.1), (ragged - edge_m) * 6)
    return _blend(canvas, _grass(rng), (ragged - edge_m - 0.35) * 3)


def _lane(rng: Rng) -> Canvas:
    across = _across_m(Texture.LANE)
    marked = _mark(rng, _carriageway(rng, across, (1.6,)), _line(across, 0, 1) + _line(across, 3.2), WHITE)
    return _verge(rng, marked, across, 3.7)


def _highway(rng: Rng) -> Canvas:
    across = _across_m(Texture.HIGHWAY)
    canvas = _mark(rng, _carriageway(rng, across, (3.0, 6.6)), _line(across, 4.8, 2) + _line(across, 8.4), WHITE)
    return _verge(rng, _mark(rng, canvas, _line(across, 1.2), YELLOW), across, 10.8)


def _path(rng: Rng) -> Canvas:
    return _verge(rng, _slabs(rng, (0.64, 0.58, 0.55), 128, 0.8), _across_m(Texture.PATH), 1.9)


def _track(rng: Rng) -> Canvas:
    across = _across_m(Texture.TRACK)
    ruts = 1 + 0.1 * np.cos(across * 4)[:, None]
    return _verge(rng, _surface(rng, (0.62, 0.55, 0.45), 0.05, 0.06) * ruts, across, 2.7)


def _facade(rng: Rng, window_px: tuple[int, int], bricks: bool = False) -> Canvas:
    canvas = _surface(rng, (0.85, 0.85, 0.85), 0.03, 0.08 if bricks else 0.015)
    if bricks:
        canvas[::6, :, :3] *= 0.85
    canvas[::128, :, :3] *= 0.8
    width, height = window_px
    for row in range(38, SIZE, 128):  # rows count up from the ground
        for column in range(64 - width // 2, SIZE, 128):
            canvas[row - 4 : row + height + 3, column - 3 : column + width + 3, :3] = 0.97
            pane = canvas[row : row + height, column : column + width]
            pane[..., :3] = np.multiply((0.2, 0.25, 0.3), rng.uniform(0.6, 1.4))
            pane[height - rng.integers(0, height // 2) :, :, :3] = 0.55  # blind
            pane[..., 3] = rng.uniform(0.35, 1) * (rng.random() < 0.25)
            pane[:, width // 2 - 1 : width // 2 + 2] = (0.85, 0.85, 0.85, 0)
    return canvas


def _roof_tiles(rng: Rng) -> Canvas:
    courses = 1 - 0.22 * (np.arange(SIZE) % 16 / 16)[:, None] - 0.08 * (np.arange(SIZE) % 8 < 2)
    return _surface(rng, (0.9, 0.9, 0.9), 0.06, 0.06) * courses[..., None].astype(np.float32)


def _foliage(rng: Rng, leaf_px: tuple[int, int], count: int) -> Canvas:
    picture = np.empty((SIZE, SIZE, 4), np.uint8)
    picture[:] = (150, 150, 140, 0)
    twigs = rng.normal(0, 1, (34, 2))
    twigs *= (np.sqrt(rng.random(34)) * 222 / np.linalg.norm(twigs, axis=1))[:, None]
    for i in range(count):
        x, y = np.clip(SIZE / 2 + twigs[i % 34] + rng.normal(0, 19, 2), 14, SIZE - 14)
        shade = (70 + 130 * i / count) * rng.uniform(0.75, 1.25)  # the later leaves lie on top, in the light
        colour = (shade * rng.uniform(0.9, 1.1), shade, shade * rng.uniform(0.75, 1), 255)
        cv2.ellipse(picture, (int(x), int(y)), leaf_px, rng.uniform(0, 180), 0, 360, colour, -1)
    return picture.astype(np.float32) / 255


_PAINTERS: dict[Texture, Callable[[Rng], Canvas]] = {
    Texture.PLAIN: lambda rng: _fill((1, 1, 1), np.ones((SIZE, SIZE), np.float32)),
    Texture.GRASS: _grass,
    Texture.HILLSIDE: _hillside,
    Texture.EARTH: _earth,
    Texture.CROP: _crop,
    Texture.PAVING: partial(_slabs, colour=(0.62, 0.58, 0.56), pitch=32, joint=0.85),
    Texture.CONCRETE: partial(_slabs, colour=(0.85, 0.85, 0.85), pitch=128, joint=0.75),
    Texture.ASPHALT: _asphalt,
    Texture.STREET: _street,
    Texture.CROSSING: partial(_street, crossing=True),
    Texture.LANE: _lane,
    Texture.HIGHWAY: _highway,
    Texture.PATH: _path,
    Texture.TRACK: _track,
    Texture.PLASTER: partial(_facade, window_px=(50, 62)),
    Texture.BRICK: partial(_facade, window_px=(44, 66), bricks=True),
    Texture.OFFICE: partial(_facade, window_px=(112, 70)),
    Texture.ROOF_TILES: _roof_tiles,
    Texture.LEAVES: partial(_foliage, leaf_px=(13, 8), count=1300),
    Texture.NEEDLES: partial(_foliage, leaf_px=(20, 4), count=1400),
    Texture.CLOUDS: lambda rng: _fill((1, 1, 1), 0.3 + 0.3 * _noise(rng, 3, 1.7)),
}


def opaque_share(texture: Texture, cells: int) -> Canvas:
    """Of each cell of a grid over a cut-out."""
    alpha = _PAINTERS[texture](np.random.default_rng(texture))[..., 3]
    return np.asarray(cv2.resize(alpha, (cells, cells), interpolation=cv2.INTER_AREA), np.float32)


def paint_all() -> NDArray[np.uint8]:
    """Shape (len(Texture), SIZE, SIZE, 4)."""
    layers = (np.maximum(_PAINTERS[texture](np.random.default_rng(texture)), 0) for texture in Texture)
    return np.stack([cv2.convertScaleAbs(layer, alpha=255) for layer in layers])
