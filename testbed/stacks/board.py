"""Our tracker, or the whole onboard stack, on a board's agent: in lockstep or in real time.

With the whole stack there, the one in this process hears the same news in the same order. It only feeds the record,
and each tick checks that it agrees with the board's. With depth that holds only until the target is first lost: the
guesses at where it went are weighed against the map, where another processor's rounding can tip them.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Cue, DepthFrame, RangeReading, Setpoint, TargetEstimate, Vector
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.stopwatch import Stopwatch
from testbed.hil.channel import Ticket
from testbed.hil.client import INIT_S, RemoteTracker
from testbed.hil.messages import Alive, Brief, Briefed, Depth, Heard, News, Ranged, Seen, Steer, Steered
from testbed.hil.profile import LatencyProfile, summarise
from testbed.hil.wire import pack_depth
from testbed.reports.files import write_text
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.stacks.board_log import BoardLog
from testbed.stacks.board_settings import PROFILE_NAME, BoardSettings
from testbed.stacks.local import ThisProcess
from testbed.stacks.pace import Pace
from testbed.stacks.pipeline import Call, Tracked
from testbed.stacks.relay import Relay
from testbed.stacks.scheduled import Told
from testbed.tracker.types import Image, Wanted

AGREES_M, LOST_S = 0.01, 0.25


def claim_board(scenario: Scenario, board: BoardSettings) -> RemoteTracker:
    settings = scenario.tracker
    name = None if settings.name == "truth" else settings.name
    if name is None and (board.placement == "tracker" or settings.options):
        raise BadInputError("The tracker 'truth' takes no options, and uses a board only with --placement onboard.")
    if name and board.clock == "realtime" and settings.latency_ms != "measured":
        raise BadInputError("In real time the latency is the board's own, so tracker.latency_ms cannot be set.")
    return RemoteTracker(board.address, name, settings.options, key=board.key, jpeg_quality=board.jpeg)


class BoardComputer:
    """Once the agent is lost, no call is ever answered."""

    def __init__(
        self, scenario: Scenario, onboard: OnboardStack, remote: RemoteTracker, board: BoardSettings, watch: Stopwatch
    ) -> None:
        self._scenario, self._onboard, self._remote, self._board = scenario, onboard, remote, board
        self._stopwatch, self._realtime, self._log = watch, board.clock == "realtime", BoardLog()
        self._times_ms: dict[str, list[float]] = {"tracker": [], "shipping": [], "controller": []}
        self._pace = Pace(board.max_lag_ms, watch, "Use --clock lockstep, --no-video or a smaller picture.")
        self._now_s, self._paced = 0.0, False
        self.failure, self.reads_depth = "", onboard.reads_depth
        self._depths: deque[Ticket[Alive]] = deque()
        self._news: News = []
        self._must_agree, self._apart_m = True, 0.0
        self._relay: Relay | None = None
        if board.placement == "onboard":
            settings, mission = scenario.controller, onboard.mission
            brief = Brief(mission, settings.name, settings.options, settings.period_us / 1e6, settings.compensate)
            self._briefed = remote.channel.wait(remote.channel.send(brief, Briefed, timeout_s=INIT_S))
            self._relay, self.reads_depth = Relay(mission.gimbal), self._briefed.reads_depth

    def hear(self, news: Told) -> None:
        if not self._relay:
            return
        self._relay.connect(self._remote.channel)
        if isinstance(news, Wanted):
            if not self._onboard.tracker:  # which would have passed it on
                self._remote.look_for(news)
        elif isinstance(news, DepthFrame):
            self._send_depth(news)
        elif isinstance(news, RangeReading):
            self._news.append(Ranged(news))
        else:
            self._news.append(Heard(*news) if isinstance(news, tuple) else self._relay.telemetry(news))

    def _send_depth(self, frame: DepthFrame) -> None:
        if self.failure:
            return
        channel, (height, width) = self._remote.channel, frame.metres.shape
        self._depths.append(channel.send(Depth(width, height, frame.t_s, self._take_news()), Alive, pack_depth(frame)))
        with self._outliving_the_agent("link"):
            while self._depths and self._answered(self._depths[0]):
                channel.wait(self._depths.popleft())

    def _take_news(self) -> News:
        news, self._news = self._news, []
        return news

    def track(self, image: Image, cue: Cue) -> Call[Tracked]:
        details: dict[str, Any] = {"first": cue.first, "stamp_s": cue.stamp_s}
        details |= {"news": self._take_news()} if self._relay else {"hint": cue.hint, "dt_s": cue.dt_s}
        ticket = None if self.failure else self._remote.submit(image, **details)
        return lambda waited_us: self._tracked(ticket, waited_us, image, cue) if ticket else None

    def _tracked(self, ticket: Ticket[Seen], waited_us: int, image: Image, cue: Cue) -> tuple[Tracked, int] | None:
        remote = self._remote
        with self._outliving_the_agent("tracker"):
            if self._answered(ticket):
                track, took_us = remote.collect(ticket), remote.compute_us
                shipping_us = max(0, waited_us - took_us) if self._realtime else remote.shipping_us
                self._log.add(self._now_s, remote.reading)
                self._times_ms["tracker"].append(took_us / 1000)
                self._times_ms["shipping"].append(shipping_us / 1000)
                flow = (
                    remote.channel.wait(ticket).flow if self._relay else self._onboard.follow_corners(image, cue, track)
                )
                return (track, flow), took_us + shipping_us * self._realtime
        return None

    def steer(self, now_s: float) -> Call[Setpoint]:
        if self._realtime and not self._paced:
            self._paced = True
            self._pace.keep(now_s)
        if not self._relay:
            return ThisProcess(self._onboard).steer(now_s)
        ticket = self._remote.channel.send(Steer(now_s, self._take_news()), Steered)
        estimate = self._onboard.situation(now_s).target
        return lambda _: self._steered(ticket, estimate)

    def _steered(self, ticket: Ticket[Steered], estimate: TargetEstimate) -> tuple[Setpoint, int] | None:
        with self._outliving_the_agent("controller"):
            if self._relay and self._answered(ticket):
                steered = self._remote.channel.wait(ticket)
                self._compare(steered.estimate, estimate)
                self._times_ms["controller"].append(steered.compute_us / 1000)
                self._log.add(self._now_s, steered.reading)
                return self._relay.setpoint(steered), steered.compute_us
        return None

    def _compare(self, theirs: Vector, ours: TargetEstimate) -> None:
        if math.isnan(theirs[0]) and math.isnan(ours.position[0]):
            return
        if self._onboard.mission.depth and ours.unseen_s > LOST_S:
            self._must_agree = False
        apart_m = math.dist(theirs, ours.position)
        if self._must_agree and not apart_m <= AGREES_M:
            raise CouldNotFinishError(
                f"The board's estimate is {apart_m:.2f} m from ours. Install the same release on both."
            )
        self._apart_m = max(self._apart_m, apart_m)

    def _answered(self, ticket: Ticket[Any]) -> bool:
        """In lockstep the answer is waited for."""
        return not self.failure and (not self._realtime or self._remote.channel.poll(ticket) is not None)

    @contextmanager
    def _outliving_the_agent(self, stage: str) -> Iterator[None]:
        try:
            with self._stopwatch(stage):
                yield
        except CouldNotFinishError as error:
            self.failure = f"{str(error).rstrip('.')} (at {self._now_s:.2f} s)."
            self._log.events.append((self._now_s, f"agent lost: {error}"))

    def reach(self, now_us: int) -> None:
        self._now_s = now_us / 1e6
        if self._paced and not self.failure:
            self._pace.keep(self._now_s)

    def account(self, info: RunInfo, folder: Path) -> None:
        board, channel, latency = self._board, self._remote.channel, self._scenario.tracker.latency_ms
        link = {"name": channel.address, "placement": board.placement, "clock": board.clock}
        link["encryption"] = "CURVE" if channel.encrypted else "none, on loopback"
        titles = {part: f"{part} on the board" for part in self._times_ms}
        titles["shipping"] = "shipping and pacing, charged" if self._realtime else "shipping, not charged"
        link |= {titles[part]: summarise(times_ms) for part, times_ms in self._times_ms.items() if times_ms}
        if self._apart_m > AGREES_M:
            link["recorded estimate"] = f"up to {self._apart_m:.2f} m from the board's"
        if self._realtime:
            link |= self._pace.describe()
        if self._times_ms["tracker"] and latency == "measured":
            info.parts["tracker"]["latency"] = "measured on the board"
        if self._relay:
            relayed = ", relayed by this machine's" * (self._scenario.autopilot.backend != "embedded")
            info.parts["autopilot"]["link"] = f"mavsdk {self._briefed.mavsdk} on the board{relayed}"
            info.parts["controller"] |= self._briefed.controller | {"runs on": "the board"}
        info.parts |= {"agent": link, "board": self._remote.board | self._log.summary()}
        info.events += [{"t_s": t_s, "text": text} for t_s, text in self._log.events]
        self._log.write(folder / "board.csv")
        if isinstance(latency, LatencyProfile):
            write_text(folder / PROFILE_NAME, latency.model_dump_json())

    def close(self) -> None:
        if self._relay:
            self._relay.close()
