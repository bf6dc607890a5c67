"""Options that several commands share."""

from typing import Annotated, Any

import typer

Seed = Annotated[int | None, typer.Option(min=0, help="Replaces the scenario's seed.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Changes one setting, as in camera.fps=20.")
]
Executable = Annotated[
    bool, typer.Option("--allow-executable", help="Run the program that the file's autopilot.executable names.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Keep the results in --out: your word that nothing they depend on has changed.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]


def number(low: float, high: float, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not low <= value <= high:  # also refuses NaN, which min= and max= let through
            raise typer.BadParameter(f"should be from {low:g} to {high:g}")
        return value

    return typer.Option(help=text, callback=check)
