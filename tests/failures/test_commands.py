"""Real flights, through the commands."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from testbed.cli import app
from testbed.core.errors import BadInputError

CHASE = """
duration_s: 4
rig: ideal
world: {kind: field, size_m: 250, traffic: 0, obstacles: false}
target: {route: [[0, 0], [80, 0]], speed_mps: 7, accel_mps2: 3}
camera: {width: 96, height: 72, fps: 15, fov_deg: 50, latency_ms: 20}
tracker: {name: truth, latency_ms: 0}
controller: {rate_hz: 10}
follow: {distance_m: 12, height_m: 4}
autopilot: {link: direct}
"""


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    pytest.importorskip("optuna")
    folder = tmp_path_factory.mktemp("hunt")
    (folder / "chase.yaml").write_text(CHASE)
    (folder / "ranges.yaml").write_text("camera.latency_ms: {choose: [20, 2000]}\nseed: 1")
    ranges = ("--within", folder / "ranges.yaml")
    assert (
        invoke("hunt", folder / "chase.yaml", *ranges, "--out", folder / "out", "--runs", 2, "--jobs", 1).exit_code == 1
    )
    (finding,) = json.loads((folder / "out/hunt.json").read_text())["findings"]
    return folder / "out", finding


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_finding_is_explained_and_its_suite_fails_again(hunted, tmp_path):
    out, finding = hunted
    assert finding["needs"] == {"camera.latency_ms": 2000}
    (cause, *_) = json.loads((out / finding["folder"] / "explanation.json").read_text())["causes"]
    assert cause["settings"] == {"camera.latency_ms": 2000}
    assert "With no camera delay" in (out / finding["folder"] / "report.html").read_text()
    assert invoke("suite", out / "found.yaml", "--out", tmp_path, "--jobs", 1).exit_code == 1
    (again,) = tmp_path.glob("runs/*/*/flight.csv")
    assert again.read_bytes() == (out / finding["folder"] / "flight.csv").read_bytes()
    assert invoke("report", out).exit_code == 1


def test_explain_refuses_a_pass_and_never_takes_a_command_from_the_record(hunted, tmp_path):
    out, finding = hunted
    passed = json.loads((out / "hunt.json").read_text())["probes"][0]["folder"]
    with pytest.raises(BadInputError, match="passed"):
        invoke("explain", out / passed)
    run = shutil.copytree(out / finding["folder"], tmp_path / "run")
    info = json.loads((run / "run.json").read_text())
    info["parts"]["stack"] = {"name": "ros2", "launch": f"touch {tmp_path}/ran"}
    (run / "run.json").write_text(json.dumps(info))
    with pytest.raises(BadInputError, match="--stack ros2 and --launch"):
        invoke("explain", run)
    assert not (tmp_path / "ran").exists()


def test_explain_adds_its_answer_to_a_run(hunted, tmp_path):
    out, finding = hunted
    run = shutil.copytree(out / finding["folder"], tmp_path / "run", ignore=shutil.ignore_patterns("explanation.json"))
    done = invoke("explain", run, "--flights", 12, "--jobs", 1)
    found = json.loads((run / "explanation.json").read_text())
    assert (done.exit_code, found["causes"][0]["name"], found["notes"]) == (0, "delay", [])
    assert f'href="{found["causes"][0]["flights"][0]["folder"]}/report.html"' in (run / "report.html").read_text()
    shutil.rmtree(run / "explanation")
    assert invoke("report", run).exit_code == 1
    assert "The likeliest cause is the" in (run / "report.html").read_text()
