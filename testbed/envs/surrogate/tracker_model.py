"""How a tracker errs, in a few numbers that are fitted to stored runs. `Follow-v0` draws its boxes from them."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from testbed.core.errors import BadInputError
from testbed.scenario.fields import Section

QUANTILES = 21
MAX_BYTES = 1_000_000
SHIPPED = Path(__file__).with_name("trackers")

Size = Annotated[float, Field(ge=0, le=2)]
Offset = Annotated[float, Field(ge=-2, le=2)]
Seconds = Annotated[float, Field(ge=0, le=3600)]


class Spells(Section):
    per_s: float = Field(0, ge=0, le=120)
    """How often one starts, while the tracker is on a target that is in the picture."""
    lasts_s: tuple[Seconds, ...] = Field((0.0,) * QUANTILES, min_length=QUANTILES, max_length=QUANTILES)
    """Evenly spaced quantiles of their lengths, from the shortest to the longest."""


class TrackerModel(Section):
    """The defaults are a perfect tracker.

    The four errors are those of the centre, across and down, as shares of the true box's size (the root of its area),
    and the logarithms of the width and height over the true ones.
    """

    format: int = Field(1, ge=1, le=1)
    tracker: str = "truth"
    fitted_to: tuple[str, ...] = ()
    frames: int = 0
    latency_ms: float = Field(0, ge=0, le=5000)
    """The median that was charged. It stands in for `tracker.latency_ms: measured`."""
    bias: tuple[Offset, Offset, Offset, Offset] = (0, 0, 0, 0)
    jitter: tuple[Size, Size, Size, Size] = (0, 0, 0, 0)
    """Standard deviation of the part that is new in each frame."""
    drift: tuple[Size, Size, Size, Size] = (0, 0, 0, 0)
    """Standard deviation of the part that wanders."""
    drift_s: float = Field(1, gt=0, le=3600)
    """Its correlation time."""
    confidence: tuple[Size, Size] = (1, 0)
    """Mean and standard deviation."""
    dropouts: Spells = Spells()
    """It gives no box. Occlusions count here, since `Follow-v0` has no scenery."""
    losses: Spells = Spells()
    """It gives a box that is not on the target."""


def load_tracker_model(spec: str | Path) -> TrackerModel:
    """`truth`, the name of a tracker whose model is shipped, or a file from `testbed fit`."""
    if spec == "truth":
        return TrackerModel()
    shipped = {path.stem: path for path in SHIPPED.glob("*.json")}
    path = shipped.get(str(spec), Path(spec))
    if not path.is_file():
        raise BadInputError(
            f"There is no model of the tracker '{spec}'. Fit one with `testbed fit RUN... --out model.json` and pass "
            f"tracker='model.json', or choose from: {', '.join(('truth', *shipped))}."
        )
    if path.stat().st_size > MAX_BYTES:
        raise BadInputError(f"{path} is larger than any tracker model ({MAX_BYTES:,} bytes).")
    try:
        model = TrackerModel.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInputError(f"{path} is no tracker model: {'.'.join(map(str, first['loc']))} {first['msg']}") from error
    if missing := sorted(set(TrackerModel.model_fields) - model.model_fields_set):
        raise BadInputError(f"{path} is no tracker model: it lacks {', '.join(missing)}.")
    return model


def as_text(model: TrackerModel) -> str:
    """JSON with a line for each field."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in model.model_dump().items())
    return "{\n" + ",\n".join(lines) + "\n}\n"
