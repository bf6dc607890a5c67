"""A vehicle's end of MAVLink, with the part that is the same behind any autopilot: the gimbal."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.controllers.vehicle.link import GIMBAL_ID
from testbed.core.geometry import Quaternion

STATUS_EVERY_S = 0.5  # of wall time, like all of MAVSDK's time-outs
# PX4's main and sub mode.
MODES = {"takeoff": (4, 2), "hold": (4, 3), "return": (4, 5), "land": (4, 6), "offboard": (6, 0), "terminate": (10, 0)}
MODES |= {"manual": (1, 0), "altitude": (2, 0), "position": (3, 0), "stabilized": (7, 0), "mission": (4, 4)}
GIMBAL_FLAGS = mav.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mav.GIMBAL_DEVICE_FLAGS_YAW_LOCK
RESULTS = {True: mav.MAV_RESULT_ACCEPTED, False: mav.MAV_RESULT_DENIED, None: mav.MAV_RESULT_UNSUPPORTED}
NO_LIMITS = [math.nan] * 6


def codec(system: int = 1, component: int = mav.MAV_COMP_ID_AUTOPILOT1) -> Any:
    """Packs messages as that sender, and parses a stream, skipping what it cannot read."""
    made = mav.MAVLink(None, srcSystem=system, srcComponent=component)
    made.robust_parsing = True
    return made


def gimbal_status(t_ms: int, attitude: Quaternion) -> Any:
    unknown = math.nan
    return mav.MAVLink_gimbal_device_attitude_status_message(
        0, 0, t_ms, GIMBAL_FLAGS, attitude, unknown, unknown, unknown, 0, unknown, unknown, GIMBAL_ID
    )


class Port(ABC):
    """Feed it bytes with `receive`, which is quick and safe to call from anywhere. It answers from its own thread.

    One that is not `threaded` is fed with `take` instead, and sends its status only when told to.
    """

    threaded = True

    def __init__(self, gimbal: bool, transmit: Callable[[bytes], None], system: int = 1) -> None:
        """Starts the thread, so a subclass calls this last."""
        self._has_gimbal, self._transmit, self._codec = gimbal, transmit, codec(system)
        self._sending = threading.Lock()
        self._inbox: SimpleQueue[bytes | None] = SimpleQueue()
        self.receive: Callable[[bytes], None] = self._inbox.put
        self._thread = threading.Thread(target=self._serve, daemon=True)
        if self.threaded:
            self._thread.start()

    @abstractmethod
    def send_status(self) -> None: ...

    @abstractmethod
    def _handle(self, message: Any) -> None: ...

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _send(self, *messages: Any) -> None:
        """Messages, or the bytes of ones that are packed already."""
        with self._sending:
            data = b""
            for message in messages:
                data += message if isinstance(message, bytes) else message.pack(self._codec)
                self._codec.seq = (self._codec.seq + 1) % 256
            self._transmit(data)

    def _acknowledge(self, request: Any, accepted: bool | None, *replies: Any) -> None:
        sender = request.get_srcSystem(), request.get_srcComponent()
        self._send(mav.MAVLink_command_ack_message(request.command, RESULTS[accepted], 0, 0, *sender), *replies)

    def _serve(self) -> None:
        status_due = 0.0
        while True:
            if time.monotonic() >= status_due:
                self.send_status()
                status_due = time.monotonic() + STATUS_EVERY_S
            try:
                data = self._inbox.get(timeout=STATUS_EVERY_S)
            except Empty:
                continue
            if data is None:
                return
            self.take(data)

    def take(self, data: bytes) -> None:
        for message in self._codec.parse_buffer(data) or ():
            self.handle(message)

    def handle(self, message: Any) -> None:
        if not (self._has_gimbal and self._answer_for_gimbal(message)):
            self._handle(message)

    def _answer_for_gimbal(self, message: Any) -> bool:
        if message.get_type() != "COMMAND_LONG":
            return False
        wanted = message.param1 if message.command == mav.MAV_CMD_REQUEST_MESSAGE else None
        if wanted == mav.MAVLINK_MSG_ID_GIMBAL_MANAGER_INFORMATION:
            replies = [mav.MAVLink_gimbal_manager_information_message(0, 0, GIMBAL_ID, *NO_LIMITS)]
        elif wanted == mav.MAVLINK_MSG_ID_GIMBAL_DEVICE_INFORMATION:
            names = b"uav-testbed", b"embedded", b""
            replies = [mav.MAVLink_gimbal_device_information_message(0, *names, 0, 0, 0, 0, 0, *NO_LIMITS, GIMBAL_ID)]
        elif message.command == mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            replies = []
        else:
            return False
        self._acknowledge(message, True, *replies)
        self.send_status()  # MAVSDK takes the next step of discovery on a heartbeat
        return True
