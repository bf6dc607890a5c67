import json
from pathlib import Path

import pytest

from testbed.batch.suite.limit import find_limit
from testbed.batch.suite.plan import Changes
from testbed.batch.suite.running import Options
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.aggregates import summarise
from testbed.reports.suite_record import Result

WHOLE = (None, None, None)


def judged_by(passes, status="completed"):
    """Stands in for flying, so that the search itself can be checked against a known limit."""

    def fly(plan, *_):
        ((case, scenario),) = plan.scenarios.items()
        assert "scene.mean_brightness" not in scenario.checks
        plan.record.fill([Result(case=case, seed=1, status=status, passed=passes(scenario))])
        return summarise(plan.record)

    return fly


@pytest.mark.parametrize(
    ("most_ms", "passes", "fails"), [(-1, None, 0), (0, 0, 25), (437, 425, 450), (9e9, 1500, None)]
)
def test_bisection_finds_the_last_step_that_passes(tmp_path, most_ms, passes, fails):
    fly = judged_by(lambda scenario: scenario.camera.latency_ms <= most_ms)
    limit = find_limit("night_chase", "delay", WHOLE, 1, Changes(seeds="1"), tmp_path, Options(), fly)
    stored = json.loads((tmp_path / "limit.json").read_text())
    assert [stored[end] and stored[end]["camera.latency_ms"] for end in ("passes", "fails")] == [passes, fails]
    assert len(limit.trials) <= 7


def test_darkness_and_a_setting_that_gets_harder_downwards(tmp_path):
    def search(vary, span, fly):
        return find_limit("night_chase", vary, span, 1, Changes(seeds="1"), tmp_path / vary, Options(), fly)

    assert search("darkness", WHOLE, judged_by(lambda s: s.camera.max_exposure_ms > 3)).passes.rung.endswith(" 4 ms")
    assert search("camera.fps", (30, 1, 2), judged_by(lambda s: s.camera.fps > 1)).fails.rung == "camera.fps=1"
    with pytest.raises(CouldNotFinishError, match="crashed"):
        search("delay", WHOLE, judged_by(lambda _: False, "crashed"))
    for vary, span in (("dealy", WHOLE), ("speed", (2, 99, None)), ("delay", (5, 5, 1)), ("darkness", (1, 2, 1))):
        with pytest.raises(BadInputError):
            search(vary, span, None)


def test_a_search_reports_the_speed_that_was_reached_and_looks_past_steps_that_show_nothing(command, suite_file):
    settings = json.loads(suite_file().read_text())["settings"] | {"duration_s": 4}
    search = ["limit", "day_chase", "--vary=speed", "--from=0.5", "--to=40", "--step=39.5", "--seeds=1", "--out=out"]
    search += ["--tracker=truth", *(f"--set={key}={value}" for key, value in settings.items())]
    status, said, _ = command(*search)
    stored = json.loads(Path("out/limit.json").read_text())
    assert status == 0 and [trial["too_easy"] for trial in stored["trials"]] == [True, False]
    assert 6 < (speed := stored["passes"]["target.speed_mps"]) <= 8 and f"passes at {speed:g} m/s" in said

    assert command(*search)[0] == command(*search, "--resume", "--to=30")[0] == 2
    status, _, errors = command(*search, "--resume")
    assert status == 0 and errors.count("0 of 1 runs to fly") == 2
    assert command(*search, "--out=slow", "--to=0.6", "--step=0.1")[0] == 1
