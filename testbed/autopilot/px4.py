"""PX4 SITL flying our airframe in lockstep, commanded through MAVSDK."""

import math
import select
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from testbed.autopilot.base import Autopilot
from testbed.autopilot.lockstep import LINK_NAME, Lockstep
from testbed.autopilot.px4_parent import OFFBOARD_PORT, SIMULATOR_PORT, open_ports
from testbed.autopilot.px4_port import Offboard, Px4Port
from testbed.autopilot.px4_process import AIRFRAME, Px4Process, rotor_parameters
from testbed.autopilot.px4_simulator import SimulatorSocket
from testbed.autopilot.sensors import Sensors
from testbed.controllers.types import Setpoint, VehicleState
from testbed.controllers.vehicle.clock import SLICE_S, patience
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array
from testbed.flight.drone import STEP_US, Drone
from testbed.flight.rotors import ATTITUDE, down_axis
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import PHYSICS_HZ, Scenario

BOOT_S = 20.0  # of wall time
ARMABLE_WITHIN_S = 15.0  # of simulated time; it takes 4 to 6
MODE_EVERY_US = 100_000  # as often as PX4 checks its failsafes
NEAR_TILT_LIMIT_DEG = 2.0


class Px4Autopilot(Autopilot):
    """PX4 is started by `launch`, so that a failure to start is in the run's record."""

    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self._settings = scenario.autopilot
        self._sensors = Sensors(scenario.seed, drone, lambda: self._gps_error(self._receiver_error))
        self._parameters = {"COM_OBL_RC_ACT": DEFAULTS["COM_OBL_RC_ACT"]} | rotor_parameters(scenario.airframe)
        self._parameters |= scenario.autopilot.parameters
        self._limits = DEFAULTS | self._parameters
        self._parts = ExitStack()
        self._process: Px4Process | None = None
        self._offboard: Offboard | None = None
        self._speed_mps, self._frame = 0.0, "body"  # of the last setpoint

    @property
    def mode(self) -> str:
        return self._offboard.mode if self._offboard else "unknown"

    @property
    def limited(self) -> bool:
        """PX4 does not say, so this is judged from the speed asked for and the tilt flown."""
        level = down_axis(*self._drone.body.state[0, ATTITUDE : ATTITUDE + 4].tolist())[2]
        steepest = math.radians(self._limits["MPC_TILTMAX_AIR"] - NEAR_TILT_LIMIT_DEG)
        return self._speed_mps > self._limits["MPC_XY_VEL_MAX"] or level < math.cos(steepest)

    def _take_off(self, height_m: float) -> None:
        drone = self._drone
        offboard = self._boot()
        self._lockstep = Lockstep(bool(drone.gimbal))
        self._own_link = own = self._parts.enter_context(ExitStack())
        self.link = link = own.enter_context(closing(self._lockstep.link))
        self._port = own.enter_context(closing(Px4Port(offboard, bool(drone.gimbal), self._lockstep.to_mavsdk)))
        self._lockstep.connect(self._port)
        self._while_flying(self._configure)
        deadline_us = drone.t_us + ARMABLE_WITHIN_S * 1e6
        for _ in patience(BOOT_S):
            if link.armable or drone.t_us > deadline_us:
                break
            self._fly(SLICE_S)
        if not link.armable:
            said = (self._process.complaints() if self._process else []) + list(offboard.texts)
            reasons = dict.fromkeys(text.strip() for text in said if text.startswith("Preflight"))
            raise CouldNotFinishError(f"PX4 never became armable. {'; '.join(reasons) or 'It gave no reason.'}")
        self._simulator.booted = True
        resting = drone.history[-1].position
        link.origin = resting + self._gps_error(self._receiver_error).motion[:3] - self._receive().position
        self._while_flying(lambda: link.launch(height_m + resting[2]))
        self._climb(height_m)
        self._take_over()

    def _take_over(self) -> None:
        self._while_flying(self.link.start_offboard, self._lockstep.exchange(Setpoint())[1])
        self._deliver(Setpoint())

    def _boot(self) -> Offboard:
        listener, udp = self._open()
        self._parts.enter_context(udp)
        self._offboard = offboard = Offboard(udp)
        waiting = patience(BOOT_S)
        with listener:
            for _ in waiting:
                self._check()
                if select.select([listener], [], [], SLICE_S)[0]:
                    break
            else:
                port = listener.getsockname()[1]
                raise CouldNotFinishError(
                    f"No PX4 connected to TCP port {port} within {BOOT_S:g} s. It is started with "
                    f"PX4_SYS_AUTOSTART={AIRFRAME} px4 -i {port - SIMULATOR_PORT}, afresh for each run."
                )
            simulator = SimulatorSocket(listener.accept()[0], self._drone.commands.size)
            self._simulator = self._parts.enter_context(closing(simulator))
        self._drone.step(self._drone.commands)  # an accelerometer needs a step behind it
        for _ in patience(BOOT_S):
            if offboard.heartbeat:
                return offboard
            self._fly(SLICE_S)
        raise CouldNotFinishError(f"PX4 sent no heartbeat to UDP port {udp.getsockname()[1]} within {BOOT_S:g} s.")

    def _open(self) -> tuple[socket.socket, socket.socket]:
        if self._settings.start != "external":
            self._process = self._parts.enter_context(closing(Px4Process(self._settings, self._parameters)))
            return self._process.start()
        instance = self._settings.instance
        try:
            return open_ports(instance)
        except OSError as error:
            ports = f"TCP {SIMULATOR_PORT + instance} and UDP {OFFBOARD_PORT + instance}"
            raise CouldNotFinishError(f"Cannot open {ports} for PX4 instance {instance}: {error.strerror}.") from error

    def _configure(self) -> None:
        self.link.find_vehicle(gimbal=bool(self._drone.gimbal))
        self.link.set_parameters(self._parameters)  # also those set at boot, where a wrong name goes unnoticed
        self.link.request_rates(PHYSICS_HZ)

    def _while_flying(self, blocking: Callable[[], None], setpoint: bytes = b"") -> None:
        """MAVSDK's calls wait for answers that PX4 gives only while its clock runs."""
        assert self._offboard
        with ThreadPoolExecutor(1) as pool, ExitStack() as on_failure:
            on_failure.callback(self.link.abandon)
            if setpoint:
                self._offboard.deliver(setpoint, self._check)
                self._fly(2 * SLICE_S)  # for PX4's checks to notice it
            call = pool.submit(blocking)
            while not call.done():
                if setpoint:
                    self._offboard.deliver(setpoint, self._check)
                self._fly(SLICE_S / 5)
            on_failure.pop_all()
        call.result()

    def _fly(self, seconds: float) -> None:
        for _ in range(round(seconds * PHYSICS_HZ)):
            self._drone.step(self.motors())

    def _check(self) -> None:
        if self._process and (ending := self._process.ending()):
            raise CouldNotFinishError(ending)

    def motors(self) -> Array:
        assert self._offboard
        try:
            motors = self._simulator.step(self._sensors.read(), self._drone.t_us)
        except OSError as error:
            ending = self._process and self._process.ending(wait_s=2.0)
            raise CouldNotFinishError(ending or "PX4 closed its connection to the simulator.") from error
        self._offboard.read()
        if self._drone.t_us % MODE_EVERY_US == 0:
            self._offboard.ask_mode()
        return motors

    def _receive(self) -> VehicleState:
        assert self._offboard
        history, now_us = self._drone.history, self._drone.t_us
        wanted_us = now_us - self._delay_steps * STEP_US
        position, attitude = self._offboard.state_at(wanted_us // 1000, now_us // 1000, self._check)
        age_steps = min((now_us - attitude.time_boot_ms * 1000) // STEP_US, len(history) - 1)
        self._port.send_state(position, attitude, self._blurred(history[-1 - age_steps]).gimbal)
        return self.link.state(attitude.time_boot_ms / 1000)

    def _deliver(self, setpoint: Setpoint) -> None:
        assert self._offboard
        if self._frame == "rates" != setpoint.frame:  # PX4 keeps to the last body rates for up to half a second more
            hover = Setpoint(frame="rates", thrust=self._limits["MPC_THR_HOVER"])
            self._offboard.deliver(self._lockstep.exchange(hover)[1], self._check)
        self._frame = setpoint.frame
        received, packet = self._lockstep.exchange(setpoint)
        self._offboard.deliver(packet, self._check)
        self._speed_mps = math.hypot(*received.velocity[:2])
        if received.gimbal and self._drone.gimbal:
            self._drone.gimbal.wanted = received.gimbal

    def describe(self) -> dict[str, str]:
        version = self._offboard.version if self._offboard else "unknown"
        program = {"program": str(self._process.program)} if self._process else {}
        late = {"late setpoints": str(self._offboard.late)} if self._offboard and self._offboard.late else {}
        return {"name": "px4", "version": version, "start": self._settings.start, **program, "link": LINK_NAME, **late}

    def keep_logs(self, folder: Path) -> None:
        if self._process:
            self._process.keep_logs(folder)

    def close(self) -> None:
        self._parts.close()
