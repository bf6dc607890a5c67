"""`testbed export`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import Seed, Settings
from testbed.core.errors import BadInputError


def export(
    out: Annotated[Path, typer.Option(help="The benchmark folder. An earlier export gains the new sequences.")],
    scenario: Annotated[str | None, typer.Argument(help="A scenario file or a shipped name.")] = None,
    seed: Seed = None,
    settings: Settings = None,
    random: Annotated[int, typer.Option(min=0, max=100_000, help="Instead, this many varied sequences.")] = 0,
    frames: Annotated[int, typer.Option(min=2, max=10_000, help="Frames in each varied sequence.")] = 100,
    jobs: Annotated[int, typer.Option(min=1, max=512, help="Processes for the varied sequences.")] = 1,
) -> None:
    """Write a chase's frames and labels as a benchmark folder."""
    if bool(scenario) == bool(random) or (random and settings):
        raise BadInputError("Give either a scenario, which --set can change, or --random N.")
    if scenario:
        from testbed.export.flown import export_flown
        from testbed.scenario.loading import load_scenario

        export_flown(out, load_scenario(scenario, seed=seed, tracker="truth", settings=settings or ()))
    else:
        from rich.progress import Progress

        from testbed.batch.pool import work_through
        from testbed.batch.worker import Limits, Worker
        from testbed.export.folder import open_split

        def work(worker: Worker, job: Callable[[object], None]) -> None:
            worker.call(job, Limits(math.inf, math.inf))  # none of a user's code runs
            progress.advance(task)

        open_split(out)
        with Progress(transient=True) as progress:
            task = progress.add_task("Rendering", total=random)
            sequences = [partial(_export_random, out, (seed or 0) + number, frames) for number in range(random)]
            work_through(sequences, [Worker("testbed.export.randomised") for _ in sequences[:jobs]], work)
    typer.echo(f"Wrote {out}")


def _export_random(out: Path, seed: int, frames: int, _: object) -> None:
    from testbed.export.randomised import export_random

    export_random(out, seed, frames)
