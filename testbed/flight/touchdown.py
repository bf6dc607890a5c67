"""The airframe against the ground: how far it is, and the plane that it would touch."""

import math

from testbed.compiler import jit
from testbed.core.geometry import Array, into_body, inverse
from testbed.flight.compiled import inlined
from testbed.world.ground import Ground, Vector, down_on, nearest_to, triangle_at

# Within this of its centre, each corner of the airframe is looked at. The take-off spot is level as far around, as a
# pilot would choose it. For a large airframe both reach BEYOND_M past its corners.
NEAR_M, BEYOND_M = 1.0, 0.5


@inlined
def _reach_m(state: Array, half_m: Vector, way: Vector) -> float:
    forward, right, down = into_body((state[6], state[7], state[8], state[9]), way)
    return abs(forward) * half_m[0] + abs(right) * half_m[1] + abs(down) * half_m[2]


@jit()
def ground_gap(ground: Ground, state: Array, half_m: Vector, pad: Vector, most_m: float) -> tuple[float, float, Vector]:
    """From the airframe's surface, then from its centre, and the unit vector towards the ground."""
    north, east, down = state[0], state[1], state[2]
    near_m = max(NEAR_M, math.sqrt(half_m[0] ** 2 + half_m[1] ** 2 + half_m[2] ** 2) + BEYOND_M)
    if math.hypot(north - pad[0], east - pad[1]) < near_m and pad[2] - down < near_m:
        return pad[2] - down - _reach_m(state, half_m, (0.0, 0.0, 1.0)), pad[2] - down, (0.0, 0.0, 1.0)
    centre_m, way = nearest_to(ground, (north, east, down), most_m)
    if centre_m > near_m:
        return centre_m - _reach_m(state, half_m, way), centre_m, way
    least_m, out = math.inf, inverse((state[6], state[7], state[8], state[9]))
    for ahead in (-half_m[0], 0.0, half_m[0]):  # the middles too, for the edge of a bank
        for aside in (-half_m[1], 0.0, half_m[1]):
            for below in (-half_m[2], half_m[2]):
                x, y, z = into_body(out, (ahead, aside, below))
                triangle = triangle_at(ground, north + x, east + y)
                a, b = ground.planes[triangle, 0], ground.planes[triangle, 1]
                length = math.sqrt(a * a + b * b + 1)
                gap_m = (down_on(ground, triangle, north + x, east + y) - down - z) / length
                if gap_m < least_m:
                    least_m, way = gap_m, (-a / length, -b / length, 1 / length)
    return least_m, centre_m, way
