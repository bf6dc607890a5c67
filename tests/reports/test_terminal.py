"""The scores that a run ends with in the terminal."""

import os

import pytest

from testbed.cli.report import publish_and_show, report
from testbed.core.errors import BadInputError
from testbed.reports.files import sole_use


def test_what_was_flown_stands_apart_from_the_penalty(make_run, capsys):
    publish_and_show(make_run(end_s=4, status="collision").folder)
    table, flown = capsys.readouterr().out.split("As flown:")
    assert "0.400" in table and "follow.following 1.000" in flown and "range" not in flown
    publish_and_show(make_run().folder)
    assert "As flown" not in capsys.readouterr().out


def test_a_closed_pipe_is_an_error_and_no_exit_that_would_count_as_a_crash(make_run, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with pytest.raises(BrokenPipeError), os.fdopen(writing, "w") as closed:
        monkeypatch.setattr("sys.stdout", closed)
        publish_and_show(make_run().folder)


def test_report_writes_nothing_beside_a_run_that_is_still_going(make_run):
    folder = make_run(end_s=4, status="running").folder
    with sole_use(folder), pytest.raises(BadInputError, match="Another"):
        report(folder)
    assert not (folder / "metrics.json").exists()
