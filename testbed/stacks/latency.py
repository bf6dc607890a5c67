"""What each call of the tracker costs on the simulated clock."""

from collections.abc import Callable

from testbed.core.seeds import stream
from testbed.hil.profile import LatencyProfile, summarise
from testbed.scenario.schema import Scenario
from testbed.stacks.board_settings import BoardSettings
from testbed.stacks.outside.settings import StackSettings


def make_charge(scenario: Scenario) -> Callable[[int], int]:
    """From the microseconds that a call really took, to those that it is charged."""
    latency = scenario.tracker.latency_ms
    if isinstance(latency, LatencyProfile):
        calls_ms = latency.replay(stream(scenario.seed, "latency"))
        return lambda _: round(next(calls_ms) * 1000)
    if isinstance(latency, str):
        return lambda measured_us: measured_us
    return lambda _: round(latency * 1000)


def is_timed_here(scenario: Scenario, board: BoardSettings | None, own: StackSettings | None) -> bool:
    """Whether the flight is charged this machine's wall-clock time, which any other work would add to."""
    if own:
        return own.realtime or scenario.controller.compute_ms in (None, "measured")
    tracker, aboard = scenario.tracker, board and board.placement == "onboard"
    timed = tracker.latency_ms == "measured" and tracker.name != "truth" and board is None
    return timed or (scenario.controller.charged_ms == "measured" and not aboard)


def describe_latency(scenario: Scenario) -> dict[str, str]:
    latency = scenario.tracker.latency_ms
    if isinstance(latency, LatencyProfile):
        board = latency.recorded.get("name", "an unnamed board")
        return {"latency": f"replayed from a profile of {latency.tracker} on {board}: {summarise(latency.track_ms)}"}
    return {"latency": latency if isinstance(latency, str) else f"{latency:g} ms, set by the scenario"}
