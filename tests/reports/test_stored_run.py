"""A run that format 1 wrote. Its files are never written again: every later version has to open them."""

import json
import shutil
from pathlib import Path

import pytest

from testbed.reports.measures import MEASURES, look_up
from testbed.reports.publish import publish
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.scenario.rig import drawn

STORED = Path(__file__).with_name("format_1_run")
IDEAL = {"rig": "ideal"}


def test_it_opens_and_scores_as_it_did(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run", ignore=shutil.ignore_patterns("metrics.json"))
    then, now = json.loads((STORED / "metrics.json").read_text()), publish(folder)
    scores = {name: value for name in MEASURES if (value := look_up(then, name)) is not None}
    assert len(scores) > 20
    assert {name: look_up(now, name) for name in scores} == pytest.approx(scores)
    assert (now["status"], now["passed"]) == ("completed", True)
    assert "PASS" in (folder / "report.html").read_text(encoding="utf-8")


def test_its_scenario_still_loads():
    scenario = load_scenario(STORED / "scenario.yaml")
    assert (scenario.name, scenario.duration_s, scenario.camera.width) == ("night_chase", 2, 320)


def test_its_rig_was_ideal_and_a_written_scenario_takes_the_default(tmp_path):
    shutil.copy(STORED / "scenario.yaml", tmp_path / "kept.yaml")
    (tmp_path / "child.yaml").write_text("extends: kept.yaml\nseed: 2")
    (tmp_path / "written.yaml").write_text("telemetry: {latency_ms: 30}")
    rigs = [load_scenario(tmp_path / f"{name}.yaml").rig for name in ("kept", "child", "written")]
    assert rigs == ["ideal", "ideal", "typical"]


def test_a_stored_ideal_rig_can_be_made_typical(tmp_path):
    given = {"telemetry.focal_error": 0.01}
    (new := tmp_path / "new.yaml").write_text(dump_scenario(load_scenario("night_chase", settings=given | IDEAL)))
    for stored, settings in ((STORED / "scenario.yaml", {}), (new, given)):
        wanted = drawn(load_scenario("night_chase", seed=3, settings=settings))
        assert drawn(load_scenario(stored, seed=3, settings=["rig=typical"])) == wanted
    assert dump_scenario(load_scenario(new)) == new.read_text()
