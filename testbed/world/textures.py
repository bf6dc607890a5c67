"""Every surface texture, painted from noise and strokes. All tile, and vertex colours tint them."""

from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache, partial
from itertools import product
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
    BARK = auto()
    LITTER = auto()
    SOIL = auto()
    TRAIL = auto()
    SPRAY = auto()
    CROWN = auto()
    FIR = auto()
    FERN = auto()
    THICKET = auto()
    STONE = auto()
    SHOPS = auto()
    SIGNS = auto()
    SETTS = auto()
    WATER = auto()


# Width in metres that each road texture spans, kerbs and verges included. It repeats at the same length.
ROAD_WIDTH_M = {
    Texture.STREET: 17.0,
    Texture.LANE: 10.0,
    Texture.HIGHWAY: 24.0,
    Texture.PATH: 5.0,
    Texture.TRACK: 7.0,
    Texture.TRAIL: 3.6,
}
CUT_OUTS = Texture.LEAVES, Texture.NEEDLES, Texture.SPRAY, Texture.CROWN, Texture.FIR, Texture.FERN, Texture.THICKET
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


def _bark(rng: Rng) -> Canvas:
    furrows = np.tile(_noise(rng, 6, 1.4)[:, ::4], (1, 4)) + 0.25 * _grain(rng)
    canvas = _fill((0.72, 0.7, 0.68), 0.45 + 0.65 * np.minimum(np.abs(furrows), 1.1) + 0.09 * _blotches(rng))
    canvas = _blend(canvas, _surface(rng, (0.5, 0.62, 0.36), 0.05, 0.15), 0.5 * _noise(rng, 6, 1.0) - 0.35)
    canvas[..., 3] = 1  # it is drawn with the foliage
    return canvas


def _strewn(rng: Rng, canvas: Canvas, count: int, size_px: tuple[int, int], colour: ArrayLike) -> Canvas:
    """With fallen leaves, twigs or stones, each on its own shadow."""
    picture = np.ascontiguousarray(canvas, np.float32)
    shades = np.multiply(colour, rng.uniform(0.6, 1.3, (count, 1)) * (1 + rng.normal(0, 0.06, (count, 1)) * (1, 0, -1)))
    for (x, y), angle, shade in zip(
        rng.integers(SIZE, size=(count, 2)).tolist(), rng.uniform(0, 180, count), shades, strict=True
    ):
        cv2.ellipse(picture, (x + 1, y + 1), size_px, angle, 0, 360, (*(0.55 * shade).tolist(), 0), -1)
        cv2.ellipse(picture, (x, y), size_px, angle, 0, 360, (*shade.tolist(), 0), -1)
    return picture


def _litter(rng: Rng) -> Canvas:
    canvas = _strewn(rng, _surface(rng, (0.33, 0.25, 0.16), 0.1, 0.15), 7000, (4, 2), (0.52, 0.38, 0.21))
    canvas = _strewn(rng, canvas, 50, (26, 0), (0.42, 0.35, 0.26))
    canvas = _blend(
        canvas, _surface(rng, (0.34, 0.42, 0.15), 0.1, 0.25), 0.7 * _noise(rng, 6, 1.0) + 0.3 * _grain(rng) - 0.1
    )
    return canvas * (1 + 0.1 * _noise(rng, 6, 1.0))[..., None]


def _soil(rng: Rng) -> Canvas:
    canvas = _strewn(rng, _surface(rng, (0.6, 0.48, 0.33), 0.07, 0.07), 260, (3, 2), (0.6, 0.55, 0.45))
    return _strewn(rng, _cracks(rng, canvas, 10, -0.3), 320, (5, 3), (0.52, 0.37, 0.2))


def _trail(rng: Rng) -> Canvas:
    across = _across_m(Texture.TRAIL)
    worn = 1 + 0.1 * np.exp(-(((across - 0.4) / 0.25) ** 2)) + 0.035 * np.tile(_noise(rng, 6, 1.0)[:, ::8], (1, 8))
    ragged = across + 0.13 * _noise(rng, 6, 1.0) + 0.12 * _grain(rng)
    return _blend(_soil(rng) * worn[..., None], _litter(rng), (ragged - 1.05) * 2.5)


def _cut_out() -> NDArray[np.uint8]:
    return np.full((SIZE, SIZE, 4), (150, 155, 140, 0), np.uint8)


def _twigs(rng: Rng, count: int, sweep: float, reach_px: float) -> Canvas:
    """The ends of twigs on both sides of a stem that grows from the middle of the first row, shape (count, 2, 2)."""
    up = np.linspace(0.08, 0.8, count)
    angle = np.where(np.arange(count) % 2, 1, -1) * sweep * (1.15 - up) * rng.uniform(0.75, 1.25, count)
    starts = np.c_[SIZE / 2 + 14 * np.sin(5 * up), up * SIZE]
    length = reach_px * np.sin(2.3 * up + 0.65) * rng.uniform(0.7, 1, count)
    return np.stack((starts, np.clip(starts + length[:, None] * np.c_[np.sin(angle), np.cos(angle)], 30, SIZE - 30)), 1)


def _bough(
    rng: Rng, twigs: int, leaves: int, leaf_px: tuple[int, int], spread_px: float, combed: bool = False
) -> Canvas:
    """Leaves in clusters along twigs, with gaps between them."""
    picture, ends = _cut_out(), _twigs(rng, twigs, 1.6, 300)
    cv2.polylines(picture, [np.r_[[(SIZE / 2, 0)], ends[:, 0]].astype(np.int32)], False, (105, 70, 110, 255), 5)
    cv2.polylines(picture, list((0.25 * ends[:, :1] + 0.75 * ends).astype(np.int32)), False, (105, 70, 110, 255), 2)
    twig = np.arange(leaves) % twigs
    starts, ways = ends[twig, 0], ends[twig, 1] - ends[twig, 0]
    spots = starts + rng.random((leaves, 1)) ** 0.6 * ways + rng.normal(0, spread_px, (leaves, 2))
    angles = np.degrees(np.arctan2(ways[:, 1], ways[:, 0])) + rng.normal(0, 28 if combed else 60, leaves)
    shades = np.linspace(95, 190, leaves) * rng.uniform(0.75, 1.25, leaves) * rng.uniform(0.8, 1.15, twigs)[twig]
    colours = shades[:, None] * rng.uniform((0.85, 1, 0.7), (1.1, 1, 1), (leaves, 3))
    out = (spots - SIZE / 2) @ (1, 1j)
    rim_px = SIZE / 2 * (0.9 + 0.13 * np.sin(5 * np.angle(out) + twigs) + 0.07 * np.sin(11 * np.angle(out)))
    kept = (np.abs(out) < rim_px) & (np.abs(spots - SIZE / 2).max(1) < SIZE / 2 - leaf_px[0])
    spots, angles, colours = spots[kept].astype(int), angles[kept], colours[kept]
    for spot, angle, colour in zip(spots.tolist(), angles.tolist(), colours.tolist(), strict=True):
        cv2.ellipse(picture, spot, leaf_px, angle, 0, 360, (*colour, 255), -1)
    return picture.astype(np.float32) / 255


def _fern(rng: Rng) -> Canvas:
    picture = _cut_out()
    for lean in (-0.62, 0.62, -0.3, 0.3, 0.0):
        along = np.linspace(0.1, 1, 20)
        angle = lean * (0.6 + 0.6 * along) + rng.normal(0, 0.04)
        stem = (SIZE / 2, 0) + (490 - 270 * abs(lean)) * along[:, None] * np.c_[np.sin(angle), np.cos(angle)]
        for spot, way, share in zip(stem, angle, along, strict=True):
            half_px, shade = int(46 * np.sin(2.5 * share + 0.55)) + 2, (120 + 80 * share) * rng.uniform(0.85, 1.15)
            centre = tuple(spot.astype(int).tolist())
            cv2.ellipse(
                picture, centre, (half_px, 8), -np.degrees(way), 0, 360, (0.9 * shade, shade, 0.85 * shade, 255), -1
            )
        cv2.polylines(picture, [np.r_[[(SIZE / 2, 0)], stem].astype(np.int32)], False, (120, 120, 90, 255), 3)
    return picture.astype(np.float32) / 255


def _thicket(rng: Rng) -> Canvas:
    """Forest from afar, with the ground in the first row."""
    leaves = _noise(rng, 24, 0.8) * 0.6 + _noise(rng, 6, 1.0) * 0.7
    canvas = _blend(
        _surface(rng, (0.14, 0.18, 0.09), 0.1, 0.2), _surface(rng, (0.36, 0.46, 0.16), 0.1, 0.25), 0.4 + 0.4 * leaves
    )
    canvas, up = np.ascontiguousarray(canvas, np.float32), np.arange(SIZE)[:, None] / SIZE
    for x in rng.integers(SIZE, size=22).tolist():
        shade, top = rng.uniform(0.14, 0.34), (x + int(rng.integers(-8, 9)), int(rng.integers(250, 380)))
        cv2.line(
            canvas, (x, int(rng.integers(130))), top, (shade, 0.88 * shade, 0.7 * shade, 0), int(rng.integers(3, 9))
        )
    inside = np.minimum(1 - up, 1.5 * np.minimum(up, 1 - up).T + 0.1)
    canvas[..., 3] = inside + 0.09 * _noise(rng, 24, 0.8) + 0.06 * _noise(rng, 6, 1.0) > 0.17
    return canvas


def _stone(rng: Rng) -> Canvas:
    canvas = _facade(rng, (52, 74))
    wall = (canvas[..., 0] > 0.7)[..., None]
    courses = np.where(np.arange(SIZE)[:, None] % 16 == 0, 0.9, 1) * (1 + 0.025 * np.tile(_grain(rng)[:, ::8], (1, 8)))
    canvas = np.where(wall, canvas * courses[..., None], canvas).astype(np.float32)
    for row, column in product(range(38, SIZE, 128), repeat=2):
        canvas[row - 10 : row - 5, column - 6 : column + 58, :3] *= 0.62  # under the sill
        canvas[row + 66 : row + 74, column : column + 52, :3] *= 0.55  # under the lintel
        canvas[row + 50 : row + 52, column : column + 52, :3] = 0.85
    return canvas


def _lettering(rng: Rng, area: Canvas, colour: ArrayLike) -> None:
    """Marks that read as words from a distance."""
    height = len(area)
    for left in range(0, area.shape[1] - height * 3 // 4, height * 3 // 4):
        if rng.random() < 0.85:
            strokes = cv2.resize(rng.random((5, 3)), (height // 2 + 1, height), interpolation=cv2.INTER_NEAREST) < 0.7
            area[:, left : left + height // 2 + 1, :3][strokes] = colour


def _shops(rng: Rng) -> Canvas:
    """Four rows of four, each one storey high."""
    canvas = _surface(rng, (0.68, 0.66, 0.63), 0.04, 0.03)
    paints = (0.5, 0.14, 0.12), (0.12, 0.28, 0.22), (0.14, 0.2, 0.38), (0.15, 0.15, 0.15), (0.8, 0.76, 0.66)
    for row, column in product(range(0, SIZE, 128), repeat=2):
        shop, paint = canvas[row : row + 128, column + 10 : column + 118], paints[rng.integers(len(paints))]
        shop[:116, :, :3] = paint
        _lettering(
            rng, shop[98:109, rng.integers(10, 30) : -14], (0.9, 0.88, 0.8) if paint[0] < 0.7 else (0.2, 0.15, 0.1)
        )
        wares = cv2.resize(rng.random((7, 12, 1)) ** 3 * rng.uniform(0.5, 1, (7, 12, 3)), (100, 74))
        shop[16:90, 4:104, :3] = (0.13, 0.16, 0.19) + 0.5 * wares * np.linspace(1, 0.2, 74)[:, None, None]
        shop[16:90, 4:104, 3] = rng.uniform(0.3, 0.8) * (rng.random() < 0.6)
        door = int(rng.choice((4, 38, 72)))
        shop[:72, door : door + 32] = (0.6, 0.6, 0.6, 0)
        shop[3:69, door + 3 : door + 29] = (0.1, 0.12, 0.14, 0)
    return canvas


def _signs(rng: Rng) -> Canvas:
    """Directions, a rule of the road, and two shops' signs."""
    canvas, half = _surface(rng, (0.9, 0.9, 0.88), 0.01, 0.01), SIZE // 2
    for row, column, colour in (
        (0, 0, (0.1, 0.26, 0.55)),
        (0, half, (0.6, 0.15, 0.12)),
        (half, half, (0.13, 0.3, 0.24)),
    ):
        board = canvas[row + 8 : row + half - 8, column + 8 : column + half - 8]
        board[..., :3] = colour
        for line in (30, 100, 170):
            _lettering(rng, board[line : line + 38, 24 : -rng.integers(20, 80)], (0.92, 0.92, 0.9))
    cv2.circle(canvas, (half // 2, half + half // 2), 96, (0.75, 0.1, 0.1, 0), 30)
    _lettering(rng, canvas[half + 95 : half + 160, 85:185], (0.1, 0.1, 0.1))
    return canvas


def _setts(rng: Rng) -> Canvas:
    stones = np.kron(rng.normal(1, 0.07, (SIZE // 8, SIZE // 8)), np.ones((8, 8))).astype(np.float32)
    stones[::8] *= 0.8
    stones[:, ::8] *= 0.8
    stones.reshape(-1, 16, SIZE)[:, 8:] = np.roll(stones.reshape(-1, 16, SIZE)[:, 8:], 4, axis=2)
    return _surface(rng, (0.47, 0.445, 0.43), 0.04, 0.03) * stones[..., None]


def _water(rng: Rng) -> Canvas:
    ripples = np.tile(_noise(rng, 6, 1.0)[:, ::4], (1, 4))
    return _blend(
        _surface(rng, (0.17, 0.27, 0.34), 0.03, 0.03),
        _fill((0.4, 0.5, 0.6), np.ones_like(ripples)),
        0.12 * ripples + 0.1,
    )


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
    Texture.BARK: _bark,
    Texture.LITTER: _litter,
    Texture.SOIL: _soil,
    Texture.TRAIL: _trail,
    Texture.SPRAY: partial(_bough, twigs=15, leaves=900, leaf_px=(16, 9), spread_px=24),
    Texture.CROWN: partial(_bough, twigs=16, leaves=3000, leaf_px=(9, 6), spread_px=23),
    Texture.FIR: partial(_bough, twigs=22, leaves=2400, leaf_px=(17, 3), spread_px=13, combed=True),
    Texture.FERN: _fern,
    Texture.THICKET: _thicket,
    Texture.STONE: _stone,
    Texture.SHOPS: _shops,
    Texture.SIGNS: _signs,
    Texture.SETTS: _setts,
    Texture.WATER: _water,
}


def opaque_share(texture: Texture, cells: int) -> Canvas:
    """Of each cell of a grid over a cut-out."""
    alpha = _PAINTERS[texture](np.random.default_rng(texture))[..., 3]
    return np.asarray(cv2.resize(alpha, (cells, cells), interpolation=cv2.INTER_AREA), np.float32)


def paint_all() -> NDArray[np.uint8]:
    """Shape (len(Texture), SIZE, SIZE, 4)."""
    layers = (np.maximum(_PAINTERS[texture](np.random.default_rng(texture)), 0) for texture in Texture)
    return np.stack([cv2.convertScaleAbs(layer, alpha=255) for layer in layers])
