"""The served world and its clock, which follows the wall's unless it is paused."""

import asyncio
import re
import time
from functools import lru_cache

import numpy as np
from pydantic import ValidationError

from testbed.airsim.server.atmosphere import Atmosphere
from testbed.airsim.server.checks import within
from testbed.airsim.server.objects import Objects
from testbed.airsim.server.rpc import CallError
from testbed.airsim.server.vehicle import TICK_S, Vehicle
from testbed.airsim.settings import level_name
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.scenario.schema import Scenario
from testbed.world.build import World, build_world, in_own_level

MOST_TICKS_AT_ONCE = 25  # on a machine that cannot keep up, the clock slips and calls are still answered
LONGEST_STEP_S = 600.0


class Simulator:
    def __init__(self, scenario: Scenario, clock_speed: float = 1.0) -> None:
        self._own_level, self._clock_speed = in_own_level(scenario), clock_speed
        changes = {"renderer": scenario.renderer.model_copy(update={"backend": "embedded"})}
        if self._own_level:  # there the back end spawns the covers
            changes["world"] = scenario.world.model_copy(update={"covers_per_min": 0})  # type: ignore[assignment]
        self.scenario = scenario.model_copy(update=changes)
        self._build = lru_cache(2)(self._build_world)
        self.objects, self.paused, self.epoch_ns, self._ticks = Objects(), False, time.time_ns(), 0
        self._wall_s: float | None = None  # that the clock has caught up with; it starts with the first call
        self._load(self.scenario.seed, self.scenario.duration_s, peopled=True)

    @property
    def stamp_ns(self) -> int:
        return self.epoch_ns + self._ticks * round(TICK_S * 1e9)

    def _build_world(self, seed: int, duration_s: float) -> tuple[Scenario, World]:
        changes = {"seed": seed, "duration_s": duration_s, "faults": []}
        scenario = Scenario.model_validate(self.scenario.model_dump() | changes)
        return scenario, build_world(scenario)

    def _load(self, seed: int, duration_s: float, peopled: bool) -> None:
        self.scenario, self.world = self._build(seed, duration_s)
        self.level, self.world_name = level_name(self.scenario, peopled), (seed, duration_s)
        self.vehicle = Vehicle(self.scenario, self.world)
        # Waypoints in a user's level are from the player start. Otherwise that is where the drone stands, as is usual.
        self.player_start = self.vehicle.start * np.array((not self._own_level, not self._own_level, 1))
        self.atmosphere = Atmosphere(self.scenario.world, self.world.sun_azimuth)
        self.objects.load(self.world.cast, peopled, self.player_start)
        self._pass(0)

    def load_level(self, name: str) -> bool:
        parts = re.fullmatch(r"(chase|empty):(\d{1,19}):(\d{1,4}(?:\.\d+)?)", name)
        if not parts:
            raise CallError("A level is named chase:SEED:SECONDS, or empty:SEED:SECONDS to leave out the cast.")
        old = self.vehicle
        try:
            self._load(int(parts[2]), float(parts[3]), parts[1] == "chase")
        except (ValidationError, BadInputError) as error:
            raise CallError(f"The level {name} cannot be built: {error}") from error
        old.close()
        self._wall_s = None
        return True

    def reset(self) -> None:
        """The vehicle and the chase start again. As in AirSim, a pause, spawned objects and the weather stay."""
        self.vehicle.close()
        self.vehicle, self.objects.t_s = Vehicle(self.scenario, self.world), 0.0

    def _pass(self, ticks: int) -> None:
        self._ticks += ticks
        self.objects.t_s = (self.objects.t_s + ticks * TICK_S) % self.scenario.duration_s
        self.atmosphere.t_s = self._ticks * TICK_S

    def _advance(self, ticks: int) -> None:
        while ticks and self.vehicle.flying:
            try:
                self.vehicle.tick(self._ticks * TICK_S, self.objects.actors())
            except CouldNotFinishError:  # the flight model diverged
                self.reset()
            self._pass(1)
            ticks -= 1
        self._pass(ticks)

    def catch_up(self) -> None:
        now_s, tick_s = time.monotonic(), TICK_S / self._clock_speed
        if self._wall_s is None or self.paused:
            self._wall_s = now_s
        due = int((now_s - self._wall_s) / tick_s)
        self._wall_s += due * tick_s
        self._advance(min(due, MOST_TICKS_AT_ONCE) if self.vehicle.flying else due)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            if self.vehicle.flying:
                self.catch_up()

    def pause(self, paused: bool) -> None:
        self.paused = paused

    async def continue_for(self, seconds: float) -> None:
        """Exactly that much simulated time, to the nearest tick, as fast as it can be worked out. Then it pauses."""
        within("The time to continue for", seconds, 0, LONGEST_STEP_S)
        self.paused, ticks = True, max(round(seconds / TICK_S), seconds > 0)
        for done in range(0, ticks, MOST_TICKS_AT_ONCE):
            self._advance(min(ticks - done, MOST_TICKS_AT_ONCE))
            await asyncio.sleep(0)
