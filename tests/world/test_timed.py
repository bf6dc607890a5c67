import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.core.seeds import stream
from testbed.scenario.loading import load_scenario
from testbed.world.actors import make_cast
from testbed.world.roads import make_roads

TIMED = {"target.route": [[0, 0], [20, 0], [20, 0], [30, 15], [30, 40]], "target.times_s": [1, 5, 7, 10, 12]}


@pytest.mark.parametrize("timed", [TIMED, {"target.route": [[0, 0], [3.1, 0]], "target.times_s": [0, 9]}])
def test_the_target_is_at_each_waypoint_at_its_time_and_waits_at_the_ends(timed):
    scenario = load_scenario("day_chase", settings=timed | {"duration_s": 14, "world.traffic": 0})
    cast, route = make_cast(scenario, make_roads("field", 250, stream(1, "roads"))), timed["target.route"]
    places = [cast.at(t_s)[0].position[:2] for t_s in (0, *timed["target.times_s"], 14)]
    np.testing.assert_allclose(places, [route[0], *route, route[-1]], atol=0.05)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"target.times_s": [1, 5, 5, 10, 12]}, "each later than"),
        ({"target.times_s": [1, 5]}, "a time for each waypoint"),
        ({"target.times_s": [1, 1.01, 7, 10, 12]}, "faster than"),
        ({"target.behaviour": "evade"}, "no room"),
        ({"events": [{"at_s": 2, "target": "stop"}]}, "already says where"),
    ],
)
def test_times_that_cannot_be_kept_are_refused(change, problem):
    with pytest.raises(BadInputError, match=problem):
        load_scenario("day_chase", settings=TIMED | change)
