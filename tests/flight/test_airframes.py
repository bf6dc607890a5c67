from contextlib import closing
from typing import get_args

import numpy as np
import pytest

from testbed.autopilot.cascade import mixer_of
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.px4_process import rotor_parameters
from testbed.controllers.types import Setpoint
from testbed.core.errors import BadInputError
from testbed.core.geometry import to_euler
from testbed.flight.drone import Drone
from testbed.scenario.airframe import AirframeSettings, Layout
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.scenario.schema import Scenario

LOPSIDED = [[0.3, 0.3, "ccw"], [-0.2, -0.2, "ccw"], [0.3, -0.3, "cw"], [-0.2, 0.2, "CW"]]


@pytest.mark.parametrize("rotors", [*get_args(Layout), LOPSIDED])
def test_every_layout_takes_off_and_flies_where_it_is_told(rotors):
    scenario = Scenario.model_validate({"airframe": {"rotors": rotors}})
    drone = Drone(scenario, np.zeros(2), 0.0)
    with closing(drone.body):
        (autopilot := EmbeddedAutopilot(scenario, drone)).launch(3)
        for _ in range(1250):
            autopilot.command(Setpoint((6.0, -6.0, 0.0), "ned", yaw=2.0))
            drone.step(autopilot.motors())
    assert drone.history[-1].velocity == pytest.approx((6, -6, 0), abs=0.25)
    assert to_euler(drone.history[-1].attitude)[2] == pytest.approx(2, abs=0.1)


def test_a_hexacopters_mixer_is_scaled_as_px4s():
    """PX4's allocator divides roll and pitch by the root of their squares' sum over half the motors that act."""
    mixer = mixer_of(AirframeSettings(rotors="hexa_x"))
    assert mixer[0] == pytest.approx((-((2 / 3) ** 0.5), 0, -1, 1), abs=1e-3)


def test_px4_is_told_of_any_rotors_but_its_own():
    assert rotor_parameters(AirframeSettings()) == {}
    told = rotor_parameters(AirframeSettings(rotors="hexa_x", arm_m=0.5))
    expected = {"CA_ROTOR_COUNT": 6, "CA_ROTOR2_PX": 0.433, "CA_ROTOR2_PY": -0.25, "CA_ROTOR2_KM": -0.05}
    assert {name: round(told[name], 3) for name in expected} == expected and told["PWM_MAIN_FUNC6"] == 106


@pytest.mark.parametrize(
    ("given", "size_m"),
    [({}, (0.56, 0.7, 0.2)), ({"size_m": (2, 3, 1)}, (2, 3, 1)), ({"rotors": "hexa_x", "arm_m": 1}, (2.732, 3, 0.7))],
)
def test_the_size_that_collides(given, size_m):
    drone = Drone(Scenario.model_validate({"airframe": given}), np.zeros(2), 0.0)
    with closing(drone.body) as body:
        for _ in range(50):
            drone.step(drone.commands)
        assert body.height_m() == pytest.approx(size_m[2] / 2, abs=0.01) and body.touching()
        assert [2 * body.reach_m(way) for way in ((1, 0, 0), (0, 1, 0))] == pytest.approx(size_m[:2], abs=0.01)


def test_rotors_are_stored_with_a_run(tmp_path):
    scenario = load_scenario("day_chase", settings={"airframe.rotors": LOPSIDED})
    (tmp_path / "stored.yaml").write_text(dump_scenario(scenario))
    assert load_scenario(tmp_path / "stored.yaml").airframe == scenario.airframe


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"rotors": "hexa"}, "airframe.rotors cannot be 'hexa'.*hexa_x"),
        ({"rotors": [[*place, "cw"] for *place, _ in LOPSIDED]}, "opposite ways"),
        ({"rotors": [[ahead + 0.4, *rest] for ahead, *rest in LOPSIDED]}, "centre of mass"),
        ({"rotors": LOPSIDED[:3]}, "at least 4"),
        ({"rotors": LOPSIDED, "arm_m": 0.3}, "places of their own"),
    ],
)
def test_rotors_that_cannot_fly_are_refused(settings, problem):
    with pytest.raises(BadInputError, match=problem):
        load_scenario("day_chase", settings={"airframe": settings})
