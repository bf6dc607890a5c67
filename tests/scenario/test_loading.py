import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.scenario.loading import dump_scenario, load_scenario, shipped


@pytest.fixture
def load(tmp_path):
    def loader(text, **arguments):
        (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        return load_scenario(tmp_path / "mine.yaml", **arguments)

    return loader


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_scenario_says_what_it_tests_and_survives_being_stored(name, load):
    scenario = load_scenario(name)
    assert scenario.description
    assert {"follow.following", "tracking.on_target"} <= set(scenario.checks)
    assert load(dump_scenario(scenario)) == scenario


def test_the_readmes_path_works_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_scenario("scenarios/night_chase.yaml") == load_scenario("night_chase")
    with pytest.raises(BadInputError, match="Did you mean 'night_chase'"):
        load_scenario("nite_chase")
    with pytest.raises(BadInputError, match="no scenario file"):
        load_scenario("elsewhere/night_chase.yaml")


def test_extends_merges_key_by_key_and_null_removes(load):
    scenario = load("extends: night_chase\nworld: {traffic: 1}\nchecks: {scene.mean_brightness: null}")
    assert (scenario.name, scenario.description) == ("mine", "")
    assert (scenario.world.traffic, scenario.world.light) == (1, "night")
    assert set(scenario.checks) == {"follow.following", "tracking.on_target"}


def test_a_file_may_extend_the_shipped_one_of_its_own_name(tmp_path):
    (tmp_path / "fog.yaml").write_text("extends: fog.yaml\nseed: 9")
    assert load_scenario(tmp_path / "fog.yaml").world.weather == "fog"


def test_a_circle_of_extends_is_refused(load, tmp_path):
    (tmp_path / "other.yaml").write_text("extends: mine.yaml")
    with pytest.raises(BadInputError, match="circle"):
        load("extends: other.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ncamera:\n  widht: 3", r"mine.yaml, line 3: camera.widht is not a setting. Did you mean 'width'"),
        ("camera: {latency_s: 0.06}", "Did you mean 'latency_ms', in milliseconds"),
        ("camera:\n  latency_ms: 60 ms", r"line 2: camera.latency_ms should be a plain number \(milliseconds\)"),
        ("tracker: {latency_ms: -3}", "tracker.latency_ms should be greater than or equal to 0"),
        ("fps: 30", "belongs at camera.fps"),
        ("camera: {fps: 0}", "camera.fps should be greater"),
        ("camera: {fps: true}", "not true or false"),
        ("camera: {fps: .nan}", "finite"),
        ("camera: {fov_deg: 120, distortion_k1: -0.2}", "distortion_k1 of at least"),
        ("camera: 5", "should be a section"),
        ("world: {light: nihgt}", "cannot be 'nihgt'. Did you mean 'night'"),
        ("target: {speed_mps: [9, 3]}", "lower value first"),
        ("target: {kind: drone}", "altitude_m"),
        ("controller: {rate_hz: 30}", "should divide 250"),
        ("autopilot:\n  parameters:\n    MPC_XY_VEL_MX: 3", "line 3.*Did you mean 'MPC_XY_VEL_MAX'"),
        ("checks:\n  follow.folowing: {min: 0.9}", "line 2.*Did you mean 'follow.following'"),
        ("checks: {follow.following: {min: 90}}", "runs from 0 to 1"),
        ("checks: {follow.following: {mn: 0.9}}", "Did you mean 'min'"),
        ("checks: {follow.following: {}}", "needs min, max or both"),
        ("faults: [{kind: tracker_hung, at: 3}]", "Did you mean 'at_s'"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("camera:\n\tfps: 3", "line 2: YAML does not allow a tab"),
        ("camera: {fps: 3", "line 1"),
        ("- 1", "should hold settings"),
        ("", "should hold settings"),
        ("extends: nowhere.yaml", "line 1: There is no scenario file"),
        ("tracker: {name: 'evil.py:Run'}", "may not name code"),
        ("controller: {name: 'os:system'}", "may not name code"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("seed: " + "[" * 500 + "]" * 500, "depth|levels"),
        ("a: &a [*a]", "limit"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), "limit"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(BadInputError, match=message):
        load(text)


def test_files_as_people_save_them(load):
    clean = load("camera: {latency_ms: 100, mount: fixed}\n")
    assert load('\ufeff\r\ncamera:\r\n  latency_ms: "1e2"\r\n\r\n  mount: Fixed\r\n') == clean


@pytest.mark.parametrize(
    ("arguments", "latency"),
    [
        ({}, 30),
        ({"tracker": "csrt"}, "measured"),
        ({"tracker": "ossl"}, "measured"),
        ({"tracker": "truth"}, 30),
        ({"settings": ["tracker.name=csrt"]}, "measured"),
        ({"settings": ["tracker.latency_ms=5", "tracker.name=csrt"]}, 5),
        ({"tracker": "csrt", "settings": ["tracker.latency_ms=70"]}, 70),
    ],
)
def test_another_tracker_never_inherits_the_latency(arguments, latency):
    assert load_scenario("night_chase", **arguments).tracker.latency_ms == latency


def test_nor_does_it_through_extends(load):
    assert load("extends: night_chase\ntracker: {name: csrt}").tracker.latency_ms == "measured"


def test_setting_one_check_keeps_the_others(load):
    checks = load("seed: 1", settings=["checks.follow.range_rmse_m.max=2"]).checks
    assert checks["follow.range_rmse_m"].max == 2
    assert checks["follow.following"].min == 0.9


def test_a_bad_setting_blames_the_command_line():
    with pytest.raises(BadInputError, match=r"command line: camera\.fps"):
        load_scenario("night_chase", settings=["camera.fps=fast"])
    with pytest.raises(BadInputError, match="KEY=VALUE"):
        load_scenario("night_chase", settings=["camera.fps"])


@pytest.mark.parametrize(
    "text",
    [
        "north_m,east_m\n0,0\n10.5,-20\n",
        '\ufeffMy route\r\n\r\n"East (m)";North_M;note\r\n0;0;start\r\n;;\r\n-20;10,5\r\n',
        "north_m\teast_m\n0\t0\n1.05e1\t-20",
    ],
)
def test_waypoints_from_a_csv(load, tmp_path, text):
    (tmp_path / "é route.csv").write_text(text, encoding="utf-8")
    assert load("target: {route: é route.csv}").target.route == [(0, 0), (10.5, -20)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0\n1,1", "header"),
        ("north_m,east_m\n#DIV/0!,0\n1,1\n2,2", "line 2"),
        ("north_m,east_m\n0,0\n1,x", "line 3"),
        ("north_m;east_m\n0,5;0\n1.200;0", "line 3: '1.200' could be thousands"),
        ("north_m,east_m\n0,0\n1,5,2,5", "more values"),
    ],
)
def test_bad_waypoints(load, tmp_path, text, message):
    (tmp_path / "route.csv").write_text(text)
    with pytest.raises(BadInputError, match=message):
        load("target: {route: route.csv}")


KEYS = [
    "camera",
    "fps",
    "tracker",
    "name",
    "latency_ms",
    "checks",
    "min",
    "target",
    "route",
    "world",
    "wind",
    "faults",
    "autopilot",
    "parameters",
    "extends",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS, 3]), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(KEYS), min_size=1, max_size=3), VALUES)
def test_any_setting_loads_or_is_refused_in_words(key, value):
    try:
        scenario = load_scenario("day_chase", settings={".".join(key): value})
    except BadInputError as error:
        assert str(error)
    else:
        assert scenario.duration_s > 0


def test_keys_with_spaces_survive_being_stored(load):
    options = {f"a long key with spaces, number {i}": "x" * i for i in range(30)}
    scenario = load_scenario("day_chase", settings={"tracker.options": options})
    assert load(dump_scenario(scenario)) == scenario
