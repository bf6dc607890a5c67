"""The vehicle, through MAVSDK. This is the same for the embedded autopilot, PX4 SITL and a real drone."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mavsdk import ComponentType, Configuration, ConnectionResult, Mavsdk, log_subscribe
from mavsdk.plugins import offboard
from mavsdk.plugins.action import Action, ActionError
from mavsdk.plugins.gimbal import ControlMode, Gimbal, GimbalError, GimbalMode, SendMode
from mavsdk.plugins.telemetry import FlightMode, Telemetry

from testbed.controllers.types import Setpoint, VehicleState
from testbed.tracker.errors import BadInputError, CouldNotFinishError

PATIENCE_S = 20.0
WATCHDOG_S = 0.5
Wait = Callable[[], None]  # lets a little time pass; a simulator steps here


def _sleep() -> None:
    time.sleep(0.002)


@contextmanager
def _refusals(doing: str) -> Iterator[None]:
    try:
        yield
    except (ActionError, GimbalError, offboard.OffboardError) as error:
        raise CouldNotFinishError(f"The vehicle refused to {doing}: {error.result.name}") from error


class MavsdkLink:
    """Connect, then `find_vehicle`. With `watchdog_s`, the vehicle is stopped when `send` is not called for that long.

    That guard is needed because MAVSDK repeats the last setpoint from a thread of its own, so PX4's failsafe never sees a
    hung controller. It runs on wall time, so a lockstep simulation passes None.
    """

    def __init__(self, address: str, watchdog_s: float | None = WATCHDOG_S) -> None:
        log_subscribe(lambda *_: True)
        self.sdk = Mavsdk(Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER))
        if (result := self.sdk.add_any_connection(address)) != ConnectionResult.SUCCESS:
            self.sdk.destroy()
            raise BadInputError(f"MAVSDK cannot use the address '{address}': {result.name}")
        self._gimbal: Gimbal | None = None
        self._attitude: Any = None
        self._arrived, self._sending = threading.Condition(), threading.Lock()
        self._closed, self._sent_at = threading.Event(), math.inf
        self._watchdog = threading.Thread(target=self._watch, args=(watchdog_s,), daemon=True)
        if watchdog_s:
            self._watchdog.start()

    def wait_until(self, condition: Callable[[], object], what: str, wait: Wait = _sleep) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline:
                raise CouldNotFinishError(f"Waited {PATIENCE_S:g} s for {what}.")
            wait()

    def find_vehicle(self, gimbal: bool = False) -> None:
        # Short waits, since Ctrl-C is not seen inside one.
        self.wait_until(lambda: self.sdk.first_autopilot(0.1), "an autopilot's heartbeat")
        self.system = system = self.sdk.first_autopilot(0.1)
        self._action, self._offboard, self._telemetry = Action(system), offboard.Offboard(system), Telemetry(system)
        self._telemetry.subscribe_attitude_quaternion(self._on_attitude)
        if gimbal:
            self._gimbal = device = Gimbal(system)
            self.wait_until(lambda: device.gimbal_list().gimbals, "a gimbal")
            with _refusals("hand over its gimbal"):
                device.take_control(1, ControlMode.PRIMARY)

    def _on_attitude(self, attitude: Any, _: object) -> None:
        """Only stores: a blocking call here would hang MAVSDK, and a slow one would lose messages."""
        with self._arrived:
            self._attitude = attitude
            self._arrived.notify()

    @property
    def mode(self) -> str:
        return str(self._telemetry.flight_mode().name).lower()

    def take_off(self, height_m: float) -> None:
        """Arm and start the climb."""
        telemetry = self._telemetry
        self.wait_until(
            lambda: telemetry.health_all_ok() and telemetry.health().is_armable, "the vehicle to be armable"
        )
        with _refusals("take off"):
            self._action.set_takeoff_altitude(height_m)
            # From return or mission mode, an arm() that fails crashes the whole process inside MAVSDK.
            self._action.hold()
            self.wait_until(lambda: telemetry.flight_mode() == FlightMode.HOLD, "hold mode")
            self._action.arm()
            self._action.takeoff()

    def start_offboard(self) -> None:
        self.send(Setpoint())
        with _refusals("enter offboard mode"):
            self._offboard.start()
        self.wait_until(lambda: self.mode == "offboard", "offboard mode")  # is_active() is true even before start()

    def state(self, not_before_s: float = -math.inf) -> VehicleState:
        """The newest state, once an attitude stamped that late has come. The position has no stamp, and is the newest."""
        with self._arrived:
            if not self._arrived.wait_for(
                lambda: self._attitude and self._attitude.timestamp_us > not_before_s * 1e6 - 500, PATIENCE_S
            ):
                raise CouldNotFinishError(f"No telemetry from the vehicle for {PATIENCE_S:g} s.")
            q = self._attitude
        local = self._telemetry.position_velocity_ned()
        p, v = local.position, local.velocity
        if math.isnan(p.north_m):  # until the first message; the velocity reads 0 meanwhile
            raise CouldNotFinishError("The vehicle sends its attitude but no local position.")
        g = self._gimbal.get_attitude(1).quaternion_north if self._gimbal else None
        return VehicleState(
            q.timestamp_us / 1e6,
            np.array((p.north_m, p.east_m, p.down_m)),
            np.array((v.north_m_s, v.east_m_s, v.down_m_s)),
            (q.w, q.x, q.y, q.z),
            (g.w, g.x, g.y, g.z) if g else None,
        )

    def send(self, setpoint: Setpoint) -> None:
        if not setpoint.is_finite():  # MAVSDK would report success
            raise CouldNotFinishError(f"Refusing to send {setpoint}, which is not finite.")
        with self._sending, _refusals("take a setpoint"):
            self._transmit(setpoint)
            self._sent_at = time.monotonic()

    def _transmit(self, setpoint: Setpoint) -> None:
        if setpoint.frame == "body":
            body = offboard.VelocityBodyYawspeed(*setpoint.velocity, math.degrees(setpoint.yaw_rate))
            self._offboard.set_velocity_body(body)
        else:
            yaw_deg, down_m = math.degrees(setpoint.yaw), math.nan if setpoint.down_m is None else setpoint.down_m
            self._offboard.set_position_velocity_acceleration_ned(
                offboard.PositionNedYaw(math.nan, math.nan, down_m, yaw_deg),
                offboard.VelocityNedYaw(*setpoint.velocity, yaw_deg),
                offboard.AccelerationNed(*setpoint.acceleration),
            )
        if self._gimbal and setpoint.gimbal:
            pitch_deg, yaw_deg = map(math.degrees, setpoint.gimbal)
            self._gimbal.set_angles(1, 0.0, pitch_deg, yaw_deg, GimbalMode.YAW_LOCK, SendMode.STREAM)

    def _watch(self, silence_s: float) -> None:
        while not self._closed.wait(silence_s / 5):
            with self._sending:
                if time.monotonic() - self._sent_at > silence_s:
                    self._transmit(Setpoint())
                    self._sent_at = math.inf  # MAVSDK repeats the stop from here on

    def close(self) -> None:
        self._closed.set()
        if self._watchdog.is_alive():
            self._watchdog.join()
        self.sdk.destroy()
