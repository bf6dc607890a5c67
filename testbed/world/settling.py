"""From journeys that were planned on the flat to journeys over the ground."""

from dataclasses import replace

import numpy as np

from testbed.world.actors import MODEL, Cast
from testbed.world.ground import Ground
from testbed.world.routes import DOWN, YAW
from testbed.world.standing import resting

WHEELS = np.array((0.31, 0.42))  # how far out they are, as shares of the length and the width
GLIDES_M = 6.0  # a flyer follows the mean of the ground this far around it


def on_ground(cast: Cast, ground: Ground) -> Cast:
    """Adds the columns of pitch and roll. Vehicles lean both ways, bicycles only pitch, and the rest stay upright."""
    if ground.flat:
        return cast
    journeys = np.concatenate((cast.journeys, np.zeros((*cast.journeys.shape[:2], 2))), axis=2)
    for number, model in enumerate(cast.models):
        mine = journeys[..., MODEL] == number
        rows, flies = journeys[mine], model.body == "drone"
        ahead_m, aside_m = (GLIDES_M, GLIDES_M) if flies else WHEELS * model.size_m[:2]
        stance = resting(ground, rows, rows[:, YAW], ahead_m, aside_m)
        rows[:, DOWN] += stance[:, 0]
        rows[:, MODEL + 1 :] = stance[:, 1:] * (not flies and model.body != "person", model.has_lights)
        journeys[mine] = rows
    return replace(cast, journeys=journeys)
