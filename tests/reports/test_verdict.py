import pytest
import typer

from testbed.cli.report import report


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 0, "PASS  The one check holds."),
        ({"checks": {}, "format": 1}, 0, "has no checks"),
        ({"checks": {"tracking.auc": {"min": 0.5}}}, 1, "Standing still would have passed"),
        ({"duration_s": 1}, 1, "Standing still would have passed"),
        ({"checks": {"tracking.auc": {"min": 0.9524}}}, 1, "-2e-05"),
        ({"status": "collision", "cause": "hit [red]a tree"}, 1, "FAIL  Hit [red]a tree."),
        ({"status": "interrupted"}, 3, "INCOMPLETE"),
        ({"status": "running"}, 3, "killed"),
    ],
)
def test_the_command_prints_the_verdict_and_exits_with_it(make_run, capsys, settings, status, words):
    run = make_run(**{"duration_s": 2} | settings)
    with pytest.raises(typer.Exit) as exit:
        report(run.folder)
    printed = capsys.readouterr().out
    assert exit.value.exit_code == status and words in printed and str(run.folder / "report.html") in printed
