"""`testbed airsim`."""

import json
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import Seed, Settings
from testbed.core.errors import BadInputError, CouldNotFinishError

if TYPE_CHECKING:
    from testbed.scenario.schema import Scenario

app = typer.Typer(help="Render in AirSim, or stand in for it.", no_args_is_help=True, rich_markup_mode=None)
ScenarioName = Annotated[str, typer.Argument(help="A scenario file or a shipped name.")]
Host = Annotated[str | None, typer.Option(help="Replaces renderer.airsim.host.")]
Port = Annotated[int | None, typer.Option(help="Replaces renderer.airsim.port.")]


class Fork(str, Enum):
    airsim = "airsim"
    colosseum = "colosseum"
    cosys = "cosys"


def _for_airsim(name: str, settings: list[str] | None, host: str | None, port: int | None) -> "Scenario":
    from testbed.scenario.loading import load_scenario

    link = [f"renderer.airsim.{key}={json.dumps(value)}" for key, value in (("host", host), ("port", port)) if value]
    return load_scenario(name, settings=[*(settings or ()), *link, "renderer.backend=airsim"])


def _dialect(chosen: Fork | None, scenario: "Scenario") -> Fork:
    return chosen or Fork(scenario.renderer.airsim.dialect.replace("auto", "airsim"))


@app.command("settings")
def write_settings(
    scenario: ScenarioName = "airsim_night",
    dialect: Annotated[Fork | None, typer.Option(help="Default: the scenario's, or airsim.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new file, such as ~/Documents/AirSim/settings.json.")] = None,
    ev100: Annotated[
        bool | None, typer.Option(help="The Unreal project has the extended luminance range. Default: with colosseum.")
    ] = None,
    host: Host = None,
    port: Port = None,
    settings: Settings = None,
) -> None:
    """Print AirSim's settings.json for a scenario, or write it to --out."""
    from testbed.airsim.settings import settings_json

    loaded = _for_airsim(scenario, settings, host, port)
    fork = _dialect(dialect, loaded)
    text = json.dumps(settings_json(loaded, fork.value, fork == Fork.colosseum if ev100 is None else ev100), indent=2)
    if out is None:
        typer.echo(text)
        return
    out = out.expanduser() / "settings.json" if out.expanduser().is_dir() else out.expanduser()
    if out.exists():
        raise BadInputError(f"{out} exists, and is never overwritten. Move it aside first.")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text + "\n", encoding="utf-8")
    typer.echo(f"Wrote {out}. AirSim reads it when it starts.")


@app.command()
def check(
    scenario: ScenarioName = "airsim_night",
    host: Host = None,
    port: Port = None,
    settings: Settings = None,
    tidy: Annotated[bool, typer.Option("--tidy", help="First remove the objects of a run that was killed.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Only list the level's assets and actors.")] = False,
) -> None:
    """Try a running AirSim step by step, and name the fix for what fails."""
    from testbed.airsim import check as checks

    loaded = _for_airsim(scenario, settings, host, port)

    def passed(step: str, finding: str) -> None:
        typer.echo(f"ok      {step:9}{finding}")

    try:
        if tidy:
            passed("tidy", f"removed {checks.tidy(loaded)} objects")
        if listing:
            for kind, names in checks.contents(loaded).items():
                typer.echo("\n".join(f"{kind}: {name}" for name in sorted(names)))
            return
        checks.check(loaded, passed)
    except (BadInputError, CouldNotFinishError) as error:
        typer.echo(f"FAILED  {error}")
        raise typer.Exit(2 if isinstance(error, BadInputError) else 3) from error


@app.command()
def serve(
    scenario: ScenarioName = "day_chase",
    seed: Seed = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 41451. 0 takes any free one.")] = None,
    host: Annotated[str, typer.Option(help="The API has no password, so think before opening it.")] = "127.0.0.1",
    dialect: Annotated[Fork | None, typer.Option(help="Whose clients to serve. Default: airsim.")] = None,
    clock_speed: Annotated[float, typer.Option(help="Simulated seconds to a real one, from 0.01 to 25.")] = 1.0,
    settings: Settings = None,
) -> None:
    """Offer a scenario's world over AirSim's API, with no Unreal and no GPU."""
    import asyncio

    from testbed.airsim.server import api
    from testbed.render.context import draw_on_threads
    from testbed.scenario.loading import load_scenario

    if not 0.01 <= clock_speed <= 25:
        raise BadInputError("--clock-speed should be from 0.01 to 25.")
    loaded = load_scenario(scenario, seed=seed, settings=settings or ())
    fork, port = _dialect(dialect, loaded), loaded.renderer.airsim.port if port is None else port
    draw_on_threads()

    def ready(bound: int) -> None:
        typer.echo(f"Serving {loaded.name}, seed {loaded.seed}, in the {fork.value} dialect on {host}:{bound}")

    with suppress(KeyboardInterrupt):
        asyncio.run(api.serve(loaded, fork.value, host, port, clock_speed, ready))
