"""What an operator knows of a target from its kind alone."""

from typing import NamedTuple


class Typical(NamedTuple):
    height_m: float
    size_m: float  # the square root of the area seen from behind and above
    fastest_mps: float = 60.0


TYPICAL = dict.fromkeys(("car", "sedan", "hatchback", "suv", "pickup"), Typical(1.5, 2.7)) | {
    "van": Typical(2.2, 3.3),
    "truck": Typical(3.0, 4.4),
    "cyclist": Typical(1.7, 1.2, 25.0),
    "person": Typical(1.75, 0.95, 12.0),
    "drone": Typical(0.3, 0.8),
}
