"""`testbed fit`: a model of a tracker's errors, for training without pictures."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import BadInputError


def fit(
    runs: Annotated[list[Path], typer.Argument(help="Folders of runs with one tracker, or folders that hold them.")],
    out: Annotated[Path, typer.Option(help="A new JSON file, for Follow-v0's `tracker` argument.")],
) -> None:
    """Fit a model of a tracker's noise, dropouts and losses to stored runs."""
    from testbed.envs.surrogate.fitting import fit_tracker_model
    from testbed.envs.surrogate.tracker_model import as_text

    if out.exists():
        raise BadInputError(f"{out} exists, and a fit never overwrites anything. Choose another --out.")
    folders = [record.parent for run in runs for record in sorted(run.rglob("run.json")) or [run / "run.json"]]
    model = fit_tracker_model(list(dict.fromkeys(folder.resolve() for folder in folders)))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(as_text(model), encoding="utf-8")
    typer.echo(
        f"Wrote {out}: {model.tracker} over {model.frames:,} frames, with {model.dropouts.per_s * 60:.2f} dropouts "
        f"and {model.losses.per_s * 60:.2f} losses a minute."
    )
