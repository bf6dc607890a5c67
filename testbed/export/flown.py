"""A flown chase as a sequence."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from testbed.controllers.pilot import ask
from testbed.core.errors import CouldNotFinishError
from testbed.export.folder import claim, open_split, write_sequence
from testbed.loop.pipeline import Answer
from testbed.loop.run import controller_for
from testbed.loop.simulation import Exposure, Simulation
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Frame


class _Collector:
    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        self.frames.append(exposure.frame)

    def on_tick(self, *_: object) -> None:
        pass


def film(simulation: Simulation) -> Iterator[Frame]:
    """Every frame of the flight, as it is flown."""
    controller, collector = controller_for(simulation), _Collector()
    frames = collector.frames
    simulation.start(collector)
    while not simulation.ended:
        simulation.step(ask(controller, simulation.scenario.controller.name, simulation.situation))
        yield from frames
        frames.clear()
    simulation.finish()
    yield from frames


def export_flown(split: Path, scenario: Scenario) -> None:
    open_split(split)
    with closing(Simulation(scenario, None)) as simulation:
        folder = claim(split, re.sub(r"[^\w-]+", "_", f"{scenario.name}-{scenario.seed}"))
        write_sequence(folder, film(simulation), simulation.world.cast.models[0].body, scenario.camera.fps)
        if simulation.collision:
            raise CouldNotFinishError(f"{simulation.collision.sentence()} So {folder} is short.")
