"""`testbed identify`."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import Overwrite, number
from testbed.core.errors import BadInputError


def identify(
    log: Annotated[Path, typer.Argument(metavar="LOG.ulg", help="A multicopter's PX4 log, plain or as .xz or .gz.")],
    out: Annotated[Path, typer.Option(help="The scenario file to write. Its page goes beside it, as .html.")],
    mass_kg: Annotated[float | None, number(0.2, 25, "Take-off mass, which a log does not tell.")] = None,
    arm_m: Annotated[float | None, number(0.03, 1.5, "From the centre to the furthest rotor.")] = None,
    extends: Annotated[str | None, typer.Option(metavar="SCENARIO", help="One for the new file to extend.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit an airframe to a flight log, and take the vehicle's PX4 parameters."""
    from testbed.identify import account, fitting
    from testbed.identify.ulog import read_log
    from testbed.reports.files import make_folder, write_text
    from testbed.scenario.writing import check_new, extending

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise BadInputError(f"--out should name a scenario file, such as drone.yaml, and is {out}.")
    page = out.with_suffix(".html")
    for path in (out, page):
        check_new(path, overwrite)
    base, flight = extending(extends, out), read_log(log)
    fit = fitting.identify(flight, mass_kg, arm_m)
    scenario = account.scenario_text(log, flight, fit, out, base)
    make_folder(out.parent)
    write_text(page, account.page(log, flight, fit, scenario))
    write_text(out, scenario)
    sections = {
        account.summary(flight, fit): [f"{title}: {text}" for title, text in account.found(fit)],
        "Velocity error on the part that was kept back:": [": ".join(row) for row in account.velocity_errors(fit)],
        "Not determined:": account.undetermined(flight, fit),
        "Note:": fit.remarks,
    }
    for heading, lines in sections.items():
        if lines:
            typer.echo("\n  ".join([heading, *lines]))
    typer.echo(f"Scenario: {out}\nReport: {page}")
