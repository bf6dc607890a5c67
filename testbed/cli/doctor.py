"""`testbed doctor` and `testbed compile`."""

import typer


def doctor() -> None:
    """Say what is installed and usable, and how to get what is not."""
    from testbed.doctor import CHECKS

    ready = True
    for name, needed, check, fix in CHECKS:
        try:
            typer.echo(f"ok       {name}: {check()}")
        except Exception as error:
            ready &= not needed
            typer.echo(
                f"{'MISSING ' if needed else 'optional'} {name}: {error}" + (f"\n         fix: {fix}" if fix else "")
            )
    raise typer.Exit(0 if ready else 3)


def compile_ahead() -> None:
    """Compile the simulator now, so that the first run or environment does not have to."""
    from testbed.precompile import precompile

    typer.echo("Compiling whatever has not been compiled yet. After an installation that takes about half a minute.")
    precompile()
