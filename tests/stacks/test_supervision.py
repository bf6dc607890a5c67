"""However a run ends, it exits with 3, keeps the stack's output and leaves no process behind."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from testbed.stacks.outside.launch_parent import descendants
from testbed.stacks.outside.launching import Launched, in_a_shell

BLIND = f"{Path(__file__).with_name('classes.py')}:Blind"
# One that has left its session and its parent, and ignores every signal that it can.
STUBBORN = "(setsid sh -c 'trap \"\" INT TERM; echo $$ > pid; exec sleep 600' &)"


def alive(pid_file):
    stat = Path(f"/proc/{int(pid_file.read_text())}/stat")
    return stat.exists() and ") Z" not in stat.read_text()


def started(tmp_path, *arguments):
    command = [sys.executable, "-m", "testbed", "run", "day_chase", "--out=out", "--no-video", *arguments]
    return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("ending", ["interrupted", "killed"])
def test_nothing_outlives_the_run(tmp_path, small, soon, ending):
    pid = tmp_path / "pid"
    with started(tmp_path, *small, "--stack=mavlink", f"--launch=echo begun; {STUBBORN}", "--timeout-s=300") as run:
        soon(lambda: pid.exists() and pid.read_text())
        worker = min(each for each, session in descendants(run.pid).items() if session == os.getsid(0))
        os.kill(*((run.pid, signal.SIGINT) if ending == "interrupted" else (worker, signal.SIGKILL)))
        assert run.wait() == 3
    assert soon(lambda: not alive(pid)) and (tmp_path / "out/stack.log").read_text() == "begun\n"


def test_a_class_that_hangs_is_ended_with_what_it_started(tmp_path, small):
    hangs = "print(subprocess.Popen(['sleep', '600']).pid, file=open('pid', 'w'), flush=True); time.sleep(600)"
    with started(
        tmp_path, *small, f"--stack={BLIND}", f"--set=controller.options.then={json.dumps(hangs)}", "--timeout-s=2"
    ) as run:
        assert "Blind' hung" in run.stderr.read() and run.wait() == 3
    assert not alive(tmp_path / "pid")


def test_without_a_command_it_says_where_to_connect(fly, capsys):
    run = fly("mavlink", timeout_s=0.2)
    said = capsys.readouterr().err
    assert "export TESTBED_MAVLINK=udpin://127.0.0.1:" in said and "export TESTBED_VIDEO=http://127.0.0.1:" in said
    assert f"export TESTBED_MISSION={run.folder}/mission.json" in said and "did not connect" in run.cause


def test_a_script_may_leave_its_nodes_running(tmp_path, soon, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Launched(in_a_shell("echo $$ > pid; sleep 600 & echo $! > node"), {}, tmp_path / "log")) as script:
        soon(lambda: (tmp_path / "node").exists() and not alive(tmp_path / "pid"))
        assert script.ending() is None
        os.kill(int((tmp_path / "node").read_text()), signal.SIGKILL)
        assert script.ending(60) == "exited with 0"


def test_a_cancelled_job_cannot_break_off_the_ending(tmp_path, soon, monkeypatch):
    """The program answers the first signal with one to its parent, as a CI server sends to every process."""
    monkeypatch.chdir(tmp_path)
    command = f"trap 'kill $PPID; exit' TERM; {STUBBORN}; while :; do sleep 0.05; done"
    with closing(Launched(in_a_shell(command), {}, tmp_path / "log")) as script:
        soon(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        script._channel.close()
    assert not alive(tmp_path / "pid")
