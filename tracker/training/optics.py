"""What a camera does to a clip: the picture's edge, light, darkness, blur, noise, sharpening and compression."""

import torch
from torch import Tensor
from torch.nn import functional

from testbed.tracker.crops import CROP_PX
from testbed.tracker.training.clips import FRAMES, Clips, later
from testbed.tracker.training.draws import chance, log_uniform, normal, rotation, smooth_noise, uniform

BLUR_PX = 9


def cut_at_the_edge(clips: Clips) -> Clips:
    """End some crops at the picture's edge, filled as `Window.cut` fills them. Boxes end there too."""
    count = len(clips.boxes)
    centre, size = clips.boxes[..., :2], clips.boxes[..., 2:]
    gaps = uniform(-0.1, 1.8, count, 1, 4) + normal(0.15, count, FRAMES, 4) + 100 * chance(0.95, count, 1, 4)
    gaps = torch.where(later() > 0, gaps, gaps.clamp(min=0.5) + 100 * chance(0.6, count, 1, 1))
    low, high = centre - gaps[..., :2] * size, centre + gaps[..., 2:] * size
    pixels = torch.arange(CROP_PX) + 0.5
    within = (pixels > low[..., None]) & (pixels < high[..., None])
    fill = clips.images[..., ::8, ::8].mean((-2, -1), keepdim=True) * normal(0.2, count, 1, 1, 1, 1).exp()
    images = torch.where(within[:, :, None, 0, None, :] & within[:, :, None, 1, :, None], clips.images, fill)
    low, high = torch.maximum(low, centre - size / 2), torch.minimum(high, centre + size / 2)
    left = (high - low).clamp(min=2)
    inside = ((left / size).prod(-1) / 0.5).clamp(max=1)  # the edge hides nothing of the box, until little is left
    return Clips(images, torch.cat([(low + high) / 2, left], -1), clips.visible * inside)


def photograph(clips: Clips, strength: float = 1.0) -> Clips:
    """`strength` is lower for frames that have been through a camera already."""
    count = len(clips.images)

    def shared(values: Tensor, wobble: float = 0.0) -> Tensor:
        """A value for each clip -> one for each image. The first frame's differs most."""
        spread = wobble * (2.5 - 1.5 * later())
        return (values[:, None] * (torch.randn(count, FRAMES, 1) * spread).exp()).flatten(0, 1)[..., None, None]

    images = clips.images.flatten(0, 1)
    grey = images.mean(1, keepdim=True)
    images = images.lerp(images.flip(1), shared(chance(0.15, count, 1)))  # swaps red and blue
    images = grey.lerp(images, shared(uniform(0.5, 1.3, count, 1) * chance(0.96, count, 1), 0.05))
    dapple = smooth_noise(len(images), 1, 5, CROP_PX).mul(3).tanh() * shared(uniform(0, 0.7 * strength, count, 1) ** 2)
    images = (images * dapple.exp()).clamp(1e-3, 1) ** shared(normal(0.15, count, 1).exp(), 0.04)
    images = images.lerp(shared(uniform(0.4, 0.9, count, 1)), shared(uniform(0, 0.8 * strength, count, 1) ** 3))
    night = chance(0.12 * strength, count, 1)
    exposure = log_uniform(0.08, 0.5, count, 1) ** night * (torch.randn(count, 3) * (0.04 + 0.12 * night)).exp()
    images = images * shared(exposure, 0.07)

    grain = shared(log_uniform(0.001, 0.025, count, 1) * strength)
    images = images + torch.randn_like(grey) * grain  # blurred below, like the noise of an enlarged small target
    softness = 0.3 + uniform(0, 1, count, 1) ** 2.5 * (0.5 + 1.4 * strength)
    nearer = (normal(0.45, count, 1, 1) * (1 - later())).exp().flatten()  # the range changes, and the detail with it
    images = _blur(images, shared(softness, 0.1).flatten() * nearer, strength)
    halo = images - functional.avg_pool2d(images, 5, 1, 2, count_include_pad=False)
    images = images + halo * shared(uniform(0, 1.5, count, 1) * chance(0.3, count, 1))
    images = images + torch.randn_like(images) * grain * shared(uniform(0, 1, count, 1) ** 2)
    step = log_uniform(0.01, 0.12, count, 1) * chance(0.5 * strength, count, 1) * exposure.mean(1, keepdim=True).sqrt()
    images = _compress(images, shared(step + 1e-4))
    images = (images.clamp(0, 1) * 255).round() / 255
    return Clips(images.unflatten(0, (count, FRAMES)), clips.boxes, clips.visible)


def _blur(images: Tensor, sigma_px: Tensor, strength: float) -> Tensor:
    """A Gaussian for each image, drawn out along one direction for the few that are smeared by motion."""
    count = len(images)
    smear = uniform(0, 3.5, count) * chance(0.12 * strength, count)
    steps = torch.arange(BLUR_PX) - BLUR_PX // 2.0
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), -1).flatten(0, 1) @ rotation(
        uniform(0, 3.2, count)
    )
    kernels = (-0.5 * (offsets / torch.stack([sigma_px, sigma_px + smear], -1)[:, None]).square().sum(-1)).softmax(-1)
    padded = functional.pad(images, [BLUR_PX // 2] * 4, mode="replicate").transpose(0, 1).contiguous()
    return functional.conv2d(padded, kernels.view(count, 1, BLUR_PX, BLUR_PX), groups=count).transpose(0, 1)


def _compress(images: Tensor, step: Tensor) -> Tensor:
    """JPEG's losses: coarse colour, and brightness rounded in the cosine basis of 8 x 8 blocks."""
    index = torch.arange(8.0)
    block = functional.normalize(((index + 0.5) * index[:, None] * torch.pi / 8).cos(), dim=1)
    basis = torch.kron(torch.eye(CROP_PX // 8), block)
    frequency = torch.arange(CROP_PX) % 8
    steps = step * (0.5 + 0.25 * (frequency + frequency[:, None]))
    grey = images.mean(1, keepdim=True)
    colour = functional.interpolate(functional.avg_pool2d(images - grey, 2), CROP_PX, mode="bilinear")
    return basis.T @ ((basis @ grey @ basis.T / steps).round() * steps) @ basis + colour
