from hypothesis import given
from hypothesis import strategies as st

from testbed.batch.evaluation.playing import RealTime
from testbed.stacks.pipeline import Pipeline
from testbed.tracker.types import Track


def schedule(delays_ms, frames=10):
    settled, delivered = [], []
    camera_ms, tracker_ms, link_ms = delays_ms
    pipeline = Pipeline(
        link_ms,
        lambda frame: lambda since_us: ((Track(None, 0, False), None), round(tracker_ms * 1000)),
        lambda frame, _: settled.append(frame),
        lambda *pair: delivered.append(pair),
    )
    for frame in range(frames):
        pipeline.offer(round(frame * 1e6 / 30) + camera_ms * 1000, frame)
        pipeline.advance(round(frame * 1e6 / 30))
    pipeline.advance(10**8)
    pipeline.abandon()
    assert settled == list(range(frames))
    return dict(delivered)


def test_the_latency_test_vector():
    assert list(schedule((0, 45, 0)))[:7] == [0, 1, 2, 4, 5, 6, 8]


@given(st.integers(0, 300), st.integers(0, 200), st.integers(0, 100))
def test_it_agrees_with_the_rule_that_scores_footage(camera_ms, tracker_ms, link_ms):
    tracker_ms += 0.137  # never finishing at the very instant that a frame arrives
    frame, start_s = 0, 0.0
    for taken, answer in schedule((camera_ms, tracker_ms, link_ms), 30).items():
        assert taken == frame
        assert abs(answer.available_us - start_s * 1e6 - (camera_ms + tracker_ms + link_ms) * 1000) < 2
        frame, start_s = RealTime(0, 30, 30).next_frame(frame, start_s + tracker_ms / 1000)
