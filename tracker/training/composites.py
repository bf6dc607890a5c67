"""Synthetic clips: sprites among look-alikes, shadows, wakes and occluders, on photographs."""

import torch
from torch import Tensor

from testbed.tracker.crops import CROP_PX
from testbed.tracker.training.clips import FRAMES, Clips, framing, later, nominal_size
from testbed.tracker.training.draws import (
    affine_points,
    chance,
    log_uniform,
    normal,
    rotation,
    sample,
    smooth_noise,
    uniform,
)
from testbed.tracker.training.figures import VIEWS
from testbed.tracker.training.pictures import TILE_PX
from testbed.tracker.training.sprites import Sprites

PATCH_SHARE = 0.15  # clips whose target is just a part of the photograph
BEHIND, IN_FRONT = 4, 1  # other things in a clip at most, besides one large piece of scenery


def _flat(values: Tensor) -> Tensor:
    """Clip x (frame or 1) x channel -> image x channel x 1 x 1."""
    return values.expand(-1, FRAMES, -1).flatten(0, 1)[..., None, None]


def _drifting(start: Tensor, step: float, jump: float) -> Tensor:
    """Clip x 1 x n -> a value for each frame: near `start` in the later frames, farther off in the first."""
    count, _, width = start.shape
    pace = uniform(0, 1, count, 1, 1)
    return start + torch.randn(count, FRAMES, width) * pace * (later() * step + (1 - later()) * jump)


class Composer:
    def __init__(self, tiles: Tensor, sprites: Sprites) -> None:
        self._tiles, self._sprites = tiles, sprites
        coarse = tiles[:, :, ::6, ::6].float()
        self._busyness = coarse.diff(dim=-1).abs().mean((1, 2, 3)).clamp(1, 16)  # a clear sky teaches little

    def clips(self, count: int) -> Clips:
        centre, zoom = framing(count)
        things, views = torch.randint(len(self._sprites.pixels), (count, 1)), self._views(count)
        patch = chance(PATCH_SHARE, count, 1, 1)
        stretch = _drifting(torch.zeros(count, 1, 1), 0.06, 0.3).exp()
        aspects = self._sprites.aspects[things, views].lerp(log_uniform(0.4, 2.5, count, 1), patch[..., 0])
        size = nominal_size(aspects * stretch[..., 0].sqrt()) * zoom
        ground = rotation(_drifting(uniform(0, 6.3, count, 1, 1), 0.04, 0.4)[..., 0]) / zoom[..., None]
        travel = _drifting(torch.zeros(count, 1, 2), 20, 120)

        image = self._ground(ground, centre, travel)
        photo = self._patch(size, centre)
        patch = patch * (photo[::FRAMES, :, 48:80, 48:80].std((2, 3)).mean(1) > 0.06)[:, None, None]  # not a blank
        image = image.lerp(photo, _flat(patch))
        image = self._wake(image, centre, size, 1 - patch)
        crowding, sun = uniform(0, 1.1, count, 1, 1), self._sun(count)
        image, _ = self._other(image, things, centre, size * uniform(1.5, 3.5, count, 1, 1), crowding * 0.7, None)
        for index in range(BEHIND):
            image, _ = self._other(image, things, centre, size, crowding, sun if index < 2 else None)
        there = 1 - chance(0.07, count, FRAMES, 1) * later() * (1 - patch)
        image, alpha = self._paste(image, things, views, centre, size, there * (1 - patch), sun)
        alpha = alpha.lerp(_inside(centre, size), _flat(patch))
        whole = alpha.sum((1, 2, 3)) + 1
        for _ in range(IN_FRONT):
            image, cover = self._other(image, things, centre, size, crowding * 0.6, None)
            alpha = alpha * (1 - cover)
        image, cover = self._occlude(image, centre, size)
        visible = (alpha * (1 - cover)).sum((1, 2, 3)) / whole
        boxes = _as_labelled(centre, size, 1 - patch)
        return Clips(image.unflatten(0, (count, FRAMES)), boxes, visible.view(count, FRAMES))

    def _views(self, count: int) -> Tensor:
        recent = torch.randint(VIEWS - 1, (count, 1)) + chance(0.5, count, FRAMES - 1).long()
        return torch.cat([torch.randint(VIEWS, (count, 1)), recent], 1)

    def _photo(self, points: Tensor, changes: float = 0.0) -> Tensor:
        """A photograph for each clip, at `points` in its pixels. With the chance `changes`, frame 0 has another."""
        count = len(points) // FRAMES
        pair = torch.multinomial(self._busyness, 2 * count, replacement=True).view(count, 2)
        tiles = torch.where(chance(changes, count, 1) > later()[..., 0], pair[:, :1], pair[:, 1:]).flatten()
        start = _flat(uniform(-0.7, 0.7, count, 1, 2)).permute(0, 2, 3, 1)
        photo = sample(self._tiles[tiles], points * (2 / TILE_PX) + start, "reflection")
        faded = photo.lerp(photo.mean(1, keepdim=True), _flat(uniform(-0.3, 1, count, 1, 1).clamp(min=0)))
        return faded * _flat(normal(0.25, count, 1, 1).exp() * normal(0.06, count, 1, 3).exp())

    def _ground(self, matrix: Tensor, centre: Tensor, travel: Tensor) -> Tensor:
        """One photograph, crossed by a band of another and by thin lines: roads, shores, kerbs and markings."""
        count = len(centre)
        points = affine_points(matrix, centre, CROP_PX) + travel.reshape(-1, 1, 1, 2)
        upright = affine_points(torch.eye(2) * matrix[..., :1].norm(dim=-2, keepdim=True), centre, CROP_PX)
        upright = (upright + travel.reshape(-1, 1, 1, 2)) * _flat(log_uniform(0.35, 1.8, count, 1, 1))
        image = self._photo(upright, changes=0.35)
        along, across = points[:, None, ..., 0], points[:, None, ..., 1]
        band = self._photo(points * _flat(log_uniform(0.1, 1.5, count, 1, 1)), changes=0.2)
        band = band.lerp(_flat(uniform(0.15, 0.75, count, 1, 1)), _flat(uniform(0, 1.5, count, 1, 1).clamp(max=0.9)))
        half_width = _flat(log_uniform(12, 90, count, 1, 1) * chance(0.5, count, 1, 1))
        image = image.lerp(band, (half_width - (across - _flat(normal(25, count, 1, 1))).abs()).clamp(0, 1))
        spacing = _flat(uniform(15, 90, count, 1, 1))
        lines = (_flat(log_uniform(0.6, 4, count, 1, 1)) - (across.remainder(spacing) - spacing / 2).abs()).clamp(0, 1)
        lines = lines * ((along / spacing * 4).sin() > _flat(uniform(-2, 0.5, count, 1, 1)))
        return image.lerp(
            _flat(uniform(0, 1.4, count, 1, 1).clamp(max=1)), lines * _flat(chance(0.3, count, 1, 1)) * 0.8
        )

    def _patch(self, size: Tensor, centre: Tensor) -> Tensor:
        """A photograph that moves and stretches with the box."""
        count = len(size)
        extent = size[:, :1] * log_uniform(0.7, 2, count, 1, 1)
        matrix = rotation(_drifting(torch.zeros(count, 1, 1), 0.04, 0.2)[..., 0]) * (extent / size)[..., None, :]
        return self._photo(affine_points(matrix, centre, CROP_PX))

    def _wake(self, image: Tensor, centre: Tensor, size: Tensor, allowed: Tensor) -> Tensor:
        """Spray, dust or a pool of light that travels with the target and is no part of it."""
        count = len(size)
        turn = rotation(_drifting(uniform(0, 6.3, count, 1, 1), 0.15, 1.5)[..., 0])
        reach = size.mean(-1, keepdim=True) * torch.cat(
            [uniform(0.6, 2.5, count, 1, 1), uniform(0.2, 0.7, count, 1, 1)], -1
        )
        origin = centre + turn[..., 0, :] * reach[..., :1] * 0.8 + size * torch.eye(2)[1] * 0.3
        spread = affine_points(turn / reach[..., None], origin, CROP_PX).square().sum(-1)[:, None]
        froth = smooth_noise(count * FRAMES, 1, 36, CROP_PX) * _flat(uniform(0, 0.6, count, 1, 1))
        strength = _flat(chance(0.2, count, 1, 1) * allowed * uniform(0.3, 1, count, FRAMES, 1))
        return image.lerp(_flat(uniform(0.7, 1, count, 1, 1)), ((1 - spread) * 1.2 + froth).clamp(0, 1) * strength)

    def _sun(self, count: int) -> Tensor:
        """A shadow's lean, its height (negative towards the camera) and its darkness."""
        height = uniform(0.2, 1, count, 1, 1) * (1 - 2 * chance(0.3, count, 1, 1))
        darkness = uniform(0.2, 0.8, count, 1, 1) * chance(0.6, count, 1, 1)
        lean = _drifting(normal(0.6, count, 1, 1), 0.05, 0.7)
        return torch.cat([lean, height.expand_as(lean), darkness.expand_as(lean)], -1)

    def _other(
        self, image: Tensor, targets: Tensor, centre: Tensor, size: Tensor, crowding: Tensor, sun: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Half of the others are of the target's kind and size, and a few are its twin in another shade."""
        count, total = len(size), len(self._sprites.pixels)
        alike, twin = chance(0.55, count, 1), chance(0.05, count, 1)
        step = torch.where(alike > 0, torch.randint(1, 40, (count, 1)), torch.randint(total, (count, 1)))
        things, views = (targets + step * (1 - twin).long()) % total, self._views(count)
        scale = size.prod(-1, keepdim=True).sqrt() * (torch.randn(count, 1) * (0.6 - 0.45 * alike)).exp()[..., None]
        aspects = self._sprites.aspects[things, views]
        own = scale * torch.stack([aspects.sqrt(), aspects.rsqrt()], -1)
        direction = rotation(uniform(0, 6.3, count, 1) + (1 - later()[..., 0]) * normal(1.5, count, 1))[..., 0]
        offset = _drifting(torch.zeros(count, 1, 2), 0.25, 0.3) + direction * uniform(0.55, 2.6, count, 1, 1)
        shown = (torch.rand(count, 1, 1) < crowding) * (1 - chance(0.5, count, 1, 1) * (1 - later()))
        tint = (normal(0.35, count, 1, 3) * twin[..., None]).exp()
        return self._paste(image, things, views, centre + offset * (size + own) / 2, own, shown, sun, tint)

    def _paste(
        self,
        image: Tensor,
        things: Tensor,
        views: Tensor,
        centre: Tensor,
        size: Tensor,
        shown: Tensor,
        sun: Tensor | None,
        tint: Tensor | float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        count = len(size)
        sprites = self._sprites.pixels[things, views].flatten(0, 1) * _flat(shown / 255)
        if sun is not None:
            image = image * (1 - _shadow(sprites[:, 3:], centre, size, sun))
        colour, alpha = sprites[:, :3], sprites[:, 3:]
        light = _drifting(normal(0.12, count, 1, 1), 0.12, 0.5) + _drifting(torch.zeros(count, 1, 3), 0.02, 0.08)
        surroundings = image[..., ::8, ::8].mean((2, 3), keepdim=True)  # a haze of this makes the thing belong
        colour = (colour * _flat(light.exp() * tint)).lerp(
            surroundings * alpha, _flat(uniform(0, 0.8, count, 1, 1) ** 4)
        )
        drawn = sample(torch.cat([colour, alpha], 1), affine_points(torch.diag_embed(2 / size), centre, CROP_PX))
        return torch.addcmul(drawn[:, :3], image, 1 - drawn[:, 3:]), drawn[:, 3:]

    def _occlude(self, image: Tensor, centre: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """A pole, a wall or foliage that the target passes behind."""
        count = len(size)
        origin = centre + size * (_drifting(normal(0.5, count, 1, 2), 0.7, 0) + (1 - later()) * normal(3, count, 1, 2))
        turn = rotation(normal(0.1, count, 1) + chance(0.5, count, 1) * uniform(0, 3.2, count, 1))
        points = affine_points(turn.expand(-1, FRAMES, 2, 2), origin, CROP_PX)
        reach = torch.cat([log_uniform(1.5, 35, count, 1, 1), log_uniform(15, 120, count, 1, 1)], -1)
        wall = 60 * chance(0.3, count, 1, 1) * torch.eye(2)[0]  # one side of it moves far away
        points = points + _flat(wall).permute(0, 2, 3, 1)
        edge = (_flat(reach + wall * 0.8 + wall.flip(-1)).permute(0, 2, 3, 1) - points.abs()).amin(-1)[:, None]
        leaves = sample(torch.randn(count, 1, 40, 40).repeat_interleave(FRAMES, 0), points / 100, "reflection")
        edge = edge + leaves * _flat(reach[..., :1] * uniform(-0.5, 0.8, count, 1, 1).clamp(min=0))
        present = chance(0.38, count, 1, 1) * (1 - chance(0.75, count, 1, 1) * (1 - later()))
        cover = edge.clamp(0, 1) * _flat(present)
        return image.lerp(self._photo(points), cover), cover


def _shadow(alpha: Tensor, centre: Tensor, size: Tensor, sun: Tensor) -> Tensor:
    """The outline sheared about the feet of a tall thing, or slid from under a flat one."""
    tall = (size[..., 1] / size[..., 0] - 0.8).clamp(0, 1)
    lean, height = sun[..., 0] * (0.15 + tall), torch.ones_like(tall).lerp(sun[..., 1], tall.round())
    unshear = torch.stack([torch.ones_like(lean), -lean / height, torch.zeros_like(lean), 1 / height], -1)
    down = torch.eye(2)[1]
    feet = centre + size * down * (0.62 - 0.14 * tall[..., None])
    points = affine_points(unshear.unflatten(-1, (2, 2)) * 2 / size[..., None], feet, CROP_PX) + down
    return sample(alpha, points) * _flat(sun[..., 2:])


def _inside(centre: Tensor, size: Tensor) -> Tensor:
    return (affine_points(torch.diag_embed(2 / size), centre, CROP_PX).abs().amax(-1) < 1)[:, None].float()


def _as_labelled(centre: Tensor, size: Tensor, allowed: Tensor) -> Tensor:
    """Boxes are drawn loose or tight. The habit holds through a clip, so the network learns to keep to it."""
    count = len(size)
    sloppiness = (0.025 + 0.08 * chance(0.2, count, 1, 1)) * allowed
    margins = (torch.randn(count, 1, 4) + 0.4) * sloppiness
    before, after = margins[..., :2], margins[..., 2:]
    return torch.cat([centre + size * (after - before) / 2, size * (1 + before + after).clamp(min=0.5)], -1)
