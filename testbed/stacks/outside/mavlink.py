"""Any program that speaks MAVLink: it gets a vehicle over UDP and a video stream, in real time."""

import math
import socket
import struct
import time
from collections import deque
from contextlib import ExitStack, closing, suppress

from testbed.autopilot.program_port import ProgramPort
from testbed.controllers.types import DepthFrame, Mission, RangeReading, Setpoint, VehicleState
from testbed.core.errors import CouldNotFinishError
from testbed.core.stopwatch import Stopwatch
from testbed.hil.profile import summarise
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.boxes import as_track
from testbed.stacks.outside.program import ProgramStack
from testbed.stacks.outside.settings import StackSettings
from testbed.stacks.outside.video_stream import QUALITY, Shown, VideoStream
from testbed.stacks.seam import Picture

LOOPBACK = "127.0.0.1"
# Clear of PX4's own, where a real vehicle may be heard, and of those that the system hands out.
PORTS = range(24540, 25540)
SO_TIMESTAMP, TIMEVAL = 29, struct.Struct("ll")  # Linux's
MOST_DATAGRAMS = 200  # at a physics step, so that a flood cannot stop the clock


class MavlinkStack(ProgramStack):
    """One number serves as the video's TCP port and the program's UDP port, so holding the first reserves both."""

    reads_depth = False

    def __init__(
        self, settings: StackSettings, scenario: Scenario, mission: Mission, stopwatch: Stopwatch, vehicle: ProgramPort
    ) -> None:
        super().__init__(settings, scenario, mission, stopwatch)
        self._vehicle = vehicle
        self._pictures: list[Picture] = []
        self._arrivals_us: dict[int, int] = {}  # of the pictures, by number
        self._received: deque[tuple[float, bytes]] = deque()  # each with the wall clock at its arrival
        self._open_ports()
        vehicle.transmit, vehicle.on_box = self._transmit, self._on_box

    def _open_ports(self) -> None:
        problem = None
        for port in [self._settings.port] if self._settings.port else PORTS:
            try:
                with ExitStack() as parts:
                    self._udp = parts.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                    self._udp.connect((self._remote or LOOPBACK, port))  # so it hears nobody else
                    self._video = VideoStream(self._udp.getsockname()[0], port, self._remote)
                    parts.callback(self._video.close)
                    if self._settings.launch and not self._remote:
                        with closing(socket.socket(type=socket.SOCK_DGRAM)) as trial:
                            trial.bind((LOOPBACK, port))  # MAVSDK would share it with its owner without a word
                    self._parts.push(parts.pop_all())
            except OSError as error:
                problem = error.strerror
                continue
            self._udp.setblocking(False)
            self._udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
            self._address = f"{'0.0.0.0' if self._remote else LOOPBACK}:{port}"
            return
        raise CouldNotFinishError(f"Cannot use port {self._settings.port or PORTS[0]} for the stack: {problem}.")

    def _start(self) -> None:
        urls = {"TESTBED_MAVLINK": f"udpin://{self._address}", "TESTBED_PYMAVLINK": f"udpin:{self._address}"}
        self._launch(urls | {"TESTBED_VIDEO": self._video.url})

    def _transmit(self, data: bytes) -> None:
        with suppress(OSError):  # nobody listens yet
            self._udp.send(data)

    def add_state(self, state: VehicleState) -> None:
        super().add_state(state)
        self._vehicle.send_state(state)

    def add_range(self, reading: RangeReading) -> None:
        assert self._mission.range_finder
        self._vehicle.send_range(self._mission.range_finder, reading.metres, self._now_us / 1e6 - reading.t_s)

    def add_depth(self, frame: DepthFrame) -> None:
        pass

    def _take_picture(self, picture: Picture) -> None:
        self._pictures.append(picture)

    def _exchange(self, now_us: int) -> Setpoint | None:
        """What arrived while the simulator was busy acts at the time at which it arrived, and never sooner."""
        for picture in self._pictures:
            assert picture.image is not None
            self._arrivals_us[picture.number] = picture.arrived_us
            late_s = self._pace.simulated_s(now_at := time.monotonic()) - picture.arrived_us / 1e6
            self._video.show(Shown(picture.image, picture.number, now_at - late_s))
        self._pictures.clear()
        self._receive()
        with self._stopwatch("link"):
            while self._received and self._pace.simulated_s(self._received[0][0]) <= now_us / 1e6:
                self._heard_us = now_us
                self._vehicle.take(self._received.popleft()[1])
            return self._vehicle.step()

    def _receive(self) -> None:
        with suppress(OSError):  # there is no more, or the last that was sent found nobody
            for _ in range(MOST_DATAGRAMS):
                data, stamps, _, _ = self._udp.recvmsg(65536, socket.CMSG_SPACE(TIMEVAL.size))
                seconds, micros = TIMEVAL.unpack(stamps[0][2])
                age_s = min(max(time.time() - seconds - micros / 1e6, 0), 1)  # the time of day may be set meanwhile
                self._received.append((time.monotonic() - age_s, data))

    def _on_box(self, count: int, box: list[float]) -> None:
        track = as_track(box if any(box) else None)
        if (number := self._video.number_of(count)) is None:
            raise self._lost(f"reported a box for picture {count} of its stream, which it has not been sent")
        if number >= 0:
            self._boxes.add(number, track, self._arrivals_us[number], self._now_us)

    def _missing(self) -> str:
        if self._heard_us == math.inf:
            return f"it sent nothing from udpin://{self._address}. If it has a port of its own, give that with --port"
        return (
            "" if self._vehicle.mode == "offboard" else f"it did not take offboard mode. {self._vehicle.complaints()}"
        )

    def _watching(self) -> bool:
        return bool(self._video.readers)

    def _quiet(self, silent_s: float) -> tuple[float, str]:
        """MAVSDK goes on repeating the last setpoint of a program that has hung."""
        stuck_s = min(self._video.stalled_s, self._vehicle.unchanged_s)
        return max((silent_s, "it sent no MAVLink"), (stuck_s, "it read no video, and sent no new setpoint"))

    def describe(self) -> dict[str, str]:
        delays_ms = list(self._video.delays_ms)
        delay = f"{summarise(delays_ms)}, on top of the camera's" if delays_ms else "nobody read it"
        return super().describe() | {"video": f"motion JPEG at quality {QUALITY}", "stream's delay": delay}
