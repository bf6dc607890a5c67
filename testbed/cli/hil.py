"""`testbed hil`, and the options that `testbed run --hil` shares with it."""

import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from testbed.cli.options import Seed, Settings
from testbed.cli.track import TRACKER_HELP, parse_options
from testbed.core.errors import BadInputError, CouldNotFinishError

if TYPE_CHECKING:
    from testbed.stacks.board_settings import BoardSettings

app = typer.Typer(help="Hardware in the loop: the tracker on a Jetson or any other machine.", no_args_is_help=True)

KEY_VARIABLE = "TESTBED_HIL_KEY"


class Placement(str, Enum):
    tracker = "tracker"
    onboard = "onboard"


class Clock(str, Enum):
    lockstep = "lockstep"
    realtime = "realtime"


Key = Annotated[Path | None, typer.Option(help=f"The agent's key file, needed off loopback. Default: ${KEY_VARIABLE}.")]
PlacementOption = Annotated[
    Placement | None,
    typer.Option(case_sensitive=False, help="On the board: the tracker (default), or estimator and follower too."),
]
ClockOption = Annotated[
    Clock | None,
    typer.Option(case_sensitive=False, help="Wait for the board or the ROS nodes (default), or never wait."),
]
Jpeg = Annotated[int | None, typer.Option(min=1, max=100, help="Ship frames at this JPEG quality, not losslessly.")]
MaxLag = Annotated[
    int | None, typer.Option(min=1, help="A real-time run is void once it falls this far behind. Default: 100.")
]


def _key_path(given: Path | None) -> Path | None:
    named = given or os.environ.get(KEY_VARIABLE)
    return Path(named).expanduser() if named else None


def board_settings(
    address: str | None,
    key: Path | None,
    placement: Placement | None = None,
    clock: Clock | None = None,
    jpeg: int | None = None,
    max_lag_ms: int | None = None,
) -> "BoardSettings | None":
    if address is None:
        if any((key, placement, clock, jpeg, max_lag_ms)):
            raise BadInputError("--key, --placement, --clock, --jpeg and --max-lag-ms need --hil HOST:PORT.")
        return None
    if max_lag_ms and clock != Clock.realtime:
        raise BadInputError("--max-lag-ms needs --clock realtime.")
    from testbed.stacks.board_settings import BoardSettings

    given: dict[str, Any] = {"placement": placement and placement.value, "clock": clock and clock.value}
    given |= {"jpeg": jpeg, "max_lag_ms": max_lag_ms}
    return BoardSettings(address, _key_path(key), **{name: value for name, value in given.items() if value})


@app.command()
def serve(
    bind: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5599. 0 takes a free one.")] = None,
    key: Key = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]SPEC", help="Offer this tracker too: entry point, module:Class or file.py:Class."),
    ] = None,
    allow_controller: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]SPEC", help="Offer this controller too.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME.KEY=VALUE", help="An option, as in ossl.runtime=tensorrt.")
    ] = None,
    host_option: Annotated[
        list[str] | None, typer.Option(metavar="NAME.KEY", help="Let a host set this option to anything.")
    ] = None,
    root: Annotated[Path, typer.Option(exists=True, file_okay=False, help="Holds the board's sys and etc.")] = Path(
        "/"
    ),
) -> None:
    """Run on the board: serve one host at a time, until stopped."""
    import logging
    import signal
    from contextlib import closing, suppress

    from testbed.hil.agent import Agent
    from testbed.hil.permissions import make_permissions
    from testbed.hil.sockets import DEFAULT_PORT

    permissions = make_permissions(allow or (), allow_controller or (), parse_options(option or []), host_option or ())
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    key = _key_path(key)
    with (
        suppress(KeyboardInterrupt),
        closing(Agent(permissions, bind, DEFAULT_PORT if port is None else port, key, root)) as agent,
    ):
        typer.echo(f"Listening on {agent.address} ({'encrypted' if key else 'no key'}).")
        agent.serve()


@app.command()
def key(file: Annotated[Path, typer.Argument(help="A new file, which only you can read.")]) -> None:
    """Make the secret that a host and an agent share."""
    from testbed.hil.keys import write_key

    write_key(file)
    typer.echo(f"Wrote {file}. Copy it to the other machine, and pass --key on both.")


@app.command()
def profile(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Where `testbed hil serve` runs.")],
    out: Annotated[Path, typer.Option(help="A new .json file, for tracker.latency_ms.")],
    scenario: Annotated[str, typer.Option(help="The chase to fly.")] = "night_chase",
    tracker: Annotated[str | None, typer.Option(help="One that the agent offers. Default: the scenario's.")] = None,
    seed: Seed = None,
    settings: Settings = None,
    key: Key = None,
    jpeg: Jpeg = None,
) -> None:
    """Record a board's latency, to replay with no board attached."""
    from testbed.hil.profile import summarise
    from testbed.loop.profiling import record_profile
    from testbed.reports.files import make_folder, write_text
    from testbed.scenario.loading import load_scenario

    if out.exists() or out.suffix != ".json":
        raise BadInputError(f"--out needs a .json file that does not exist yet, not {out}.")
    changes = ["tracker.latency_ms=measured", *(settings or ())]
    loaded, board = (
        load_scenario(scenario, seed=seed, tracker=tracker, settings=changes),
        board_settings(address, key, jpeg=jpeg),
    )
    assert board
    make_folder(out.parent)
    typer.echo(f"Flying {loaded.name} for {loaded.duration_s:g} s.", err=True)
    recorded = record_profile(loaded, board)
    write_text(out, recorded.model_dump_json() + "\n")
    typer.echo(
        f"{len(recorded.track_ms)} calls: {summarise(recorded.track_ms)}.\nReplay with --set tracker.latency_ms={out}"
    )


@app.command()
def check(
    tracker: Annotated[str | None, typer.Option(help=f"Default: OSSL on TensorRT. {TRACKER_HELP}")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the tracker.")] = None,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="How many to time, at 30 a second.")] = 300,
) -> None:
    """Run on the board: show its state, build and verify the TensorRT engine, and time the tracker."""
    import cv2

    from testbed.controllers.vehicle.link import MavsdkLink
    from testbed.hil.board import Board
    from testbed.hil.check import LEAST_IOU, try_tracker
    from testbed.hil.profile import summarise
    from testbed.tracker.registry import make_tracker

    def show(facts: dict[str, Any]) -> None:
        for name, value in facts.items():
            typer.echo(f"{name:20} {value}")

    cv2.setNumThreads(1)
    board = Board()
    show(board.identity())
    MavsdkLink("raw://", watchdog_s=None).close()
    show({"MAVSDK": "starts"})
    options = ({} if tracker else {"runtime": "tensorrt"}) | parse_options(option or [])
    made = make_tracker(tracker or "ossl", options)
    show({f"tracker {name}": value for name, value in made.describe().items()})
    trial, reading = try_tracker(made, frames), board.read()
    show(reading.gauges | ({"throttled by": ", ".join(reading.throttled_by)} if reading.throttled_by else {}))
    show({"a 640x480 frame": summarise(trial.call_ms), "mean overlap": f"{trial.mean_iou:.2f}, needs {LEAST_IOU}"})
    typer.echo("PASS" if trial.mean_iou >= LEAST_IOU else "FAIL  The tracker does not follow an easy target.")
    raise typer.Exit(0 if trial.mean_iou >= LEAST_IOU else 1)


@app.command()
def export(
    weights: Annotated[Path | None, typer.Argument(help="A folder from `testbed train`. Default: the shipped.")] = None,
) -> None:
    """Write the FP16 network and the reference outputs that TensorRT needs beside OSSL's weights."""
    from testbed.tracker.runtimes import FLOAT_MODEL, SHIPPED

    try:
        from testbed.tracker.tensorrt_export import export_for_tensorrt
    except ImportError as error:
        raise CouldNotFinishError(f"Exporting needs {error.name}: install the extra 'train'.") from error

    error_share = export_for_tensorrt((weights or SHIPPED) / FLOAT_MODEL)
    typer.echo(f"Wrote to {weights or SHIPPED}. FP16 is within {error_share:.2%} of the float network.")
