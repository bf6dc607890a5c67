"""A bank of things to track, each drawn in several views: ray-cast figures, cut-outs and pieces of photographs."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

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
from testbed.tracker.training.figures import KINDS, VIEWS, Builder, Part
from testbed.tracker.training.pictures import SPRITE_PX, TILE_PX

CANVAS_PX = 96
FIGURE_SHARE, CUTOUT_SHARE, PIECE_SHARE = 0.68, 0.2, 0.12


@dataclass(frozen=True)
class Sprites:
    """Things of one kind lie next to each other, so a neighbour is a look-alike."""

    pixels: (
        Tensor  # thing x view x RGBA x row x column, bytes, colour multiplied by alpha, stretched to fill the square
    )
    aspects: Tensor  # thing x view, true width over height


def make_sprites(count: int, tiles: Tensor, cutouts: Tensor, cutout_aspects: Tensor) -> Sprites:
    drawn = []
    for kind, (share, roll, texture) in KINDS.items():
        for size in _chunks(count * FIGURE_SHARE * share, tiles):
            builder = Builder(size)
            kind(builder)
            drawn.append(_trim(*_ray_cast(builder.parts, roll, texture, tiles)))
    for size in _chunks(count * CUTOUT_SHARE, tiles):
        chosen = torch.randint(len(cutouts), (size,))
        drawn.append(_trim(*_bend(_recolour(cutouts[chosen] / 255), cutout_aspects[chosen])))
    for size in _chunks(count * PIECE_SHARE, tiles):
        drawn.append(_trim(*_bend(_pieces(size, tiles), log_uniform(0.4, 2.5, size))))
    pixels, aspects = (torch.cat(column).unflatten(0, (-1, VIEWS)) for column in zip(*drawn, strict=True))
    return Sprites(pixels, aspects)


def _chunks(count: float, tiles: Tensor) -> Iterator[int]:
    most, total = 128 if tiles.is_cuda else 4, max(round(count), 1)
    return (min(most, total - done) for done in range(0, total, most))


def _walk(start: Tensor, pace: float) -> Tensor:
    """An angle for each view: a steady turn with some wobble, slow for most things."""
    count = len(start)
    rate = normal(pace, count, 1) * uniform(0, 1, count, 1)
    return start + (rate * (1 + normal(0.5, count, VIEWS))).cumsum(1)


def _cameras(count: int, roll: float) -> Tensor:
    """Figure x view x 3 x 3, with the rows right, down and forward."""
    yaw = _walk(uniform(0, 6.3, count, 1), 0.65)
    pitch = _walk(uniform(0, 1, count, 1) ** 1.5 * 1.35, 0.13).clamp(0, 1.55)
    forward = torch.stack([yaw.cos() * pitch.cos(), yaw.sin() * pitch.cos(), -pitch.sin()], -1)
    right = torch.stack([yaw.sin(), -yaw.cos(), torch.zeros_like(yaw)], -1)
    across = torch.stack([right, torch.linalg.cross(forward, right)], -2)
    return torch.cat([rotation(_walk(normal(roll, count, 1), roll / 2)) @ across, forward[..., None, :]], -2)


def _frames(parts: list[Part], cameras: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each part's centre, unit axes (as rows) and half sizes in the camera's frame, as view x part x ..."""
    start, end = torch.stack([part.start for part in parts], 2), torch.stack([part.end for part in parts], 2)
    along = functional.normalize(end - start + 1e-5, dim=-1)
    depth = functional.normalize(torch.linalg.cross(torch.eye(3)[1].expand_as(along), along), dim=-1)
    axes = torch.stack([depth, torch.linalg.cross(along, depth), along], -2) @ cameras[:, :, None].mT
    thickness = torch.stack([torch.stack([part.depth, part.breadth], -1) for part in parts], 2)
    halves = torch.cat([thickness, (end - start).norm(dim=-1, keepdim=True) / 2], -1).clamp(min=1e-4)
    return ((start + end) / 2 @ cameras.mT).flatten(0, 1), axes.flatten(0, 1), halves.flatten(0, 1)


def _ray_cast(parts: list[Part], roll: float, texture: float, tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Parallel rays against every part. Returns RGBA canvases and their true width over height."""
    count = len(parts[0].start)
    centres, axes, halves = _frames(parts, _cameras(count, roll))
    reach = (axes.abs() * halves[..., None]).sum(-2)
    low, high = (centres - reach).amin(1)[:, :2], (centres + reach).amax(1)[:, :2]
    points = affine_points(torch.diag_embed((high - low) / CANVAS_PX), torch.zeros_like(low), CANVAS_PX)
    points = points.flatten(1, 2) + low[:, None]
    nearest = torch.full_like(points[..., :1], torch.inf)
    surface = torch.zeros(*points.shape[:2], 9)  # the hit in its part's cube, the normal, the colour
    for index, part in enumerate(parts):
        to_cube = axes[:, index] / halves[:, index, :, None]
        offsets = points - centres[:, index, None, :2]
        origins = offsets[..., :1] * to_cube[:, None, :, 0] + offsets[..., 1:] * to_cube[:, None, :, 1]
        distance, hit, outward = _enter(origins, to_cube[:, None, :, 2] + 1e-6, part.roundness.reshape(-1, 1, 1))
        distance = distance + centres[:, index, None, 2:]
        closer = (distance < nearest) & (halves[:, index].amin(-1) > 4e-3)[:, None, None]
        found = torch.cat([hit + 0.37 * index, outward @ to_cube, part.colour.reshape(-1, 1, 3).expand_as(hit)], -1)
        nearest, surface = torch.where(closer, distance, nearest), torch.where(closer, found, surface)
    alpha = nearest.isfinite().float()
    canvas = torch.cat([_shade(surface, texture, tiles) * alpha, alpha], -1)
    return canvas.mT.unflatten(-1, (CANVAS_PX, CANVAS_PX)), (high - low)[:, 0] / (high - low)[:, 1]


def _enter(origins: Tensor, direction: Tensor, radius: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where rays enter the unit cube cut by a ball: distance (infinite for a miss), point and outward direction."""
    middle, half = -origins / direction, 1 / direction.abs()
    speed = direction.square().sum(-1, keepdim=True)
    closest = -(origins * direction).sum(-1, keepdim=True) / speed
    inside = (radius**2 - (origins + closest * direction).square().sum(-1, keepdim=True)) / speed
    chord = inside.clamp(min=0).sqrt()
    enter = torch.maximum((middle - half).amax(-1, keepdim=True), closest - chord)
    leave = torch.minimum((middle + half).amin(-1, keepdim=True), closest + chord)
    hit = (origins + enter * direction).clamp(-1, 1)
    return torch.where(enter < leave, enter, torch.inf), hit, hit**5  # a high power rounds the edges' shading


def _shade(surface: Tensor, texture: float, tiles: Tensor) -> Tensor:
    hit, outward, colour = surface.split(3, -1)
    count = len(surface) // VIEWS

    def each_view(values: Tensor) -> Tensor:
        return values.repeat_interleave(VIEWS, 0)

    place = hit @ each_view(torch.randn(count, 3, 2) * log_uniform(2, 40, count, 1, 1))
    column, row = (place + each_view(uniform(0, TILE_PX, count, 1, 2))).long().remainder(TILE_PX).unbind(-1)
    texels = tiles[each_view(torch.randint(len(tiles), (count, 1))), :, row, column] / 255
    pattern = (texels - texels.mean(1, keepdim=True)) / (texels.std(1, keepdim=True) + 0.05)
    colour = colour + pattern * (0.1 + 0.25 * colour) * each_view(uniform(0, texture, count, 1, 1))
    sun = each_view(torch.randn(count, 1, 3)) + normal(0.3, len(surface), 1, 3) - torch.arange(3).clamp(max=1)
    lit = (functional.normalize(outward, dim=-1) * functional.normalize(sun, dim=-1)).sum(-1, keepdim=True).clamp(min=0)
    contrast, gloss = each_view(uniform(0.15, 0.75, count, 1, 1)), each_view(uniform(0, 0.7, count, 1, 1) ** 2)
    return (colour * (1 + contrast * (1.4 * lit - 1)) + gloss * lit**20).clamp(0, 1)


def _recolour(rgba: Tensor) -> Tensor:
    count = len(rgba)
    mixing = torch.eye(3).lerp(torch.randn(count, 3, 3).mul(2).softmax(-1), chance(0.6, count, 1, 1))
    colour = torch.einsum("nij,njyx->niyx", mixing, rgba[:, :3]) * uniform(0.5, 1.1, count, 1, 1, 1)
    return torch.cat([colour, rgba[:, 3:]], 1)


def _pieces(count: int, tiles: Tensor) -> Tensor:
    """Ragged ovals out of the photographs."""
    centre = torch.full((count, 2), SPRITE_PX / 2)
    matrix = rotation(uniform(0, 6.3, count)) * log_uniform(0.7, 3, count, 1, 1) * 2 / TILE_PX
    points = affine_points(matrix, centre, SPRITE_PX) + uniform(-0.6, 0.6, count, 1, 1, 2)
    colour = sample(tiles[torch.randint(len(tiles), (count,))], points, "reflection")
    radius = affine_points(torch.eye(2).expand(count, 2, 2) * 2 / SPRITE_PX, centre, SPRITE_PX).norm(dim=-1)[:, None]
    ragged = smooth_noise(count, 1, 6, SPRITE_PX) * uniform(0, 0.3, count, 1, 1, 1) * radius
    alpha = ((0.85 - radius + ragged) * 20).clamp(0, 1)
    return torch.cat([colour * alpha, alpha], 1)


def _bend(rgba: Tensor, aspects: Tensor) -> tuple[Tensor, Tensor]:
    """Views of flat pictures: turned, stretched, warped a little more each time, and now and then mirrored."""
    count = len(rgba)
    aspects = aspects[:, None] * _walk(normal(0.15, count, 1), 0.1).exp()
    halves = torch.stack([aspects.sqrt(), aspects.rsqrt()], -1)
    turn = rotation(_walk(normal(0.15, count, 1) + chance(0.25, count, 1) * uniform(0, 6.3, count, 1), 0.15))
    canvas = 1.15 * (turn.abs() * halves[..., None]).sum(-2)
    matrix = turn / halves[..., None] * canvas[..., None, :] * 2 / CANVAS_PX
    matrix[..., 0, :] *= 1 - 2 * chance(0.04, count, VIEWS, 1).cumsum(1).remainder(2)
    warp = smooth_noise(count * VIEWS, 2, 4, CANVAS_PX).unflatten(0, (count, VIEWS)).cumsum(1)
    warp = (warp * uniform(0, 0.06, count, 1, 1, 1, 1)).flatten(0, 1).permute(0, 2, 3, 1)
    points = affine_points(matrix, torch.full((count * VIEWS, 2), CANVAS_PX / 2), CANVAS_PX) + warp
    return sample(rgba.repeat_interleave(VIEWS, 0), points), (canvas[..., 0] / canvas[..., 1]).flatten()


def _trim(canvases: Tensor, aspects: Tensor) -> tuple[Tensor, Tensor]:
    """Stretch what is drawn on each canvas to fill a sprite, so that a sprite's square is the true box."""
    solid = canvases[:, 3] > 0.4
    filled = torch.stack([solid.any(1), solid.any(2)], 1).byte()
    low, high = filled.argmax(-1), CANVAS_PX - filled.flip(-1).argmax(-1)
    size = (high - low).float()
    fine_px = 2 * SPRITE_PX
    points = affine_points(torch.diag_embed(size * 2 / CANVAS_PX / fine_px), torch.zeros_like(size), fine_px)
    sprites = functional.avg_pool2d(sample(canvases, points + (low * 2 / CANVAS_PX - 1)[:, None, None]), 2)
    return (sprites.clamp(0, 1) * 255).round().byte(), (aspects * size[:, 0] / size[:, 1]).clamp(0.15, 6)
