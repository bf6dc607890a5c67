"""The stepping core with the tracker, the estimator, the controller and MAVSDK all on an agent.

The core's own estimator hears the same news in the same order. It only feeds the record, and each tick checks that it
agrees with the board's.
"""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.autopilot.commander import Commander
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.types import Setpoint, Sighting, VehicleState
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array
from testbed.flight.drone import STEP_US
from testbed.hil.channel import Ticket
from testbed.hil.client import INIT_S, RemoteTracker
from testbed.hil.messages import Brief, Briefed, Heard, News, Steer, Steered, Telemetry
from testbed.hil.profile import summarise
from testbed.loop.bench import Bench
from testbed.loop.hil import HilSimulation
from testbed.loop.relay import Relay
from testbed.loop.simulation import Exposure
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario

AGREES_M = 0.01


@dataclass(frozen=True)
class _Tick:
    """One that the board is working on."""

    ticket: Ticket[Steered]
    t_us: int
    estimate: Array


class OnboardSimulation(HilSimulation):
    """`step` ignores its argument. A board that is still busy with one tick misses the next."""

    def __init__(self, scenario: Scenario, remote: RemoteTracker, bench: Bench, pictures: bool = True) -> None:
        if scenario.autopilot.backend == "embedded":  # the board's MAVSDK takes the place of ours
            direct = scenario.autopilot.model_copy(update={"link": "direct"})
            scenario = scenario.model_copy(update={"autopilot": direct})
        super().__init__(scenario, remote, bench, pictures)
        self._news: News = []
        self._relay: Relay | None = None
        self._pending: _Tick | None = None
        self._flown = Setpoint()
        self._steering_ms: list[float] = []
        settings = scenario.controller
        brief = Brief(self.mission, settings.name, settings.options, self._period_us / 1e6, settings.compensate)
        with ExitStack() as undo:
            undo.callback(self.close)
            self._briefed = remote.channel.wait(remote.channel.send(brief, Briefed, timeout_s=INIT_S))
            undo.pop_all()

    def _connect(self) -> Relay:
        if isinstance(self.autopilot, EmbeddedAutopilot):
            commander = self.autopilot.commander
        else:  # PX4 is in offboard mode under our own MAVSDK, so this one only answers the board's handshake
            commander = Commander(self.drone, {})
            commander.arm(True)
            commander.set_offboard(Setpoint())
        self._relay = relay = Relay(commander, bool(self.drone.gimbal))
        self._parts.callback(relay.close)
        relay.connect(self._remote.channel)
        return relay

    def _add_state(self, state: VehicleState) -> None:
        super()._add_state(state)
        relay = self._relay or self._connect()
        self._news.append(Telemetry(relay.telemetry(state), state.t_s, self._epoch_us))

    def _add_sighting(self, sighting: Sighting, now_s: float) -> None:
        super()._add_sighting(sighting, now_s)
        self._news.append(Heard(sighting, now_s))

    def _take_news(self) -> News:
        news, self._news = self._news, []
        return news

    def _guidance(self, exposure: Exposure) -> dict[str, Any]:
        return {"stamp_s": self._stamp_s(exposure), "news": self._take_news()}

    def _command(self, wanted: Setpoint | None) -> Setpoint:
        if not self._pending and not self._loss:
            ticket = self._remote.channel.send(Steer(self.situation.t_s, self._take_news()), Steered)
            self._pending = _Tick(ticket, self.t_us, self.situation.target.position)
            self._obey()
        return self._flown

    def _expose_until(self, now_us: int) -> None:
        super()._expose_until(now_us)
        self._obey()

    def _obey(self) -> None:
        """Hands the board's setpoint to the autopilot when it is due. With none, the autopilot's failsafe acts."""
        if not (tick := self._pending) or self._loss:
            return
        channel, due = self._remote.channel, False
        with self._outliving_the_agent("controller"):
            steered = channel.poll(tick.ticket) if self._realtime else channel.wait(tick.ticket)
            if steered and self.t_us + STEP_US / 2 > tick.t_us + steered.compute_us * self._charges_steering():
                assert self._relay
                self._check_agreement(steered, tick)
                self._flown, self._pending, due = self._relay.setpoint(steered), None, True
                self._steering_ms.append(steered.compute_us / 1000)
                self._board.add(self.t_us / 1e6, steered.reading)
        if due:
            with self.stopwatch("link"):
                self.autopilot.command(self._flown)

    def _charges_steering(self) -> bool:
        return self._realtime or self.scenario.tracker.latency_ms == "measured"

    def _check_agreement(self, steered: Steered, tick: _Tick) -> None:
        if not (apart_m := math.dist(steered.estimate, tick.estimate)) <= AGREES_M:
            raise CouldNotFinishError(
                f"The board's estimate is {apart_m:.2f} m from this machine's. Install the same release on both."
            )

    def account(self, info: RunInfo, folder: Path) -> None:
        super().account(info, folder)
        relayed = "" if isinstance(self.autopilot, EmbeddedAutopilot) else ", relayed by this machine's"
        info.parts["autopilot"]["link"] = f"mavsdk {self._briefed.mavsdk} on the board{relayed}"
        info.parts["controller"] |= self._briefed.controller | {"runs on": "the board"}
        if self._steering_ms:
            charged = "charged" if self._charges_steering() else "not charged"
            info.parts["agent"][f"controller on the board, {charged}"] = summarise(self._steering_ms)
