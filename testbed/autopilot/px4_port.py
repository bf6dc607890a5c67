"""Between PX4's offboard link and MAVSDK. Most messages pass; the state and the setpoints keep to the clock."""

import select
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.port import MODES, Port, codec, gimbal_status
from testbed.autopilot.px4_simulator import SILENCE_S
from testbed.controllers.vehicle.clock import SLICE_S, patience
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Quaternion

MODE_NAMES = {numbers: name for name, numbers in MODES.items()}
OUR_SYSTEM = 254  # an id of our own, so that PX4's answers to us are told from those to MAVSDK
KEPT = 300  # messages of each kind: more than the longest telemetry delay, at one for each step
BEHIND_MS = 12  # PX4's link may not have sent its last steps, and will not until its clock moves on
BUSY_S = 1.0
RELEASES = {0: "-dev", 64: "-alpha", 128: "-beta", 192: "-rc", 255: ""}


class Offboard:
    """PX4's offboard link, read on the simulation's thread."""

    def __init__(self, udp: socket.socket) -> None:
        self._socket, self._codec, self._peer = udp, codec(OUR_SYSTEM, mav.MAV_COMP_ID_USER1), None
        udp.setblocking(False)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self.heartbeat: Any = None
        self.version = "unknown"
        self.texts: deque[str] = deque(maxlen=50)
        self.onward: Callable[[bytes], None] = lambda _: None
        self._states: dict[str, deque[Any]] = {
            kind: deque(maxlen=KEPT) for kind in ("LOCAL_POSITION_NED", "ATTITUDE_QUATERNION")
        }
        self._pinged = self._echoed = self.late = 0

    @property
    def mode(self) -> str:
        if not self.heartbeat:
            return "unknown"
        main, sub = self.heartbeat.custom_mode >> 16 & 255, self.heartbeat.custom_mode >> 24
        return MODE_NAMES.get((main, sub), f"mode {main}.{sub}")

    def read(self) -> None:
        with suppress(BlockingIOError):
            while True:
                data, sender = self._socket.recvfrom(65536)
                self._peer = self._peer or sender
                if sender == self._peer:
                    for message in self._codec.parse_buffer(data) or ():
                        self._take(message)

    def _take(self, message: Any) -> None:
        kind = message.get_type()
        if message.get_srcComponent() != mav.MAV_COMP_ID_AUTOPILOT1:  # passed on from another of PX4's links
            return
        if kind in self._states:
            self._states[kind].append(message)
            return
        if getattr(message, "target_system", None) == OUR_SYSTEM:
            self._echoed = message.seq if kind == "PING" else self._echoed
            return
        if kind == "HEARTBEAT":
            last, self.heartbeat = self.heartbeat, message
            if last and (last.base_mode, last.custom_mode) == (message.base_mode, message.custom_mode):
                return
        elif kind == "STATUSTEXT":
            self.texts.append(message.text.strip())
        elif kind == "AUTOPILOT_VERSION":
            major, minor, patch, release = message.flight_sw_version.to_bytes(4, "big")
            commit = bytes(reversed(message.flight_custom_version)).hex()[:10]
            self.version = f"{major}.{minor}.{patch}{RELEASES.get(release, '')} ({commit})"
        self.onward(bytes(message.get_msgbuf()))

    def write(self, data: bytes) -> None:
        if self._peer:
            self._socket.sendto(data, self._peer)

    def ask_mode(self) -> None:
        """Unasked, PX4 sends a heartbeat once a second."""
        self.ask(mav.MAV_CMD_REQUEST_MESSAGE, mav.MAVLINK_MSG_ID_HEARTBEAT)

    def ask(self, command: int, first: float, second: float = 0.0) -> None:
        if self.heartbeat:
            target = self.heartbeat.get_srcSystem(), mav.MAV_COMP_ID_AUTOPILOT1
            self.write(mav.MAVLink_command_long_message(*target, command, 0, first, second, *[0] * 5).pack(self._codec))

    def pass_all_to(self, onward: Callable[[bytes], None]) -> None:
        """From now on, its position and attitude too."""
        self.onward, self._states = onward, {}

    def deliver(self, packet: bytes, check: Callable[[], None]) -> None:
        """Returns once PX4 has taken it, which its answer to a ping just behind it shows.

        Some requests, as MAVSDK makes after a pause, keep PX4's receiver busy until the clock moves. Then the setpoint
        is left waiting, and is counted as late.
        """
        self._pinged += 1
        self.write(packet + mav.MAVLink_ping_message(0, self._pinged, 0, 0).pack(self._codec))
        self.late += not self._wait(lambda: self._echoed == self._pinged, BUSY_S, check)
        if self._pinged - self._echoed > SILENCE_S / BUSY_S:
            raise CouldNotFinishError(f"PX4 has taken no setpoint for {SILENCE_S:g} s.")

    def state_at(self, wanted_ms: int, now_ms: int, check: Callable[[], None]) -> tuple[Any, Any]:
        """PX4's last position and attitude up to that time."""
        due_ms = min(wanted_ms, now_ms - BEHIND_MS)
        kinds = self._states.values()
        if not self._wait(lambda: all(kept and kept[-1].time_boot_ms >= due_ms for kept in kinds), SILENCE_S, check):
            raise CouldNotFinishError(f"PX4 has not sent its position and attitude for {SILENCE_S:g} s.")
        for kept in kinds:
            while len(kept) > 1 and kept[1].time_boot_ms <= wanted_ms:
                kept.popleft()
        position, attitude = (kept[0] for kept in kinds)
        return position, attitude

    def _wait(self, done: Callable[[], bool], seconds: float, check: Callable[[], None]) -> bool:
        for _ in patience(seconds):
            self.read()
            if done():
                return True
            if not select.select([self._socket], [], [], SLICE_S)[0]:
                check()
        self.read()
        return done()


class Px4Port(Port):
    """What MAVSDK talks to. It answers for the gimbal, as PX4's gimbal manager would, and passes the rest to PX4."""

    def __init__(self, offboard: Offboard, gimbal: bool, transmit: Callable[[bytes], None]) -> None:
        self._offboard = offboard
        super().__init__(gimbal, transmit, offboard.heartbeat.get_srcSystem())
        offboard.onward = self._send

    def send_status(self) -> None:
        """Repeated on wall time, so that MAVSDK does not give up a PX4 whose clock stands still."""
        self._send(bytes(self._offboard.heartbeat.get_msgbuf()))

    def send_state(self, position: Any, attitude: Any, gimbal: Quaternion | None) -> None:
        pointing = [gimbal_status(attitude.time_boot_ms, gimbal)] if gimbal else []
        self._send(bytes(position.get_msgbuf()), *pointing, bytes(attitude.get_msgbuf()))

    def _handle(self, message: Any) -> None:
        self._offboard.write(bytes(message.get_msgbuf()))
