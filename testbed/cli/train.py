"""`testbed train`: make OSSL's weights."""

import math
from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import CouldNotFinishError


def train(
    out: Annotated[Path, typer.Option(help="Folder for the weights. A run that it already holds is resumed.")],
    pictures: Annotated[Path, typer.Option(help="Folder with photos/ and cutouts/ (pictures with transparency).")],
    gather: Annotated[
        Path | None, typer.Option(help="First fill --pictures from Debian's packages below this folder (/usr/share).")
    ] = None,
    sequences: Annotated[
        list[Path] | None, typer.Option(help="Folder of GOT-10k-style sequences. May be repeated.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 30_000,
    batch: Annotated[int, typer.Option(min=2, help="Clips of four crops in a step.")] = 128,
    things: Annotated[int, typer.Option(min=1, help="Synthetic targets to draw, 0.13 MB each.")] = 24_000,
    frames: Annotated[int, typer.Option(min=4, help="Most frames to keep from --sequences, 0.2 MB each.")] = 60_000,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    start: Annotated[
        str, typer.Option(help="pretrained, which is downloaded from Hugging Face, random, or a .safetensors file.")
    ] = "pretrained",
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    minutes: Annotated[float, typer.Option(min=0, help="Stop after this long; run again to resume.")] = math.inf,
) -> None:
    """Train, validate, export and quantise OSSL's network."""
    try:
        from testbed.tracker.training import loop, pipeline
        from testbed.tracker.training.pictures import gather_pictures
    except ImportError as error:
        raise CouldNotFinishError(f"Training needs {error.name}: install the extra 'train'.") from error

    if gather is not None:
        gather_pictures(gather, pictures)
    data = pipeline.Data(pictures, sequences or (), things, frames)
    finished = pipeline.train(data, loop.Schedule(steps, batch, seed), out, start, device, minutes, typer.echo)
    typer.echo(f"Wrote the weights to {out}." + ("" if finished else " Run the same command again to train on."))
