"""The stepping core with its tracker on an agent, in lockstep or in real time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from testbed.controllers.types import Setpoint
from testbed.core.errors import CouldNotFinishError
from testbed.hil.channel import Ticket
from testbed.hil.client import RemoteTracker
from testbed.hil.messages import Seen
from testbed.hil.profile import LatencyProfile, summarise
from testbed.loop.bench import PROFILE_NAME, Bench
from testbed.loop.board_log import BoardLog
from testbed.loop.pipeline import Call
from testbed.loop.simulation import Exposure, Observer, Simulation
from testbed.reports.files import write_text
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Track

HOLDING_MPS = 0.5
HOLD_AFTER_S = (2.0, 15.0)  # least and most that is flown once the agent is lost; the guards act within the first
HOLD_WALL_S = 12.0  # and the most wall-clock time spent on that


class HilSimulation(Simulation):
    """If the agent is lost, the flight goes on until the vehicle holds, and `finish` then raises."""

    def __init__(self, scenario: Scenario, remote: RemoteTracker, bench: Bench, pictures: bool = True) -> None:
        super().__init__(scenario, None if scenario.tracker.name == "truth" else remote, pictures)
        self._remote, self._bench, self._realtime = remote, bench, bench.clock == "realtime"
        self._board = BoardLog()
        self._events: list[tuple[float, str]] = []
        self._compute_ms: list[float] = []
        self._shipping_ms: list[float] = []
        self._zero_at: float | None = None  # the wall clock when the chase began, if it is paced
        self._worst_lag_s = 0.0
        self._loss, self._lost_s, self._lost_at = "", math.inf, math.inf

    def start(self, observer: Observer | None = None) -> None:
        super().start(observer)
        self._zero_at = time.perf_counter() if self._realtime else None

    def step(self, wanted: Setpoint | None) -> None:
        super().step(wanted)
        since_s = self.tick.t_s - self._lost_s
        if since_s > HOLD_AFTER_S[0] and math.hypot(*self.tick.drone.velocity) < HOLDING_MPS:
            self._events.append((self.tick.t_s, "the vehicle holds"))
            self._loss += f" The vehicle came to a hold {since_s:.1f} s later."
            self.ended = self.ended or "lost"
        elif since_s > HOLD_AFTER_S[1] or time.perf_counter() - self._lost_at > HOLD_WALL_S:
            self._loss += f" The vehicle was still moving when the run ended, {since_s:.1f} s later."
            self.ended = self.ended or "lost"

    def finish(self) -> None:
        super().finish()
        if self._loss:
            raise CouldNotFinishError(self._loss + " The drone then hit something." * (self.ended == "collision"))

    @contextmanager
    def _outliving_the_agent(self, stage: str) -> Iterator[None]:
        try:
            with self.stopwatch(stage):
                yield
        except CouldNotFinishError as error:
            self._lost_s, self._lost_at = self.t_us / 1e6, time.perf_counter()
            self._loss = f"{str(error).rstrip('.')} (at {self._lost_s:.2f} s)."
            self._events.append((self._lost_s, f"agent lost: {error}"))

    def _expose_until(self, now_us: int) -> None:
        if self._zero_at is not None and not self._loss:
            self._keep_pace(time.perf_counter() - self._zero_at - now_us / 1e6)
        super()._expose_until(now_us)

    def _keep_pace(self, lag_s: float) -> None:
        self._worst_lag_s = max(self._worst_lag_s, lag_s)
        if lag_s * 1000 > self._bench.max_lag_ms:
            raise CouldNotFinishError(
                f"The run is void: at {self.t_us / 1e6:.2f} s the simulator was {lag_s * 1000:.0f} ms behind real "
                f"time, and the limit is {self._bench.max_lag_ms:g} ms. "
                "Use --clock lockstep, --no-video or a smaller picture."
            )
        if lag_s < 0:
            with self.stopwatch("waiting"):
                time.sleep(-lag_s)

    def _guidance(self, exposure: Exposure) -> dict[str, Any]:
        """How the tracker learns where to look: fields of `Look`."""
        return {"hint": self._senses.estimator.expect(self._stamp_s(exposure))}

    def _begin(self, exposure: Exposure) -> Call:
        image = exposure.frame.image
        if self._tracker is None or image is None:
            return super()._begin(exposure)
        with self.stopwatch("tracker"):
            details = self._guidance(exposure) if exposure.number else {"first": exposure.frame.truth.box}
            ticket = None if self._loss else self._remote.submit(image, **details)
        return lambda waited_us: self._collect(ticket, waited_us)

    def _collect(self, ticket: Ticket[Seen] | None, waited_us: int) -> tuple[Track, int] | None:
        remote = self._remote
        with self._outliving_the_agent("tracker"):
            if ticket and not self._loss and (not self._realtime or remote.channel.poll(ticket)):
                track = remote.collect(ticket)
                self._board.add(self.t_us / 1e6, remote.reading)
                self._compute_ms.append(remote.compute_us / 1000)
                if not self._realtime:
                    self._shipping_ms.append(remote.shipping_us / 1000)
                    return track, self._charge(remote.compute_us)
                self._shipping_ms.append(max(0, waited_us - remote.compute_us) / 1000)
                return track, max(remote.compute_us, waited_us)
        return None

    def account(self, info: RunInfo, folder: Path) -> None:
        super().account(info, folder)
        bench, channel, latency = self._bench, self._remote.channel, self.scenario.tracker.latency_ms
        link = {"name": channel.address, "placement": bench.placement, "clock": bench.clock}
        link["encryption"] = "CURVE" if channel.encrypted else "none, on loopback"
        if self._compute_ms:
            link["tracker on the board"] = summarise(self._compute_ms)
            link["shipping and pacing, charged" if self._realtime else "shipping, not charged"] = summarise(
                self._shipping_ms
            )
        if self._realtime:
            link["worst lag"] = f"{self._worst_lag_s * 1000:.0f} ms of {bench.max_lag_ms:g} allowed"
        if self._tracker and latency == "measured":
            info.parts["tracker"]["latency"] = "measured on the board"
        info.parts |= {"agent": link, "board": self._remote.board | self._board.summary()}
        info.events += [{"t_s": t_s, "text": text} for t_s, text in self._events + self._board.events()]
        info.events.sort(key=lambda event: event["t_s"])
        self._board.write(folder / "board.csv")
        if isinstance(latency, LatencyProfile):
            write_text(folder / PROFILE_NAME, latency.model_dump_json())
