import io

import numpy as np
import pytest

from testbed.controllers.vehicle.marking import Proposer
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.picker import Picker
from testbed.tracker.types import Box, Detection, Wanted

FOUND, EMPTY, SHOWING = Box(20, 10, 16, 12), *(np.full((48, 64, 3), grey, np.uint8) for grey in (0, 99))


@pytest.fixture
def proposer(tmp_path, monkeypatch):
    def make(typed="", asks=True, live=True):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        tracker = Picker("theirs", lambda image: [Detection(FOUND)] * bool(image.any()))
        return Proposer(tracker, Wanted("car"), tmp_path / "first.png", asks, live)

    return make


def test_what_is_found_is_flown_only_with_the_operators_word(proposer, tmp_path):
    propose = proposer("Yes\n")
    assert (propose(EMPTY), propose(SHOWING)) == (None, FOUND) and (tmp_path / "first.png").exists()
    assert proposer("1,2,30,40\n")(SHOWING) == Box(1, 2, 30, 40)
    assert proposer(asks=False)(SHOWING) == FOUND
    for typed, error in (("\n", CouldNotFinishError), ("no\n", CouldNotFinishError), ("", BadInputError)):
        with pytest.raises(error):
            proposer(typed)(SHOWING)


def test_a_video_has_only_its_first_frame_to_search(proposer):
    with pytest.raises(CouldNotFinishError, match="not found"):
        proposer(live=False)(EMPTY)
