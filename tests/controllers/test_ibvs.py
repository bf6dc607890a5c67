from contextlib import closing
from dataclasses import replace

import pytest

from testbed.controllers.registry import make_controller
from testbed.loop.run import run_scenario, start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

CHEAP = {"autopilot.link": "direct", "camera.fps": 10, "world.traffic": 0, "world.kind": "field", "world.size_m": 250}


@pytest.mark.parametrize("rise_m", [-20, 20])
def test_it_holds_its_height_over_a_slope_by_the_range_finder(tmp_path, rise_m):
    target = {"speed_mps": 7, "route": [[-100, 0, 0], [100, 0, rise_m]]}
    settings = CHEAP | {"duration_s": 16, "target": target, "range_finder": {}}
    scenario = load_scenario("day_chase", tracker="truth", controller="ibvs", settings=settings)
    scores = score(load_run(run_scenario(scenario, tmp_path, video=False, pictures=False)))["follow"]
    assert scores["following"] == 1 and scores["height_rmse_m"] < 2


def test_it_and_a_policy_stop_while_the_target_is_given_up():
    with closing(Simulation(load_scenario("day_chase", tracker="truth", settings=CHEAP), False, True)) as simulation:
        start_with_own_controller(simulation)
        now = simulation.situation
    for name in ("ibvs", "ppo"):
        follower = make_controller(name, simulation.mission)
        setpoints = [
            follower.step(replace(now, t_s=step / 10, target=replace(now.target, given_up=given_up)))
            for step, given_up in enumerate((False, True, False))
        ]
        assert [each.phase for each in setpoints] == ["follow", "hold", "follow"]
        assert setpoints[1].velocity[:2] == (0, 0)
