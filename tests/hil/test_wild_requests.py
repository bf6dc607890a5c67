"""Well-formed requests with any values in them, to a real tracker."""

import math
import os
import random

import numpy as np

from testbed.core.errors import BadInputError
from testbed.hil.client import RemoteTracker
from testbed.hil.messages import Look, Seen
from testbed.tracker.types import Box, Hint

NUMBERS = (0, 1, 3, 3, 20, 20, 64, -5, 1e-30, 1e9, -1e9, 1e300, math.inf, math.nan)


def test_each_is_answered_or_refused_as_bad_input(agent):
    rng, answered = random.Random(0), 0
    with RemoteTracker(agent, "ossl") as remote:
        for _ in range(int(os.environ.get("FUZZ_ROUNDS", 4)) * 50):
            width, height = rng.choices((1, 2, 31, 64), k=2)
            box = Box(*rng.choices(NUMBERS, k=4))
            first, hint = rng.choice(((box, None), (None, Hint(box, rng.choice(NUMBERS))), (None, None)))
            image = np.full((height, width, 3), rng.choice((0, 255)), np.uint8)
            try:
                seen = remote.channel.wait(remote.channel.send(Look(width, height, "rgb", first, hint), Seen, image))
            except BadInputError:
                continue
            assert np.isfinite([*seen.track.box, seen.track.confidence]).all()
            answered += 1
    assert answered > 20
