"""What a run keeps of a flight among obstacles."""

import numpy as np
import pytest

from testbed.controllers.stack import MOST_PATH_POINTS, checked_step
from testbed.controllers.types import Setpoint
from testbed.core.errors import CouldNotFinishError
from testbed.core.space_log import PLANS_NAME, SEEN_NAME, read_places
from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario


def test_the_plan_and_the_map_lie_where_the_drone_and_the_ground_really_were(tmp_path):
    """The receiver's jump moves the stack's own frame."""
    faults = [{"kind": "gps_jump", "at_s": 0.5}, {"kind": "depth_black", "at_s": 2.2, "lasts_s": 0.8}]
    settings = {"duration_s": 3, "camera.fps": 10, "autopilot.link": "direct", "faults": faults}
    settings |= {"depth.width": 64, "depth.height": 48, "tracker.latency_ms": 30}
    scenario = load_scenario("forest_trail", tracker="truth", settings=settings)
    run = load_run(run_scenario(scenario, tmp_path, video=False, pictures=False))
    places = run.flight[["north_m", "east_m", "down_m"]].to_numpy()
    plans, maps = ([each for each in read_places(tmp_path / name) if len(each[1])] for name in (PLANS_NAME, SEEN_NAME))
    assert len(plans) > 10 and len(maps) == 6
    assert max(np.linalg.norm(plan[0] - places[round(t_s * 50)]) for t_s, plan in plans) < 1
    assert abs(np.percentile(maps[3][1][:, 2], 90)) < 0.4
    metrics = score(run)
    assert run.flight.envelope.str.contains("depth").mean() <= metrics["follow"]["prevented_share"] > 0
    assert metrics["nearest_miss"]["clearance_m"] == metrics["follow"]["least_clearance_m"]
    assert metrics["nearest_miss"]["what"].startswith(("a ", "the "))


def test_a_users_path_may_be_any_array_of_places():
    kept = checked_step(lambda: Setpoint(path=np.linspace((0, 0, 0), (9, 1, -2), 1000)), "it").path
    assert (len(kept), kept[0], kept[-1]) == (MOST_PATH_POINTS, (0, 0, 0), (9, 1, -2))
    for path in ([(1, 2)], [(1, 2, np.nan)], "north"):
        with pytest.raises(CouldNotFinishError, match="not a finite Setpoint"):
            checked_step(lambda path=path: Setpoint(path=path), "it")
