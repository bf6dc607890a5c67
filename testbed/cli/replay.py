"""`testbed replay`, and `testbed report` of a real flight."""

from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.evaluate import parse_checks
from testbed.cli.options import Overwrite
from testbed.cli.suite import show_verdict
from testbed.cli.track import TRACKER_HELP, parse_options
from testbed.core.errors import BadInputError

MOST_SHOWN = 10


def replay(
    flight_dir: Annotated[Path, typer.Argument(help="A folder that `testbed fly` wrote.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    tracker: Annotated[
        str,
        typer.Option(help=f"{TRACKER_HELP} It runs on the video. `recorded` is the flight's boxes, `truth` --labels."),
    ] = "recorded",
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the tracker.")] = None,
    controller: Annotated[str | None, typer.Option(help=f"{TRACKER_HELP} Default: the flight's.")] = None,
    controller_option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of it.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The target's box in each frame of camera.mp4.")] = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="SCORE.min=NUMBER", help="A bound, as in replay.boxes_agree.min=0.9, or .max."),
    ] = None,
    to_scenario: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as a scenario.")] = None,
    extends: Annotated[str | None, typer.Option(metavar="SCENARIO", help="One for that file to extend.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a stack over a real flight's record, and show where its boxes and commands depart from the flight's."""
    import cv2

    from testbed.controllers.vehicle.journal import Part
    from testbed.replay import running
    from testbed.replay.labelled import read_labels
    from testbed.replay.playing import Choice
    from testbed.replay.record import load_record
    from testbed.reports.files import make_folder, write_text
    from testbed.scenario.writing import check_new, extending

    if extends and not to_scenario:
        raise BadInputError("--extends needs --to-scenario.")
    if to_scenario:
        check_new(to_scenario, overwrite)
    base = extending(extends, to_scenario) if to_scenario else {}
    cv2.setNumThreads(1)
    record, steering = load_record(flight_dir), None
    if controller or controller_option:
        flown = record.header.controller
        if not controller and ":" in flown.name:
            raise BadInputError("--controller-option needs --controller, as the flight's was your own code.")
        kept = flown.options if controller in (None, flown.name) else {}
        steering = Part(controller or flown.name, kept | parse_options(controller_option or []))
    choice = Choice(Part(tracker, parse_options(option or [])), steering)
    boxes = read_labels(labels, record) if labels else None
    metrics = running.replay(running.Request(record, out, choice, boxes, parse_checks(check or [])))
    _show(metrics, running.CHECKABLE)
    typer.echo(f"Report: {out / 'report.html'}")
    if to_scenario:
        from testbed.replay.scenario import scenario_of

        make_folder(to_scenario.parent)
        text, notes = scenario_of(record, choice, boxes, to_scenario, base)
        write_text(to_scenario, text)
        typer.echo("\n  ".join([f"Scenario: {to_scenario}", *notes]))
    if metrics["verdict"] == "FAIL":
        raise typer.Exit(1)


def _show(metrics: dict[str, Any], measures: dict[str, Any]) -> None:
    from testbed.reports.measures import describe_check, look_up
    from testbed.reports.tables import Block

    checks, rows, departures = {each["name"]: each for each in metrics["checks"]}, [], metrics["departures"]
    for name, measure in measures.items():
        if result := checks.get(name):
            words = describe_check(result, measures)
            rows.append((name, words["value"], words["needs"], "ok" if result["passed"] else "FAILED"))
        elif (value := look_up(metrics, name)) is not None:
            rows.append((name, measure.show(value), "", ""))
    lines = [
        "{start_s:.2f} to {end_s:.2f} s, from frame {frame}, the {what}: {text}".format(**each)
        for each in departures[:MOST_SHOWN]
    ]
    lines += [f"and {len(departures) - MOST_SHOWN} more"] * (len(departures) > MOST_SHOWN)
    blocks = [
        Block(f"{metrics['replayed_s']:.1f} s replayed", ("measure", "value", "needs", ""), rows),
        Block("Departures from the flight", (), [(line,) for line in lines or ["None."]]),
    ]
    show_verdict(blocks, metrics["verdict"], metrics["reason"], metrics["verdict"] != "FAIL")


def report_flight(folder: Path) -> None:
    from testbed.replay.page import figures, flight_page, outcome
    from testbed.replay.record import load_record
    from testbed.replay.tables import tables_of
    from testbed.reports.files import write_text

    record = load_record(folder)
    tables = tables_of(record)
    write_text(folder / "report.html", flight_page(record, tables))
    lines = [f"{title}: {value}" for title, value in figures(record, tables).items()]
    typer.echo("\n".join([*lines, "  ".join(outcome(record)), f"Report: {folder / 'report.html'}"]))
