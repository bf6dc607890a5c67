"""Real runs in real worker processes, each a fraction of a second long."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from testbed.batch.suite.plan import Changes, load_plan
from testbed.batch.suite.running import Options, Watcher, run_suite
from testbed.cli import app
from testbed.core.errors import BadInputError
from testbed.reports.comparison import compare
from testbed.reports.suite_record import load_record
from testbed.stacks.board_settings import BoardSettings

PARTS = Path(__file__).with_name("parts.py")
TESTBED = [sys.executable, "-m", "testbed"]


class Counter(Watcher):
    def begun(self, runs, reused):
        self.reused = reused


@pytest.fixture
def fly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(path, out="out", tracker=None, settings=(), **options):
        settings = [*["tracker.latency_ms=30"] * bool(tracker), *settings]
        changes = Changes([tracker] if tracker else [], [], settings, on_board="boards" in options)
        summary = run_suite(load_plan(path, changes), Path(out), Options(**{"jobs": 1} | options), counter := Counter())
        return summary, counter.reused

    return run


def scores(record):
    return [{k: v for k, v in run.scores.items() if k != "timing.real_time_factor"} for run in record.runs]


def until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def test_two_jobs_give_the_results_of_one_and_so_does_a_runs_command(fly, suite_file, tmp_path):
    path = suite_file(settings={"duration_s": 4})
    (one, _), (two, _) = fly(path, "one"), fly(path, "two", jobs=2)
    assert one.verdict == "PASS" and scores(one.record) == scores(two.record)
    assert scores(one.record)[0] != scores(one.record)[1]
    assert (tmp_path / "one/baseline.json").read_text() == (tmp_path / "two/baseline.json").read_text()
    last = one.record.runs[-1]
    assert CliRunner().invoke(app, [*shlex.split(one.commands([last])[0])[1:], "--out=again"]).exit_code == 0
    assert (tmp_path / "again/flight.csv").read_text() == (tmp_path / "one" / last.folder / "flight.csv").read_text()

    assert fly(path, "one", resume=True)[1] == 2
    with pytest.raises(BadInputError, match="nothing to resume"):
        fly(path, "again", resume=True)


def stored(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_used_folder_is_left_as_it_is_unless_the_same_suite_is_resumed(command, suite_file):
    path = suite_file(seeds=1, checks={"passed": None, "tracking.on_target": {"min": 0.5}})
    Path("detector.sh").write_text("echo 0")
    suite = ["suite", path, "--out=out", f"--tracker={PARTS}:Native"]
    assert command(*suite)[0] == 0
    Path("detector.sh").write_text("echo 90")
    before = stored("out")
    for words, cause in (
        (suite, "holds earlier results"),
        ([*suite[:3], "--tracker=tpyo.py:Mine"], "no file tpyo.py"),
        ([*suite[:3], f"--tracker={PARTS}:Tpyo", "--resume"], "tracker.name was"),
        ([*suite, "--resume", "--set=camera.latency_ms=70"], "camera.latency_ms was 60 and is 70"),
        ([*suite, "--resume", "--seeds=2"], "seeds was"),
    ):
        status, said, errors = command(*words)
        assert (status, said) == (2, "") and cause in errors and stored("out") == before
    assert command(*suite, "--out=rebuilt")[0] == 1


def test_a_tracker_that_cannot_be_loaded_leaves_the_folder_free(command, suite_file):
    status, _, errors = command("suite", suite_file(seeds=50), "--out=out", f"--tracker={PARTS}:Tpyo")
    assert status == 2 and "Tpyo" in errors and not stored("out")


def test_a_crash_stands_when_the_suite_is_resumed(command, suite_file):
    path = suite_file(seeds=1, checks={"passed": None})
    suite = ["suite", path, "--out=out", f"--tracker={PARTS}:Trouble", "--set=tracker.options.kind=is_killed_once"]
    assert (command(*suite)[0], command(*suite)[0]) == (3, 2)
    status, _, errors = command(*suite, "--resume")
    assert status == 3 and "signal 9" in errors and "<error" in Path("out/junit.xml").read_text()
    next(Path("out").rglob("result.json")).write_text("{")
    assert command(*suite, "--resume")[0] == 3


def test_a_check_of_the_suites_own_hides_neither_a_failed_run_nor_a_target_never_found_again(command, suite_file):
    again = "occlusion.reacquire_s_median"
    settings = {"duration_s": 10, "world.kind": "town", "world.covers_per_min": 8, "target.lookalikes": 0}
    path = suite_file(scenarios=["occlusion"], seeds=1, settings=settings, checks={again: {"max": 1, "of": "worst"}})
    assert command("suite", path, "--out=out", f"--tracker={PARTS}:Forgetful", "--set=tracker.latency_ms=30")[0] == 1
    checks = json.loads(Path("out/suite.json").read_text())["checks"]
    assert [(each["name"], each["value"], each["passed"]) for each in checks] == [
        ("passed", 0, False),
        (again, "Infinity", False),
    ]


def test_ctrl_c_leaves_the_rest_missing(suite_file, tmp_path):
    class Impatient(Watcher):
        def finished(self, result):
            raise KeyboardInterrupt

    summary = run_suite(load_plan(suite_file()), tmp_path / "out", Options(1), Impatient())
    assert [run.status for run in summary.record.runs] == ["completed", "missing"] and summary.exit_status == 3


def test_a_broken_tracker_is_named_and_spoils_no_other_run(fly, suite_file):
    kinds = ["raises", "hangs", "segfaults", "carries_on"]
    path = suite_file(seeds=1, matrix={"tracker.options.kind": kinds})
    summary, _ = fly(path, tracker=f"{PARTS}:Trouble", timeout_s=2)
    raised, hung, crashed, _ = summary.record.runs
    assert [run.status for run in summary.record.runs] == ["failed", "hung", "crashed", "completed"]
    assert all("Trouble" in run.cause and run.has_report for run in (raised, hung, crashed))
    assert "out of ideas" in raised.cause and "in hangs" in hung.cause and "Segmentation" in crashed.cause
    assert summary.exit_status == 3


def test_two_boards_share_the_runs(fly, suite_file):
    with ExitStack() as stack:
        boards, environment = [], os.environ | {"TESTBED_HIL_KEY": ""}
        for _ in range(2):
            command = [*TESTBED, "hil", "serve", "--port=0"]
            agent = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
            stack.callback(agent.terminate)
            boards.append(BoardSettings(agent.stdout.readline().split()[2]))
        summary, _ = fly(path := suite_file(trackers="kcf"), boards=boards, jobs=None)
        assert {run.board[1] for run in summary.record.runs} == {board.address for board in boards}
        assert summary.record.conditions["tracker.latency_ms"] == "measured"
        assert "ran.board.name" in summary.record.conditions
        with pytest.raises(BadInputError, match="--hil was"):
            fly(path, settings=["tracker.latency_ms=measured"], resume=True)
        assert fly(path, boards=boards, resume=True)[1] == 2


@pytest.fixture
def held(suite_file, tmp_path):
    """The command for a suite whose first run ends, and whose others wait for as long as the file `hold` is there."""
    (tmp_path / "hold").touch()
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text(PARTS.read_text())
    settings = ["--set=tracker.latency_ms=30", f"--set=tracker.options.folder=at {tmp_path}"]
    yield ["suite", str(suite_file()), "--tracker=code/mine.py:Held", *settings]
    (tmp_path / "hold").unlink(missing_ok=True)


def test_kill_9_loses_only_the_run_in_flight(held, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    command = [*held, "--out=out", "--jobs=1"]
    with subprocess.Popen([*TESTBED, *command]) as suite:
        try:
            until(lambda: list(tmp_path.glob("held-*")))
            assert "Another command" in str(CliRunner().invoke(app, command).exception)
        finally:
            suite.kill()
    killed = load_record(tmp_path / "out")
    assert [run.status for run in killed.runs] == ["completed", "missing"]
    assert compare(killed, killed).verdict == "failed"
    assert CliRunner().invoke(app, ["report", "out"]).exit_code == 3

    (tmp_path / "hold").unlink()
    assert "1 of 2 runs to fly, 1 reused" in CliRunner().invoke(app, [*command, "--resume"]).output
    assert [run.status for run in load_record(tmp_path / "out").runs] == ["completed"] * 2


def test_ray_gives_the_same_results_though_a_worker_is_killed(held, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    if subprocess.run(["sh", "-c", "unshare --map-root-user --net true"]).returncode:
        pytest.skip("no network namespaces here")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def parent(pid):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])

    with subprocess.Popen([*TESTBED, *held, "--out=ray", "--ray=local", "--jobs=2"]) as suite:
        try:
            flying = until(lambda: list(tmp_path.glob("held-*")))[0].name.removeprefix("held-")
            assert Path(f"/proc/{flying}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
            assert Path(f"/proc/{flying}/cwd").resolve() != tmp_path.resolve()  # it has only what was sent
            os.kill(parent(parent(flying)), signal.SIGKILL)  # Ray's process, above the fork server
            (tmp_path / "hold").unlink()
            suite.wait(280)
        finally:
            suite.kill()
    CliRunner().invoke(app, [*held, "--out=here", "--jobs=1"])
    there = load_record(tmp_path / "ray")
    assert scores(there) == scores(load_record(tmp_path / "here")) and all(scores(there))
    assert any("Ray worker died" in note for note in there.notes)
    assert json.loads((tmp_path / "ray" / there.runs[0].folder / "run.json").read_text())["status"] == "completed"


def test_a_tracker_that_once_fails_to_load_is_not_forgotten_by_resuming(command, suite_file):
    once = "mark = Path(__file__ + '.mark'); mark.open('a').write('.'); assert mark.read_text() != '..'"
    Path("flaky.py").write_text(f"{Path(PARTS).read_text()}\n{once}\n")
    suite = ["suite", suite_file(checks={"passed": None}), "--out=out", "--jobs=1", "--tracker=flaky.py:Still"]
    assert command(*suite)[0] == 2
    status, _, errors = command(*suite, "--resume")
    assert status == 2 and "AssertionError" in errors and Path("flaky.py.mark").read_text() == ".."
