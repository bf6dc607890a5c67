import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.reports.boxes import compare, sequence_curves
from testbed.tracker.types import Box

BOX, FAR, NONE = [10, 10, 20, 20], [200, 200, 20, 20], [np.nan] * 4
boxes = st.builds(Box, st.floats(-50, 50), st.floats(-50, 50), st.floats(0.1, 99), st.floats(0.1, 99))


def scores(truth, results, protocol):
    return sequence_curves(np.array(truth, float), np.array(results, float), protocol).scores()


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(boxes, boxes)
def test_overlap_agrees_with_the_box_type_and_perfect_is_20_of_21(a, b):
    assert compare(np.array([a]), np.array([b])).iou[0] == pytest.approx(a.iou(b))
    assert scores([a, b], [a, b], "visible") == pytest.approx({"auc": 20 / 21, "dp20": 1, "ndp": 1, "on_target": 1})


def test_overlap_must_exceed_a_threshold_and_distance_may_equal_it():
    truth, half = np.array([[1.0, 1, 80, 10]]), np.array([[1.0, 1, 40, 10]])
    result = compare(truth, half).curves(np.array([True])).scores()
    assert result == pytest.approx({"auc": 10 / 21, "dp20": 1, "ndp": 26 / 51, "on_target": 1})


@pytest.mark.parametrize("absent", [NONE, [0, 0, 0, 0]])
def test_frames_without_a_target(absent):
    truth, results = [BOX, absent, BOX, BOX], [FAR, BOX, FAR, BOX]
    otb, visible = scores(truth, results, "otb"), scores(truth, results, "visible")
    assert (otb["on_target"], otb["dp20"], otb["ndp"]) == (1 / 2, 3 / 4, 3 / 4)
    assert (visible["on_target"], visible["dp20"]) == (1 / 2, 2 / 3)


def test_a_box_on_the_edge_is_invalid_only_under_otb():
    truth = [BOX, [0, 5, 20, 20]]
    assert [scores(truth, truth, protocol)["auc"] for protocol in ("otb", "visible")] == pytest.approx(
        [10 / 21, 20 / 21]
    )


@pytest.mark.parametrize("empty", [NONE, [0, 0, 0, 0]])
def test_an_empty_result_repeats_the_last_box_only_under_otb(empty):
    assert [scores([BOX] * 2, [BOX, empty], protocol)["dp20"] for protocol in ("otb", "visible")] == [1, 0.5]
    assert scores([BOX] * 2, [BOX, empty], "otb")["on_target"] == 0
