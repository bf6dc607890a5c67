import json
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.reports.measures import MEASURES, look_up
from testbed.reports.metrics import score
from testbed.scenario.safety import safety_bounds

PERFECT = 20 / 21
NO_BOX = dict.fromkeys(("box_left", "box_top", "box_width", "box_height"), math.nan)
SKIPPED = {**NO_BOX, "tracked": False, "started_s": math.nan, "tracker_ms": math.nan, "available_s": math.nan}
OUTSIDE = {**dict.fromkeys(("truth_left", "truth_top", "truth_width", "truth_height"), math.nan), "visible_share": 0}
HIDDEN = {"visible_share": 0.0}
ASTRAY = {"box_top": 10.0}
ALL = range(10**6)


def test_a_perfect_chase(make_run):
    metrics = score(make_run())
    assert metrics["passed"] is True and metrics["status"] == "completed"
    assert metrics["tracking"] == pytest.approx(
        {"auc": PERFECT, "dp20": 1, "ndp": 1, "on_target": 1, "switches": 0, "acquired_s": 0, "final_loss_s": 0}
    )
    assert metrics["latency_aware"] == pytest.approx({"auc": PERFECT, "dp20": 1, "m_auc": PERFECT, "m_dp": 1})
    assert metrics["follow"]["success"] is True
    assert metrics["follow"]["range_rmse_m"] == pytest.approx(0)
    assert metrics["timing"]["real_time_factor"] == 5
    assert metrics["checks"][0]["margin"] == pytest.approx(0.1)
    assert metrics["losses"] == []


def test_every_score_is_a_declared_measure(make_run):
    metrics = score(make_run())
    groups = {name.split(".")[0] for name in MEASURES}
    assert {f"{group}.{key}" for group in groups for key in metrics[group]} == set(MEASURES)


def test_hidden_frames_are_left_out_and_frames_outside_are_misses(make_run):
    hidden = score(make_run([(range(20, 40), HIDDEN | ASTRAY)]))
    sliver = score(make_run([(range(20, 40), {"visible_share": 0.01} | ASTRAY)]))
    outside = score(make_run([(range(20, 40), OUTSIDE)]))
    assert hidden["tracking"]["on_target"] == hidden["latency_aware"]["dp20"] == 1
    assert sliver["tracking"]["on_target"] == 0.8
    assert outside["tracking"]["dp20"] == outside["latency_aware"]["dp20"] == outside["compensated"]["dp20"] == 0.8
    assert (hidden["scene"]["occluded_share"], outside["scene"]["occluded_share"]) == (0.2, 0)


def test_slowing_down_while_lost_gains_nothing(make_run):
    lost = (range(50, 100), ASTRAY)
    slow = score(make_run([lost, ([i for i in range(50, 100) if i % 5], SKIPPED)]))
    assert slow["tracking"] == score(make_run([lost]))["tracking"]
    assert slow["tracking"]["on_target"] == 0.5


def test_a_tracker_that_hangs_is_credited_for_one_second(make_run):
    metrics = score(make_run([([0], {"tracker_ms": 60_000.0}), (range(1, 100), SKIPPED)]))
    assert metrics["tracking"]["on_target"] == 0.11
    assert metrics["timing"]["skipped_share"] == 0.99


def test_frames_still_on_their_way_at_the_end_are_not_skipped(make_run):
    assert score(make_run([(range(97, 100), SKIPPED)], camera_latency_ms=300))["timing"]["skipped_share"] == 0


def test_a_collision_earns_nothing_for_the_rest(make_run):
    metrics = score(make_run(end_s=4, status="collision", checks={}))
    assert metrics["passed"] is False
    assert metrics["tracking"]["on_target"] == metrics["pvt"]["dp20"] == metrics["follow"]["following"] == 0.4
    assert (metrics["follow"]["collisions"], metrics["follow"]["least_clearance_m"]) == (1, 0)


def test_what_was_flown_stands_apart_from_what_was_not(make_run):
    metrics = score(make_run(flight=[(ALL, {"down_m": -8.25})], end_s=4, status="collision"))
    assert (metrics["follow"]["height_rmse_m"], metrics["follow"]["flown_share"]) == (0.25, 0.4)
    assert (metrics["occlusion"]["unreported"], metrics["occlusion"]["not_flown"]) == (0, 0.6)
    assert metrics["flown"]["tracking"]["on_target"] == metrics["flown"]["follow"]["following"] == 1
    assert score(make_run())["flown"] is None


def test_no_error_is_capped(make_run):
    far = {"centring_error_deg": 150.0, "down_m": -48.0}
    follow = score(make_run(flight=[(ALL, lambda row: far | {"north_m": row.north_m - 23.8})]))["follow"]
    assert [follow[name] for name in ("range_rmse_m", "height_rmse_m", "centring_rmse_deg")] == pytest.approx(
        [23.8, 40, 150]
    )
    assert MEASURES["follow.least_clearance_m"].show(10.0) == "10 m or more"


def test_format_1_keeps_its_caps_and_its_null_for_never(make_run):
    never = [(range(20, 30), HIDDEN), (range(30, 100), ASTRAY)]
    metrics = score(make_run(never, end_s=4, status="collision", format=1))
    assert metrics["follow"]["range_rmse_m"] == pytest.approx(10 * math.sqrt(0.6))
    assert metrics["follow"]["jerk_rms_mps3"] is metrics["occlusion"]["reacquire_s_median"] is None
    assert metrics["occlusion"]["unreported"] == pytest.approx(60 / 90)
    assert score(make_run(duration_s=1, format=1))["passed"] is True  # though standing still would have


@pytest.mark.parametrize(("lost_from", "hidden", "seconds"), [(30, (), 7), (30, range(30, 80), 2), (100, (), 0)])
def test_the_final_loss_leaves_out_the_time_behind_something(make_run, lost_from, hidden, seconds):
    metrics = score(make_run([(range(lost_from, 100), NO_BOX), (hidden, HIDDEN)]))
    assert metrics["tracking"]["final_loss_s"] == seconds


@pytest.mark.parametrize(
    ("stretches", "count"),
    [([(20, 24)], 0), ([(20, 25)], 1), ([(20, 30), (32, 50)], 1), ([(20, 30), (60, 100)], 2)],
)
def test_a_switch_is_a_box_that_settles_on_another_actor(make_run, stretches, count):
    changes = [(range(*each), ASTRAY | {"other_iou": 0.7}) for each in stretches]
    passing = (range(5, 15), {"other_iou": 0.5})  # in front of another, and still on the target
    assert score(make_run([passing, *changes]))["tracking"]["switches"] == count


def test_a_box_that_flickers_on_another_actor_is_a_switch(make_run):
    changes = [(range(20, 100), ASTRAY | {"other_iou": 0.7}), (range(20, 100, 4), NO_BOX)]
    assert score(make_run(changes))["tracking"]["switches"] == 1


@pytest.mark.parametrize(("shows_from", "worst"), [(85, math.inf), (95, None)])
def test_never_found_again_is_the_worst_value_once_the_target_has_shown(make_run, shows_from, worst):
    checks = {"occlusion.reacquire_s_worst": {"max": 1000}}
    metrics = score(make_run([(range(80, shows_from), HIDDEN), (range(80, 100), NO_BOX)], checks=checks))
    assert look_up(json.loads(json.dumps(metrics, allow_nan=False)), "occlusion.reacquire_s_worst") == worst
    assert metrics["passed"] is False


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(1, 99)), st.sets(st.integers(1, 99)), st.sets(st.integers(1, 99)), st.integers(0, 99))
def test_ending_early_never_raises_a_score(make_run, astray, hidden, skipped, frames):
    changes = [(astray, ASTRAY), (hidden, HIDDEN), (skipped, SKIPPED)]
    flight = [({2 * i for i in astray}, {"east_m": 30.0, "down_m": -40.0})]
    whole = score(make_run(changes, flight))
    cut = score(make_run(changes, flight, end_s=frames / 10, status="interrupted"))
    json.dumps(cut, allow_nan=False)
    for name, measure in MEASURES.items():
        before, after = look_up(whole, name), look_up(cut, name)
        assert after is None or measure.low <= after <= measure.high, name
        if after is not None and not measure.flown:
            assert (after - before) * (1 if measure.better == "higher" else -1) <= 1e-12, name


@pytest.mark.parametrize(
    ("changes", "following"),
    [({"down_m": -12.0}, 1), ({"down_m": -12.1}, 0), ({"down_m": -3.9}, 0), ({"east_m": 11.1}, 1),
     ({"east_m": 11.3}, 0), ({"in_view": False}, 0), ({"north_m": math.nan}, 0)],
)  # fmt: skip
def test_following_needs_view_range_and_height(make_run, changes, following):
    assert score(make_run(flight=[(ALL, changes)]))["follow"]["following"] == following


@pytest.mark.parametrize(("ticks", "success"), [(range(20, 80), True), (range(20, 81), False), ([199], False)])
def test_success_allows_three_seconds_but_not_at_the_end(make_run, ticks, success):
    follow = score(make_run(flight=[(ticks, {"in_view": False})]))["follow"]
    assert follow["success"] is success
    assert follow["first_loss_s"] == ticks[0] / 20


def test_visible_needs_half_of_the_target_to_show(make_run):
    frames = [(range(10), {"visible_share": 0.49}), (range(10, 20), {"visible_share": 0.5}), (range(20, 25), OUTSIDE)]
    mostly_outside = [(range(100, 120), {"in_view": False})]
    assert score(make_run(frames=frames, flight=mostly_outside))["follow"]["visible"] == 0.75


def test_time_that_was_not_flown_is_not_visible(make_run):
    run = make_run()
    crashed = replace(run, info=replace(run.info, status="collision"), frames=run.frames[:30], flight=run.flight[:60])
    assert score(crashed)["follow"]["visible"] == 0.3


def test_jerk_is_the_second_derivative_of_velocity(make_run):
    run = make_run(flight=[(ALL, lambda row: {"east_mps": 1.5 * row.t_s**2})])
    assert score(run)["follow"]["jerk_rms_mps3"] == pytest.approx(3)


@pytest.mark.parametrize(
    "checks",
    [{"occlusion.reacquired_1s": {"min": 0}}, {"follow.nothing": {"max": 1}}, {"follow.following": {}},
     {"follow.following": {"min": 0.1, "max": 0.5}}, {"checks.x": {"min": 0}}],
)  # fmt: skip
def test_a_check_fails_without_a_value_or_outside_a_bound(make_run, checks):
    assert score(make_run(checks=checks))["passed"] is False


def test_long_term_rates_and_reacquisition(make_run):
    metrics = score(
        make_run(
            [
                (range(10, 20), HIDDEN | NO_BOX),
                ([15], {"visible_share": 0.1}),  # a glimpse does not split the occlusion
                (range(20, 25), NO_BOX),
                (range(50, 61), HIDDEN),
                (range(61, 100), ASTRAY),
            ]
        )
    )
    assert [each["reacquire_s"] for each in metrics["occlusions"]] == [0.5, "Infinity"]
    rates = {"tracked": 35 / 80, "drifted": 39 / 80, "unreported": 6 / 80, "rightly_empty": 9 / 20}
    rest = {"hallucinated": 11 / 20, "count": 2, "reacquired_1s": 0.5, "not_flown": 0}
    rest |= dict.fromkeys(("reacquire_s_median", "reacquire_s_worst"), "Infinity")
    assert metrics["occlusion"] == pytest.approx(rates | rest)


def test_delay_costs_overlap_and_the_forecaster_wins_back_steady_motion(make_run):
    metrics = score(make_run([(ALL, lambda row: {"available_s": row.t_s + 0.5})]))
    # 5 frames late is 10 px of 40: an overlap of 30/50, above 12 thresholds.
    assert metrics["latency_aware"]["auc"] == pytest.approx(12 / 21, abs=0.02)
    assert metrics["compensated"]["recovered"] == 1
    assert 0.85 < metrics["pvt"]["recovered"] < 1
    assert metrics["timing"]["end_to_end_ms_median"] == 500


@pytest.mark.parametrize(
    ("frames", "flight", "cause"),
    [
        ([(range(45, 50), HIDDEN)], [], "occlusion"),
        ([(ALL, {"brightness": 12.0})], [], "dark"),
        ([(range(48, 52), {"blur_px": 15.0}), (ALL, {"brightness": 12.0})], [], "blur"),
        ([(range(50, 70), {"other_iou": 0.7})], [], "look-alike"),
        ([(range(50, 70), OUTSIDE)], [], "left the picture"),
        ([(range(50, 70), OUTSIDE)], [(range(80, 120), {"limited": True})], "controller at its limit"),
        ([], [], "unexplained"),
    ],
)
def test_each_loss_gets_its_likely_cause(make_run, frames, flight, cause):
    (loss,) = score(make_run([(range(50, 70), ASTRAY), *frames], flight))["losses"]
    assert (loss["start_s"], loss["end_s"], loss["recovered"], loss["cause"]) == (5, 7, True, cause)


def test_a_follow_loss_is_traced_to_the_tracker(make_run):
    losses = score(make_run([(range(50, 100), ASTRAY)], [(range(140, 200), {"east_m": 30.0})]))["losses"]
    assert [(loss["kind"], loss["cause"], loss["recovered"]) for loss in losses][1] == (
        "following",
        "tracker lost",
        False,
    )


def test_an_occlusion_with_a_prompt_recovery_is_no_loss(make_run):
    assert score(make_run([(range(40, 60), HIDDEN), (range(39, 61), NO_BOX)]))["losses"] == []


@pytest.mark.parametrize(("asked_mps", "passed"), [(0.0, False), (0.5, True)])
def test_a_hover_that_the_wind_carries_after_the_target_is_still_a_hover(make_run, asked_mps, passed):
    def slowly(row):
        return {"north_m": row.t_s / 2, "target_north_m": row.t_s / 2 + 10, "command_north_mps": asked_mps}

    metrics = score(make_run(flight=[(range(400), slowly)], duration_s=20))
    assert all(each["passed"] for each in metrics["checks"]) and metrics["passed"] == passed


@pytest.mark.parametrize("gap", ["target_gap_m", "person_gap_m"])
def test_one_swoop_fails_a_drone_that_was_to_stay_far_away(make_run, gap):
    swoop = [(range(100, 110), {gap: 2.5})]
    assert not score(make_run(flight=swoop, checks=safety_bounds(15, 12, 0)))["passed"]
    assert score(make_run(flight=swoop, checks=safety_bounds(10, 6, 0)))["passed"]


def test_the_time_before_the_target_is_found_counts_as_missed(make_run):
    frames = [(range(40), NO_BOX), (range(10, 20), HIDDEN), (ALL, lambda row: {"available_s": row.t_s + 0.05})]
    late = {"frames": frames, "flight": [(range(80), {"in_view": False})]}
    metrics = score(make_run(**late, start="search"))
    assert metrics["tracking"]["acquired_s"] == pytest.approx(4.05)
    assert (metrics["tracking"]["on_target"], metrics["follow"]["following"]) == pytest.approx((60 / 90, 0.6))
    assert metrics["follow"]["success"] and metrics["occlusion"]["count"] == 0
    assert metrics["losses"][0]["cause"] == "not found"
    assert not score(make_run(**late))["follow"]["success"]


def test_a_look_alike_that_brushes_past_the_target_has_not_found_it(make_run):
    frames = [(ALL, ASTRAY | {"other_iou": 0.9}), (range(50, 53), {"box_top": 200.0, "other_iou": 0.0})]
    metrics = score(make_run(frames, start="search"))
    assert look_up(metrics, "tracking.acquired_s") == math.inf and metrics["tracking"]["switches"] == 1
    assert not metrics["follow"]["success"]


def test_a_box_that_was_not_given_is_not_there_before_it_is_computed(make_run):
    slow = [(ALL, lambda row: {"available_s": row.t_s + 20})]
    given, found = (score(make_run(slow, start=start)) for start in ("box", "search"))
    assert given["latency_aware"]["auc"] > 0 == found["latency_aware"]["auc"] == found["pvt"]["auc"]
