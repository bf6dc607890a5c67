import contextlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.controllers.types import Setpoint, Sighting
from testbed.core.errors import BadInputError
from testbed.hil.messages import Heard, Look, Reading, Steered, Telemetry
from testbed.hil.wire import encode, open_envelope, read_body
from testbed.tracker.types import Box, Hint

numbers = st.floats(allow_nan=False)
boxes = st.builds(Box, numbers, numbers, numbers, numbers)
exits = st.lists(st.tuples(numbers, numbers), max_size=3).map(tuple)
heard = st.builds(Heard, st.builds(Sighting, numbers, st.none() | boxes, numbers), numbers)
news = st.lists(heard | st.builds(Telemetry, st.binary(), numbers, st.integers(0, 2**40)), max_size=4)


def decode(header):
    return read_body(*open_envelope(header)[1:])


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.none() | boxes, st.none() | st.builds(Hint, boxes, numbers, exits), news)
def test_a_message_survives_exactly(first, hint, news):
    look = Look(640, 480, "rgb", first, hint, 0.1, news)
    assert decode(encode(7, look)) == look


def test_a_damaged_message_is_read_or_refused():
    steered = Steered(b"bytes", Setpoint((1, 2, 3), gimbal=(0.1, 0.2)), (4, 5, 6), 7, Reading({"a C": 1.0}, ["heat"]))
    header, rng, refused = encode(1, steered), np.random.default_rng(0), 3000
    assert decode(header) == steered
    for _ in range(refused):
        damaged = np.frombuffer(header, np.uint8).copy()
        damaged[rng.integers(len(header), size=2)] = rng.integers(256, size=2)
        with contextlib.suppress(BadInputError):
            decode(damaged.tobytes())
            refused -= 1
    assert refused > 1500
