import pytest

from testbed.batch.evaluation.playing import RealTime


def taken(call_s, frames=10):
    frame, started_s, result = 0, 0.0, []
    while frame < frames:
        result.append(frame)
        frame, started_s = RealTime(0, 30, frames).next_frame(frame, started_s + call_s)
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
    assert RealTime(0, 30, 10).next_frame(3, 0.11) == (4, 4 / 30)
