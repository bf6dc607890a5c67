"""From pictures and sequences to weights: train, validate, calibrate, export and quantise."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from testbed.core.errors import BadInputError
from testbed.tracker.network import Network, torch_device
from testbed.tracker.subspace import fit_newton
from testbed.tracker.training.clips import Clips, join
from testbed.tracker.training.composites import Composer
from testbed.tracker.training.export import export
from testbed.tracker.training.loop import Schedule, Trainer, start_network
from testbed.tracker.training.objective import peak_overlap, respond, showing
from testbed.tracker.training.optics import cut_at_the_edge, photograph
from testbed.tracker.training.pictures import load_cutouts, load_tiles
from testbed.tracker.training.recorded import Recordings, find_sequences
from testbed.tracker.training.sprites import make_sprites

HELD_OUT_EVERY = 16  # cut-outs, photographs' tiles and sequences kept for validation
ON_TARGET_IOU = 0.3
QUANTISING_CLIPS = 128


@dataclass(frozen=True)
class Data:
    pictures: Path
    sequences: Sequence[Path] = ()
    things: int = 24_000  # in the sprite bank, 0.13 MB each
    most_frames: int = 60_000
    recorded_share: float = 0.25


class Source:
    """Draws clips from one side of the split."""

    def __init__(self, composer: Composer, recordings: Recordings | None, recorded_share: float) -> None:
        self._composer, self._recordings, self._recorded_share = composer, recordings, recorded_share

    def __call__(self, count: int) -> Clips:
        recorded = min(math.ceil(count * self._recorded_share), count - 1) if self._recordings else 0
        parts = [photograph(cut_at_the_edge(self._composer.clips(count - recorded)))]
        if self._recordings and recorded:
            parts.append(photograph(self._recordings.clips(recorded), strength=0.4))
        return join(parts)


def train(
    data: Data, schedule: Schedule, out: Path, start: str, device: str, minutes: float, report: Callable[[str], None]
) -> bool:
    """Whether the run reached its last step. Either way `out` then holds usable weights and a checkpoint."""
    deadline_s = time.monotonic() + 60 * minutes
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInputError(f"Cannot make the folder {out}: {error.strerror}.") from error
    checkpoint = out / "checkpoint.pt"
    with torch_device(device):
        torch.manual_seed(schedule.seed)
        trainer = Trainer(start_network("random" if checkpoint.exists() else start), schedule, checkpoint)
        training, held_out = load_sources(data, schedule.seed)
        report(f"Training from step {trainer.step} of {schedule.steps} on {torch.get_default_device()}.")
        trainer.run(training, deadline_s, report)
        torch.manual_seed(schedule.seed)
        batches = [held_out(schedule.batch_clips) for _ in range(min(schedule.steps, 24))]
        scores = validate(trainer.network, batches)
    report(f"Validation: {scores}")
    examples = join([_to_cpu(batch, QUANTISING_CLIPS // len(batches)) for batch in batches])
    export(trainer.network.cpu(), examples, {"schedule": asdict(schedule), "step": trainer.step, **scores}, out)
    return trainer.step == schedule.steps


def _to_cpu(clips: Clips, count: int) -> Clips:
    chosen = torch.randperm(len(clips.images))[:count]
    return Clips(clips.images[chosen].cpu(), clips.boxes[chosen].cpu(), clips.visible[chosen].cpu())


def _split(count: int) -> tuple[list[int], list[int]]:
    """Indices to train on and to validate on. With a single item there is nothing to hold out."""
    held = list(range(count - 1, 0, -HELD_OUT_EVERY))
    return sorted(set(range(count)) - set(held)), held or [0]


@torch.no_grad()
def load_sources(data: Data, seed: int) -> tuple[Source, Source]:
    sequences = find_sequences(data.sequences)
    tiles = torch.as_tensor(load_tiles(data.pictures, seed)).permute(0, 3, 1, 2)
    pixels, aspects = map(torch.as_tensor, load_cutouts(data.pictures))
    torch.manual_seed(seed)

    def source(side: int, things: int) -> Source:
        photos, cutouts = tiles[_split(len(tiles))[side]].contiguous(), _split(len(pixels))[side]
        sprites = make_sprites(things, photos, pixels[cutouts].permute(0, 3, 1, 2), aspects[cutouts])
        recordings = None
        if sequences:
            chosen = [sequences[index] for index in _split(len(sequences))[side]]
            recordings = Recordings(chosen, data.most_frames * len(chosen) // len(sequences))
        return Source(Composer(photos, sprites), recordings, data.recorded_share)

    return source(0, data.things), source(1, data.things // HELD_OUT_EVERY)


@torch.no_grad()
def validate(network: Network, batches: list[Clips]) -> dict[str, object]:
    """Mean IoU at each response's peak, and the logistic map from the two peak logits to a confidence."""
    ious: dict[str, list[torch.Tensor]] = {}
    evidence, right = [], []
    for clips in batches:
        responses = respond(network, clips)
        started, shows = (clips.visible[:, :1] > 0.5).expand_as(showing(clips)), showing(clips) > 0.5
        combined = responses.similarity.sigmoid() + responses.semantic.sigmoid()
        maps = {name: getattr(responses, name) for name in ("similarity", "semantic", "correlation")}
        for name, response in {**maps, "combined": combined}.items():
            ious.setdefault(name, []).append(peak_overlap(response, responses, clips)[started & shows])
        peak = combined.argmax(-1, keepdim=True)
        logits = [responses.similarity.gather(2, peak), responses.semantic.gather(2, peak), torch.ones(peak.shape)]
        evidence.append(torch.cat(logits, -1)[started])
        right.append((shows & (peak_overlap(combined, responses, clips) > ON_TARGET_IOU))[started].float())
    labels = torch.cat(right)
    calibration = fit_newton(torch.cat(evidence), labels, torch.full_like(labels, 0.01), torch, torch.linalg.solve)
    return {
        "iou": {name: round(torch.cat(values).mean().nan_to_num().item(), 4) for name, values in ious.items()},
        "calibration": [round(value, 4) for value in calibration[:, 0].tolist()],
    }
