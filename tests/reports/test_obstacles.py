import numpy as np
import pytest

from testbed.core.array_log import ArrayLog, read_arrays
from testbed.core.space_log import SEEN_NAME, SpaceLog
from testbed.reports import space_player
from testbed.reports.aggregates import summarise
from testbed.reports.comparison import compare
from testbed.reports.metrics import score
from testbed.reports.run_page import run_page
from testbed.reports.suite_record import MARGINS, Case, Result, SuiteRecord
from testbed.reports.verdict import verdict

ACTING = [
    (range(10, 20), {"envelope": "speed obstacle"}),
    (range(20, 25), {"envelope": "unseen"}),
    (range(25, 30), {"envelope": "depth"}),
    (range(30, 60), {"envelope": "speed"}),
]


@pytest.mark.parametrize(("name", "said"), [("ibvs", True), ("mine.py:Mine", True), ("predictive", False)])
def test_collision_prevention_is_scored_and_told_beside_the_verdict(make_run, name, said):
    checks = {"follow.prevented_share": {"max": 0.05}}
    metrics = score(run := make_run(flight=ACTING, parts={"controller": {"name": name}}, checks=checks))
    assert (metrics["follow"]["prevented_share"], metrics["follow"]["envelope_share"]) == (0.1, 0.25)
    assert not metrics["checks"][0]["passed"]
    for text in (verdict(metrics)[1], run_page(run, metrics)):
        assert ("Collision prevention overruled the controller for 1.00 s" in text) == said


def test_a_suite_tells_of_it_and_more_of_it_is_a_regression():
    def suite(share):
        scores, seeds = {"follow.prevented_share": share}, list(range(6))
        results = {"status": "completed", "passed": True, "overruled": share > 0, "scores": scores}
        runs = [Result(case="a", seed=seed, **results) for seed in seeds]
        cases = [Case(name="a", scenario="a", system="ibvs")]
        return SuiteRecord(format=2, name="s", seeds=seeds, margins=MARGINS, cases=cases, runs=runs)

    assert "overruled the controller in 6 of 6 runs" in summarise(suite(0.3)).reason
    assert "overruled" not in summarise(suite(0)).reason
    assert not compare(suite(0), suite(0.3)).passed and compare(suite(0.3), suite(0)).passed


def test_the_nearest_miss_is_that_of_the_least_clearance(make_run):
    near = [
        (range(40, 41), {"clearance_m": 0.7, "nearest": "a wall"}),
        (range(90, 91), {"clearance_m": 0.3, "nearest": "a tree"}),
    ]
    place = {"north_m": 22.5, "east_m": 0, "down_m": -8, "speed_mps": 5}
    miss = {"t_s": 4.5, "clearance_m": 0.3, "what": "a tree", "frame": 45} | place
    assert score(make_run(flight=near))["nearest_miss"] == miss
    assert score(make_run(flight=near, status="collision", end_s=5))["nearest_miss"] is None
    assert score(make_run(flight=[(range(200), {"clearance_m": 10.0})]))["nearest_miss"] is None


def test_a_log_of_arrays_opens_wherever_it_was_cut(tmp_path):
    log, arrays = ArrayLog(path := tmp_path / "log"), np.random.default_rng(0).random((3, 9))
    ends = []
    for t_s, array in enumerate(arrays):
        log.write(t_s, array)
        ends.append(path.stat().st_size)
    log.close()
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 23), len(whole)]:
        path.write_bytes(whole[:size])
        read = [array for _, array in read_arrays(path)]
        assert len(read) >= sum(end <= size for end in ends)
        np.testing.assert_array_equal(np.reshape(read, (-1, 9)), arrays[: len(read)])


def test_a_long_flights_map_is_drawn_more_coarsely(make_run, monkeypatch):
    run, wall = make_run(), [(north_m, 4, -8) for north_m in np.arange(0, 100, 0.25)]
    log = SpaceLog(run.folder)
    log.add(0.0, (), wall)
    log.close()
    monkeypatch.setattr(space_player, "MOST_CELLS", 150)
    seen = space_player.space_of(run.folder, run.flight, np.arange(3))["seen"]
    assert (seen["cell_m"], min(seen["cells"][1]), set(seen["cells"][0])) == (1, -100, {4})
    (run.folder / SEEN_NAME).write_text("not a log")
    assert space_player.space_of(run.folder, run.flight, np.arange(3))["seen"] is None
