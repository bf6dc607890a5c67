"""A flown chase as a sequence."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.export.folder import claim, open_split, write_sequence
from testbed.loop.run import start_with_own_controller
from testbed.loop.simulation import Exposure, Simulation
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Frame
from testbed.stacks.pipeline import Answer


class _Collector:
    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        self.frames.append(exposure.frame)

    def on_tick(self, *_: object) -> None:
        pass


def film(simulation: Simulation) -> Iterator[Frame]:
    """Every frame of the flight, as it is flown."""
    start_with_own_controller(simulation, collector := _Collector())
    frames = collector.frames
    while not simulation.ended:
        simulation.step()
        yield from frames
        frames.clear()
    simulation.finish()
    yield from frames


def export_flown(split: Path, scenario: Scenario) -> None:
    if scenario.start == "search":
        raise BadInputError("A sequence needs the target in its first frame. Add --set start=box.")
    open_split(split)
    with closing(Simulation(scenario, oracle=True)) as simulation:
        folder = claim(split, re.sub(r"[^\w-]+", "_", f"{scenario.name}-{scenario.seed}"))
        write_sequence(folder, film(simulation), simulation.world.cast.models[0].body, scenario.camera.fps)
        if simulation.collision:
            raise CouldNotFinishError(f"{simulation.collision.sentence()} So {folder} is short.")
