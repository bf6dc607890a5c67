"""The served level's time of day and weather."""

from dataclasses import replace
from datetime import datetime, timedelta

from testbed.airsim.calls import DEFAULT_ORIGIN, Weather
from testbed.airsim.daylight import TIME_FORMAT, WEATHERS, sun_elevation_deg
from testbed.airsim.server.checks import within
from testbed.airsim.server.rpc import CallError
from testbed.render.lighting import Lighting, make_lighting
from testbed.scenario.world import Light, WorldSettings

# Above each elevation of the sun: the light, and the one that is kept instead if the scenario has it.
LIGHTS: tuple[tuple[float, Light, Light], ...] = (
    (28, "noon", "overcast"),
    (9, "afternoon", "overcast"),
    (-6, "dusk", "dusk"),
    (-91, "night", "unlit"),
)
DRAWN = (Weather.RAIN, Weather.ROAD_WETNESS, Weather.DUST, Weather.FOG)


class Atmosphere:
    def __init__(self, settings: WorldSettings, sun_azimuth: float) -> None:
        self._settings, self._azimuth = settings, sun_azimuth
        self._amounts: dict[int, float] = {int(kind): amount for kind, amount in WEATHERS[settings.weather].items()}
        self._enabled = bool(self._amounts)
        self._clock: tuple[datetime, float, float] | None = None  # the time of day, when it was that, and its speed
        self.t_s = 0.0

    def set_time(self, on: bool, time: str, _dst: bool, speed: float, _interval_s: float, move_sun: bool) -> None:
        within("The clock's speed", speed, -1e4, 1e4)
        try:
            moment = (datetime.strptime(time, TIME_FORMAT) if time else datetime.now()).astimezone()
        except (ValueError, OverflowError) as error:
            raise CallError(f"'{time}' is not a time like 2024-06-21 23:00:00.") from error
        within("The year", moment.year, 1900, 3000)
        self._clock = (moment, self.t_s, speed) if on and move_sun else None

    def enable_weather(self, on: bool) -> None:
        self._enabled = on

    def set_weather(self, kind: int, amount: float) -> None:
        within("A weather parameter", kind, 0, max(Weather))
        within("Its amount", amount, 0, 1)
        if kind == Weather.ENABLED:
            self._enabled = amount > 0
        elif amount and kind not in DRAWN:
            raise CallError(f"{Weather(kind).name} is not supported by testbed airsim serve; rain, dust and fog are.")
        self._amounts[kind] = amount

    def state(self) -> tuple[Light, bool, float]:
        """The light, whether it rains, and the fog as a share of a foggy scenario's."""
        light = self._settings.light
        if self._clock:
            moment, since_s, speed = self._clock
            now = moment + timedelta(seconds=(self.t_s - since_s) * speed)
            elevation_deg = sun_elevation_deg(now, DEFAULT_ORIGIN["Latitude"], DEFAULT_ORIGIN["Longitude"])
            light = next(light if light == kept else usual for above, usual, kept in LIGHTS if elevation_deg > above)
        amounts = self._amounts if self._enabled else {}
        haze = amounts.get(Weather.FOG, 0) + amounts.get(Weather.DUST, 0)
        return light, amounts.get(Weather.RAIN, 0) > 0, haze / WEATHERS["fog"][Weather.FOG]

    def lighting(self) -> Lighting:
        light, raining, fog = self.state()

        def under(weather: str) -> Lighting:
            return make_lighting(self._settings.model_copy(update={"light": light, "weather": weather}), self._azimuth)

        lighting = under("rain" if raining else "fog" if fog else "clear")
        return replace(lighting, sight_m=min(under("fog").sight_m / fog, under("clear").sight_m)) if fog else lighting
