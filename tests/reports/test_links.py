import math

import pytest

from testbed.reports.metrics import score

LATER = range(100, 200)  # ticks from 5 s on
NO_BOX = dict.fromkeys(("box_left", "box_top", "box_width", "box_height"), math.nan)


def knowing(row):
    return {"estimate_north_m": row.target_north_m, "estimate_east_m": 0.0}


def stopped(row):
    return {"north_m": 25.0, "north_mps": 0.0}


def misled(row):
    """It believes that the target has stopped too."""
    return {"estimate_north_m": 35.0, "command_north_mps": 0.0}


def displaced(row):
    return {"estimate_north_m": row.target_north_m - 20, "believed_north_m": row.north_m - 20, "believed_east_m": 0.0}


IDLE = {"command_north_mps": 0.0}


@pytest.mark.parametrize(
    ("frames", "changes", "link", "words"),
    [
        ([(range(48, 100), NO_BOX)], [misled], "box", "no box from 4.8 s"),
        ([], [misled], "estimate", "m wrong"),
        ([(range(10, 20), NO_BOX)], [misled], "estimate", "m wrong"),  # that slip was long over
        ([], [IDLE], "command", "too far"),
        ([], [IDLE, displaced], "command", "too far"),  # the GPS has moved the drone and the estimate alike
        ([], [], "response", "short of its commands"),
        ([(range(50, 60), NO_BOX)], [], "response", "short of its commands"),  # that slip did no harm
        ([], [{"mode": "hold"}], "response", "hold mode"),
    ],
)
def test_a_loss_names_the_link_that_broke_first(make_run, frames, changes, link, words):
    metrics = score(make_run(frames, [(range(200), knowing), (LATER, stopped), *((LATER, each) for each in changes)]))
    (loss,) = (each for each in metrics["losses"] if each["kind"] == "following")
    assert loss["first_break"] == metrics["first_break"]
    assert loss["first_break"]["link"] == link
    assert words in loss["first_break"]["evidence"]


def test_a_range_that_is_off_without_any_loss_is_traced_too(make_run):
    def too_far(row):
        return {"north_m": row.north_m - 4, "estimate_north_m": row.target_north_m - 4, "estimate_east_m": 0.0}

    metrics = score(make_run([], [(range(200), too_far)], checks={"follow.range_rmse_m": {"max": 2.5}}))
    assert metrics["losses"] == []
    assert metrics["first_break"]["evidence"] == "The box was on the target, but the estimate was 4.0 m wrong."


def test_a_steady_error_of_the_estimate_is_blamed_before_a_moments_lag(make_run):
    def too_far(row):
        return {"north_m": row.north_m - 3, "estimate_north_m": row.target_north_m - 3, "estimate_east_m": 0.0}

    def lagging(row):
        return {"north_m": row.north_m - 4}

    changes = [(range(200), too_far), (range(10), lagging)]
    assert (
        score(make_run([], changes, checks={"follow.range_rmse_m": {"max": 2.5}}))["first_break"]["link"] == "estimate"
    )


def test_a_near_miss_is_traced_as_a_collision_is(make_run):
    near, checks = (range(120, 125), {"clearance_m": 0.4}), {"follow.least_clearance_m": {"min": 1}}
    broke = score(make_run([], [(range(200), knowing), near], checks=checks))["first_break"]
    assert broke["link"] == "command"
    assert "at 6.0 s that left a gap of 0.4 m" in broke["evidence"]
    pushed = (range(90, 125), {"east_mps": 3.0})
    assert score(make_run([], [near, pushed], checks=checks))["first_break"]["link"] == "response"


def test_a_frozen_camera_breaks_the_box_though_it_still_lies_on_the_target(make_run):
    frozen = [{"t_s": 4.5, "text": "fault: camera_frozen", "lasts_s": 2}]
    broke = score(make_run([], [(range(200), knowing), (LATER, stopped), (LATER, IDLE)], events=frozen))["first_break"]
    assert (broke["link"], broke["t_s"]) == ("box", 4.5)


def test_what_the_record_cannot_tell_is_said(make_run):
    no_estimate = score(make_run([], [(LATER, stopped), (LATER, IDLE)]))["first_break"]
    assert "tells no estimate" in no_estimate["evidence"]
    looked_away = [(range(200), knowing), (LATER, {"in_view": False, "centring_error_deg": 50.0})]
    assert score(make_run([], looked_away))["first_break"]["link"] == "unclear"
    assert score(make_run())["first_break"] is None
