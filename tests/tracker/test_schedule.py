import pytest

from testbed.tracker.schedule import next_frame


def taken(call_s, frames=10):
    frame, started_s, result = 0, 0.0, []
    while frame < frames:
        result.append(frame)
        frame, started_s = next_frame(frame, started_s + call_s, 30, frames)
    return result


@pytest.mark.parametrize(
    ("call_s", "frames"),
    [
        (0.045, [0, 1, 2, 4, 5, 6, 8, 9]),
        (0, list(range(10))),
        (1 / 30, list(range(10))),
        (0.1, [0, 3, 6, 9]),
        (9, [0, 9]),
    ],
)
def test_a_free_tracker_takes_the_newest_frame(call_s, frames):
    assert taken(call_s) == frames


def test_a_quick_tracker_waits_for_the_next_frame():
    assert next_frame(3, 0.11, 30, 10) == (4, 4 / 30)
