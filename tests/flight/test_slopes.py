"""The airframe and the autopilot over ground that is not flat."""

from contextlib import ExitStack

import numpy as np
import pytest

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_matrix
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario
from testbed.world.ground import ground_from
from testbed.world.mesh import BOX_CORNERS


def hillside(grade, bumps_m=0.0, seed=0):
    """It rises to the north. Home is on a ledge."""
    rng = np.random.default_rng(seed)
    spots = np.r_[rng.uniform(-70, 70, (1500, 2)), np.zeros((1, 2))]
    ground = ground_from(np.c_[spots, -grade * spots[:, 0] + rng.normal(0, bumps_m, len(spots))])
    return ground.lowered(-float(ground.down_m((0, 0))))


@pytest.fixture
def hovering():
    with ExitStack() as parts:

        def made(ground, height_m=3.0):
            scenario = Scenario.model_validate({"rig": "ideal"})
            drone = Drone(scenario, np.zeros(2), 0.0, ground=ground)
            parts.callback(drone.body.close)
            autopilot = EmbeddedAutopilot(scenario, drone)
            autopilot.launch(height_m)
            return drone, autopilot

        yield made


def fly(drone, autopilot, velocity, seconds):
    for _ in range(round(seconds * 250)):
        autopilot.command(Setpoint(velocity, "ned"))
        drone.step(autopilot.motors())
        if drone.body.touching():
            return True
    return False


def deepest_m(drone):
    """Of the airframe's corners, below the ground."""
    now = drone.history[-1]
    corners = now.position + np.where(BOX_CORNERS, 1, -1) * Scenario().airframe.half_size_m @ to_matrix(now.attitude).T
    return (corners[:, 2] - drone.body.ground.down_m(corners)).max()


@pytest.mark.parametrize("seed", range(5))
def test_level_flight_meets_a_hill_where_the_hill_is(hovering, seed):
    drone, autopilot = hovering(hillside(0.3, 0.3, seed))
    assert drone.history[-1].position == pytest.approx((0, 0, -3), abs=0.4)
    assert fly(drone, autopilot, (4 + seed, seed - 2, 0), 8)
    assert deepest_m(drone) == pytest.approx(0, abs=0.04)


def test_it_flies_below_home_where_the_ground_falls_away(hovering):
    drone, autopilot = hovering(hillside(0.5))
    assert not fly(drone, autopilot, (-4, 0, 1.2), 10)
    assert drone.history[-1].position[2] > 7
    assert autopilot.commander.in_air
    assert drone.body.height_m() == pytest.approx(-0.5 * drone.body.values[0] - drone.body.values[2])


def test_clearance_is_square_to_the_slope(hovering):
    drone, _ = hovering(hillside(0.75), 5)
    reach_m = 0.6 * Scenario().airframe.half_size_m[0] + 0.8 * Scenario().airframe.half_size_m[2]
    assert drone.body.above_ground_m() == pytest.approx(0.8 * drone.body.height_m() - reach_m, abs=0.01)


@pytest.mark.parametrize("north_mps", [3, -3])
def test_it_lands_and_disarms_above_or_below_home(hovering, north_mps):
    drone, autopilot = hovering(hillside(0.2), 8)
    assert not fly(drone, autopilot, (north_mps, 0, 0), 9)
    autopilot.commander.set_mode("land")
    for _ in range(30 * 250):
        drone.step(autopilot.motors())
        if not autopilot.commander.armed and np.abs(drone.history[-1].velocity).max() < 0.01:
            break
    assert not autopilot.commander.armed
    assert abs(drone.body.values[2]) > 4
    assert deepest_m(drone) == pytest.approx(0, abs=0.02)
    assert np.abs(drone.history[-1].velocity).max() < 0.05
