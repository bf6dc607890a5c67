import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.metrics import score
from testbed.reports.publish import publish
from testbed.reports.record import RunWriter, load_run, planned_rows


def edit_info(run, **changes):
    path = run.folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_tables_load_with_their_types_and_repeat_byte_for_byte(make_run):
    run, again = make_run(), make_run()
    assert run.frames["tracked"].dtype == run.flight["in_view"].dtype == bool
    assert run.frames["box_left"][3] == 106 and math.isnan(run.flight["estimate_east_m"][0])
    for name in ("frames.csv", "flight.csv", "run.json"):
        assert (run.folder / name).read_bytes() == (again.folder / name).read_bytes()


@pytest.mark.parametrize(
    ("phase", "stored"), [('a,"b"\nc', 'a,"b" c'), ("=1+1", "'=1+1"), ("nan", "nan"), ("", ""), ("sökning", "sökning")]
)
def test_a_controllers_text_stays_text(make_run, phase, stored):
    assert make_run(flight=[([1], {"phase": phase})], duration_s=1).flight["phase"][1] == stored


def test_planned_rows_are_not_lifted_by_rounding():
    assert [planned_rows(*plan) for plan in ((0.1, 30), (1.1, 50), (1.01, 30), (60, 29.97))] == [3, 55, 31, 1799]


@pytest.mark.parametrize("status", ["running", "completed"])
@pytest.mark.parametrize("table", ["frames.csv", "flight.csv"])
@pytest.mark.parametrize("keep", [0, 20, 2000, -1])
def test_a_run_cut_at_any_byte_opens_and_cannot_pass(make_run, status, table, keep):
    run = make_run(status=status, checks={}, duration_s=3)
    (run.folder / table).write_bytes((run.folder / table).read_bytes()[:keep])
    metrics = publish(run.folder)
    assert (metrics["status"], metrics["passed"]) == ("incomplete", False)
    assert "INCOMPLETE" in (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("status", ["running", "interrupted", "failed", "collision"])
def test_whole_tables_do_not_pass_a_run_that_did_not_complete(make_run, status):
    assert score(make_run(status=status, duration_s=1))["passed"] is False


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_full_disk_is_named_and_leaves_a_failed_run(make_run, tmp_path):
    source = make_run()
    script = f"""
import resource, sys
from pathlib import Path
from testbed.reports.record import RunWriter, load_run
from testbed.reports.rows import FlightRow
run = load_run({str(source.folder)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
writer = RunWriter(Path({str(tmp_path)!r}), run.info)
try:
    for row in run.flight[:70].itertuples(index=False):
        writer.flight(FlightRow(*row))
finally:
    writer.close()
"""
    assert b"Cannot write" in subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).stderr
    run = load_run(tmp_path)
    assert run.status == "failed" and "flight.csv" in run.cause and 0 < len(run.flight) < 70


def test_a_writer_never_overwrites_a_run(make_run):
    run = make_run(duration_s=1)
    with pytest.raises(CouldNotFinishError):
        RunWriter(run.folder, replace(run.info, name="other"))
    assert (load_run(run.folder).info.name, load_run(run.folder).status) == ("straight", "completed")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 3}, "format 3.*Upgrade"), ({"format": None}, "no format"), ({"fps": 0}, "fps"),
     ({"status": "great"}, "status"), ({"duration_s": 1e9}, "limit"), ({"events": [{}]}, "event")],
)  # fmt: skip
def test_a_bad_record_is_refused(make_run, changes, message):
    run = make_run(duration_s=1)
    edit_info(run, **changes)
    with pytest.raises(BadInputError, match=message):
        load_run(run.folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("\n0.5,", "\n0.55,", "line 12"), ("\n0.5,", "\nx,", "damaged"), ("effort", "effect", "no column 'effort'")],
)
def test_a_damaged_table_is_refused(make_run, old, new, message):
    path = make_run(duration_s=1).folder / "flight.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInputError, match=message):
        load_run(path.parent)
