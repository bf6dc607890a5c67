"""`testbed track`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.core.errors import BadInputError

TRACKER_HELP = "A built-in name, an installed entry point, module:Class or file.py:Class."
Picture = Annotated[Path | None, typer.Option(help="In place of --box: a picture, cropped to the target, to find.")]
Kind = Annotated[str | None, typer.Option(help="In place of --box, for a detector: the target's class, such as car.")]


def track(
    footage: Annotated[Path, typer.Argument(metavar="VIDEO_OR_FOLDER", help="A video, or a folder of images.")],
    box: Annotated[
        str,
        typer.Option(
            default_factory=str, show_default=False, metavar="L,T,W,H", help="The target in the first frame, in pixels."
        ),
    ],
    out: Annotated[Path, typer.Option(help="Gets a row of left,top,width,height for each frame; nan for no box.")],
    tracker: Annotated[str, typer.Option(help=TRACKER_HELP)] = "ossl",
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the tracker.")] = None,
    video: Annotated[Path | None, typer.Option(help="Also write an MP4 with the boxes drawn.")] = None,
    guesses: Annotated[bool, typer.Option("--guesses", help="Keep the tracker's guess for a hidden target.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")] = False,
    fps: Annotated[float | None, typer.Option(help="The frame rate, in place of a video's own times.")] = None,
    picture: Picture = None,
    kind: Kind = None,
) -> None:
    """Follow one target through a video or a folder of images."""
    import statistics

    import cv2
    from rich.console import Console
    from rich.progress import Progress

    from testbed.batch.evaluation.single import check_outputs, track_footage
    from testbed.reports.files import make_folder
    from testbed.tracker.footage import open_footage
    from testbed.tracker.labels import has_box, parse_box
    from testbed.tracker.pictures import read_wanted
    from testbed.tracker.registry import make_tracker

    if fps is not None and not 0.01 <= fps <= 10_000:
        raise BadInputError(f"--fps must be from 0.01 to 10,000, not {fps:g}.")
    if bool(box) == bool(picture or kind):
        raise BadInputError("Give either --box, or else --picture, --kind or both.")
    first, frames = parse_box(box, "--box") if box else read_wanted(kind, picture), open_footage(footage)
    if isinstance(first, tuple) and max(first) < 1:
        raise BadInputError(f"--box is in pixels, and '{box}' looks like fractions of the picture.")
    outputs = [out, video] if video else [out]
    check_outputs(outputs, [*frames.files, *filter(None, [picture])], overwrite)
    cv2.setNumThreads(1)  # before the progress bar's thread starts
    made = make_tracker(tracker, parse_options(option or []), searching=not box)
    for path in outputs:
        make_folder(path.parent)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Tracking", total=frames.count())
        boxes, call_ms = track_footage(made, frames, first, out, video, guesses, fps, lambda: bar.advance(task))
    if not has_box(boxes).any():
        typer.echo("The target was not found.", err=True)
    typer.echo(
        f"{len(boxes)} frames, {has_box(boxes).sum()} with a box, {statistics.median(call_ms):.1f} ms a frame: {out}"
    )


def parse_options(pairs: list[str]) -> dict[str, Any]:
    """A value is JSON where it can be (3, 0.5, true), and text otherwise."""
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key.strip() or not equals:
            raise BadInputError(f"--option needs KEY=VALUE, not '{pair}'.")
        try:
            options[key.strip()] = json.loads(text.lower() if text.lower() in ("true", "false") else text)
        except json.JSONDecodeError:
            options[key.strip()] = text
    return options
