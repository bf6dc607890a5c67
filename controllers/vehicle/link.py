"""The vehicle, through MAVSDK. This is the same for the embedded autopilot, PX4 SITL and a real drone."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from mavsdk import ComponentType, Configuration, ConnectionResult, Mavsdk, log_subscribe
from mavsdk.exceptions import MavsdkError
from mavsdk.plugins import offboard
from mavsdk.plugins.action import Action
from mavsdk.plugins.gimbal import ControlMode, Gimbal, GimbalMode, SendMode
from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkMessage
from mavsdk.plugins.param import Param
from mavsdk.plugins.telemetry import LandedState, Telemetry

from testbed.controllers.envelope import CONTROLLER_SILENT_S
from testbed.controllers.types import Setpoint, VehicleState
from testbed.controllers.vehicle.clock import SLICE_S, patience
from testbed.controllers.vehicle.monitor import AUTOPILOT, Monitor
from testbed.controllers.vehicle.parameters import read_parameter, write_parameter
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Array

PATIENCE_S = 20.0
STATUS_HZ = 5.0
GIMBAL_ID = 1
RANGE_HZ = 20.0
# MAVLink's numbers: three commands and three messages.
DISTANCE_SENSOR = 132
TAKE_OFF, SET_MESSAGE_INTERVAL, REQUEST_MESSAGE, HEARTBEAT, GIMBAL_ATTITUDE = 22, 511, 512, 0, 285
LAST_SERVO_GIMBAL = 6  # up to this, a gimbal's id means that its manager speaks for it; above, it is its component
HOME_DRIFTS_M = 5.0  # a home that moves further in flight was put there by someone, and says nothing of the ground
NO_GIMBAL = (
    "a gimbal. A MAVLink gimbal needs MNT_MODE_IN 4, MNT_MODE_OUT 2, and MAV_n_FORWARD 1 for its port and this "
    "computer's"
)
METRES_PER_DEGREE = math.radians(6_371_000)


@cache
def _silence_mavsdk() -> None:
    """Once only: subscribing again frees the earlier callback, which the native library may still call."""
    log_subscribe(lambda *_: True)


@contextmanager
def _refusals(doing: str) -> Iterator[None]:
    try:
        yield
    except MavsdkError as error:
        raise CouldNotFinishError(f"The vehicle refused to {doing}: {error.result.name}") from error


def _way(start: Any, end: Any) -> Array:
    """North, east and down between two of MAVSDK's places."""
    north = (end.latitude_deg - start.latitude_deg) * METRES_PER_DEGREE
    east = ((end.longitude_deg - start.longitude_deg + 180) % 360 - 180) * METRES_PER_DEGREE
    down = start.absolute_altitude_m - end.absolute_altitude_m
    return np.array((north, east * math.cos(math.radians(start.latitude_deg)), down))


class MavsdkLink:
    """Connect, then `find_vehicle`. With `watchdog_s`, the vehicle is stopped when `send` is not called for that long.

    That guard is needed because MAVSDK repeats the last setpoint from a thread of its own, so PX4's failsafe never
    sees a hung controller. It runs on wall time, so a lockstep simulation passes None.
    """

    def __init__(self, address: str, watchdog_s: float | None = CONTROLLER_SILENT_S) -> None:
        _silence_mavsdk()
        self.sdk = Mavsdk(Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER))
        if (result := self.sdk.add_any_connection(address)) != ConnectionResult.SUCCESS:
            self.sdk.destroy()
            raise BadInputError(f"MAVSDK cannot use the address '{address}': {result.name}")
        self.origin: Array = np.zeros(3)  # of the autopilot's local frame, in the frame of states and setpoints
        self.modes: list[str] = []  # every mode reported so far, without repeats, so that none passes unseen
        self.heard_at = -math.inf  # when the newest attitude came, by time.monotonic
        self.monitor = Monitor()  # of a real vehicle, from `start_monitor` on
        self._home: Any = None  # where the frame's origin is, if it is kept at home
        self._gimbal: Gimbal | None = None
        self._direct: MavlinkDirect | None = None
        self._has_gimbal_control = False
        self._attitude: Any = None
        self._arrived, self._sending = threading.Condition(), threading.Lock()
        self._abandoned, self._sent_at = threading.Event(), math.inf
        self._watchdog = threading.Thread(target=self._watch, args=(watchdog_s,), daemon=True)
        if watchdog_s:
            self._watchdog.start()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        for _ in patience(PATIENCE_S):
            if condition():
                return
            if self._abandoned.wait(0.002):
                break
        raise CouldNotFinishError(f"Waited {PATIENCE_S:g} s for {what}.")

    def find_vehicle(self, gimbal: bool = False) -> None:
        """Only listens and asks: it commands nothing."""
        self.wait_until(lambda: self.sdk.first_autopilot(SLICE_S), "an autopilot's heartbeat")
        self.system = system = self.sdk.first_autopilot(SLICE_S)
        self._action, self._offboard, self._telemetry = Action(system), offboard.Offboard(system), Telemetry(system)
        self._parameters = Param(system)
        self._telemetry.subscribe_attitude_quaternion(self._on_attitude)
        self._telemetry.subscribe_flight_mode(self._on_mode)
        if gimbal:
            self._gimbal = device = Gimbal(system)
            self.wait_until(lambda: device.gimbal_list().gimbals, NO_GIMBAL)

    # These two only store: a blocking call in a callback would hang MAVSDK, and a slow one would lose messages.
    def _on_attitude(self, attitude: Any, _: object) -> None:
        with self._arrived:
            self._attitude, self.heard_at = attitude, time.monotonic()
            self._arrived.notify()

    def _on_mode(self, mode: Any, _: object) -> None:
        if self.modes[-1:] != [name := mode.name.lower()]:
            self.modes.append(name)

    @property
    def mode(self) -> str:
        return self.modes[-1] if self.modes else "unknown"

    @property
    def armable(self) -> bool:
        return bool(self._telemetry.health_all_ok() and self._telemetry.health().is_armable)  # the first omits it

    @property
    def armed(self) -> bool:
        return bool(self._telemetry.armed())

    @property
    def in_air(self) -> bool | None:
        """None until the vehicle has said; MAVSDK's own answer is False meanwhile."""
        return None if self._telemetry.landed_state() == LandedState.UNKNOWN else bool(self._telemetry.in_air())

    def request_rates(self, state_hz: float) -> None:
        """PX4's own rates would bring the position at 30 Hz, and a change of mode up to a second late.

        It refuses any other rate for its heartbeat, so from now on the watchdog asks for one on each of its rounds.
        """
        telemetry = self._telemetry
        with _refusals("set its telemetry rates"):
            telemetry.set_rate_attitude_quaternion(state_hz)
            telemetry.set_rate_position_velocity_ned(state_hz)
            for set_rate in (telemetry.set_rate_health, telemetry.set_rate_home, telemetry.set_rate_in_air):
                set_rate(STATUS_HZ)
            self._direct = MavlinkDirect(self.system)

    def start_monitor(self, gimbal_hz: float) -> None:
        """For a real vehicle, after `request_rates`. A gimbal is asked itself, as PX4 only passes on what it sends."""
        assert self._direct
        self.monitor.listen(self._direct, self._telemetry, self._gimbal)
        with _refusals("set its telemetry rates"):
            self._telemetry.set_rate_position(STATUS_HZ)
            self._ask(SET_MESSAGE_INTERVAL, DISTANCE_SENSOR, 1e6 / RANGE_HZ)
            if self._gimbal:
                self._telemetry.set_rate_attitude_euler(gimbal_hz)  # by which MAVSDK turns a gimbal's yaw to north
                found = self._gimbal.gimbal_list().gimbals[GIMBAL_ID - 1]
                own = found.gimbal_device_id > LAST_SERVO_GIMBAL
                component = found.gimbal_device_id if own else found.gimbal_manager_component_id
                self._ask(SET_MESSAGE_INTERVAL, GIMBAL_ATTITUDE, 1e6 / gimbal_hz, component)

    def _command(self, command: int, component: int = AUTOPILOT, **values: float | None) -> MavlinkMessage:
        """For one that MAVSDK has no call for. None is sent as NaN, and what is left out as 0."""
        fields = json.dumps({"command": command} | values)
        return MavlinkMessage("COMMAND_LONG", 0, 0, self.system.get_system_id(), component, fields)

    def _ask(self, command: int, message: int, interval_us: float = 0.0, component: int = AUTOPILOT) -> None:
        """The answer is not waited for."""
        if self._direct:
            self._direct.send_message(self._command(command, component, param1=float(message), param2=interval_us))

    def parameter(self, name: str) -> float | None:
        """None if the vehicle has no such one."""
        with _refusals(f"tell {name}"):
            return read_parameter(self._parameters, name)

    def set_parameters(self, values: dict[str, float]) -> None:
        """For a simulated vehicle. PX4 stores them for good."""
        for name, value in values.items():
            with _refusals(f"set {name}"):
                write_parameter(self._parameters, name, value)

    def measure_from_home(self) -> None:
        """Put the frame's origin at home, and keep it there. The autopilot's own is wherever its estimator started."""
        telemetry = self._telemetry
        self.wait_until(
            lambda: math.isfinite(telemetry.home().latitude_deg + telemetry.position().latitude_deg) and self._newest(),
            "the vehicle's position, attitude and home",
        )
        home = telemetry.home()
        self.origin = self.origin + _way(home, telemetry.position()) - self.state().position
        self._home = home

    def _follow_home(self) -> None:
        """PX4 moves home to the vehicle when it arms, and then corrects its height for the receiver's drift."""
        if self._home:
            moved = _way(self._home, home := self._telemetry.home())
            self._home = home
            if math.hypot(*moved[:2]) < HOME_DRIFTS_M or not self.in_air:
                self.origin = self.origin - moved

    def _arm(self) -> None:
        self.wait_until(lambda: self.armable, "the vehicle to be armable")
        with _refusals("arm"):
            self.hold()  # from return or mission mode, an arm() that fails crashes the whole process inside MAVSDK
            self._action.arm()

    def launch(self, height_m: float) -> None:
        """Arm a simulated vehicle and start the climb. This changes its MIS_TAKEOFF_ALT."""
        with _refusals("take off"):
            self._action.set_takeoff_altitude(height_m)
            self._arm()
            self._action.takeoff()

    def take_off(self, climb_m: float) -> None:
        """The same for a real one. The height goes in the command, since MAVSDK would store it in a parameter."""
        assert self._direct
        self._arm()
        values: dict[str, float | None] = {f"param{number}": None for number in range(1, 7)}  # here, as it heads
        values["param7"] = self._telemetry.position().absolute_altitude_m + climb_m
        with _refusals("take off"):
            answer = json.loads(self._direct.send_command(self._command(TAKE_OFF, AUTOPILOT, **values)).fields_json)
        if answer["result"]:
            raise CouldNotFinishError("The vehicle refused to take off. It is armed, and PX4 will disarm it by itself.")

    def hold(self) -> None:
        with _refusals("hold"):
            self._action.hold()
        self.wait_until(lambda: self.mode == "hold", "hold mode")

    def take_gimbal(self) -> None:
        if self._gimbal and not self._has_gimbal_control:
            with _refusals("hand over its gimbal"):
                self._gimbal.take_control(GIMBAL_ID, ControlMode.PRIMARY)
            self._has_gimbal_control = True

    def release_gimbal(self) -> None:
        if self._gimbal and self._has_gimbal_control:
            self._has_gimbal_control = False
            with _refusals("take back its gimbal"):
                self._gimbal.release_control(GIMBAL_ID)

    def start_offboard(self) -> None:
        self.take_gimbal()
        self.send(Setpoint())  # just before, since MAVSDK forgets a setpoint after 3 s outside offboard mode
        known = max(len(self.modes) - 1, 0)
        with _refusals("enter offboard mode"):
            self._offboard.start()
        self.wait_until(lambda: "offboard" in self.modes[known:], "offboard mode")  # is_active() is true too early

    def state(self, not_before_s: float = -math.inf) -> VehicleState:
        """The newest state, once an attitude stamped that late has come. The position has no stamp."""
        for _ in patience(PATIENCE_S):
            with self._arrived:
                if self._arrived.wait_for(
                    lambda: self._attitude and self._attitude.timestamp_us > not_before_s * 1e6 - 500, SLICE_S
                ):
                    break
        else:
            raise CouldNotFinishError(f"No telemetry from the vehicle for {PATIENCE_S:g} s.")
        if state := self._newest():
            return state
        raise CouldNotFinishError(
            "The vehicle sends its attitude, but not its local position or its gimbal's attitude."
        )

    def _newest(self) -> VehicleState | None:
        q, local = self._attitude, self._telemetry.position_velocity_ned()
        p, v = local.position, local.velocity
        self._follow_home()
        with _refusals("report its gimbal"):
            g = self._gimbal.get_attitude(GIMBAL_ID).quaternion_north if self._gimbal else None
        # Until its first message the position is NaN, though the velocity reads 0.
        if q is None or math.isnan(p.north_m + p.down_m) or (g and not abs(g.w) + abs(g.x) + abs(g.y) + abs(g.z) > 0):
            return None
        return VehicleState(
            q.timestamp_us / 1e6,
            self.origin + np.array((p.north_m, p.east_m, p.down_m)),
            np.array((v.north_m_s, v.east_m_s, v.down_m_s)),
            (q.w, q.x, q.y, q.z),
            (g.w, g.x, g.y, g.z) if g else None,
        )

    def send(self, setpoint: Setpoint) -> None:
        if not setpoint.is_finite():  # MAVSDK would report success
            raise CouldNotFinishError(f"Refusing to send {setpoint}, which is not finite.")
        with self._sending:
            self._transmit(setpoint)
            self._sent_at = time.monotonic()

    def _transmit(self, setpoint: Setpoint) -> None:
        with _refusals("take a setpoint"):
            if setpoint.frame == "body":
                body = offboard.VelocityBodyYawspeed(*setpoint.velocity, math.degrees(setpoint.yaw_rate))
                self._offboard.set_velocity_body(body)
            elif setpoint.frame == "rates":
                rates = offboard.AttitudeRate(*map(math.degrees, setpoint.rates), setpoint.thrust)
                self._offboard.set_attitude_rate(rates)
            else:
                yaw_deg = math.degrees(setpoint.yaw)
                down_m = math.nan if setpoint.down_m is None else setpoint.down_m - self.origin[2]
                self._offboard.set_position_velocity_acceleration_ned(
                    offboard.PositionNedYaw(math.nan, math.nan, down_m, yaw_deg),
                    offboard.VelocityNedYaw(*setpoint.velocity, yaw_deg),
                    offboard.AccelerationNed(*setpoint.acceleration),
                )
            if self._gimbal and setpoint.gimbal:
                pitch_deg, yaw_deg = map(math.degrees, setpoint.gimbal)
                self._gimbal.set_angles(GIMBAL_ID, 0.0, pitch_deg, yaw_deg, GimbalMode.YAW_LOCK, SendMode.STREAM)

    def _watch(self, silence_s: float) -> None:
        while not self._abandoned.wait(silence_s / 5):
            with self._sending, suppress(CouldNotFinishError):  # a stop that fails is tried again
                if time.monotonic() - self._sent_at > silence_s:
                    self._transmit(Setpoint())
                    self._sent_at = math.inf  # MAVSDK repeats the stop from here on
            with suppress(MavsdkError):
                self._ask(REQUEST_MESSAGE, HEARTBEAT)

    def abandon(self) -> None:
        """Make every wait give up, on any thread."""
        self._abandoned.set()

    def close(self) -> None:
        """Ends MAVSDK's repeats and commands nothing. Its own way, stop(), would switch the vehicle to hold."""
        self.abandon()
        if self._watchdog.is_alive():
            self._watchdog.join()
        self.sdk.destroy()
