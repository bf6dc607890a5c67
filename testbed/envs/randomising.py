"""Settings that are drawn afresh for each seed."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from testbed.core.errors import BadInputError
from testbed.core.seeds import stream
from testbed.scenario.problems import describe
from testbed.scenario.schema import Scenario

Ranges = Mapping[str, tuple[float, float] | list[Any]]  # a pair is an even spread, and a list is a choice
USUAL: Ranges = {  # the rig draws its own errors
    "world.light": ["noon", "afternoon", "overcast", "dusk", "night"],
    "world.wind.speed_mps": (0, 6),
    "world.wind.from_deg": (0, 360),
    "world.wind.gust_mps": (0, 2),
    "target.behaviour": ["cruise", "cruise", "stop_and_go", "evade"],
    "airframe.mass_kg": (1.2, 1.9),
    "airframe.motor_lag_ms": (20, 50),
    "airframe.drag_per_s": (0.08, 0.25),
    "camera.vibration_deg": (0, 0.15),
    "camera.drop_share": (0, 0.1),
    "camera.latency_ms": (20, 200),
    "telemetry.latency_ms": (10, 40),
}
FIXED = (
    *(
        "seed",
        "start",
        "camera.width",
        "camera.height",
        "controller.rate_hz",
        "tracker.name",
        "tracker.options",
        "faults",
    ),
    *("depth.width", "depth.height", "renderer", "autopilot.backend", "autopilot.executable", "autopilot.start"),
)


def checked_ranges(randomise: Ranges | bool, scenarios: list[Scenario]) -> Ranges:
    """Every bound and choice is tried now, so that a wrong one does not end a training run hours later."""
    ranges = USUAL if randomise is True else randomise or {}
    if not isinstance(ranges, Mapping):
        raise BadInputError("randomise should be True, or a mapping such as {'camera.latency_ms': (20, 200)}.")
    for key, values in ranges.items():
        if any(f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}.") for fixed in FIXED):
            raise BadInputError(f"randomise: {key} cannot change from one episode to the next.")
        spread = isinstance(values, tuple) and len(values) == 2 and all(isinstance(v, int | float) for v in values)
        if not (values[0] <= values[1] if spread else isinstance(values, list) and values):
            raise BadInputError(f"randomise: {key} needs a tuple (lowest, highest) or a list to choose from.")
    extremes(scenarios, ranges)
    return ranges


def extremes(scenarios: list[Scenario], ranges: Ranges) -> list[Scenario]:
    """Each scenario with each bound or choice, one at a time."""
    return [_changed(each, {key: value}) for key, values in ranges.items() for each in scenarios for value in values]


def draw(scenarios: list[Scenario], ranges: Ranges, seed: int) -> Scenario:
    """Seeds take the scenarios in turn. Each setting has a stream of its own, so adding one leaves the others."""
    scenario, values = scenarios[seed % len(scenarios)], dict[str, Any](seed=seed)
    for key, options in ranges.items():
        rng = stream(seed, f"randomise {key}")
        if isinstance(options, list):
            values[key] = options[rng.integers(len(options))]
        elif _is_count(scenario, key):
            values[key] = int(rng.integers(int(options[0]), int(options[1]), endpoint=True))
        else:
            values[key] = float(rng.uniform(*options))
    return _changed(scenario, values) if ranges else scenario.model_copy(update=values)


def _is_count(section: Any, key: str) -> bool:
    *sections, name = key.split(".")
    for each in sections:
        section = getattr(section, each)
    return not isinstance(section, dict) and type(section).model_fields[name].annotation is int


def _changed(scenario: Scenario, values: dict[str, Any]) -> Scenario:
    data = scenario.model_dump(mode="json", exclude_none=True, exclude_unset=True)  # which a rig may draw
    for key, value in values.items():
        section, (*sections, name) = data, key.split(".")
        for each in sections:
            section = section.setdefault(each, {})
            if not isinstance(section, dict):
                raise BadInputError(f"randomise: there is no setting {key}.")
        section[name] = value
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise BadInputError(describe(error, {}, "randomise")) from error
