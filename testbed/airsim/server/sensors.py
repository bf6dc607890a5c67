"""What the served vehicle's instruments read. They have no noise."""

import math
from typing import Any

import numpy as np

from testbed.airsim.calls import DEFAULT_ORIGIN
from testbed.airsim.server.simulator import Simulator
from testbed.core.geometry import Array, to_matrix
from testbed.flight.rotors import GRAVITY

EARTH_RADIUS_M = 6_378_137.0
FIELD_GAUSS = np.array((0.244, 0.037, 0.391))  # NED, about what AirSim has at its origin
GRAVITY_NED = np.array((0, 0, GRAVITY))
Reading = dict[str, Any]


def geo_point(from_start: Array) -> Reading:
    latitude = DEFAULT_ORIGIN["Latitude"]
    north_deg, east_deg = np.degrees(from_start[:2] / EARTH_RADIUS_M)
    longitude = DEFAULT_ORIGIN["Longitude"] + east_deg / math.cos(math.radians(latitude))
    altitude_m = DEFAULT_ORIGIN["Altitude"] - from_start[2]
    return {"latitude": latitude + north_deg, "longitude": longitude, "altitude": altitude_m}


class Sensors:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def _here(self) -> Reading:
        return geo_point(self._simulator.vehicle.pose.position - self._simulator.player_start)

    def _stamped(self, **values: Any) -> Reading:
        return {"time_stamp": self._simulator.stamp_ns} | values

    def home(self) -> Reading:
        return geo_point(self._simulator.vehicle.start - self._simulator.player_start)

    def state(self) -> Reading:
        """As in AirSim, its collision is never filled in."""
        vehicle = self._simulator.vehicle
        return {
            "collision": {"object_id": -1},
            "kinematics_estimated": vehicle.kinematics(),
            "gps_location": self._here(),
            "timestamp": self._simulator.stamp_ns,
            "landed_state": vehicle.in_air,
            "ready": True,
            "can_arm": True,
        }

    def environment(self) -> Reading:
        """The standard atmosphere, up to 11 km."""
        here, position = self._here(), self._simulator.vehicle.kinematics()["position"]
        kelvin = 288.15 - 0.0065 * min(here["altitude"], 11_000)
        pressure_pa = 101_325 * (kelvin / 288.15) ** 5.2559
        air = {"air_pressure": pressure_pa, "temperature": kelvin, "air_density": pressure_pa / (287.053 * kelvin)}
        return {"position": position, "geo_point": here, "gravity": GRAVITY_NED} | air

    def imu(self) -> Reading:
        now = self._simulator.vehicle.kinematics()
        felt = (now["linear_acceleration"] - GRAVITY_NED) @ to_matrix(now["orientation"])
        return self._stamped(
            orientation=now["orientation"], angular_velocity=now["angular_velocity"], linear_acceleration=felt
        )

    def gps(self) -> Reading:
        fix = {"geo_point": self._here(), "eph": 0.1, "epv": 0.1, "fix_type": 3}
        motion = {"velocity": self._simulator.vehicle.velocity, "time_utc": self._simulator.stamp_ns // 1000}
        return self._stamped(gnss=fix | motion, is_valid=True)

    def barometer(self) -> Reading:
        air = self.environment()
        return self._stamped(altitude=air["geo_point"]["altitude"], pressure=air["air_pressure"], qnh=1013.25)

    def magnetometer(self) -> Reading:
        return self._stamped(magnetic_field_body=FIELD_GAUSS @ to_matrix(self._simulator.vehicle.pose.attitude))

    def collision(self) -> Reading:
        """Reading it clears `has_collided`, as in AirSim."""
        vehicle = self._simulator.vehicle
        if not vehicle.hit:
            return {"object_id": -1}
        (t_s, position, name), fresh, vehicle.hit_is_new = vehicle.hit, vehicle.hit_is_new, False
        place = dict.fromkeys(("position", "impact_point"), position - vehicle.start)
        when = {"has_collided": fresh, "time_stamp": self._simulator.epoch_ns + round(t_s * 1e9)}
        return place | when | {"object_name": name, "object_id": self._simulator.objects.id_of(name)}
