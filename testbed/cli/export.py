"""`testbed export`."""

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
        from concurrent.futures import ProcessPoolExecutor
        from functools import partial
        from multiprocessing import get_context

        from rich.progress import track

        from testbed.export.folder import open_split
        from testbed.export.randomised import export_random

        open_split(out)
        with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
            done = pool.map(partial(export_random, out, frames=frames), range(seed or 0, (seed or 0) + random))
            list(track(done, "Rendering", total=random, transient=True))
    typer.echo(f"Wrote {out}")
