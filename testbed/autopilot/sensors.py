"""IMU, magnetometer, barometer and GPS, as the messages of PX4's Simulator MAVLink API."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.faults import GpsError
from testbed.autopilot.globe import USUAL, field_gauss, to_degrees
from testbed.core.geometry import to_matrix
from testbed.core.seeds import stream
from testbed.flight.drone import Drone
from testbed.flight.rotors import GRAVITY, RATES, STEP_S

# One standard deviation of a sample. PX4 calls a sensor stale if it has none.
NOISE = np.array((*[0.05] * 3, *[0.003] * 3, *[0.002] * 3, 0.01))  # m/s², rad/s, gauss, hPa
GPS_NOISE = np.array((0.02, 0.02, 0.04, 0.02, 0.02, 0.02))  # m, m/s
GPS_ACCURACY_M = (0.3, 0.4)  # as a healthy receiver reports it: horizontal, vertical
SLOW_EVERY_US, GPS_EVERY_US = 20_000, 100_000
IMU_FIELDS, SLOW_FIELDS = 0x3F, 0x1C0 | 0x1A00  # the latter: magnetometer, barometer
FIX_3D, UNKNOWN_COURSE = 3, 65535
# The standard atmosphere.
SEA_LEVEL_HPA, SEA_LEVEL_K, LAPSE_K_PER_M, PRESSURE_EXPONENT = 1013.25, 288.15, 0.0065, 5.25588


class Sensors:
    def __init__(self, seed: int, drone: Drone, gps_error: Callable[[], GpsError]) -> None:
        self._drone, self._gps_error = drone, gps_error
        self._origin = np.zeros(3) if drone.place else drone.history[-1].position  # with no place, it starts at USUAL
        self._altitude_m, self._field_gauss = (drone.place or USUAL).altitude_m, field_gauss(drone.place)
        self._rng = stream(seed, "sensors")

    def read(self) -> list[Any]:
        """The messages of the step just made. The IMU goes last, since it advances PX4's clock."""
        return [self._gps(), self._imu()] if self._drone.t_us % GPS_EVERY_US == 0 else [self._imu()]

    def _imu(self) -> Any:
        before, after = self._drone.history[-2], self._drone.history[-1]
        force = (after.velocity - before.velocity) / STEP_S
        force[2] -= GRAVITY
        altitude_m = self._altitude_m + self._origin[2] - after.position[2]
        kelvin = SEA_LEVEL_K - LAPSE_K_PER_M * altitude_m
        pressure = SEA_LEVEL_HPA * (kelvin / SEA_LEVEL_K) ** PRESSURE_EXPONENT
        axes, rates = to_matrix(after.attitude), self._drone.body.state[0, RATES:]
        true = np.concatenate((force @ axes, rates, self._field_gauss @ axes, (pressure,)))
        values = (true + NOISE * self._rng.standard_normal(len(NOISE))).tolist()
        fields = IMU_FIELDS | SLOW_FIELDS * (after.t_us % SLOW_EVERY_US == 0)
        return mav.MAVLink_hil_sensor_message(after.t_us, *values, 0.0, altitude_m, kelvin - 273.15, fields, 0)

    def _gps(self) -> Any:
        now, error = self._drone.history[-1], self._gps_error()
        motion = np.concatenate((now.position - self._origin, now.velocity))
        motion += error.motion + GPS_NOISE * self._rng.standard_normal(6)
        north, east, down, *velocity = motion.tolist()
        place = (round(angle * 1e7) for angle in to_degrees(north, east, self._drone.place))
        accuracy_cm = (min(round(math.hypot(m, error.sigma_m) * 100), 65534) for m in GPS_ACCURACY_M)
        speeds_cmps = (round(min(max(v, -320), 320) * 100) for v in (math.hypot(*velocity[:2]), *velocity))
        return mav.MAVLink_hil_gps_message(
            *(now.t_us, FIX_3D, *place, round((self._altitude_m - down) * 1000), *accuracy_cm, *speeds_cmps),
            *(UNKNOWN_COURSE, 7 if error.sigma_m else 12),
        )
