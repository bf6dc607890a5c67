"""OSSL's online filter of identity: it learns the target against the things that could be taken for it."""

from dataclasses import dataclass

import cv2
import numpy as np

from testbed.tracker.crops import CELLS, CHANNELS, STRIDE_PX
from testbed.tracker.types import Image

PATCH_PX, RIM_PX = 18, 3  # a box with a rim of its surroundings is resampled to this
BACKGROUND = 4.0  # how strongly a colour that the rim also has is discounted
LAYOUT_WEIGHT = 0.22  # beside 1 for the colours
BANDS = 4  # of a box, from top to bottom, over each of which the network's features are averaged
SHAPE_SIZE = BANDS * CHANNELS
SHAPE_SHARE = 0.75  # of two looks' likeness is lost if their features have nothing in common
RIDGE = 0.1
MOST_DISTRACTORS = 20

# From log RGB to brightness, red against green and yellow against blue, each in bins of the histogram.
_TO_BINS = np.array([[0.75, 0.75, 0.75], [4.4, -4.4, 0], [2.2, 2.2, -4.4]], np.float32)
_BINS = np.arange(-2, 3, dtype=np.float32)[:, None]
_CELLS = np.arange(CELLS, dtype=np.float32) + 0.5 / STRIDE_PX
_BANDS = np.linspace(-0.48, 0.48, BANDS, dtype=np.float32)[:, None]  # in heights from the box's middle


def _regions() -> np.ndarray:
    """Each pixel's weight in the upper half of the box, in its lower half and in the rim."""
    along = (np.arange(PATCH_PX) + 0.5 - PATCH_PX / 2) / (PATCH_PX - 2 * RIM_PX)
    inside = np.outer(abs(along) < 0.5, abs(along) < 0.5)
    halves = [inside * np.exp(-((along[:, None] - middle) ** 2) / 0.06 - along**2 / 0.15) for middle in (-0.25, 0.25)]
    return np.array([region.ravel() / region.sum() for region in (*halves, ~inside)], np.float32)[:, None]


_REGIONS = _regions()


def describe_look(crop: Image, features: np.ndarray, box: np.ndarray) -> np.ndarray:
    """What is in a box of the crop, as two unit vectors end to end. `features` are channel x cell x cell."""
    return np.concatenate([_unit(_shape(features, box), 1.0), _unit(_colours(crop, box), 1.0)])


def _shape(features: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The network's features in each band. They tell the target from a bush or a stranger of the same colours."""
    x, y, width, height = (box / STRIDE_PX).tolist()
    cells = _CELLS[: features.shape[-1]]
    across = np.maximum(1 - abs(cells - x) / max(0.5 * width, 1), 0)
    down = np.maximum(1 - abs(cells - (y + height * _BANDS)) / max(0.33 * height, 1), 0)
    return (features @ across) @ down.T


def _colours(crop: Image, box: np.ndarray) -> np.ndarray:
    """The colours that set each half of the box apart, and their coarse layout.

    These are what the network leaves out. It knows a kind of thing well, and takes a red shirt for a blue one.
    """
    x, y, width, height = (min(max(value, 1), len(crop) - 1) for value in box.tolist())
    span = PATCH_PX / (PATCH_PX - 2 * RIM_PX)
    patch = cv2.getRectSubPix(crop, (round(width * span), round(height * span)), (x - 0.5, y - 0.5))
    patch = cv2.resize(patch, (PATCH_PX, PATCH_PX))
    level = 10 * (sum(cv2.mean(crop)) / 3) ** 0.5 + 2  # half of a change of light cancels: the rest may be the ground
    light = np.log(patch * np.float32(0.85 / level) + np.float32(0.15 + 2 / level))

    binned = np.minimum(np.maximum(_TO_BINS @ light.reshape(-1, 3).T, -2), 2)
    bright, red, yellow = np.maximum(1 - abs(binned[:, None] - _BINS), 0)
    counts = ((_REGIONS * bright).reshape(15, -1) @ (red[:, None] * yellow).reshape(25, -1).T).reshape(3, -1)
    inside = counts[0] + counts[1]
    colours = (counts[:2] * (inside / (inside + 2 * BACKGROUND * counts[2] + 1e-6))) ** 0.4

    layout = cv2.resize(light[RIM_PX:-RIM_PX, RIM_PX:-RIM_PX], (6, 6))
    layout = (layout - np.array(cv2.mean(layout)[:3])).astype(np.float32)
    return np.concatenate([_unit(colours, 1.0), _unit(layout, LAYOUT_WEIGHT)])


def _unit(vector: np.ndarray, length: float) -> np.ndarray:
    flat = vector.ravel()
    return flat * np.float32(length / (float(flat @ flat) + 1e-12) ** 0.5)


@dataclass(frozen=True)
class IdentityFilter:
    """Kernel ridge regression onto 1 for the target's looks and -1 for all else. Learning makes a new filter."""

    capacity: int  # of the target's looks
    looks: np.ndarray  # the target's, and then the distractors'
    targets: int
    weights: np.ndarray

    @classmethod
    def start(cls, look: np.ndarray, distractors: list[np.ndarray], capacity: int) -> "IdentityFilter":
        return cls(capacity, np.empty((0, len(look)), np.float32), 0, np.empty(0)).learn([look], distractors)

    def learn(self, targets: list[np.ndarray], distractors: list[np.ndarray]) -> "IdentityFilter":
        ours = _thin(np.vstack([self.looks[: self.targets], *targets]), self.capacity)
        looks = np.vstack([ours, _thin(np.vstack([self.looks[self.targets :], *distractors]), MOST_DISTRACTORS)])
        kernel = _kernel(looks, looks) + RIDGE * np.eye(len(looks))
        weights = np.linalg.solve(kernel, 2.0 * (np.arange(len(looks)) < len(ours)))
        return IdentityFilter(self.capacity, looks, len(ours), weights.astype(np.float32))

    def score(self, look: np.ndarray) -> float:
        """Near 1 for the target, near -1 for a distractor or a stranger, and near 0 for an exact twin."""
        return float(_kernel(self.looks, look) @ self.weights) - 1


def _kernel(looks: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A product, so that it is 0 between looks that have no colour in common, however alike they are in shape."""
    shapes = looks[:, :SHAPE_SIZE] @ others[..., :SHAPE_SIZE].T
    colours = looks[:, SHAPE_SIZE:] @ others[..., SHAPE_SIZE:].T
    return colours * (1 - SHAPE_SHARE + SHAPE_SHARE * shapes)


def _thin(looks: np.ndarray, capacity: int) -> np.ndarray:
    """Drops the older of the two most alike until they fit, so that what is kept is varied. The first look stays."""
    if len(looks) <= capacity:
        return looks
    alike = np.triu(_kernel(looks, looks) + 2, 1)
    alike[0] = -1
    kept = np.ones(len(looks), bool)
    kept[-1] = capacity > 1
    for _ in range(kept.sum() - capacity):
        older = int(alike.max(1).argmax())
        kept[older], alike[older], alike[:, older] = False, -1, -1
    return looks[kept]
