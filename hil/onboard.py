"""The onboard stack and MAVSDK on the board. MAVLink travels inside the agent's link."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from importlib.metadata import version
from queue import Empty, SimpleQueue

from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkMessage

from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Sighting
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.messages import MARKER, Heard, News, Pump, Pumped, Ranged, Steer, Steered
from testbed.hil.sockets import SILENCE_S

PUMP_S = 0.01


class Onboard:
    def __init__(self, stack: OnboardStack) -> None:
        self.stack, self.mavsdk_version = stack, version("mavsdk")
        self._link = MavsdkLink("raw://", watchdog_s=None)  # its bytes leave only with a reply
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._link.sdk.subscribe_raw_bytes_to_be_sent(self._outbox.put)
        self._connecting: Future[MavlinkDirect] | None = None

    def _connect(self) -> MavlinkDirect:
        self._link.find_vehicle(gimbal=self.stack.mission.gimbal)
        self._link.start_offboard()
        return MavlinkDirect(self._link.system)

    def pump(self, request: Pump) -> Pumped:
        """MAVSDK's calls block until the vehicle answers, so they run beside the requests that carry the answers."""
        self._connecting = self._connecting or ThreadPoolExecutor(1).submit(self._connect)
        self._feed(request.mavlink)
        ready = bool(wait([self._connecting], PUMP_S).done and self._connecting.result())
        return Pumped(b"".join(self._outbox.get() for _ in range(self._outbox.qsize())), ready)

    def _feed(self, mavlink: bytes) -> None:
        if mavlink:
            self._link.sdk.pass_received_raw_bytes(mavlink)

    def hear(self, news: News) -> None:
        if not (self._connecting and self._connecting.done()):
            raise BadInputError("MAVSDK has not found the vehicle yet.")
        for item in news:
            if isinstance(item, Heard):
                if isinstance(item.what, Sighting):
                    self.stack.add_sighting(item.what, item.now_s)
                else:
                    self.stack.add_command(item.what, item.now_s)
            elif isinstance(item, Ranged):
                self.stack.add_range(item.reading)
            else:
                self._feed(item.mavlink)
                state = self._link.state(item.stamp_s)
                self.stack.add_state(replace(state, t_s=(round(state.t_s * 1e6) - item.epoch_us) / 1e6))

    def steer(self, request: Steer) -> Steered:
        began = time.perf_counter()
        self.hear(request.news)
        now = self.stack.situation(request.t_s)
        self._link.send(setpoint := self.stack.steer(now))
        compute_us = round((time.perf_counter() - began) * 1e6)
        north, east, down = now.target.position.tolist()
        return Steered(self._flush(), setpoint, (north, east, down), compute_us)

    def _flush(self) -> bytes:
        """MAVSDK sends from a thread of its own, in order. Once a marker is out, so is everything before it."""
        assert self._connecting
        fields = json.dumps({"time_boot_ms": 0, "name": MARKER, "value": 0})
        self._connecting.result().send_message(MavlinkMessage("NAMED_VALUE_INT", 0, 0, 0, 0, fields))
        packets = [b""]
        try:
            while not _is_marker(packets[-1]):
                packets.append(self._outbox.get(timeout=SILENCE_S))
        except Empty:
            raise CouldNotFinishError("MAVSDK did not send the setpoint.") from None
        return b"".join(packets)


def _is_marker(packet: bytes) -> bool:
    return packet[7:10] == b"\xfc\0\0" and MARKER.encode() in packet  # MAVLink 2's message id 252
