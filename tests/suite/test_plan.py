import pytest

from testbed.batch.suite.job import Job
from testbed.batch.suite.plan import load_plan, shipped_suites
from testbed.core.errors import BadInputError
from testbed.scenario.loading import load_scenario

CLEAN = """scenarios: [day_chase, night_chase]
seeds: 3
settings: {duration_s: 10, camera.width: 320}
matrix:
  camera.latency_ms: [60, 1000]
checks: {follow.following: {min: 0.9, of: worst}}
"""


def test_the_matrix_is_the_product_of_its_axes_and_names_only_what_varies(plan_of):
    plan = plan_of(CLEAN + "trackers: [ossl, {name: ossl, label: plain, settings: {tracker.options.memory: 1}}]")
    assert len(plan.scenarios) == 8 and plan.record.seeds == [1, 2, 3]
    scenario = plan.scenarios["night_chase, tracker=plain, camera.latency_ms=1000"]
    assert (scenario.tracker.options, scenario.camera.latency_ms, scenario.duration_s) == ({"memory": 1}, 1000, 10)
    assert list(plan_of(CLEAN, trackers=["kcf"]).scenarios) == list(plan_of(CLEAN).scenarios)
    assert list(plan_of(CLEAN, settings=["camera.latency_ms=5"]).scenarios) == ["day_chase", "night_chase"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("1000", "1e3").replace("320", '"320"').replace("seeds: 3", 'seeds: "3"'),
        CLEAN.replace("worst", "Worst").replace("seeds: 3", "seeds: 1-3"),
        CLEAN.replace("camera.width: 320", "camera: {width: 320}").replace("seeds: 3", "seeds: [1, 2, 3]"),
    ],
)
def test_other_spellings_give_the_same_plan(plan_of, text):
    clean, other = plan_of(CLEAN), plan_of(text)
    assert (other.scenarios, other.record.seeds) == (clean.scenarios, clean.record.seeds)
    assert other.record.bounds == clean.record.bounds


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Seeds: 3", "line 2: Seeds is not a setting. Did you mean 'seeds'"),
        ("scenarios: [fog]", "line 2: 'scenarios' is given twice"),
        ("\tseeds: 3", "line 2.*tab"),
        ("seeds: [1, 1]", "line 2: seeds has a seed twice"),
        ("seeds: 0", "line 2: seeds should be a count"),
        ("seeds: 1e12", "line 2: seeds should be a count"),
        ("seeds: true", "line 2: seeds should be a count"),
        ("settings: {camera.fsp: 3}", "line 2: camera.fsp is not a setting. Did you mean 'fps'"),
        ("settings: {camera.fps: 3, camera: {fps: 4}}", "line 2: 'camera.fps' is given twice"),
        ("settings: {seed: 3}", "line 2: a suite takes its seeds from"),
        ("matrix: {camera.fps: [10, 0]}", "line 2: camera.fps should be greater"),
        ("matrix: {camera.fps: 10}", "line 2: matrix.camera.fps should be a valid list"),
        ("matrix: {camera.fps: [10, 10.0]}", "twice"),
        ("matrix: {tracker: [kcf]}", "under `trackers`"),
        ("trackers: [osl]", "line 2: there is no tracker 'osl'. Did you mean 'ossl'"),
        ("trackers: [{name: kcf, options: 3}]", "line 2: trackers.options is not a setting"),
        ("checks: {follow.folowing: {min: 1}}", "line 2.*Did you mean 'follow.following'"),
        ("checks: {passed: {min: 90}}", "line 2: checks.passed needs a bound from 0 to 1"),
        ("checks: {passed: {least: 1}}", "line 2: checks.passed.least is not a setting"),
        ("margins: {tracking.auc: 0}", "line 2.*needs a margin above 0"),
        ("margins: {scene.mean_brightness: 3}", "line 2.*better and a worse side"),
        ("trackers: ['theirs.py:Evil']", "line 2: a suite file may not name code"),
        ("settings: {controller: {name: 'theirs.py:Evil'}}", "line 2: a suite file may not name code"),
        ("matrix: {autopilot: [{executable: /bin/true}]}", "line 2: the suite names a program"),
        (f"matrix: {{camera.fps: {list(range(99))}, duration_s: {list(range(99))}}}", "9,801 cases.*limits"),
    ],
)
def test_a_mistake_is_refused_with_its_line(plan_of, line, message):
    with pytest.raises(BadInputError, match=message):
        plan_of(f"scenarios: day_chase\n{line}\n")


@pytest.mark.parametrize(
    ("checks", "floors"),
    [
        ("{}", [1]),
        ("{tracking.auc: {min: 0.5}}", [1]),
        ("{follow.collisions: {max: 1}}", [1]),
        ("{passed: {min: 0.5}}", [0.5]),
        ("{passed: null}", []),
    ],
)
def test_every_run_has_to_pass_unless_the_suite_says_otherwise(plan_of, checks, floors):
    bounds = plan_of(f"scenarios: day_chase\nchecks: {checks}").record.bounds
    assert [bound.min for bound in bounds if bound.measure == "passed"] == floors


def test_another_tracker_or_a_board_never_inherits_the_suites_latency(plan_of):
    text = "scenarios: day_chase\nsettings: {tracker: {latency_ms: 5, options: {memory: 3}}}"

    def tracker(**changes):
        return plan_of(text, **changes).scenarios["day_chase"].tracker

    assert (tracker().latency_ms, tracker(trackers=["truth"]).latency_ms) == (5, 5)
    assert (tracker(trackers=["kcf"]).latency_ms, tracker(trackers=["kcf"]).options) == ("measured", {})
    assert tracker(on_board=True).latency_ms == "measured"
    assert tracker(on_board=True, settings=["tracker.latency_ms=7"]).latency_ms == 7


def test_another_controller_is_timed_whatever_the_suite_pins_and_so_flies_alone(plan_of):
    def alone(**changes):
        plan = plan_of("scenarios: day_chase\nsettings: {controller.compute_ms: 1}", **changes)
        return Job("day_chase", 1, plan.scenarios["day_chase"], "", 1).alone

    mine = {"controllers": ["planners:Slow"]}
    assert (alone(), alone(**mine), alone(**mine, settings=["controller.compute_ms=5"])) == (False, True, False)


def test_paths_are_relative_to_the_suite_and_its_command_gives_the_same_scenario(tmp_path):
    (folder := tmp_path / "près de moi").mkdir()
    (folder / "my chase.yaml").write_text("extends: fog")
    (folder / "way.csv").write_text("north_m,east_m\n0,0\n0,90\n")
    settings = "{target.route: way.csv, target.speed_mps: [3, 4], name: '7', checks.tracking.on_target: null}"
    (folder / "suite.yaml").write_text(f"scenarios: my chase.yaml\ntrackers: kcf\nsettings: {settings}")
    plan = load_plan(folder / "suite.yaml")
    _, _, path, _, tracker, *sets = plan.record.cases[0].command
    assert plan.scenarios["my chase"].target.route == [(0, 0), (0, 90)]
    assert load_scenario(path, tracker=tracker, settings=sets[1::2]) == plan.scenarios["my chase"]


def test_a_model_counts_by_what_its_files_hold_wherever_they_are(plan_of, tmp_path):
    def condition(folder, colour):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "van.mtl").write_text(f"newmtl paint\nKd {colour}\n")
        (tmp_path / folder / "van.obj").write_text("mtllib van.mtl\nusemtl paint\nv 0 0 0\nv 1 0 2\nv 0 1 4\nf 1 2 3\n")
        plan = plan_of(f"scenarios: day_chase\nsettings: {{target.model: {folder}/van.obj}}")
        return plan.record.cases[0].conditions["target.model"]

    assert condition("here", "1 0 0") == condition("there", "1 0 0") != condition("repainted", "0 0 1")


def test_the_shipped_suites_load_and_are_repeatable():
    assert set(shipped_suites()) == {"smoke", "preflight", "hard", "latency_sweep", "leaderboard", "known_failures"}
    for name in shipped_suites():
        assert all(scenario.tracker.latency_ms == 30 for scenario in load_plan(name).scenarios.values())
    with pytest.raises(BadInputError, match="Did you mean 'smoke'"):
        load_plan("smok")


def test_each_scenario_can_keep_its_own_seed(plan_of, tmp_path):
    for name, seed in (("a", 7), ("b", 1234)):
        (tmp_path / f"{name}.yaml").write_text(f"extends: day_chase\nseed: {seed}")
    record = plan_of("scenarios: [a.yaml, b.yaml]\nseeds: own").record
    record.fill([])
    assert [(run.case, run.seed) for run in record.runs] == [("a", 7), ("b", 1234)]
