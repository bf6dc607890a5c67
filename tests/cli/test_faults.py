"""Whatever ends `testbed run` early leaves a record that opens, says so, and cannot pass."""

import subprocess
import sys

import pytest

from testbed.reports.publish import publish

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")

TROUBLE = """
import ctypes, os, resource, signal, time
from testbed.controllers.followers.predictive import Predictive

class Troubled(Predictive):
    def step(self, now):
        if round(now.t_s, 3) == 1:
            {}
        return super().step(now)

class Frozen:
    calls = 0

    def init(self, image, box):
        self.box = box

    def update(self, image):
        self.calls += 1
        while self.calls > 20:
            ctypes.PyDLL(None).sleep(1000)  # holds Python's lock, as compiled trackers do
        return self.box
"""
SMALL = ["duration_s=20", "camera.width=128", "camera.height=96", "world.size_m=250", "world.traffic=0"]
CONTROLLER = ["--tracker=truth", "--controller=mine.py:Troubled"]


@pytest.mark.parametrize(
    ("trouble", "options", "exits", "status", "cause"),
    [
        ("signal.raise_signal(signal.SIGINT)", CONTROLLER, 3, "interrupted", "Ctrl-C"),
        ("os.killpg(0, signal.SIGINT)", CONTROLLER, 3, "interrupted", "Ctrl-C"),
        ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", CONTROLLER, 3, "interrupted", "told to end"),
        ("os.kill(os.getppid(), 9); ctypes.PyDLL(None).sleep(1000)", CONTROLLER, -9, "incomplete", "killed"),
        ("ctypes.string_at(0)", CONTROLLER, 3, "failed", "controller 'mine.py:Troubled' crashed"),
        ("os._exit(0)", CONTROLLER, 3, "failed", "with status 0"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", CONTROLLER, 3, "incomplete", "out of disk"),
        ("pass", ["--tracker=mine.py:Frozen", "--timeout-s=3"], 3, "failed", "tracker 'mine.py:Frozen' hung"),
    ],
    ids=["its own signal", "ctrl-c", "cancelled", "kill", "segfault", "os._exit", "full disk", "hang"],
)
def test_a_run_that_is_cut_short(tmp_path, trouble, options, exits, status, cause):
    (tmp_path / "mine.py").write_text(TROUBLE.format(trouble))
    command = [sys.executable, "-m", "testbed", "run", "day_chase", "--out=out", *options]
    command += [f"--set={setting}" for setting in (*SMALL, "autopilot.link=direct")]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280, start_new_session=True)
    assert result.returncode == exits, result.stderr
    assert "Traceback" not in result.stderr
    metrics = publish(tmp_path / "out")
    assert (metrics["status"], metrics["passed"]) == (status, False)
    assert cause in metrics["cause"]
    assert metrics["follow"]["following"] > 0.02  # what was flown is kept
    assert "INCOMPLETE" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("trouble", "said"), [("time.sleep(1000)", "hung"), ("1 / 0", "cannot describe itself")])
def test_a_controller_that_cannot_describe_itself_is_named(tmp_path, trouble, said):
    code = f"import time\nclass Mute:\n    def __init__(self, mission): pass\n    def describe(self): {trouble}\n"
    (tmp_path / "mine.py").write_text(code + "    def step(self, now): pass\n")
    command = [sys.executable, "-m", "testbed", "run", "day_chase", "--tracker=truth", "--controller=mine.py:Mute"]
    command += ["--timeout-s=0.5", *(f"--set={setting}" for setting in (*SMALL, "autopilot.link=direct"))]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert result.returncode == 3 and "Traceback" not in result.stderr
    assert said in result.stderr.splitlines()[-1] and "Mute'" in result.stderr.splitlines()[-1]


def test_a_users_prints_breakpoints_and_exit_handlers_work_as_in_any_program(tmp_path):
    code = TROUBLE.format("print('at one second'); LOG.write('unflushed'); breakpoint()")
    code += "import atexit; LOG = open('log', 'w'); atexit.register(LOG.close)"
    (tmp_path / "mine.py").write_text(code)
    command = [sys.executable, "-m", "testbed", "run", "day_chase", "--out=out", "--no-video", *CONTROLLER]
    command += [f"--set={setting}" for setting in (*SMALL, "duration_s=5", "controller.rate_hz=25")]
    result = subprocess.run(command, cwd=tmp_path, input="p 6 * 7\nc\n", capture_output=True, text=True, timeout=280)
    assert result.returncode == 0 and "at one second" in result.stdout and "(Pdb) 42" in result.stdout, result.stderr
    assert (tmp_path / "log").read_text() == "unflushed"
