"""OSSL's Siamese network: a shared encoder, and a head that compares a search crop with two templates."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.crops import CELLS, CHANNELS, EMBEDDING, STRIDE_PX, TEMPLATE_GRID


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, relu: bool = True) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True) if relu else nn.Identity())


class Bottleneck(nn.Module):
    """MobileNetV4's block: optional depthwise convolutions before and inside a pointwise expansion."""

    def __init__(self, inputs: int, wide: int, outputs: int, before: int, inside: int, stride: int = 1) -> None:
        super().__init__()
        self.residual = inputs == outputs and stride == 1
        self.layers = nn.Sequential(
            _conv(inputs, inputs, before, groups=inputs, relu=False) if before else nn.Identity(),
            _conv(inputs, wide),
            _conv(wide, wide, inside, stride, groups=wide) if inside else nn.Identity(),
            _conv(wide, outputs, relu=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.residual else self.layers(x)


class Backbone(nn.Module):
    """MobileNetV4-Conv-Small as far as stride 16, with its layers in the order of timm's weights."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _conv(3, 32, 3, 2), _conv(32, 32, 3, 2), _conv(32, 32), _conv(32, 96, 3, 2), _conv(96, 64)
        )
        self.coarse = nn.Sequential(
            Bottleneck(64, 192, 96, 5, 5, stride=2),
            *(Bottleneck(96, 192, 96, 0, 3) for _ in range(4)),
            Bottleneck(96, 384, 96, 3, 0),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(x)
        return fine, self.coarse(fine)


class Network(nn.Module):
    """Templates are samples of earlier crops' features, so a new template costs no pass of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.from_fine = _conv(64, CHANNELS, relu=False)
        self.from_coarse = _conv(96, CHANNELS, relu=False)
        self.neck = Bottleneck(CHANNELS, CHANNELS, CHANNELS, 3, 0)
        self.embed = nn.Sequential(
            _conv(CHANNELS, CHANNELS, 3, groups=CHANNELS), _conv(CHANNELS, EMBEDDING, relu=False)
        )
        self.keys = nn.Linear(CHANNELS, CHANNELS)
        self.summary = nn.Linear(2 * CHANNELS, CHANNELS)
        self.fuse = _conv(2 * TEMPLATE_GRID**2 + 2 * CHANNELS, CHANNELS)
        self.head = nn.Sequential(*(Bottleneck(CHANNELS, 96, CHANNELS, kernel, 0) for kernel in (5, 5, 3)))
        self.from_size = nn.Linear(3, CHANNELS)
        self.scores = nn.Conv2d(CHANNELS, 2, 1)
        self.sides = nn.Conv2d(CHANNELS, 4, 1)

    def encode(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """RGB crops from 0 to 255 -> features for the head, and the embedding for the online filter."""
        gain = 3 / (crops.mean((1, 2, 3), keepdim=True) + 30)  # lifts a night crop towards daylight's range
        fine, coarse = self.backbone(crops * gain - 2.2)
        coarse = functional.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        features = self.neck(self.from_fine(fine) + coarse)
        return features, self.embed(features)

    def compare(self, features: Tensor, templates: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """For each cell: logits that the target is centred there and of how much of it shows, and its four sides.

        `templates` is batch x (first, recent) x grid cell x channel. `size` is the expected one, from `size_code`:
        it lets the head draw the whole box of a target that is half hidden.
        """
        keys = self.keys(templates).flatten(1, 2) / CHANNELS**0.5
        matches = (keys @ features.flatten(2)).reshape(-1, 2 * TEMPLATE_GRID**2, CELLS, CELLS)
        inner = templates.reshape(-1, 2, TEMPLATE_GRID, TEMPLATE_GRID, CHANNELS)[:, :, 2:-2, 2:-2]
        look = self.summary(inner.mean((2, 3)).flatten(1))[:, :, None, None]  # survives a turn, unlike the layout
        joined = torch.cat([matches, features, features * look], 1)
        x = self.fuse(joined.contiguous(memory_format=torch.channels_last) if self.training else joined)
        x = self.head(x + self.from_size(size)[:, :, None, None])
        return self.scores(x).float(), (self.sides(x).float() + 2) * STRIDE_PX

    def forward(self, crop: Tensor, templates: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, embedding = self.encode(crop)
        return (*self.compare(features, templates, size), features, embedding)


def load_network(path: Path) -> Network:
    network = Network()
    network.load_state_dict(load_file(path))
    return network.eval()


def torch_device(name: str) -> torch.device:
    """`name` is "cpu" or "cuda". A GPU that is missing is an error, never a quiet return to the CPU."""
    if name not in ("cpu", "cuda"):
        raise BadInputError(f"The device must be cpu or cuda, not '{name}'.")
    if name == "cuda" and not torch.cuda.is_available():
        raise CouldNotFinishError(f"torch {torch.__version__} finds no CUDA device.")
    return torch.device(name)
