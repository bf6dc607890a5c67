import json
import shutil

import pytest

from testbed.batch.hunt import search
from testbed.batch.hunt.findings import arguments, write_scenario, write_suite
from testbed.batch.hunt.ranges import make_space
from testbed.batch.hunt.running import Aim, new_record
from testbed.batch.hunt.steering import Steering
from testbed.batch.suite.plan import Changes, load_plan
from testbed.batch.suite.running import Options
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.hunt_page import hunt_page
from testbed.reports.hunt_record import Finding
from testbed.reports.measures import check_value
from testbed.scenario.changing import changed, fewest_settings
from testbed.scenario.loading import load_scenario, shipped
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.settings import StackSettings

RANGES = "world: {wind: {speed_mps: [0, 10]}, traffic: [0, 20], light: [noon, dusk]}\ncamera.latency_ms: [0, 300]"


@pytest.fixture
def space_of(tmp_path):
    (tmp_path / "base.yaml").write_text("tracker: {latency_ms: 30}")

    def make(text, given=(), own=None, name=tmp_path / "base.yaml"):
        within = text and tmp_path / "ranges.yaml"
        if within:
            within.write_bytes(text.encode())
        return make_space(lambda more: load_scenario(name, settings=[*more, *given]), within, given, own)

    return make


@pytest.fixture
def hunted(space_of, flights_of, monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.setattr(search.Hunt, "_explain", lambda *_: None)

    def hunt(margin, runs, ranges=RANGES, referee=lambda _: 0.5, workers=1, given=()):
        flights = flights_of(lambda s: referee(s) if s.tracker.name == "truth" else margin(s), workers=workers)
        space = space_of(ranges, given)
        record = new_record(space, Aim(runs), Options(), workers)
        search.Hunt(space, Steering(space, 0), flights, record, 5, lambda: None).run()
        record.finished = True
        return record, flights.out / "found"

    return hunt


def test_it_finds_each_of_two_weak_spots_once_and_shrinks_them(hunted):
    def margin(scenario):
        return 0.9 - max((scenario.world.wind.speed_mps / 9) ** 2, (scenario.camera.latency_ms / 270) ** 2)

    record, found = hunted(margin, 32)
    assert sorted(key for each in record.findings for key in each.needs) == [
        "camera.latency_ms",
        "world.wind.speed_mps",
    ]
    assert record.exit_status == 1
    for path in found.iterdir():
        scenario = load_scenario(path)
        assert margin(scenario) < 0
        assert (scenario.duration_s, scenario.world.traffic, scenario.rig, scenario.world.obstacles) == (
            5,
            0,
            "ideal",
            False,
        )
    page = hunt_page(record)
    assert page.count('class="card finding"') == 2
    assert page.count("is-fail") > record.count("fail")


def test_a_chase_that_no_referee_passes_is_not_counted(hunted):
    def margin(scenario):
        return -0.5 if scenario.world.wind.speed_mps > 7 else 0.5

    record, found = hunted(margin, 12, referee=margin, workers=3)
    assert record.count("unfair") and not (record.count("fail") or record.findings or found.exists())
    assert (len(record.probes), record.verdict[0]) == (12, "NOTHING FOUND")


def test_a_referee_that_cannot_be_flown_does_not_make_a_chase_unfair(hunted):
    with pytest.raises(CouldNotFinishError, match="No referee"):
        hunted(lambda _: -0.5, 1, referee=lambda _: "refused")


def test_a_search_that_shows_no_boxes_has_failed(hunted, scored):
    unshown = scored(0.5) | {"checks": [check_value(None, "tracking.acquired_s", {"max": 10})]}
    assert hunted(lambda _: unshown, 1)[0].verdict[0] == "FAIL"


def test_a_finding_drops_a_check_that_has_nothing_left_to_measure(hunted, scored):
    metrics, name = scored(-0.5), "occlusion.reacquired_1s"
    metrics["checks"].append(check_value(None, name, {"min": 0.5}))
    _, found = hunted(lambda _: metrics, 1, given=[f"checks.{name}.min=0.5"])
    (checks,) = (load_scenario(path).checks for path in found.iterdir())
    assert checks and name not in checks


def test_a_failure_is_fair_if_the_referee_had_only_to_stand_still(hunted, scored):
    record, _ = hunted(lambda _: -0.5, 1, referee=lambda _: scored(0.5, idle=True))
    assert (len(record.findings), record.count("unfair")) == (1, 0)


def test_another_seed_of_a_finding_is_refereed_too(hunted):
    record, _ = hunted(lambda _: -0.5, 1, referee=lambda s: 0.5 if s.seed == 1 else -0.5)
    assert [each.outcome for each in record.probes] == ["fail", "unfair", "unfair"]


def test_a_failure_that_does_not_come_again_is_no_finding(hunted):
    margins = iter([0.5, -0.5])
    record, found = hunted(lambda _: next(margins, 0.5), 3)
    assert (record.count("fickle"), record.findings, list(found.iterdir())) == (1, [], [])


def test_a_crash_is_a_finding(hunted):
    record, _ = hunted(lambda s: "crashed" if s.world.light == "dusk" else 0.5, 5, "world.light: [noon, dusk]")
    assert [(each.symptom, each.needs) for each in record.findings] == [("broke off", {"world.light": "dusk"})]


def test_it_ends_when_there_is_nothing_left_to_fly(hunted):
    record, _ = hunted(lambda _: 0.5, 50, "world.light: [noon, dusk]\nseed: [4, 5]")
    assert len(record.probes) == 4
    assert "ended early" in record.notes[0]


def test_ranges_are_read_as_people_write_them(space_of):
    text = "\ufeffworld:\r\n  traffic: [8, 2]\r\n  weather: rain\r\ncamera.fps: {choose: [15, 30]}\r\n"
    text += "target.speed_mps: [2, 8]\r\nrig_scale: [0.5, 2]"
    space = space_of(text, given=["rig_scale=1.5"])
    assert space.plain == {"world.traffic": 8, "camera.fps": 30, "target.speed_mps": 8, "seed": 1}
    assert [dial.whole for dial in space.dials] == [True, False, False]
    scenario = space.scenario(space.plain)
    assert (scenario.world.weather, scenario.target.speed_mps, scenario.rig_scale) == ("rain", (8, 8), 1.5)


@pytest.mark.parametrize("ends", ['["8", "15.5"]', "{min: 8, max: 15.5}"])
def test_a_range_may_be_quoted_or_named_and_one_that_is_not_set_starts_between_its_ends(space_of, ends):
    (dial,) = space_of(f"follow.max_speed_mps: {ends}").dials
    assert (dial.choices, dial.low, dial.high, round(dial.plain)) == ((), 8, 15.5, 12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[1, 2]", "should give ranges"),
        ("\nworld.wnd.speed_mps: [0, 5]", "line 2: world.wnd is not a setting"),
        ("world.traffic: [0, 500]", "line 1: world.traffic"),
        ("camera.fps: [10, 20, 30]", "choose"),
        ("camera.fps: [10, .inf]", "lowest, highest"),
        ("camera.fps: 10-30", "lowest, highest"),
        ("world.wind.from_deg: [350, 20]", "through north"),
        ("controller.rate_hz: [10, 50]", "line 1: controller.rate_hz"),
        ("world.light: []", "from 1 to"),
        ("faults: [[], [{kind: link_lost, at_s: 1}]]", "choose"),
        ("world.traffic: [0, 5]\nworld: {traffic: [0, 6]}", "given twice"),
        ("tracker.name: [ossl, 'mine.py:Mine']", "not a condition"),
        ("controller: {choose: [{name: 'mine.py:Mine'}]}", "not a condition"),
        ("autopilot.executable: /bin/true", "not a condition"),
        ("checks.follow.following.min: [0, 1]", "not a condition"),
    ],
)
def test_bad_ranges_are_refused_with_their_place(space_of, text, words):
    with pytest.raises(BadInputError, match=words):
        space_of(text)


def test_a_setting_that_a_stack_ignores_is_not_varied(space_of):
    with pytest.raises(BadInputError, match="does nothing"):
        space_of("tracker.latency_ms: [0, 50]", own=StackSettings("mine.py:Mine"))


@pytest.mark.parametrize("name", ["night_chase", "airsim_night"])
def test_the_ordinary_ranges_hold_the_scenario_itself(space_of, name):
    space, scenario = space_of(None, name=name), load_scenario(name)
    assert len(space.dials) > 10
    assert space.scenario(space.plain).model_dump(exclude={"checks"}) == scenario.model_dump(exclude={"checks"})
    assert not any(each.startswith("scene.") for each in space.scenario(space.plain).checks)


@pytest.mark.parametrize("name", shipped())
def test_the_fewest_settings_give_the_same_scenario(name):
    given = {"telemetry.mount_roll_deg": 0, "checks": {"follow.success": None}, "world.corridor_width_m": 36}
    scenario = changed(load_scenario(name), given)
    assert Scenario.model_validate(data := fewest_settings(scenario)).model_dump() == scenario.model_dump()
    assert "airframe" not in data


def test_a_finding_carries_its_files_to_any_folder(tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "car.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3\n")
    (mine / "route.csv").write_text("north_m,east_m\n0,0\n50,0\n")
    (mine / "town.osm").write_text("<osm/>")
    settings = {
        "target": {"model": "car.obj", "route": "route.csv"},
        "world": {"site": {"map": "town.osm", "origin_deg": [47, 8]}},
    }
    (mine / "chase.yaml").write_text(json.dumps(settings | {"start": "search"}))
    scenario = load_scenario(mine / "chase.yaml")
    assert write_scenario(tmp_path / "found/one.yaml", scenario, ["a\nrig: typical"]) == []
    shutil.rmtree(mine)
    moved = load_scenario((tmp_path / "found").rename(tmp_path / "elsewhere") / "one.yaml")
    assert (moved.target.route, moved.start) == (scenario.target.route, "search")
    assert {moved.target.model, moved.world.site.map} == set(map(str, tmp_path.glob("elsewhere/files/*/*")))


def test_each_finding_keeps_the_time_and_options_of_named_code_in_the_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").touch()
    findings, wanted = [], []
    for n in (1, 2):
        settings = {"tracker.latency_ms": 12 * n, "tracker.options.reach_px": n, "controller.options.gain": n}
        scenario = load_scenario("day_chase", tracker="mine.py:Eye", controller="mine.py:Hand", settings=settings)
        write_scenario(tmp_path / f"found/{n}.yaml", scenario, [])
        findings.append(Finding.model_construct(name=n, command=["testbed", "run", "", *arguments(scenario, None)]))
        wanted.append((scenario.tracker, scenario.controller))
    write_suite(tmp_path, "chase", findings)
    with pytest.raises(BadInputError, match="may not name code"):
        load_plan("found.yaml")
    assert "--set tracker.name=mine.py:Eye --controller mine.py:Hand\n" in (tmp_path / "found.yaml").read_text()
    plan = load_plan("found.yaml", Changes(controllers=["mine.py:Hand"], settings=["tracker.name=mine.py:Eye"]))
    assert [(each.tracker, each.controller) for each in plan.scenarios.values()] == wanted
