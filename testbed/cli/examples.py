"""`testbed examples`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import BadInputError


def examples(out: Annotated[Path, typer.Option(help="A new or empty folder.")] = Path("examples")) -> None:
    """Copy the examples out of the installation: a tracker, a controller, whole stacks and more."""
    import testbed.examples

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} is not an empty folder, and nothing is overwritten. Choose another --out.")
    source = next(iter(testbed.examples.__path__))
    shutil.copytree(source, out, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    for path in sorted(out.glob("*.py")):
        summary = path.read_text(encoding="utf-8").partition("\n")[0].strip('"')
        typer.echo(f"{path}: {summary}")
