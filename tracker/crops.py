"""The search crop and its grid of cells.

Inside a crop a box is (centre x, centre y, width, height) in the crop's pixels. Functions with an `xp` argument take
numpy or torch for it, with any leading batch axes, so that tracking and training share one definition.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from testbed.tracker.types import Box, Image

CROP_PX = 128
NARROW_PX = 96
STRIDE_PX = 8
CELLS = CROP_PX // STRIDE_PX
CHANNELS = 64
EMBEDDING = 32
TEMPLATE_GRID = 8
KERNEL_CELLS = 5  # the side of the template that `correlate` slides
TEMPLATE_SPAN = 4 / 3  # of the box, so the outer ring of the grid sees the surroundings


def search_side(width: Any, height: Any) -> Any:
    """SiamFC's rule: four times a square target's side, and more for a thin one."""
    margin = (width + height) / 2
    return 2 * ((width + margin) * (height + margin)) ** 0.5


@dataclass(frozen=True)
class Window:
    """A square of whole image pixels, which may reach beyond the image."""

    left: int
    top: int
    side: int
    crop_px: int = CROP_PX  # the side that the network sees

    @classmethod
    def around(cls, x: float, y: float, side: float, crop_px: int = CROP_PX) -> "Window":
        whole = max(round(side), 8)
        return cls(round(x - whole / 2), round(y - whole / 2), whole, crop_px)

    def narrowed(self) -> "Window":
        """Its middle at the same magnification, which takes the network half the time."""
        side = round(self.side * NARROW_PX / self.crop_px)
        return Window(self.left + (self.side - side) // 2, self.top + (self.side - side) // 2, side, NARROW_PX)

    def cut(self, image: Image) -> Image:
        """What lies beyond the image gets the image's mean colour."""
        size_px = self.crop_px
        fine_px = size_px * (2 if self.side > 2 * size_px else 1)  # beyond that, bilinear sampling skips pixels
        height, width = image.shape[:2]
        if 0 <= self.left <= width - self.side and 0 <= self.top <= height - self.side:
            part = image[self.top : self.top + self.side, self.left : self.left + self.side]
            crop = cv2.resize(part, (fine_px, fine_px))  # the same picture as below, in a third of the time
        else:
            step = self.side / fine_px
            to_image = np.array([[step, 0, self.left + (step - 1) / 2], [0, step, self.top + (step - 1) / 2]])
            fill = cv2.mean(np.ascontiguousarray(image[::32, ::32]))
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(image, to_image, (fine_px, fine_px), flags=flags, borderValue=fill)
        if fine_px > size_px:
            crop = cv2.resize(crop, (size_px, size_px), interpolation=cv2.INTER_AREA)
        return np.asarray(crop)

    def to_crop(self, box: Box) -> np.ndarray:
        x, y = box.center
        return np.array([x - self.left, y - self.top, box.width, box.height], np.float32) * (self.crop_px / self.side)

    def to_image(self, box: np.ndarray) -> Box:
        x, y, width, height = (box * (self.side / self.crop_px)).tolist()
        return Box.around(self.left + x, self.top + y, width, height)


def size_code(box: Any, xp: Any = np) -> Any:
    """The network's input for an expected size: a 1 and the log width and height. Zeros say that none is known."""
    return xp.concatenate([xp.ones_like(box[..., :1]), 2 * xp.log(box[..., 2:] * (4 / CROP_PX))], axis=-1)


def cell_centres(like: Any, xp: Any = np) -> Any:
    """Crop coordinates of the cells along one axis. Padded convolutions centre cell i on pixel 8 i."""
    return xp.arange(CELLS, dtype=like.dtype, device=like.device) * STRIDE_PX + 0.5


def sample_grid(features: Any, box: Any, grid: int = TEMPLATE_GRID, xp: Any = np) -> Any:
    """Bilinear samples of channel x cell x cell features over the box and its rim, as grid cell x channel."""
    steps = ((xp.arange(grid, dtype=box.dtype, device=box.device) + 0.5) / grid - 0.5) * TEMPLATE_SPAN
    points = box[..., :2, None] + box[..., 2:, None] * steps
    shares = (1 - abs(points[..., None] - cell_centres(box, xp)[: features.shape[-1]]) / STRIDE_PX).clip(0, 1)
    across, down = shares[..., 0, None, :, :], shares[..., 1, None, :, :]
    samples = down @ (features @ across.mT)
    return samples.reshape(*samples.shape[:-2], grid * grid).mT


def cell_labels(box: Any, xp: Any = np) -> tuple[Any, Any]:
    """How much each cell, in row order, counts as the target's middle, and whether it is clear of the box."""
    offsets = abs(cell_centres(box, xp) - box[..., :2, None])
    radius = (0.2 * box[..., 2:, None]).clip(0.71 * STRIDE_PX, None)  # the nearest cell is always within it
    near = (offsets / radius) ** 2
    middle = (2 - (near[..., 0, None, :] + near[..., 1, :, None]) ** 0.5).clip(0, 1)
    beyond = offsets > box[..., 2:, None] / 2
    clear = (beyond[..., 0, None, :] | beyond[..., 1, :, None]) & (middle == 0)
    return middle.reshape(*box.shape[:-1], -1), clear.reshape(*box.shape[:-1], -1)


def correlate(embedding: Any, box: Any, searched: Any, xp: Any = np) -> Any:
    """SiamFC's response, the paper's equation 2: the cells around `box` slid over `searched`. Logits in row order."""
    span = xp.ones_like(box[..., 2:]) * (KERNEL_CELLS * STRIDE_PX / TEMPLATE_SPAN)
    kernel = sample_grid(embedding, xp.concatenate([box[..., :2], span], axis=-1), KERNEL_CELLS, xp)
    products = kernel @ searched.reshape(*searched.shape[:-2], CELLS * CELLS)
    cells = xp.arange(CELLS, device=box.device)
    shifts = xp.arange(KERNEL_CELLS, device=box.device) - KERNEL_CELLS // 2
    slide = (cells[:, None] == cells + shifts[:, None, None]) * xp.ones_like(products.reshape(-1)[:1])
    products = products.reshape(*products.shape[:-2], KERNEL_CELLS, KERNEL_CELLS, CELLS, CELLS)
    slid = xp.einsum("...ijyx,jxb->...iyb", products, slide)
    return xp.einsum("...iyb,iya->...ab", slid, slide).reshape(*slid.shape[:-3], -1) / (4 * KERNEL_CELLS**2) - 4


def cell_boxes(sides: Any, xp: Any = np) -> Any:
    """The head's (left, top, right, bottom) x cell x cell distances as one box a cell, in row order."""
    left, top, right, bottom = (sides[..., side, :, :] for side in range(4))
    centres = cell_centres(sides, xp)
    x, y = centres + (right - left) / 2, centres[:, None] + (bottom - top) / 2
    boxes = xp.stack([x, y, (left + right).clip(1, None), (top + bottom).clip(1, None)], -1)
    return boxes.reshape(*sides.shape[:-3], CELLS * CELLS, 4)


def head_boxes(sides: np.ndarray) -> np.ndarray:
    """`cell_boxes` for one crop as a single product, which takes a quarter of the time."""
    return np.maximum(_SIDES_TO_BOX @ sides.reshape(4, -1) + _cell_places(sides.shape[-1]), _LEAST_BOX).T


def fixed_boxes(box: np.ndarray) -> np.ndarray:
    """A box of this one's size on every cell, in row order."""
    x, y = np.meshgrid(cell_centres(box), cell_centres(box))
    return np.column_stack([x.ravel(), y.ravel(), np.tile(box[2:], (CELLS * CELLS, 1))])


_SIDES_TO_BOX = np.array([[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]], np.float32)
_LEAST_BOX = np.array([[-np.inf], [-np.inf], [1], [1]], np.float32)


@cache
def _cell_places(cells: int) -> np.ndarray:
    return fixed_boxes(np.zeros(4, np.float32)).T.reshape(4, CELLS, CELLS)[:, :cells, :cells].reshape(4, -1).copy()
