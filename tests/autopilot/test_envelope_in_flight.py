"""Controllers that dive, climb or bolt stay inside the envelope, on either autopilot."""

import math

import numpy as np
import pytest

from testbed.controllers.envelope import Envelope
from testbed.controllers.types import Setpoint, Sighting, Situation
from testbed.loop.briefing import brief

LIMITS = {"height_m": 6, "min_height_m": 3, "max_height_m": 10, "max_radius_m": 30, "max_speed_mps": 5}
LIMITS |= {"max_climb_mps": 2, "max_descent_mps": 1, "max_accel_mps2": 4}
RECKLESS = {  # each with its seconds, and a limit that it must meet
    "dive": (Setpoint((0, 0, 50)), 6, "floor"),
    "climb": (Setpoint((0, 0, -50)), 7, "ceiling"),
    "dig": (Setpoint(frame="ned", down_m=30), 9, "floor"),
    "lift": (Setpoint(frame="ned", acceleration=(0, 0, -50), down_m=-500), 7, "ceiling"),
    "bolt": (Setpoint((50, 0, 0)), 12, "fence"),
    "circle": (Setpoint((50, 0, 0), yaw_rate=0.15), 15, "fence"),
    "push": (Setpoint((-50, 5, 0), "ned", acceleration=(-50, 0, 0)), 15, "fence"),
    "fall": (Setpoint(frame="rates", thrust=0), 10, "descent"),
    "flip": (Setpoint(frame="rates", rates=(8, 0, 0), thrust=0.6), 3, "tilt"),
    "rocket": (Setpoint(frame="rates", thrust=1), 7, "ceiling"),
}


@pytest.fixture(params=["embedded", "real_px4"])
def autopilot(request):
    return {"link": "direct"} if request.param == "embedded" else request.getfixturevalue(request.param)


def test_one_reckless_controller_after_another_stays_inside(flight, autopilot):
    it = flight(exact=False, follow=LIMITS, autopilot=autopilot, camera={"mount": "fixed"}).launch(6)
    envelope, state = Envelope(brief(it.scenario, (0, 0))), it.autopilot.telemetry()
    for name, (asked, seconds, limit) in RECKLESS.items():
        track, acted = [], set()
        for _ in range(seconds * 50):
            now = Situation(it.drone.t_us / 1e6, 0.02, state, Sighting(0, None), None)
            setpoint = envelope.apply(asked, now, 0)
            ((true, mode, state),) = it.fly(0.02, setpoint)
            track.append((*true.position, *true.velocity))
            acted.update(setpoint.envelope.split())
        north, east, down, *velocity = np.array(track).T
        gained_mps = np.hypot(*(each[25:] - each[:-25] for each in velocity[:2]))
        assert limit in acted and mode == "offboard", name
        assert (-down).min() > 3 - 0.2 and (-down).max() < 10 + 0.2, name  # less the error of its own position
        assert np.hypot(north, east).max() < 30, name
        assert np.hypot(*velocity[:2]).max() < 5 * 1.2, name  # the autopilot overshoots
        if asked.frame != "rates":
            assert velocity[2].min() > -2 * 1.2 and velocity[2].max() < 1 * 1.3, name
            assert gained_mps.max() / 0.5 < 4 * 1.25, name


def test_one_that_spins_and_slips_along_the_fence_on_late_telemetry_stays_inside(flight, autopilot):
    limits = LIMITS | {"max_radius_m": 10, "max_speed_mps": 12, "max_accel_mps2": 9}
    sections = {"follow": limits, "telemetry": {"latency_ms": 100}, "camera": {"mount": "fixed"}}
    it = flight(autopilot=autopilot, **sections).launch(6)
    envelope, state = Envelope(brief(it.scenario, (0, 0))), it.autopilot.telemetry()
    for _ in range(10 * 50):
        way = math.atan2(state.position[1], state.position[0]) - 1 - state.yaw
        asked = Setpoint((50 * math.cos(way), 50 * math.sin(way), 0), yaw_rate=1.5)
        now = Situation(it.drone.t_us / 1e6, 0.02, state, Sighting(0, None), None)
        ((true, _, state),) = it.fly(0.02, envelope.apply(asked, now, 0))
        assert math.hypot(*true.position[:2]) < 10
    assert math.hypot(*true.position[:2]) > 5
