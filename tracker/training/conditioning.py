"""Reshapes a trained network so that little of it is lost in int8.

All the channels of a tensor share its 256 levels, and as trained some are a hundred times as strong as others. Others
are large only to cancel later, which rounded weights no longer do.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from testbed.tracker.crops import CHANNELS
from testbed.tracker.network import Network

SHARE = 0.6  # of the unevenness that moves into the weights of a layer that mixes channels
FLOOR = 0.2  # of the median: a channel that the examples hardly stir may be strong in other pictures
LEVELS = 64  # of a weight on each side of zero. Without VNNI, more would overflow the CPU's 16-bit sums
DAMPING = 0.01  # of the inputs' mean variance

Examples = Sequence[Sequence[Tensor]]  # each is the network's inputs


@torch.no_grad()
def conditioned(network: Network, examples: Examples) -> Network:
    """A copy that computes nearly the same, with even channels and with weights that are already rounded."""
    network = deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, nn.Sequential) and isinstance(norm := layer[1], nn.BatchNorm2d):
            layer[0], layer[1] = fuse_conv_bn_eval(cast(nn.Conv2d, layer[0]), norm), nn.Identity()
    ending = _Ending(*_convs(network.backbone.coarse.pop(-1), network.from_coarse))
    network.from_coarse = ending
    _level(network, ending, examples)
    for conv, moments in _observe(network, examples, _moments, torch.add).items():
        if conv not in (network.scores, network.sides):
            _round(conv, moments)
    return network


class _Ending(nn.Module):
    """The backbone's last block and the projection after it, without the block's output, which is mostly outliers."""

    def __init__(self, depthwise: nn.Conv2d, widening: nn.Conv2d, narrowing: nn.Conv2d, projection: nn.Conv2d) -> None:
        super().__init__()
        matrix, joined = projection.weight.flatten(1), nn.Conv2d(narrowing.in_channels, projection.out_channels, 1)
        joined.load_state_dict(
            {"weight": torch.tensordot(matrix, narrowing.weight, 1), "bias": matrix @ narrowing.state_dict()["bias"]}
        )
        self.direct, self.block = projection, nn.Sequential(depthwise, widening, nn.ReLU(), joined)

    def forward(self, x: Tensor) -> Tensor:
        return self.direct(x) + self.block(x)


def _level(network: Network, ending: _Ending, examples: Examples) -> None:
    """Scales each channel where it is written, and back where it is read."""
    peaks = _observe(network, examples, lambda _, x: x.abs().amax((2, 3)), lambda *rows: torch.cat(rows))
    reaches = {conv: rows.quantile(0.9, 0) + 1e-6 for conv, rows in peaks.items()}
    for writers, readers in _links(network, ending):
        reach = torch.stack([reaches[conv] / reaches[conv].max() for conv in readers]).amax(0)
        share = SHARE if any(conv.groups == 1 for conv in readers) else 1.0
        factors = (reach / reach.median()).clamp(min=FLOOR) ** -share
        for layer in writers:
            _scale_outputs(layer, factors)
        for conv in readers:
            conv.weight /= factors.view((1, -1, 1, 1) if conv.groups == 1 else (-1, 1, 1, 1))

    (fuse,) = _convs(network.fuse)
    matches, features, products = reaches[fuse].tensor_split((-2 * CHANNELS, -CHANNELS))
    for_matches, for_products = features.max() / matches.max(), (features.max() / products).clamp(max=1)
    _scale_outputs(network.keys, for_matches.expand(CHANNELS))
    _scale_outputs(network.summary, for_products)
    fuse.weight[:, : -2 * CHANNELS] /= for_matches
    fuse.weight[:, -CHANNELS:] /= for_products.view(-1, 1, 1)


def _links(network: Network, ending: _Ending) -> Iterator[tuple[Sequence[nn.Module], list[nn.Conv2d]]]:
    """The layers that write a set of channels, and those that read it. The blocks of a residual chain share theirs."""
    fine, coarse, head = network.backbone.fine, list(network.backbone.coarse), network.head
    for chain in (fine, *coarse, ending.block, network.neck, *head):
        for writer, reader in pairwise(_convs(chain)):
            yield [writer], [reader]
    for writing, reading in (
        ([fine], [coarse[0], network.from_fine]),
        (coarse, [*coarse[1:], ending.direct, ending.block]),
        ([network.fuse, *head], [*head, network.scores, network.sides]),
    ):
        writers: list[nn.Module] = [network.from_size] if network.fuse in writing else []
        yield writers + [_convs(part)[-1] for part in writing], [_convs(part)[0] for part in reading]


def _moments(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """For each group of channels, the summed products of what a kernel sees. A 1 at the end stands for the bias."""
    rows, columns = conv.kernel_size
    seen = functional.unfold(x, (rows, columns), padding=rows // 2, stride=conv.stride)[0]
    seen = functional.pad(seen.unflatten(0, (conv.groups, -1)), (0, 0, 0, 1), value=1)
    return (seen @ seen.mT).double()


def _round(conv: nn.Conv2d, moments: Tensor) -> None:
    """Rounds the weights in turn, and lets the later ones and the bias make up for each error (GPTQ, Frantar 2023)."""
    assert conv.bias is not None
    weights = torch.cat([conv.weight.flatten(1), conv.bias[:, None]], 1).unflatten(0, (conv.groups, -1)).double()
    largest, where = weights[..., :-1].abs().max(-1)
    step = largest.clamp(min=1e-12) / LEVELS
    count = moments.shape[-1] - 1
    variances = moments.diagonal(0, 1, 2) - moments[:, -1] ** 2 / moments[:, -1, -1:]
    ridge = (DAMPING * variances.mean(1) + 1e-3)[:, None, None] * torch.diag(torch.arange(count + 1) < count)
    spread = torch.linalg.cholesky(torch.linalg.inv(moments + ridge), upper=True)
    signs = weights.sign()
    for index in range(count):
        level = (weights[..., index] / step).round().clamp(-LEVELS, LEVELS)
        level = torch.where(where == index, LEVELS * signs[..., index], level)  # the quantiser takes its step from it
        error = (weights[..., index] - level * step) / spread[:, None, index, index]
        weights -= error[..., None] * spread[:, None, index]
    conv.weight.copy_(weights[..., :-1].reshape(conv.weight.shape))
    conv.bias.copy_(weights[..., -1].flatten())


def _observe(
    network: Network,
    examples: Examples,
    measure: Callable[[nn.Conv2d, Tensor], Tensor],
    join: Callable[[Tensor, Tensor], Tensor],
) -> dict[nn.Conv2d, Tensor]:
    """A measure of each convolution's input, joined over the examples."""
    results: dict[nn.Conv2d, Tensor] = {}

    def note(conv: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        value = measure(conv, inputs[0])
        results[conv] = join(results[conv], value) if conv in results else value

    hooks = [conv.register_forward_pre_hook(note) for conv in _convs(network)]
    for inputs in examples:
        network(*inputs)
    for hook in hooks:
        hook.remove()
    return results


def _convs(*parts: nn.Module) -> list[nn.Conv2d]:
    return [each for part in parts for each in part.modules() if isinstance(each, nn.Conv2d)]


def _scale_outputs(layer: nn.Module, factors: Tensor) -> None:
    for values in layer.parameters():
        values.mul_(factors.view(-1, *[1] * (values.ndim - 1)))
