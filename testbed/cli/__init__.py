"""The `testbed` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

import typer

from testbed.cli import airsim, hil
from testbed.cli.doctor import compile_ahead, doctor
from testbed.cli.evaluate import evaluate
from testbed.cli.examples import examples
from testbed.cli.export import export
from testbed.cli.failures import explain, hunt
from testbed.cli.fit import fit
from testbed.cli.fly import fly
from testbed.cli.identify import identify
from testbed.cli.replay import replay
from testbed.cli.report import report
from testbed.cli.run import run, scenarios
from testbed.cli.suite import compare, limit, suite
from testbed.cli.track import track
from testbed.cli.train import train
from testbed.core.errors import BadInputError, CouldNotFinishError

app = typer.Typer(
    help="A simulation-in-the-loop testbed for drones that follow a target by camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
flying = run, report, scenarios, suite, compare, limit, explain, hunt
for command in (*flying, export, track, evaluate, train, fit, fly, replay, identify, examples, doctor):
    app.command("eval" if command is evaluate else None)(command)
app.command("compile")(compile_ahead)
app.add_typer(hil.app, name="hil")
app.add_typer(airsim.app, name="airsim")


def main() -> None:
    # Our matrices are small. More threads only spin, and make a measured latency depend on the load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="testbed")
    except BadInputError as error:
        _end(2, f"Error: {error}")
    except (CouldNotFinishError, OSError) as error:
        _end(3, f"Could not finish: {error}")
    except SystemExit as error:
        if hasattr(error.__context__, "exit_code"):  # a command's own status, or a mistake in its use
            raise
        _end(3, f"Could not finish: {error.__context__ or f'something called exit({error.code!r}).'}")
    except Exception as error:  # Python would exit 1, which is for verdicts alone
        traceback.print_exc()
        _end(3, f"Could not finish: an unexpected {type(error).__name__}: {error}")


def _end(status: int, cause: str) -> NoReturn:
    with suppress(OSError):
        print(cause, file=sys.stderr)
    sys.exit(status)
