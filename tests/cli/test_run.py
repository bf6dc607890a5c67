"""The command as a user meets it, from a folder that holds their own `tracker.py` and `controllers/`."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from testbed.cli import main

ROOT = Path(__file__).resolve().parents[2]
STUCK = """
class Stuck:
    def init(self, image, box):
        self.box = box

    def update(self, image):
        return self.box
"""


@pytest.fixture
def command(tmp_path, quick):
    (tmp_path / "tracker.py").write_text(STUCK)
    (tmp_path / "controllers").mkdir()
    (tmp_path / "controllers" / "__init__.py").write_text("raise SystemExit('the wrong controllers')")
    return [sys.executable, "-m", "testbed", "run", *(f"--set={key}={value}" for key, value in quick.items())]


def finished(command, folder, **options):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280, **options)


def test_the_main_job_from_a_built_wheel(command, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT]  # through an sdist
    assert (built := finished(build, tmp_path)).returncode == 0, built.stderr
    wheel = next((tmp_path / "dist").glob("*.whl"))
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path / "site",
        wheel,
    ]
    assert finished(install, tmp_path).returncode == 0
    assert {path.name.split("-")[0] for path in (tmp_path / "site").iterdir()} == {"bin", "testbed", "uav_testbed"}
    result = finished(
        [*command, "scenarios/night_chase.yaml"],
        tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PYTHONDONTWRITEBYTECODE": ""},
    )
    assert "Report:" in result.stdout, result.stderr
    assert list((tmp_path / "site" / "testbed" / "render").glob("__pycache__/*.pyc")), "the wheel's code did not run"
    (folder,) = (tmp_path / "runs").iterdir()
    names = {"scenario.yaml", "run.json", "frames.csv", "flight.csv", "metrics.json", "report.html", "chase.mp4"}
    assert {path.name for path in folder.iterdir()} == names
    assert json.loads((folder / "metrics.json").read_text())["follow"]["following"] == 1
    assert json.loads((folder / "run.json").read_text())["parts"]["autopilot"]["link"].startswith("mavsdk")
    copied = finished([*command[:3], "examples"], tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert copied.returncode == 0 and (tmp_path / "site/testbed/examples/my_ros2_node.py").is_file()
    assert {each.name for each in (tmp_path / "examples").glob("*.py")} == {
        each.name for each in ROOT.glob("examples/*.py")
    }


def test_a_tracker_that_never_moves_its_box_fails(command, tmp_path):
    options = ["night_chase", "--tracker=tracker:Stuck", "--set=duration_s=25", "--no-video", "--out=out"]
    assert finished([*command, *options, "--set=camera.fps=10"], tmp_path).returncode == 1
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["tracking"]["on_target"] < 0.2
    assert metrics["follow"]["following"] < 0.3


def test_the_example_controller_passes_and_the_live_view_streams(command, tmp_path):
    options = ["day_chase", f"--controller={ROOT}/examples/my_controller.py:Simple", "--view", "--set=name=<b>"]
    environment = os.environ | {"BROWSER": "true", "COLUMNS": "200"}
    with subprocess.Popen(
        [*command, *options], cwd=tmp_path, stderr=subprocess.PIPE, text=True, env=environment
    ) as run:
        url = run.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert "&lt;b&gt;" in opener.open(url).read().decode()
        assert b"\xff\xd8" in opener.open(url + "stream").read(200)
    assert run.returncode == 0


@pytest.mark.parametrize("mistake", ["--set=camera.fps=0", "--tracker=osl", "--controller=nowhere.py:X"])
def test_bad_input_exits_2_with_no_traceback_and_no_folder(command, tmp_path, mistake):
    result = finished([*command, "day_chase", mistake], tmp_path)
    assert (result.returncode, result.stderr[:6]) == (2, "Error:")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("trouble", ["sys.exit(1)", "sys.exit(0)", "raise EOFError", "raise KeyError('odd')"])
def test_nothing_but_a_verdict_exits_1(monkeypatch, capsys, trouble):
    monkeypatch.setattr("sys.argv", ["testbed", "scenarios"])
    monkeypatch.setattr("testbed.scenario.loading.shipped", lambda: exec(trouble))
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 3
    assert "Could not finish" in capsys.readouterr().err


def test_doctor_names_the_fix_for_missing_opengl(tmp_path):
    result = finished(
        [sys.executable, "-m", "testbed", "doctor"],
        tmp_path,
        env=os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": "none"},
    )
    assert result.returncode == 3
    assert "apt-get install" in result.stdout
    assert "ok       physics and MAVSDK" in result.stdout
