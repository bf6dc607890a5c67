"""Openly licensed photographs and cut-outs: gathered from Debian's packages once, then loaded as tiles."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.tracker.types import Image

TILE_PX = 384
SPRITE_PX = 64

# Debian package -> patterns below /usr/share. docs/model-card.md gives the licences.
PHOTOS = {
    "flightgear-data-base": [
        "games/flightgear/Textures/Terrain/*.png",
        "games/flightgear/Textures/Terrain.winter/*.png",
    ],
    "lomiri-wallpapers-16.04, lomiri-wallpapers-20.04, ukui-wallpapers": ["backgrounds/*.jpg", "backgrounds/*.png"],
    "mate-backgrounds": ["backgrounds/mate/nature/*.jpg"],
    "palapeli-data": ["palapeli/collection/*.jpg"],
    "plasma-workspace-wallpapers": ["wallpapers/*/contents/images/2560x1600.jpg"],
    "stellarium-data": ["stellarium/landscapes/*/*.png"],
    "supertuxkart-data": [
        "games/supertuxkart/data/textures/*.jpg",
        "games/supertuxkart/data/tracks/*/*screenshot*.jpg",
    ],
    "tuxpaint-data": ["tuxpaint/templates/*.jpg"],
}
_STAMPS = (
    "animals",
    "clothes",
    "food",
    "hobbies",
    "household",
    "military",
    "people",
    "plants",
    "seasonal",
    "sports",
    "town",
    "vehicles",
)
CUTOUTS = {"tuxpaint-stamps-default": [f"tuxpaint/stamps/{kind}/**/*.png" for kind in _STAMPS]}


def gather_pictures(share: Path, out: Path) -> None:
    """Shrink the packages' pictures, installed or unpacked below `share`, into `out`/photos and `out`/cutouts."""
    for kind, sources, shrink in (("photos", PHOTOS, _as_photos), ("cutouts", CUTOUTS, _as_cutouts)):
        (out / kind).mkdir(parents=True, exist_ok=True)
        for package, patterns in sources.items():
            paths = sorted({path.resolve() for pattern in patterns for path in share.glob(pattern) if path.exists()})
            if not paths:
                raise BadInputError(f"No pictures of the Debian package {package} below {share}. Install it first.")
            for index, path in enumerate(paths):
                if "mask" in path.name:  # a terrain texture's companion, in false colours
                    continue
                for picture in shrink(_read_bgra(path)):
                    name = f"{package.split('-')[0]}-{index:03}-{path.stem}.webp"
                    cv2.imwrite(str(out / kind / name), picture, [cv2.IMWRITE_WEBP_QUALITY, 78])


def _read_bgra(path: Path) -> Image:
    picture = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if picture is None:
        raise BadInputError(f"Cannot read the picture {path}.")
    if picture.dtype == np.uint16:
        picture = (picture // 256).astype(np.uint8)
    return np.asarray(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGRA if picture.ndim == 2 else cv2.COLOR_BGR2BGRA))


def _fit(picture: Image, scale: float) -> Image:
    size = (max(round(picture.shape[1] * scale), 1), max(round(picture.shape[0] * scale), 1))
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR))


def _as_photos(bgra: Image) -> Iterator[Image]:
    """Nothing for a picture that is small or nearly flat. A panorama's cut-away sky is painted in."""
    height, width = bgra.shape[:2]
    if min(height, width) < 256 or bgra[..., 3].mean() < 100:
        return
    bgra = _fit(bgra, min(1, (900 if width > 1.2 * height else 512) / min(height, width)))
    alpha = bgra[..., 3:] / 255
    photo = (bgra[..., :3] * alpha + np.array([235, 215, 195]) * (1 - alpha)).astype(np.uint8)
    if photo.std(axis=(0, 1)).mean() > 10:
        yield photo


def _as_cutouts(bgra: Image) -> Iterator[Image]:
    left, top, width, height = cv2.boundingRect((bgra[..., 3] > 64).astype(np.uint8))
    if min(width, height) >= 24 and max(width, height) < 5 * min(width, height):
        yield _fit(bgra[top : top + height, left : left + width], min(1, 128 / max(width, height)))


def load_tiles(folder: Path, seed: int) -> Image:
    """Square RGB tiles of every photograph: the whole at a small scale, and parts at its own."""
    random = np.random.default_rng(seed)
    tiles = []
    for bgra in _read_all(folder / "photos"):
        photo = np.ascontiguousarray(bgra[..., 2::-1])
        short = min(photo.shape[:2])
        for _ in range(12 if short > 512 else 1):
            side = round(random.uniform(min(TILE_PX, short), short)) if short > 512 else short
            top, left = (random.integers(size - side + 1) for size in photo.shape[:2])
            tiles.append(_fit(photo[top : top + side, left : left + side], TILE_PX / side))
    return np.stack(tiles)


def load_cutouts(folder: Path) -> tuple[Image, NDArray[np.float32]]:
    """RGBA squares with the colour multiplied by alpha, and each one's true width over height."""
    squares, aspects = [], []
    for bgra in _read_all(folder / "cutouts"):
        rgba = cv2.cvtColor(cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGBA), cv2.COLOR_RGBA2mRGBA)
        squares.append(cv2.resize(rgba, (SPRITE_PX, SPRITE_PX), interpolation=cv2.INTER_AREA))
        aspects.append(bgra.shape[1] / bgra.shape[0])
    return np.stack(squares), np.array(aspects, np.float32)


def _read_all(folder: Path) -> list[Image]:
    paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in (".webp", ".jpg", ".jpeg", ".png"))
    if not paths:
        raise BadInputError(f"No pictures in {folder}. docs/model-card.md says how to gather them.")
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_read_bgra, paths))
