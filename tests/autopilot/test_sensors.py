import math

import numpy as np
import pytest

from testbed.autopilot.faults import GpsError
from testbed.autopilot.globe import to_degrees
from testbed.autopilot.sensors import Sensors
from testbed.controllers.types import Setpoint


def listen(it, seconds, seed=1, error=None):
    sensors, heard = Sensors(seed, it.drone, lambda: error or GpsError(np.zeros(6), 0.0)), []
    for _ in range(round(seconds * 250)):
        it.drone.step(it.autopilot.motors())
        heard += sensors.read()
    return ([m for m in heard if m.get_type() == kind] for kind in ("HIL_SENSOR", "HIL_GPS"))


def column(messages, *names):
    return np.array([[getattr(message, name) for name in names] for message in messages])


def test_at_rest_facing_east(flight):
    imu, gps = listen(flight(north_east=(50, 60), yaw=math.pi / 2, autopilot={"link": "direct"}), 4)
    force, field = column(imu, "xacc", "yacc", "zacc")[100:], column(imu, "xmag", "ymag", "zmag")
    assert force.mean(0) == pytest.approx((0, 0, -9.807), abs=0.01)
    assert force.std(0) == pytest.approx([0.05] * 3, rel=0.15)
    assert field.mean(0) == pytest.approx((0.0125, -0.2152, 0.43), abs=1e-3)
    assert column(imu, "abs_pressure").mean() == pytest.approx(955.98, abs=0.05)  # 488 m in the standard atmosphere
    assert set(np.diff(column(imu, "time_usec")[:, 0])) == {4000}
    assert [sum(m.fields_updated == bits for m in imu) for bits in (0x3F, 0x1BFF)] == [800, 200]
    assert len(gps) == 40
    assert column(gps, "lat", "lon", "alt").mean(0) == pytest.approx((473977420, 85455940, 488000), abs=25)


def test_gps_reports_motion_in_its_own_units_and_owns_up_to_a_fault(flight):
    it = flight(autopilot={"link": "direct"}).launch()
    it.fly(4, Setpoint((2.0, -1.0, -1.0)))
    _, gps = listen(it, 0.5, error=GpsError(np.array((0, 0, -3.0, 0, 0, 0)), 2.0))
    assert column(gps, "vn", "ve", "vd", "vel").mean(0) == pytest.approx((200, -100, -100, 224), abs=10)
    assert gps[-1].alt == pytest.approx(491_450, abs=200)
    assert gps[-1].eph == 202


def test_noise_follows_the_seed(flight):
    readings = [column(next(listen(flight(autopilot={"link": "direct"}), 0.1, seed)), "xgyro") for seed in (1, 1, 2)]
    assert np.array_equal(readings[0], readings[1])
    assert not np.array_equal(readings[0], readings[2])


def test_a_kilometre_north_and_east():
    assert to_degrees(1000, 0) == pytest.approx((47.397742 + 0.0089932, 8.545594), abs=1e-7)
    assert to_degrees(0, 1000)[1] == pytest.approx(8.545594 + 0.0089932 / math.cos(math.radians(47.397742)), abs=1e-6)
