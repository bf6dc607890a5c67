import hashlib
from itertools import combinations

import numpy as np
import pytest

from testbed.batch.explain.causes import chance
from testbed.batch.explain.easings import eased, easings_of, nudged
from testbed.batch.explain.running import explain
from testbed.batch.reducing import fewest
from testbed.scenario.loading import load_scenario, shipped
from testbed.scenario.rig import rigged
from testbed.stacks.outside.settings import StackSettings
from testbed.world.build import build_world
from testbed.world.routes import SAMPLE_S, TRAVELLED


@pytest.fixture
def explained(flights_of):
    def ask(scenario, margin, stack=None, most=30):
        flights = flights_of(margin, stack)
        found, _ = explain(scenario, flights.failure, flights, most, "explanation", [])
        assert found.flights == len(flights) <= most
        return found

    return ask


def fails_if(condition):
    return lambda scenario: -0.5 if condition(scenario) else 0.5


def verdicts(found):
    return {each.name: each.verdict for each in found.others}


def test_it_names_the_part_of_the_rig_and_its_settings(explained, chase):
    found = explained(chase(telemetry__mount_pitch_deg=6), fails_if(lambda s: s.telemetry.mount_pitch_deg > 3))
    (cause,) = found.causes
    assert (cause.name, cause.blames, found.verdict) == ("rig", "the mount error", "explained")
    assert next(iter(cause.settings.items())) == ("telemetry.mount_pitch_deg", 6)
    assert "telemetry.clock_offset_ms" not in cause.settings


@pytest.mark.parametrize(("delay_ms", "speed_mps", "first"), [(900, 8, "delay"), (60, 25, "speed")])
def test_of_two_cures_the_unusual_condition_is_the_cause(explained, chase, delay_ms, speed_mps, first):
    scenario = chase(camera__latency_ms=delay_ms, target__speed_mps=speed_mps)
    found = explained(
        scenario, fails_if(lambda s: s.camera.latency_ms * s.target.speed_mps[1] > 0.9 * delay_ms * speed_mps)
    )
    assert found.causes[0].name == first
    assert {each.name for each in found.causes} == {"delay", "speed"}


def test_two_troubles_that_each_suffice_are_found_as_a_pair(explained, chase):
    found = explained(chase(), fails_if(lambda s: s.world.traffic or s.world.wind.speed_mps))
    assert sorted(found.causes[0].name.split(" + ")) == ["traffic", "wind"]


def test_a_stack_that_always_fails_gets_no_cause(explained, chase):
    found = explained(chase(), lambda _: -0.5)
    assert (found.verdict, found.causes) == ("stack", [])


def test_a_flight_that_any_nudge_saves_is_luck(explained, chase):
    found = explained(chase(rig="ideal"), fails_if(lambda s: s.camera.latency_ms == 60))
    assert (found.verdict, found.causes, found.flights) == ("luck", [], 5)


def test_a_rescue_that_the_nudges_undo_is_no_cause(explained, chase):
    found = explained(chase(), fails_if(lambda s: s.world.traffic or s.camera.latency_ms != 60))
    assert (found.causes, verdicts(found)["traffic"]) == ([], "luck")


def test_flights_that_are_tosses_of_a_coin_seldom_get_a_cause(explained, chase):
    def coin(scenario):
        return 0.5 if hashlib.sha256(scenario.model_dump_json().encode()).digest()[0] < 100 else -0.5

    assert sum(bool(explained(chase(seed=seed), coin).causes) for seed in range(6)) <= 1


def test_a_steady_failure_on_the_edge_is_not_put_down_to_a_trifle(explained, chase):
    def margin(scenario):
        return -0.001 + (scenario.camera.latency_ms != 60) / 100 + 0.6 * (not scenario.world.wind.speed_mps)

    assert [each.name for each in explained(chase(), margin).causes] == ["wind"]


def test_a_cure_counts_though_another_check_is_always_near_its_bound(explained, chase, scored):
    found = explained(chase(), lambda s: scored(-0.02 if s.world.wind.speed_mps else 0.6, of_height=0.03))
    assert [each.name for each in found.causes] == ["wind"]


def test_a_failure_beside_a_target_that_hardly_moves_is_explained(explained, chase, scored):
    found = explained(chase(), lambda s: scored(0.5, -0.5 if s.world.wind.speed_mps else 0.5, idle=True))
    assert [each.name for each in found.causes] == ["wind"]


def test_a_small_error_comes_before_what_every_flight_has(explained, chase):
    def all_three(s):
        return s.telemetry.mount_error_deg and s.target.speed_mps[1] == 12 and s.target.behaviour == "evade"

    found = explained(chase(telemetry__mount_error_deg=3, target__behaviour="evade"), fails_if(all_three))
    assert [each.name for each in found.causes] == ["rig", "manoeuvres", "speed"]


def test_an_ideal_rig_is_not_drawn_again(chase):
    scenario = rigged(chase())
    (rig,) = (each for each in easings_of(scenario, None, 30, None) if each.name == "rig")
    assert rigged(eased(scenario, [rig])).telemetry.gimbal_report_hz >= scenario.controller.rate_hz


def test_a_failure_that_never_comes_again_is_not_called_luck(explained, chase):
    assert explained(chase(), lambda _: 0.5).verdict == "unexplained"


def test_an_easing_that_moves_the_obstacles_comes_after_them(explained, chase):
    found = explained(chase(world__covers_per_min=3), fails_if(lambda s: s.world.obstacles and s.world.covers_per_min))
    assert [each.name for each in found.causes] == ["obstacles", "covers"]
    assert "also moves the obstacles" in found.causes[1].note


def test_each_fault_is_taken_out_alone(explained, chase):
    faults = [{"kind": "camera_black", "at_s": at_s, "lasts_s": 1} for at_s in (5, 9)]
    found = explained(chase(faults=faults), fails_if(lambda s: any(each.at_s > 8 for each in s.faults)))
    assert found.causes[0].settings == {"faults": faults[1:]}


def test_what_cannot_be_flown_is_untried_and_is_not_cleared(explained, chase):
    def margin(scenario):
        return "crashed" if not scenario.world.traffic else "refused" if not scenario.world.obstacles else -0.5

    found = explained(chase(), margin, StackSettings("mine.py:Mine"))
    assert [name for name, each in sorted(verdicts(found).items()) if each == "untried"] == [
        "obstacles",
        "tracker",
        "traffic",
    ]
    assert "true boxes" in found.summary
    assert not any(key.startswith("tracker.") for each in found.others if each.flights for key in each.eased)


def test_a_crash_on_repeating_is_not_taken_for_the_failure(explained, chase):
    found = explained(chase(), lambda _: "failed")
    assert (found.verdict, found.controls, found.finished) == ("incomplete", [], False)


def test_ctrl_c_keeps_what_was_flown(flights_of, chase):
    def margin(_):
        if len(flights.jobs) == 8:
            raise KeyboardInterrupt
        return -0.5

    flights = flights_of(margin)
    found, stop = explain(chase(), flights.failure, flights, 30, "explanation", [])
    assert isinstance(stop, KeyboardInterrupt)
    assert (found.verdict, len(found.controls), sum(len(each.flights) for each in found.others)) == ("incomplete", 5, 2)


def test_it_keeps_to_its_flights_however_much_there_is_to_ease(explained, chase):
    found = explained(chase(faults=[{"kind": "gps_jump", "at_s": n + 1} for n in range(40)]), lambda _: -0.5)
    assert "It was not reached." in {each.note for each in found.others}
    assert found.others[-1].name.count("gps_jump") == 40


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_scenario_can_be_eased_in_every_way(name):
    scenario = rigged(load_scenario(name))
    easings = [each for each in easings_of(scenario, None, 30, "box") if not each.untried]
    assert all(eased(scenario, [each]) != scenario for each in easings)
    assert nudged(eased(scenario, easings), 1).tracker.name == "truth"


def test_a_slower_target_still_gets_as_far(chase):
    scenario = rigged(chase(duration_s=20, world__kind="field", world__traffic=0))
    slower = eased(scenario, [each for each in easings_of(scenario, None, 30, "box") if each.name == "speed"])
    was, now = (build_world(each).cast.journeys[: round(each.duration_s / SAMPLE_S), 0] for each in (scenario, slower))
    assert was[-1, TRAVELLED] > 100
    assert np.linalg.norm(now[:, :2] - was[-1, :2], axis=1).min() < 1
    assert np.diff(now[:, TRAVELLED]).max() < 0.61 * np.diff(was[:, TRAVELLED]).max()


def test_the_chance_is_fishers():
    assert (chance(3, 3, 0, 4), chance(3, 4, 1, 4)) == pytest.approx(
        (1 / 35, 17 / 70)
    )  # the second is the tea-taster's


@pytest.mark.parametrize("width", [1, 3, 16])
def test_the_fewest_are_exactly_those_that_are_needed(width):
    for needed in [(), *(each for size in (1, 2, 3) for each in combinations(range(7), size))]:
        assert fewest(range(7), lambda sets, n=needed: [set(n) <= set(each) for each in sets], width) == list(needed)
