import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.core.seeds import stream
from testbed.scenario.events import Event
from testbed.scenario.loading import load_scenario
from testbed.world.actors import make_cast
from testbed.world.events import as_done
from testbed.world.roads import make_roads
from testbed.world.routes import SAMPLE_S, TRAVELLED, YAW

TIMES_S = np.arange(1200) * SAMPLE_S
ROUTE = {"target.route": [[0, 0], [60, 0], [60, 50]]}


def journey_of(events, name="day_chase", seed=1, **settings):
    listed = [dict(zip(("at_s", "target", "lasts_s", "speed_mps"), event, strict=False)) for event in events]
    scenario = load_scenario(name, seed=seed, settings={"world.traffic": 0, "events": listed} | settings)
    roads = make_roads(scenario.world.kind, scenario.world.size_m, stream(seed, "roads"))
    return make_cast(scenario, roads).journeys[:1201, 0]


def speed_of(journey, start_s=0, end_s=60):
    return (np.hypot(*np.diff(journey[:, :2], axis=0).T) / SAMPLE_S)[(start_s <= TIMES_S) & (end_s > TIMES_S)]


def test_it_stops_until_it_is_told_to_go_and_nothing_changes_before():
    plain, stopped = journey_of([]), journey_of([(30, "go"), (20, "stop")])
    assert stopped[:400] == pytest.approx(plain[:400])
    assert speed_of(stopped, 24.1, 30).max() == 0 and speed_of(stopped, 34, 36).min() > 5


def test_a_first_go_makes_it_wait_and_a_stop_can_run_out():
    journey = journey_of([(5, "go"), (20, "stop", 8)])
    assert speed_of(journey, 0, 5).max() == 0 == speed_of(journey, 24.1, 28).max()
    assert speed_of(journey, 6, 20).min() > 1 and speed_of(journey, 29, 60).min() > 1


def test_a_sprint_is_half_as_fast_again_and_ends():
    journey = journey_of([(10, "sprint")], **{"target.turn_share": 0, "target.speed_mps": 6})
    assert speed_of(journey, 12, 16) == pytest.approx(9, abs=0.01)
    assert speed_of(journey, 17.1, 60).max() < 6.01


def test_a_sprint_is_told_with_the_speed_that_it_reached():
    journey = journey_of([(10, "sprint", 3, 30)], **{"target.turn_share": 0, "target.speed_mps": 6})
    sprint, go = as_done([Event(at_s=10, target="sprint", lasts_s=3, speed_mps=30)], journey[:, TRAVELLED])
    assert (sprint[0], go) == (10, (13, "go"))
    assert float(sprint[1].split()[2]) == pytest.approx(6 + 3 * 2, abs=0.2)


@pytest.mark.parametrize("name", ["day_chase", "person", "fast_motion", "drone_chase"])
@pytest.mark.parametrize("at_s", [0, 25])
def test_it_turns_round_goes_back_the_way_it_came_and_keeps_going(name, at_s):
    journey = journey_of([(at_s, "turn_round")], name, **{"target.behaviour": "cruise"})
    now = round(at_s / SAMPLE_S)
    assert (journey[now : now + 300, YAW] - journey[now, YAW]).min() < -1.5
    assert speed_of(journey, 55, 60).max() > 1
    if at_s:
        assert np.linalg.norm(journey[now:, :2] - journey[200, :2], axis=1).min() < 4


def test_it_turns_round_at_the_end_of_its_route_and_stops_at_the_start():
    journey = journey_of([(25, "turn_round")], **ROUTE)
    assert journey[500, :2] == pytest.approx((60, 50), abs=1) and np.hypot(*journey[-1, :2]) < 3


@pytest.mark.parametrize("name", ["day_chase", "person", "fast_motion", "viewpoint", "storm", "cheap_camera"])
@pytest.mark.parametrize("seed", range(4))
def test_any_events_keep_within_the_targets_limits(name, seed):
    rng, target = np.random.default_rng(seed), load_scenario(name).target
    first_s = rng.uniform(0, 5)
    events = [(first_s, "turn_round"), (first_s + 36, "turn_round"), (first_s + 2, "sprint")]
    events += [(first_s + at_s, str(rng.choice(["stop", "sprint"])), rng.uniform(0.5, 5)) for at_s in (20, 23, 29, 50)]
    journey = journey_of(events, name, seed)
    speed = speed_of(journey)
    along = np.diff(speed[::4]) / (4 * SAMPLE_S)
    assert -1.2 * target.brake_mps2 < along.min() and along.max() < 1.15 * target.accel_mps2
    assert np.abs(speed * np.diff(journey[:, YAW]) / SAMPLE_S).reshape(-1, 4).mean(1).max() < 1.2 * target.corner_mps2
    assert speed.max() < 1.51 * target.speed_mps[1]


@pytest.mark.parametrize("seed", range(6))
def test_a_dodging_target_both_stops_and_turns_round(seed):
    journey = journey_of([], "person", seed, **{"target.behaviour": "dodge"})
    assert (speed_of(journey, 5, 55) == 0).sum() * SAMPLE_S > 1
    assert (journey[100:, YAW] - journey[:-100, YAW]).min() < -2


@pytest.mark.parametrize(
    ("events", "settings", "message"),
    [
        ([(60, "stop")], {}, "after the chase has ended"),
        ([(5, "stop"), (5, "go")], {}, "at the same time as stop"),
        ([(5, "turn_round"), (25, "go")], {}, "no stop or sprint before it"),
        ([(5, "turn_round")], {"world.kind": "highway"}, "a barrier divides the highway"),
        ([(5, "turn_round"), (6, "turn_round")], {}, "still turning round"),
        ([(5, "sprint", 3, 20)], {"target.kind": "cyclist"}, "16 m/s that a cyclist can go"),
        ([(5, "sprint", 3, 10)], {}, "no faster than it cruises"),
        ([(5, "turn_round", 3)], {}, "belongs to stop and sprint only"),
        ([(50, "sprint")], ROUTE, "reached the end of target.route"),
        ([(5, "turn_around")], {}, "turn_round"),
    ],
)
def test_what_cannot_be_done_is_refused(events, settings, message):
    with pytest.raises(BadInputError, match=message):
        journey_of(events, **settings)
