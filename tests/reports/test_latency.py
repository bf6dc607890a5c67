import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.reports.forecast import forecast
from testbed.reports.latency import newest_available
from testbed.tracker.types import Box


def test_the_test_vector():
    available_s = np.full(10, np.nan)
    available_s[[0, 1, 2, 4, 5, 6, 8]] = 0.045 * np.arange(1, 8)
    assert newest_available(available_s, 30, 0).tolist() == [0, 0, 0, 1, 1, 2, 4, 5, 5, 6]
    assert newest_available(available_s, 30, 1).tolist() == [0, 0, 1, 1, 2, 4, 5, 5, 6, 8]


def test_a_result_on_the_deadline_counts_though_its_time_is_rounded():
    available_s = np.round((np.arange(100) + 3) / 30, 6)
    assert newest_available(available_s, 30)[3:].tolist() == list(range(97))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.none() | st.integers(0, 400), min_size=1, max_size=20), st.integers(0, 50))
def test_it_matches_the_definition_also_when_results_overtake_each_other(delays_ms, step):
    due_ms = {i: 100 * i + delay for i, delay in enumerate(delays_ms) if delay is not None}
    frames = range(len(delays_ms))
    expected = [max((j for j in due_ms if j <= i and due_ms[j] <= 100 * i + 2 * step), default=0) for i in frames]
    available_s = np.array([due_ms.get(i, np.nan) for i in frames]) / 1000
    assert newest_available(available_s, 10, step / 50).tolist() == expected


def wandering_boxes():
    steps = np.random.default_rng(0).normal([2, 1, 0, 0], [1.5, 1.5, 0.3, 0.3], (80, 4))
    boxes = np.array([100, 100, 60, 40]) + steps.cumsum(axis=0)
    boxes[40:, 0] += 300  # a jump that restarts the filter
    available_s = np.where(np.arange(80) % 3 == 2, np.nan, (np.arange(80) + 2) / 30)
    return boxes, available_s


def test_the_forecaster_equals_the_full_eight_state_filter():
    boxes, available_s = wandering_boxes()
    seen, states = np.eye(4, 8), {}
    for frame in np.flatnonzero(np.isfinite(available_s)):
        if states:
            dt = frame - max(states)
            step = np.eye(8) + dt * np.eye(8, k=4)
            x, p = step @ states[max(states)][0], step @ states[max(states)][1] @ step.T + dt**2 * np.eye(8)
            gain = p @ seen.T @ np.linalg.inv(seen @ p @ seen.T + 10 * np.eye(4))
        if states and Box(*x[:4]).iou(Box(*boxes[frame])) >= 0.3:
            states[frame] = x + gain @ (boxes[frame] - x[:4]), p - gain @ seen @ p
        else:
            states[frame] = np.r_[boxes[frame], np.zeros(4)], 100 * np.eye(8)
    newest = newest_available(available_s, 30)
    expected = [states[j][0][:4] + (i - j) * states[j][0][4:] for i, j in enumerate(newest)]
    assert forecast(boxes, available_s, 30) == pytest.approx(np.array(expected))


def test_the_forecaster_does_not_peek():
    boxes, available_s = wandering_boxes()
    changed = np.where((available_s > 1.001)[:, None], boxes + 7, boxes)
    before, after = forecast(boxes, available_s, 30), forecast(changed, available_s, 30)
    assert np.array_equal(before[:31], after[:31]) and not np.array_equal(before[31:], after[31:])
