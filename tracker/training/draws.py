"""Random tensors and image sampling that the makers of training clips share. All use torch's default device."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return uniform(math.log(low), math.log(high), *shape).exp()


def normal(sigma: float, *shape: int) -> Tensor:
    return torch.empty(shape).normal_(0, sigma)


def chance(probability: float, *shape: int) -> Tensor:
    """Ones and zeros."""
    return torch.empty(shape).bernoulli_(probability)


def smooth_noise(count: int, channels: int, knots: int, size_px: int) -> Tensor:
    return functional.interpolate(torch.randn(count, channels, knots, knots), size_px, mode="bilinear")


def rotation(angle: Tensor) -> Tensor:
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))


def affine_points(matrix: Tensor, origin: Tensor, size_px: int) -> Tensor:
    """`matrix` @ (pixel centre - `origin`) for every pixel of a square, as image x row x column x 2."""
    offsets = torch.arange(size_px) + 0.5 - origin.reshape(-1, 2, 1)
    matrix = matrix.reshape(-1, 1, 1, 2, 2)
    return offsets[:, 0, None, :, None] * matrix[..., 0] + offsets[:, 1, :, None, None] * matrix[..., 1]


def sample(images: Tensor, points: Tensor, beyond: str = "zeros") -> Tensor:
    """Points run from -1 to 1 across each image. Bytes come back as 0 to 1."""
    sampled = functional.grid_sample(images.float(), points, padding_mode=beyond, align_corners=False)
    return sampled.div_(255) if images.dtype == torch.uint8 else sampled
