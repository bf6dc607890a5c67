import os
import runpy
import shlex
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario
from testbed.stacks.outside.settings import StackSettings

ROOT = Path(__file__).resolve().parents[2]
SMALL = {"duration_s": 2, "camera.width": 160, "camera.height": 120, "camera.fps": 10}
SMALL |= {"world.kind": "field", "world.size_m": 250, "world.traffic": 0}
UNHURRIED = Path(__file__).with_name("unhurried.py")


@pytest.fixture
def small():
    return [f"--set={key}={value}" for key, value in SMALL.items()]


@pytest.fixture
def fly(tmp_path):
    """Gives the stored run. `stack` is a name, or None for ours, and `launch` is a list of words or a command."""

    def flown(stack, launch=None, settings=(), seed=None, **own):
        launch = shlex.join(map(str, launch)) if isinstance(launch, list) else launch
        scenario = load_scenario("day_chase", seed=seed, settings=SMALL | dict(settings))
        folder = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        own = stack and StackSettings(stack, launch, **{"timeout_s": 100} | own)
        return load_run(run_scenario(scenario, folder, video=False, own=own))

    return flown


@pytest.fixture
def unhurry(monkeypatch):
    return partial(runpy.run_path(str(UNHURRIED))["unhurry"], monkeypatch.setattr)


@pytest.fixture
def ros_python():
    python = os.environ.get("TESTBED_ROS_PYTHON") or ROOT / ".venv/ros2/bin/python"
    if not Path(python).exists():
        pytest.skip("no ROS 2: run .ci/setup-ros2.sh")
    return str(python)


@pytest.fixture
def testbed_alone(tmp_path, ros_python):
    """Starts `testbed` with ROS 2, in a network that has only loopback."""
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("no network namespaces")
    path = os.pathsep.join(filter(None, (str(Path(__file__).parent / "stand_ins"), os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"TESTBED_ROS_PYTHON": ros_python, "PYTHONPATH": path}
    started = []

    def start(*arguments, unhurried=False):
        command = [*alone, sys.executable, *([UNHURRIED] if unhurried else ["-m", "testbed"]), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def soon():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return found

    return wait
