"""What ROS 2 nodes and MAVLink programs have in common: they run beside the testbed, and may die or fall silent."""

import ipaddress
import json
import math
import shlex
import socket
import sys
import time
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from testbed.controllers.types import Mission, Setpoint
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.core.stopwatch import Stopwatch
from testbed.reports.files import plain, write_text
from testbed.reports.record import PORTRAIT_NAME
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.base import LOG_NAME, OutsideStack
from testbed.stacks.outside.launching import Launched, in_a_shell
from testbed.stacks.outside.settings import StackSettings
from testbed.stacks.pace import Pace
from testbed.tracker.pictures import write_picture

MISSION_NAME = "mission.json"
QUIET_AT_THE_END_S = 3.0  # a chase may end before the time-out does, and a hang must not pass for a flight
CAUGHT_UP_S, CATCHES_UP_WITHIN_S = 0.02, 1.0
SLOWER = "Use --no-video, a smaller picture or a machine with less to do."


def remote_address(host: str) -> str:
    try:
        address = ipaddress.IPv4Address(socket.gethostbyname(host))
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"--remote {host} is no IPv4 address, and no name of one.") from error
    if address.is_unspecified or address.is_multicast or address.is_reserved:
        raise BadInputError(f"--remote takes the address of the one host that the stack is on, not {host}.")
    return str(address)


class ProgramStack(OutsideStack):
    """In real time the vehicle hovers until it is `ready`. Its positions are measured from where the drone took off."""

    def __init__(self, settings: StackSettings, scenario: Scenario, mission: Mission, stopwatch: Stopwatch) -> None:
        super().__init__(settings, scenario, mission, stopwatch)
        self.waits = self._hovering = settings.realtime
        self._remote = settings.remote and remote_address(settings.remote)
        self._pace, self._parts = Pace(settings.max_lag_ms, stopwatch, SLOWER), ExitStack()
        self._launched: Launched | None = None
        self._launched_at, self._hovered_s = math.inf, 0.0
        self._ready_at: float | None = None
        self._heard_us = self._watched_since_s = math.inf  # both on the simulated clock

    @abstractmethod
    def _missing(self) -> str:
        """What it has still to do before a chase can start. Empty once it has done all."""

    @abstractmethod
    def _watching(self) -> bool:
        """Whether it takes the pictures."""

    @abstractmethod
    def _quiet(self, silent_s: float) -> tuple[float, str]:
        """In real time: for how many seconds it has given no sign of life, and which sign that is."""

    @abstractmethod
    def _exchange(self, now_us: int) -> Setpoint | None: ...

    def _mission_text(self) -> str:
        mission, lens = self._mission, self._mission.camera
        told = asdict(replace(mission, home=(0.0, 0.0), target_picture=None))
        told["camera"]["fov_deg"] = math.degrees(2 * lens.half_view[0])
        told |= {
            "mount_deg": np.degrees(to_euler(mission.mount)).tolist(),
            "options": self._scenario.controller.options,
        }
        if mission.target_picture is not None:
            told["target_picture"] = str(self.folder / PORTRAIT_NAME)
        return json.dumps(plain(told), indent=1) + "\n"

    def _launch(self, addresses: Mapping[str, str]) -> None:
        """Or, with no command, say what the user has to start it with."""
        write_text(self.folder / MISSION_NAME, self._mission_text())
        box, picture = self._mission.first_box, self._mission.target_picture
        if picture is not None:
            write_picture(self.folder / PORTRAIT_NAME, picture)
        environment = {**addresses, "TESTBED_MISSION": str(self.folder / MISSION_NAME)}
        environment["TESTBED_BOX"] = ",".join(f"{side:.2f}" for side in box or ())
        if command := self._settings.launch:
            launched = Launched(in_a_shell(command), environment, self.folder / LOG_NAME)
            self._launched = self._parts.enter_context(closing(launched))
        else:
            lines = [f"  export {name}={shlex.quote(value)}" for name, value in environment.items() if value]
            waiting = f"Waiting {self._settings.timeout_s:g} s for your stack. Start it with:"
            print(waiting, *lines, sep="\n", file=sys.stderr, flush=True)
        self._launched_at = time.monotonic()

    def _lost(self, what: str) -> CouldNotFinishError:
        words = f" {self._launched.last_words()}" if self._launched else ""
        return CouldNotFinishError(f"The stack {what.rstrip('.')}.{words}")

    def _check_alive(self) -> None:
        if self._launched and (ending := self._launched.ending()):
            raise self._lost(ending)

    def _starting_s(self) -> float:
        return time.monotonic() - self._launched_at

    def _check_starting(self) -> None:
        self._check_alive()
        if (missing := self._missing()) and self._starting_s() > self._settings.timeout_s:
            limit = f"within {self._settings.timeout_s:g} s (--timeout-s)"
            raise self._lost(f"did not connect {limit}: {missing}")

    def _check_quiet(self, limit_s: float) -> None:
        """On the simulated clock, since a simulator that is behind has not yet heard all that was said."""
        quiet_s, sign = self._quiet((self._now_us - self._heard_us) / 1e6)
        if quiet_s > limit_s:
            raise self._lost(f"hung: for {quiet_s:.0f} s {sign}")

    def advance(self, now_us: int) -> Setpoint | None:
        """A void run is no failure of the stack's, so that is raised."""
        if self._settings.realtime and not self.failure:
            self._start_once()
            self._pace.keep(now_us / 1e6, not self._hovering)
        return super().advance(now_us)

    def _work(self, now_us: int) -> Setpoint | None:
        setpoint = self._exchange(now_us)
        if self._hovering:
            self._check_starting()
            if self._watching():
                self._watched_since_s = min(self._watched_since_s, now_us / 1e6)
        else:
            self._check_alive()
            if self._settings.realtime:
                self._check_quiet(self._settings.timeout_s)
        return setpoint

    def _fail(self, error: CouldNotFinishError) -> None:
        if self._hovering:
            raise error
        super()._fail(error)

    def ready(self) -> bool:
        """A program's start may have put the simulator behind, and it gets a moment to catch up."""
        if self._missing():
            return False
        self._ready_at = self._ready_at or time.monotonic()
        return self._pace.lag_s < CAUGHT_UP_S or time.monotonic() > self._ready_at + CATCHES_UP_WITHIN_S

    def begin_chase(self, hovered_us: int) -> None:
        self._hovering, self._hovered_s, self._now_us, self._heard_us = False, hovered_us / 1e6, 0, 0
        self._pace.restart_from(self._hovered_s)

    def finish(self, until_us: int) -> None:
        if self._settings.realtime and not self.failure:
            try:
                self._check_quiet(QUIET_AT_THE_END_S)
            except CouldNotFinishError as error:
                self._fail(error)
        super().finish(until_us)

    def describe(self) -> dict[str, str]:
        facts = super().describe() | ({"host": self._remote} if self._remote else {})
        if self._settings.realtime and not self._hovering:
            facts |= {"took over after": f"{self._hovered_s:.1f} s"} | self._pace.describe()
        return facts

    def account(self, info: RunInfo, folder: Path) -> None:
        """A search could otherwise take as long as it liked, by keeping the chase waiting."""
        super().account(info, folder)
        if info.start == "search":
            info.head_start_s = round(max(self._hovered_s - self._watched_since_s, 0.0), 6)

    def close(self) -> None:
        self._parts.close()
