"""The testbed's ROS 2 node. It runs as a script in the Python of the user's ROS, and needs only rclpy there.

    ros2_bridge.py CHANNEL_FD

It knows no topic of its own. The first packet lists them, and each later one holds messages to publish, as their
fields. Back go the messages that it hears, and the state of the graph whenever that changes.
"""

from __future__ import annotations

import importlib
import json
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

SIZES = struct.Struct("!II")  # of a packet's JSON, and of the pixels after it
GRAPH_EVERY_S = 0.1
DEPTH = 30


def send_packet(channel: socket.socket, content: Any, pixels: bytes | memoryview = b"") -> None:
    text = json.dumps(content).encode()
    channel.sendall(SIZES.pack(len(text), len(pixels)) + text)
    if len(pixels):
        channel.sendall(pixels)


def receive_packet(channel: socket.socket) -> tuple[Any, int]:
    """With the number of bytes of pixels that follow."""
    text_size, pixels_size = SIZES.unpack(_receive(channel, SIZES.size))
    return json.loads(_receive(channel, text_size)), pixels_size


def _receive(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionResetError
        data += more
    return data


def _type(name: str) -> Any:
    package, *_, kind = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), kind)


def _fill(message: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        if isinstance(value, dict):
            _fill(getattr(message, name), value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            kind = _type(message.get_fields_and_field_types()[name].partition("<")[2].rstrip(">"))
            setattr(message, name, [_fill(kind(), each) for each in value])
        else:
            setattr(message, name, value)
    return message


def _fields(value: Any) -> Any:
    if hasattr(value, "get_fields_and_field_types"):
        return {name: _fields(getattr(value, name)) for name in value.get_fields_and_field_types()}
    return [_fields(each) for each in value] if isinstance(value, list) else value


class Bridge:
    def __init__(self, channel: socket.socket, topics: dict[str, dict[str, Any]]) -> None:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from rclpy.signals import SignalHandlerOptions

        rclpy.init(
            args=["bridge", "--ros-args", "--disable-external-lib-logs"], signal_handler_options=SignalHandlerOptions.NO
        )
        self._channel, self._topics, self._ended = channel, topics, False
        self._node = rclpy.create_node("uav_testbed", enable_rosout=False, start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._publishers: dict[str, tuple[Any, Any]] = {}  # each with a message to fill
        self._subscriptions: dict[str, tuple[Any, bool]] = {}  # each with whether it is reliable
        self._heard: list[Any] = []
        for key, topic in topics.items():
            with suppress(*[ImportError] * topic["optional"]):
                if topic["out"]:  # a reliable publisher suits every subscriber
                    kept = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
                    kind, qos = _type(topic["type"]), kept if topic["latched"] else QoSProfile(depth=DEPTH)
                    self._publishers[key] = self._node.create_publisher(kind, topic["name"], qos), kind()

    def publish_all(self) -> None:
        from rclpy.serialization import serialize_message

        while True:
            messages, size = receive_packet(self._channel)
            for key, fields in (each for each in messages if each[0] in self._publishers):
                publisher, message = self._publishers[key]
                if "encoding" in fields:  # an image's pixels come last, and rclpy would copy them several times
                    empty = serialize_message(_fill(message, fields))
                    length = size.to_bytes(4, "little" if empty[1] & 1 else "big")
                    publisher.publish(b"".join((empty[:-4], length, _receive(self._channel, size))))
                elif self._topics[key]["latched"] or publisher.get_subscription_count():
                    publisher.publish(_fill(message, fields))

    def listen(self) -> None:
        """What has come on several topics goes in one packet, whichever the executor happens to take first."""
        graph, looked_at = None, 0.0
        while not self._ended:
            if time.monotonic() > looked_at + GRAPH_EVERY_S:
                looked_at, before, graph = time.monotonic(), graph, self._graph()
                if graph != before:
                    send_packet(self._channel, {"graph": graph})
            self._executor.spin_once(timeout_sec=GRAPH_EVERY_S)
            count = 0
            while count < len(self._heard) < 10 * DEPTH:
                count = len(self._heard)
                self._executor.spin_once(timeout_sec=0)
            if self._heard:
                send_packet(self._channel, {"heard": self._heard})
                self._heard = []

    def _hear(self, key: str, message: Any) -> None:
        self._heard.append((key, time.monotonic(), _fields(message)))

    def _graph(self) -> dict[str, Any]:
        from rclpy.utilities import get_rmw_implementation_identifier

        listeners = {key: publisher.get_subscription_count() for key, (publisher, _) in self._publishers.items()}
        return {
            "subscribers": listeners,
            "publishers": {key: self._match(key) for key, topic in self._topics.items() if not topic["out"]},
            "topics": dict(self._node.get_topic_names_and_types()),
            "nodes": sorted(self._node.get_node_names()),
            "middleware": f"{os.environ.get('ROS_DISTRO', '')} {get_rmw_implementation_identifier()}".strip(),
        }

    def _match(self, key: str) -> list[str]:
        """The types that are published on it. A reliable subscription would not hear a best-effort publisher."""
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        topic, (subscription, was_reliable) = self._topics[key], self._subscriptions.get(key, (None, True))
        found = self._node.get_publishers_info_by_topic(topic["name"])
        reliable = was_reliable and all(each.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT for each in found)
        if not subscription or reliable != was_reliable:
            if subscription:
                self._node.destroy_subscription(subscription)
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            qos, hear = QoSProfile(depth=DEPTH, reliability=policy), partial(self._hear, key)
            made = self._node.create_subscription(_type(topic["type"]), topic["name"], hear, qos)
            self._subscriptions[key] = made, reliable
        return sorted(each.topic_type for each in found)

    def run(self) -> None:
        """Until the channel closes. It must end in good order, or its shared memory is left behind."""
        import rclpy

        listening = threading.Thread(target=self._until_it_breaks, args=(self.listen,))
        listening.start()
        self._until_it_breaks(self.publish_all)
        listening.join()
        self._node.destroy_node()
        rclpy.shutdown()

    def _until_it_breaks(self, work: Callable[[], None]) -> None:
        try:
            with suppress(ConnectionError):
                work()
        finally:
            self._ended = True
            self._executor.wake()
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.SIG_IGN)
    with socket.socket(fileno=int(sys.argv[1])) as theirs, suppress(ConnectionError):
        Bridge(theirs, receive_packet(theirs)[0]).run()
