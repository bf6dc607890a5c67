"""The seeded, resumable training loop."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.network import Network
from testbed.tracker.training.clips import Clips
from testbed.tracker.training.objective import losses, respond

PRETRAINED = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
WARM_UP_STEPS = 200
SAVE_EVERY_STEPS = 500


@dataclass(frozen=True)
class Schedule:
    """What a resumed run must share with the run that it continues."""

    steps: int
    batch_clips: int
    seed: int
    peak_rate: float = 4e-3
    backbone_share: float = 0.05  # of that rate, so that the backbone keeps some of what real photographs taught it

    def rate(self, step: int) -> float:
        return self.peak_rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / self.steps) / 0.7)


def start_network(start: str) -> Network:
    """`start` is "pretrained", "random", or a safetensors file of a whole network or of timm's backbone."""
    network = Network()
    nn.init.constant_(network.get_parameter("scores.bias")[:1], -4)  # few cells are the target
    nn.init.normal_(network.sides.weight, std=0.01)
    if start == "random":
        return network
    try:
        weights = load_file(_download_backbone() if start == "pretrained" else start)
        if "conv_stem.weight" in weights:
            network.backbone.load_state_dict(_from_timm(weights, network.backbone))
        else:
            network.load_state_dict(weights)
    except CouldNotFinishError:
        raise
    except Exception as error:
        raise BadInputError(f"Cannot start from the weights '{start}': {error}") from error
    return network


def _download_backbone() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(PRETRAINED, "model.safetensors", token=False)
    except Exception as error:
        raise CouldNotFinishError(f"Cannot download {PRETRAINED}; give its file with --start. {error}") from error


def _from_timm(weights: dict[str, Tensor], backbone: nn.Module) -> dict[str, Tensor]:
    layers = [("conv_stem", "bn1")]
    layers += [(f"blocks.{stage}.{block}.conv", f"blocks.{stage}.{block}.bn1") for stage in (0, 1) for block in (0, 1)]
    units = (f"blocks.2.{block}.{unit}" for block in range(6) for unit in ("dw_start", "pw_exp", "dw_mid", "pw_proj"))
    layers += [(f"{unit}.conv", f"{unit}.bn") for unit in units if f"{unit}.conv.weight" in weights]
    ours = [name for name, module in backbone.named_modules() if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    theirs = dict(zip(ours, (name for pair in layers for name in pair), strict=True))
    names = (name.rsplit(".", 1) for name in backbone.state_dict())
    return {f"{layer}.{leaf}": weights[f"{theirs[layer]}.{leaf}"] for layer, leaf in names}


class Trainer:
    """A step's clips depend only on the seed and the step's number, so a resumed run sees the same ones."""

    def __init__(self, network: Network, schedule: Schedule, checkpoint: Path) -> None:
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.schedule, self.step, self._checkpoint = schedule, 0, checkpoint
        self._on_gpu = torch.get_default_device().type == "cuda"
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            groups.setdefault((name.startswith("backbone"), parameter.ndim > 1), []).append(parameter)
        self._optimiser = torch.optim.AdamW(
            [
                {"params": members, "share": schedule.backbone_share if old else 1, "weight_decay": 0.03 * decays}
                for (old, decays), members in groups.items()
            ],
            betas=(0.9, 0.98),
            fused=True,
            capturable=self._on_gpu,
        )
        if checkpoint.exists():
            self._resume()
        for group in self._optimiser.param_groups:
            group.update(lr=torch.zeros(()), capturable=self._on_gpu)  # a CUDA graph reads the rate from a tensor

    def _resume(self) -> None:
        try:
            saved = torch.load(self._checkpoint, map_location=torch.get_default_device(), weights_only=True)
            schedule, self.step = saved["schedule"], saved["step"]
            self.network.load_state_dict(saved["network"])
            self._optimiser.load_state_dict(saved["optimiser"])
        except Exception as error:
            raise BadInputError(f"Cannot resume from {self._checkpoint}: {error}") from error
        if schedule != asdict(self.schedule):
            raise BadInputError(f"{self._checkpoint} belongs to a run with {schedule}. Repeat those, or change --out.")

    def _save(self) -> None:
        state = {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}
        partial = self._checkpoint.with_suffix(".partial")
        torch.save({"schedule": asdict(self.schedule), "step": self.step, **state}, partial)
        partial.replace(self._checkpoint)

    def run(self, draw: Callable[[int], Clips], deadline_s: float, report: Callable[[str], None]) -> None:
        """Train to the last step, or until `time.monotonic()` passes `deadline_s`."""

        def learn() -> dict[str, Tensor]:
            with torch.no_grad():
                clips = draw(self.schedule.batch_clips)
            terms = losses(respond(self.network, clips), clips)
            self._optimiser.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 3.0)
            self._optimiser.step()
            return {name: term.detach() for name, term in terms.items()}

        self.network.train()
        take_step = _as_cuda_graph(learn) if self._on_gpu and self.step < self.schedule.steps else learn
        late = False
        while self.step < self.schedule.steps and not late:
            torch.manual_seed(self.schedule.seed << 32 | self.step)
            for group in self._optimiser.param_groups:
                group["lr"].fill_(self.schedule.rate(self.step) * group["share"])
            terms = take_step()
            self.step += 1
            late = time.monotonic() > deadline_s
            if late or self.step % SAVE_EVERY_STEPS == 0 or self.step == self.schedule.steps:
                if not all(term.isfinite() for term in terms.values()):
                    raise CouldNotFinishError(f"The loss is no longer finite at step {self.step}.")
                self._save()
                report(f"step {self.step}: " + ", ".join(f"{name} {term:.3f}" for name, term in terms.items()))
        self.network.eval()


def _as_cuda_graph(learn: Callable[[], dict[str, Tensor]]) -> Callable[[], dict[str, Tensor]]:
    """A step is thousands of small kernels, and launching them one by one would leave the GPU idle."""
    torch.backends.cuda.preferred_linalg_library("cusolver")  # MAGMA's solver cannot be captured
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):  # the rate is still 0
            learn()
    with torch.cuda.graph(graph, stream=stream):
        terms = learn()

    def replay() -> dict[str, Tensor]:
        graph.replay()
        return terms

    return replay
