"""What the network trains on: four search crops of one target.

Frame 0 plays the tracker's first frame. The others are close in time to each other, and any time after frame 0.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from testbed.tracker.crops import CROP_PX, search_side
from testbed.tracker.training.draws import chance, log_uniform, normal, uniform

FRAMES = 4


@dataclass(frozen=True)
class Clips:
    images: Tensor  # clip x frame x RGB x row x column, 0 to 1
    boxes: Tensor  # clip x frame x (centre x, centre y, width, height), hidden parts included
    visible: Tensor  # clip x frame, the share of the target that shows


def join(parts: list[Clips]) -> Clips:
    return Clips(*(torch.cat([getattr(part, name) for part in parts]) for name in ("images", "boxes", "visible")))


def later() -> Tensor:
    """1 for each frame but the first, as 1 x frame x 1."""
    return torch.arange(FRAMES).clamp(max=1).float()[None, :, None]


def framing(count: int) -> tuple[Tensor, Tensor]:
    """Where the target falls in each crop, and its size relative to the one that the tracker aims for."""
    far = chance(0.4, count, FRAMES, 1)
    offset = normal(9, count, FRAMES, 2).lerp(uniform(-52, 52, count, FRAMES, 2), far)
    small = log_uniform(0.55, 1, count, 1, 1) ** chance(0.25, count, 1, 1)  # a tiny target gets a roomier window
    widened = log_uniform(0.55, 1, count, FRAMES, 1) ** chance(0.15, count, FRAMES, 1)
    zoom = small * (normal(0.18, count, FRAMES, 1).exp() * widened) ** later()
    return CROP_PX / 2 + offset * later() + normal(1, count, FRAMES, 2), zoom.clamp(0.42, 1.6)


def nominal_size(aspects: Tensor) -> Tensor:
    """The width and height in a crop of a target that the tracker has framed exactly."""
    size = torch.stack([aspects, torch.ones_like(aspects)], -1)
    return size * CROP_PX / search_side(size[..., :1], size[..., 1:])
