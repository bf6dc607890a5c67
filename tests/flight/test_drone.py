import math
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from testbed.core.geometry import to_euler
from testbed.flight.drone import Drone
from testbed.flight.wander import Wander
from testbed.scenario.schema import Scenario
from testbed.world.actors import Actor
from testbed.world.mesh import box
from testbed.world.scenery import Part, Prop, SceneryBuilder

HOVER, OFF = np.full((1, 4), 0.5), np.zeros((1, 4))
NO_DRAG = {"drag_per_s": 0}


@pytest.fixture
def drone():
    """In the air, with its rotors at hover thrust."""
    with ExitStack() as parts:

        def made(height_m=10.0, velocity=(0, 0, 0), obstacles=(), **sections):
            built = SceneryBuilder()
            for north, east, down, *half_m, yaw in obstacles:
                block = np.array((0, 0, -down)) - half_m, np.array((0, 0, -down)) + half_m
                built.stand(Prop((Part(box(*block, (1, 1, 1), faces=6)),), (block,)), np.array([(north, east)]), yaw)
            it = Drone(Scenario.model_validate(sections), np.zeros(2), 0.0, built.finish().solids)
            body = parts.enter_context(closing(it.body))
            body._p.resetBasePositionAndOrientation(body._drone, (0, 0, -height_m), (0, 0, 0, 1), **body._id)
            body._p.resetBaseVelocity(body._drone, velocity, **body._id)
            body._read()
            it._spin[:] = 0.5
            return it

        yield made


def fly(it, seconds, commands=HOVER, actors=lambda t_s: []):
    """As the loop does. Returns when it first touches anything, or None."""
    for step in range(round(seconds * 250)):
        if step % 5 == 0:
            it.body.surround(actors(it.t_us / 1e6))
        it.step(commands)
        if it.body.touching():
            return it.t_us / 1e6
    return None


def test_half_throttle_hovers(drone):
    assert fly(it := drone(), 2) is None
    assert it.history[-1].position == pytest.approx((0, 0, -10), abs=1e-6)


@pytest.mark.parametrize(
    ("faster", "axis", "sign"), [((1, 2), 0, 1), ((0, 2), 1, 1), ((0, 1), 2, 1), ((2, 3), 2, -1), ((0, 3), 0, -1)]
)
def test_each_pair_of_rotors_turns_the_body_as_on_px4s_iris(drone, faster, axis, sign):
    commands = np.full((1, 4), 0.45)
    commands[0, faster] = 0.55
    fly(it := drone(), 0.2, commands)
    rates = it.body.state[0, 10:]
    assert rates[axis] * sign > 0.2


def test_it_falls_onto_the_ground_when_gravity_says(drone):
    touched_s = fly(drone(height_m=5.0, airframe=NO_DRAG), 2, OFF)
    assert touched_s == pytest.approx(math.sqrt(2 * 4.9 / 9.81) + 0.03, abs=0.015)  # the rotors take 30 ms to stop


@pytest.mark.parametrize("speed_mps", [2, 12, 45])
def test_it_hits_a_thin_pole_at_any_speed_and_misses_one_beside_its_path(drone, speed_mps):
    def towards(east_m):
        pole = (18, east_m, -6, 0.05, 0.05, 6, 0.4)
        return fly(drone(velocity=(speed_mps, 0, 0), obstacles=[pole], airframe=NO_DRAG), 22 / speed_mps)

    assert towards(0.2) == pytest.approx(17.66 / speed_mps, abs=0.03)
    assert towards(0.5) is None


@pytest.mark.parametrize(("height_m", "hit"), [(2.5, True), (3.3, False)])
def test_a_lorry_hits_a_drone_that_hovers_below_its_roof(drone, height_m, hit):
    model = SimpleNamespace(size_m=np.array((8, 2.5, 3.0)))

    def lorry(t_s):
        return [Actor(model, np.array((0, 20 * t_s - 30, 0)), math.pi / 2, 0.0, np.array((0, 20, 0)), 0.0)]

    assert fly(drone(height_m), 2, actors=lorry) == (pytest.approx(1.29, abs=0.03) if hit else None)


@pytest.mark.parametrize("seed", range(3))
def test_free_flight_and_the_crash_after_it_are_bullets_own(drone, monkeypatch, seed):
    def flown():
        it, rng, states = (
            drone(velocity=(6, 0, 0), obstacles=[(6, 0, -10, 0.5, 9, 10, 0.3)]),
            np.random.default_rng(seed),
            [],
        )
        while (touched_s := fly(it, 0.1, rng.uniform(0.42, 0.58, (1, 4)))) is None:
            states.append(it.body.state[0].copy())
        return touched_s, np.array([*states, it.body.state[0]])

    ours = flown()
    monkeypatch.setattr("testbed.flight.body.CALM_MPS", 0)  # every step is then left to Bullet
    bullets = flown()
    assert ours[0] == bullets[0] > 0.5
    assert ours[1] == pytest.approx(bullets[1], abs=1e-6)


def test_clearance_is_from_the_airframes_surface(drone):
    it = drone(obstacles=[(5, 0, -10, 1, 1, 10, 0)])
    it.body.surround([])
    assert it.body.gap_m == pytest.approx(4 - 0.28, abs=0.01)
    assert drone(height_m=2).body.above_ground_m() == pytest.approx(1.9)


def test_wind_carries_it_by_its_drag(drone):
    fly(it := drone(world={"wind": {"speed_mps": 10, "from_deg": 270}}), 1)
    assert it.history[-1].velocity == pytest.approx((0, 10 * -math.expm1(-0.15), 0), abs=0.01)


def test_gusts_do_not_depend_on_how_long_the_take_off_took(drone):
    winds = []
    for take_off_s in (0.2, 1.0):
        fly(it := drone(world={"wind": {"gust_mps": 2}}), take_off_s)
        it.start_chase()
        fly(it, 0.5)
        winds.append(it._wind.tolist())
    assert winds[0] == winds[1] != [[0, 0, 0]]


def test_the_gimbal_keeps_to_its_rate_and_reach(drone):
    it = drone(camera={"gimbal_rate_dps": 60, "gimbal_yaw_deg": 45, "gimbal_pitch_deg": (-60, 0)})
    it.gimbal.wanted = -math.pi / 2, 2.0
    fly(it, 0.5)
    assert math.degrees(to_euler(it.gimbal.attitude)[2]) == pytest.approx(30, abs=0.5)
    fly(it, 1)
    assert np.degrees(to_euler(it.gimbal.attitude)) == pytest.approx((0, -60, 45), abs=0.1)


def test_wander_has_its_sigma_after_a_lag_and_is_that_lags_output():
    source = Wander((2.0, 0.5, 0.0), (1.5, 40), np.random.default_rng(1))
    lagged = source.through_lag((1.7, 0, 1.7))
    assert np.std([lagged.at(t_s) for t_s in np.arange(0, 6000, 1.3)], 0) == pytest.approx((2, 0.5, 0), rel=0.1)
    assert lagged.at(7) + (1.7, 0, 1.7) * lagged.rate(7) == pytest.approx(source.at(7))
