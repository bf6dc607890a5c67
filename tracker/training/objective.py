"""Run the network and the online filter over clips as the tracker would, and score the outcome."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from testbed.tracker.crops import CROP_PX, cell_boxes, cell_labels, correlate, sample_grid, size_code
from testbed.tracker.network import Network
from testbed.tracker.subspace import as_rows, balanced_labels, fit_newton
from testbed.tracker.training.clips import FRAMES, Clips
from testbed.tracker.training.draws import chance, log_uniform, normal, uniform


@dataclass(frozen=True)
class Responses:
    """Clip x later frame x cell. All but `boxes` are logits."""

    similarity: Tensor
    shown: Tensor
    semantic: Tensor
    correlation: Tensor
    boxes: Tensor


def respond(network: Network, clips: Clips) -> Responses:
    """Each later frame is searched with frame 0 as the first template and the frame before it as the recent one."""
    count = len(clips.images)
    crops = (clips.images.flatten(0, 1) * 255).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cuda", torch.bfloat16, enabled=crops.is_cuda, cache_enabled=False):
        features, embedding = (maps.unflatten(0, (count, FRAMES)) for maps in network.encode(crops))
    embedding = embedding.float()
    believed = _as_tracked(clips.boxes)
    usable = (clips.visible[:, 1:] > 0.4) & (chance(0.8, count, FRAMES - 1) > 0)

    def first_and_recent(values: Tensor) -> Tensor:
        first, later = values[:, :1].expand_as(values[:, 1:]), values[:, 1:]
        recent = torch.where(usable.view(count, -1, *[1] * (values.ndim - 2)), later, first).roll(1, 1)
        return torch.stack([first, recent], 2)

    templates = first_and_recent(sample_grid(features.float(), believed, xp=torch))
    sizes = _as_expected(clips.boxes[:, 1:])
    with torch.autocast("cuda", torch.bfloat16, enabled=crops.is_cuda, cache_enabled=False):
        scores, sides = network.compare(features[:, 1:].flatten(0, 1), templates.flatten(0, 1), sizes.flatten(0, 1))

    # The filter is fitted inside the graph, so the embedding learns to be one in which it generalises.
    rows = as_rows(embedding, torch)
    labels, weights = (first_and_recent(values).flatten(2) for values in balanced_labels(believed, torch))
    omega = fit_newton(first_and_recent(rows).flatten(2, 3), labels, weights / 2, torch, _solve)
    return Responses(
        scores[:, 0].reshape(count, FRAMES - 1, -1),
        scores[:, 1].reshape(count, FRAMES - 1, -1),
        (rows[:, 1:] @ omega)[..., 0],
        correlate(embedding[:, :1], clips.boxes[:, :1], embedding[:, 1:], torch),
        cell_boxes(sides, torch).unflatten(0, (count, FRAMES - 1)),
    )


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    return torch.linalg.solve_ex(matrix, vector)[0]  # `solve` would wait for the GPU to check the result


def _as_tracked(boxes: Tensor) -> Tensor:
    """The first box is a little off and the tracker's own can be far off. The network must not inherit either."""
    count, recent = len(boxes), boxes[:, 1:]
    error = normal(1, count, FRAMES - 1, 4) * uniform(0.02, 0.2, count, FRAMES - 1, 1)
    error[..., :2] += normal(1.3, count, FRAMES - 1, 2) * chance(0.14, count, FRAMES - 1, 1)
    error[..., 2:] += normal(0.14, count, FRAMES - 1, 1)
    centre = (recent[..., :2] + 0.6 * error[..., :2] * recent[..., 2:]).clamp(0, CROP_PX)
    first = boxes[:, :1] + boxes[:, :1, 2:].repeat(1, 1, 2) * normal(1, count, 1, 4) * uniform(0, 0.08, count, 1, 1)
    return torch.cat([first, torch.cat([centre, recent[..., 2:] * error[..., 2:].exp()], -1)], 1)


def _as_expected(boxes: Tensor) -> Tensor:
    """The size that the tracker expects is mostly near, and often enough far off or unknown to be doubted."""
    shape = boxes.shape[:2]
    error = (normal(1, *shape, 4) + normal(0.7, *shape, 1)) * log_uniform(0.06, 0.35, *shape, 1)
    return size_code(boxes * error.exp(), torch) * chance(0.7, *shape, 1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and the generalised IoU that still has a slope for boxes that do not touch."""
    lows = first[..., :2] - first[..., 2:] / 2, second[..., :2] - second[..., 2:] / 2
    highs = first[..., :2] + first[..., 2:] / 2, second[..., :2] + second[..., 2:] / 2

    def area(size: Tensor) -> Tensor:
        return size[..., 0] * size[..., 1]

    shared = area((torch.minimum(*highs) - torch.maximum(*lows)).clamp(min=0))
    union = area(first[..., 2:]) + area(second[..., 2:]) - shared
    return shared / union, shared / union - 1 + union / area(torch.maximum(*highs) - torch.minimum(*lows))


def showing(clips: Clips) -> Tensor:
    """Clip x later frame: 0 for a target too hidden to claim, rising to 1."""
    return ((clips.visible[:, 1:] - 0.12) / 0.28).clamp(0, 1)


def losses(responses: Responses, clips: Clips) -> dict[str, Tensor]:
    truth = clips.boxes[:, 1:]
    counted = (clips.visible[:, :1, None] > 0.5).float()  # nobody starts a tracker on a hidden target
    middle, clear = cell_labels(truth, torch)
    visible = clips.visible[:, 1:, None].clamp(0, 1)
    glimpsed = middle * counted * (visible > 0.05)
    middle = middle * showing(clips)[..., None] * counted
    total = middle.sum() + 1
    iou, generalised = overlaps(responses.boxes, truth[:, :, None])
    distance = ((responses.boxes - truth[:, :, None]).abs() / truth[:, :, None, 2:].repeat(1, 1, 1, 2)).mean(-1)
    quality = middle * (0.5 + iou.detach() * 0.6).clamp(max=1)

    def logistic(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, labels, weights.expand_as(logits), reduction="sum")

    def ranking(logits: Tensor) -> Tensor:
        """The target's middle must beat every cell beyond its box."""
        rivals = logits.masked_fill(~clear, -30).logsumexp(-1, keepdim=True)
        return (middle * functional.softplus(rivals - logits)).sum() / total

    labels, weights = balanced_labels(truth, torch)
    weights = weights * counted * (1 - labels * (1 - showing(clips)[..., None])) / weights.sum()
    return {
        "similarity": logistic(responses.similarity, quality, counted) / total,
        "ranking": 0.15 * ranking(responses.similarity),
        "shown": 0.6 * logistic(responses.shown, visible.expand_as(middle), glimpsed) / total,
        "box": 2.5 * (middle * (1 - generalised + distance)).sum() / total,
        "semantic": logistic(responses.semantic, labels, weights) + 0.15 * ranking(responses.semantic),
        "correlation": 0.1 * logistic(responses.correlation, middle, counted) / total,
    }


def peak_overlap(logits: Tensor, responses: Responses, clips: Clips) -> Tensor:
    """Clip x later frame: the IoU of the box at each response's peak."""
    peak = logits.argmax(-1)[..., None, None].expand(-1, -1, 1, 4)
    return overlaps(responses.boxes.gather(2, peak)[:, :, 0], clips.boxes[:, 1:])[0]
