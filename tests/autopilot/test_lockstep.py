import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.autopilot import lockstep
from testbed.autopilot.wire import on_the_wire
from testbed.controllers.types import Setpoint
from testbed.core.errors import CouldNotFinishError

FAULTS = [{"kind": "link_lost", "at_s": 1, "lasts_s": 1.4}, {"kind": "gps_degraded", "at_s": 0.5}]
number = st.floats(-9000, 9000)
vector = st.tuples(number, number, number)
setpoints = st.builds(
    Setpoint, vector, st.sampled_from(("ned", "body", "rates")), number, number, vector, st.none() | number,
    st.none() | st.tuples(number, number), rates=vector, thrust=st.floats(0, 1),
)  # fmt: skip


def wandering(it, pauses_s):
    rng, rows = np.random.default_rng(3), []
    for tick in range(150):
        x, y, z, a, b = rng.normal(0, 2, 5).tolist()
        body = Setpoint((x, y, z / 4), yaw_rate=a, gimbal=(a, b))
        ned = Setpoint((x, y, 0.0), "ned", yaw=b, acceleration=(y, z, 0.0), down_m=-5 + z)
        time.sleep(pauses_s.get(tick, 0))
        ((true, mode, told),) = it.fly(0.02, ned if tick % 3 else body)
        rows.append((mode, true.t_us, *true.position, *true.attitude, true.gimbal, told.t_s, *told.position))
        rows.append((*told.velocity, *told.attitude, told.gimbal))
    return rows


@pytest.mark.parametrize("mount", ["gimbal", "fixed"])
def test_mavsdk_gives_the_direct_flight_however_it_is_held_up(flight, mount):
    """MAVSDK repeats a setpoint after 50 ms, and gives a vehicle up after 3 s. The two fly side by side."""
    pauses_s = dict.fromkeys(range(0, 150, 15), 0.12) | {30: 3.5 * (mount == "gimbal")}
    common = {"exact": False, "camera": {"mount": mount}, "faults": FAULTS}
    direct, held_up, other = (flight(autopilot={"link": link}, **common) for link in ("direct", "mavsdk", "mavsdk"))
    expected = wandering(direct.launch(), {})
    other.launch().fly(0.1, Setpoint((-9.0, 0.0, 0.0)))
    assert wandering(held_up.launch(), pauses_s) == expected
    assert {row[0] for row in expected[::2]} == {"offboard", "hold"}


def test_any_setpoint_comes_out_of_mavlink_as_it_went_in(flight):
    autopilot = flight().launch(1).autopilot

    @settings(max_examples=300)
    @given(setpoints)
    def check(setpoint):
        assert autopilot._lockstep.exchange(setpoint)[0] == on_the_wire(setpoint)

    check()


def test_a_repeat_does_not_pass_for_a_setpoint_that_was_lost(flight, monkeypatch):
    it = flight(camera={"mount": "fixed"}).launch(1)
    it.fly(0.02, Setpoint((1.0, 0.0, 0.0)))
    monkeypatch.setattr(lockstep, "PATIENCE_S", 0.3)
    monkeypatch.setattr(it.autopilot.link, "send", lambda _: None)
    with pytest.raises(CouldNotFinishError, match="did not reach"):
        it.autopilot.command(Setpoint((2.0, 0.0, 0.0)))
