"""ROS 2 nodes as the stack: in lockstep if they answer each frame, and otherwise in real time."""

import json
import math
import socket
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.controllers.types import DepthFrame, Mission, RangeReading, Setpoint, VehicleState
from testbed.core.geometry import turn_between
from testbed.core.stopwatch import Stopwatch
from testbed.scenario.schema import Scenario
from testbed.stacks.outside import ros2_messages as ros
from testbed.stacks.outside.boxes import as_track
from testbed.stacks.outside.program import ProgramStack
from testbed.stacks.outside.ros2_link import Ros2Link, claim_domain, discovery, find_python, topic_names
from testbed.stacks.outside.ros2_messages import BOX, DEPTH, FIRST_BOX, GIMBAL, IMAGE, VELOCITY, Fields, Message
from testbed.stacks.outside.settings import StackSettings
from testbed.stacks.seam import Picture

LOCKSTEP_EPOCH_NS = 1000 * 10**9  # ROS's times are not negative, and the first stamps are
SETTLES_S = 0.5  # that the graph must stay as it is, since the other side finds us a moment after we find it
STRAGGLES_S = 0.2  # for a gimbal command or a box that is published after the velocity
POLL_S = 0.05
FRESH_US = 200_000  # a velocity that is younger goes to the autopilot again, with a new gimbal command
ONE_FOR_EACH = (
    f"In lockstep, each image needs one {VELOCITY} with that image's stamp. For other nodes, use --clock realtime"
)


class Ros2Stack(ProgramStack):
    """In lockstep the nodes get no frame while they are charged for the last, and then the newest."""

    def __init__(self, settings: StackSettings, scenario: Scenario, mission: Mission, stopwatch: Stopwatch) -> None:
        super().__init__(settings, scenario, mission, stopwatch)
        self._names, self._python = topic_names(settings.remaps), find_python()
        self._domain = claim_domain(self._parts, bool(settings.launch))
        self._epoch_ns = LOCKSTEP_EPOCH_NS
        self._link: Ros2Link | None = None
        self._news: list[VehicleState | DepthFrame | RangeReading] = []
        self._pictures: list[Picture] = []
        self._told: VehicleState | None = None
        self._newest_ns: dict[str, int] = {}  # the last stamp on each topic
        self._frames: dict[int, tuple[int, int]] = {}  # by stamp: the number, and when the nodes got it
        self._marked_for: object = None  # the graph as it was when the first box went out
        self._heard: deque[tuple[str, float, Fields]] = deque()
        self._free_us, self._commanded_us = 0, -math.inf
        self._velocity: Setpoint | None = None
        self._gimbal = -math.atan2(mission.height_m, mission.distance_m), 0.0, True  # it follows the nose until told
        self._answering: set[str] = set()  # the topics that have answered the last frame
        self._due = False

    @property
    def _ros(self) -> Ros2Link:
        assert self._link
        return self._link

    def _ns(self, t_s: float) -> int:
        return self._epoch_ns + round((t_s + self._pace.slipped_s) * 1e6) * 1000

    def _start(self) -> None:
        settings, mission, ours = self._settings, self._mission, discovery(self._domain, self._remote)
        link = Ros2Link(self._python, self._names, ours, self.folder, settings.timeout_s)
        self._link = self._parts.enter_context(closing(link))
        self._launch(discovery(self._domain, self._remote and _own_address(self._remote)))
        link.publish([ros.text("mission", self._mission_text()), ros.text("target/kind", mission.target_kind)])
        if (picture := mission.target_picture) is not None:
            link.publish([ros.image("target/picture", 0, picture.shape)], picture.tobytes())
        if settings.realtime:  # so that nodes which do not use simulated time are right too
            self._epoch_ns = time.time_ns() // 1000 * 1000
            return
        graph, steady_at = None, math.inf
        while self._missing() or time.monotonic() < steady_at:
            self._check_starting()
            link.receive(POLL_S)
            if link.graph != graph and self._starting_s() < settings.timeout_s:
                graph, steady_at = link.graph, time.monotonic() + SETTLES_S

    def begin_chase(self, hovered_us: int) -> None:
        super().begin_chase(hovered_us)
        self._epoch_ns, self._commanded_us, self._told = self._epoch_ns + hovered_us * 1000, -math.inf, None

    def _missing(self) -> str:
        graph, names = self._ros.graph, self._names
        if not graph:
            return "the testbed's own ROS node did not start"
        if wrong := [
            f"{names[key]} is published as {kind}, and must be {wanted}"
            for key, wanted in ros.RECEIVED.items()
            for kind in graph["publishers"][key]
            if kind != wanted
        ]:
            raise self._lost(f"cannot be heard: {wrong[0]}")
        lacks = [f"subscribes to {names[IMAGE]}"] * (not graph["subscribers"][IMAGE])
        lacks += [f"publishes {names[VELOCITY]}"] * (not graph["publishers"][VELOCITY])
        if lacks:
            others = ", ".join(sorted({*graph["topics"]} - {*names.values(), "/rosout", "/parameter_events"})[:12])
            return f"no node {', and none '.join(lacks)}" + f". It has {others}, so see --remap" * bool(others)
        return f"it sent no {names[VELOCITY]}" if self._hovering and not self._velocity else ""

    def _watching(self) -> bool:
        return bool(self._ros.graph and self._ros.graph["subscribers"][IMAGE])

    def _quiet(self, silent_s: float) -> tuple[float, str]:
        return silent_s, "it published nothing. Without a target it should send a stop"

    def add_state(self, state: VehicleState) -> None:
        super().add_state(state)
        self._news.append(state)

    def add_depth(self, frame: DepthFrame) -> None:
        self._news.append(frame)

    def add_range(self, reading: RangeReading) -> None:
        self._news.append(reading)

    def _take_picture(self, picture: Picture) -> None:
        """The first box belongs to frame 0, so that one is not skipped."""
        self._pictures = [*(each for each in self._pictures if not each.number), picture]

    def tick(self, now_us: int) -> Setpoint | None:
        return self.advance(now_us)

    def _publish(self, messages: list[Message], pixels: Any = b"") -> None:
        self._newest_ns |= {key: ros.stamp_of(fields) for key, fields in messages if "header" in fields}
        self._ros.publish(messages, pixels)

    def _publish_news(self, now_us: int) -> None:
        news, self._news, mission = self._news, [], self._mission
        for each in news:
            ns = self._ns(each.t_s)
            if isinstance(each, VehicleState):
                self._publish([ros.clock(self._ns(now_us / 1e6)), *self._motion(each)])
            elif isinstance(each, DepthFrame) and mission.depth:
                messages = [ros.camera_info(DEPTH, ns, mission.depth.lens), ros.image(DEPTH, ns, each.metres.shape)]
                self._publish(messages, each.metres.astype("<f4").tobytes())
            elif isinstance(each, RangeReading) and mission.range_finder:
                self._publish([ros.ranged(ns, each.metres, mission.range_finder)])

    def _motion(self, state: VehicleState) -> list[Message]:
        """None while a lost link repeats the last state."""
        last, self._told = self._told or replace(state, t_s=-math.inf), state
        if self._ns(state.t_s) <= self._newest_ns.get("odom", 0):
            return []
        x, y, z = (angle / (state.t_s - last.t_s) for angle in turn_between(last.attitude, state.attitude))
        return ros.motion(self._ns(state.t_s), state, (x, y, z), self._mission)

    def _publish_picture(self, picture: Picture, now_us: int, started_us: int) -> int:
        """Gives its stamp. A subscriber that comes late may miss a latched box, so each gets it before the chase."""
        assert picture.image is not None
        ns, graph, box = self._ns(picture.stamp_s), self._ros.graph, self._mission.first_box
        self._frames[ns] = picture.number, started_us
        messages = [ros.clock(now_ns := self._ns(now_us / 1e6)), ros.camera_info(IMAGE, ns, self._mission.camera)]
        listeners = [graph["subscribers"][key] for key in (IMAGE, FIRST_BOX)] if graph else [0]
        if box and listeners[0] and listeners != self._marked_for and picture.number <= 0:
            self._marked_for = listeners
            messages.append(ros.first_box(ns, box))
        messages.append(ros.image(IMAGE, ns, picture.image.shape))
        messages.append(ros.text(ros.SENT_SO_FAR, json.dumps(self._newest_ns | {IMAGE: ns, "clock": now_ns})))
        self._publish(messages, np.ascontiguousarray(picture.image).data.cast("B"))
        return ns

    def _exchange(self, now_us: int) -> Setpoint | None:
        with self._stopwatch("link"):
            self._publish_news(now_us)
            return self._in_real_time(now_us) if self._settings.realtime else self._in_lockstep(now_us)

    def _setpoint(self) -> Setpoint:
        assert self._velocity
        pitch, yaw, from_nose = self._gimbal
        return replace(self._velocity, gimbal=(pitch, yaw + self._state.yaw * from_nose))

    def _take(self, key: str, fields: Fields, at_us: int) -> None:
        if key == VELOCITY:
            self._velocity, self._commanded_us = ros.read_velocity(fields), at_us
        elif key == GIMBAL:
            self._gimbal = ros.read_gimbal(fields)
        elif not (frame := self._frames.get(ros.stamp_of(fields))):
            raise self._lost(f"sent a {self._names[BOX]} that does not have the stamp of an image")
        elif frame[0] >= 0:
            self._boxes.add(frame[0], as_track(ros.read_box(fields)), frame[1], at_us)

    def _in_real_time(self, now_us: int) -> Setpoint | None:
        """What arrived while the simulator was busy acts at the time at which it arrived, and never sooner."""
        while self._pictures:
            picture = self._pictures.pop(0)
            self._publish_picture(picture, now_us, picture.arrived_us)
        self._heard += self._ros.receive()
        commanded = False
        while self._heard and self._pace.simulated_s(self._heard[0][1]) <= now_us / 1e6:
            (key, _, fields), self._heard_us = self._heard.popleft(), now_us
            self._take(key, fields, now_us)
            commanded |= key != BOX
        if self._hovering:
            return Setpoint() if now_us % self._scenario.controller.period_us == 0 else None
        return self._setpoint() if commanded and now_us - self._commanded_us < FRESH_US else None

    def _in_lockstep(self, now_us: int) -> Setpoint | None:
        if self._pictures and not self._due and self._free_us <= now_us:
            self._ask(self._pictures.pop(0), now_us)
        if not (self._due and self._is_due(self._free_us, now_us)):
            return None
        self._due = False
        return self._setpoint()

    def _ask(self, picture: Picture, now_us: int) -> None:
        started_us = max(picture.arrived_us, self._free_us)
        if not self._velocity:
            self._answering = {key for key, kinds in self._ros.graph["publishers"].items() if kinds}
        ns, heard, took_s = self._await_answer(picture, now_us, started_us)
        self._free_us, self._due = started_us + self._charged_us(took_s), True
        self._answering = {key for key, _, _ in heard}
        for key, _, fields in heard:
            if key != VELOCITY or ros.stamp_of(fields) == ns:
                self._take(key, fields, self._free_us)

    def _await_answer(self, picture: Picture, now_us: int, started_us: int) -> tuple[int, list[Any], float]:
        """The first frame is sent again when the graph changes or half of the time-out has passed.

        A node that was not there yet has missed it, and so has a best-effort one that had not yet found us.
        """
        heard: list[Any] = []
        link, graph, answered_at, strays = self._ros, None, math.inf, ""
        sent_at = time.monotonic()
        deadline, halfway = (sent_at + share * self._settings.timeout_s for share in (1, 0.5))
        while time.monotonic() < answered_at + STRAGGLES_S:
            missed = graph != link.graph or sent_at < halfway < time.monotonic()
            if graph is None or (missed and not self._velocity and answered_at == math.inf):
                graph, sent_at = link.graph, time.monotonic()
                ns = self._publish_picture(picture, now_us, started_us)
            for each in link.receive(POLL_S):
                key, at, fields = each
                heard.append(each)
                if key == VELOCITY and ros.stamp_of(fields) == ns:
                    answered_at = min(answered_at, at)
                elif key == VELOCITY and ros.stamp_of(fields) not in self._frames:
                    strays = f", and it sent a {VELOCITY} with the stamp of no image"
            new = {
                key for key, _, fields in heard if (stamp := ros.stamp_of(fields)) == ns or stamp not in self._frames
            }
            if answered_at < math.inf and self._answering <= new:
                break
            self._check_alive()
            if answered_at == math.inf and (time.monotonic() > deadline or (strays and self._velocity)):
                waited = f"within {self._settings.timeout_s:g} s (--timeout-s)" * (time.monotonic() > deadline)
                raise self._lost(
                    f"did not answer frame {picture.number} {waited}".strip() + f"{strays}. {ONE_FOR_EACH}"
                )
        return ns, heard, max(sent_at, *(at for _, at, _ in heard)) - sent_at

    def describe(self) -> dict[str, str]:
        found = {"middleware": self._link.graph["middleware"]} if self._link and self._link.graph else {}
        return super().describe() | found | {"domain": str(self._domain), "ROS's Python": self._python}


def _own_address(peer: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))  # which sends nothing
        return str(probe.getsockname()[0])
