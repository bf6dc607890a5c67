"""What the corners of two pictures tell of the rig and of the ground.

Between two pictures, a corner of the scene moves along a line that the camera's turn and travel decide. How far it
strays from that line tells how the rig differs from its description. How far it goes along the line tells its range,
and the corners that are lowest and agree with one another are on the ground.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.estimation.calibration import MOUNT, SIZE, STAMP, Calibration, Rays, cross, length
from testbed.controllers.estimation.ground import Ground
from testbed.controllers.types import Flow
from testbed.core.geometry import Array

# After the rig's errors come those of this pair alone: each picture's stamp, a shake, the way flown, and the plane.
STAMPS, SHAKE, TRAVEL = slice(SIZE, SIZE + 2), slice(SIZE + 2, SIZE + 5), slice(SIZE + 5, SIZE + 8)
PLANE, UNKNOWNS = slice(SIZE + 8, SIZE + 11), SIZE + 11
STAMP_JITTER_S, SHAKE_RAD, SHAKE_PER_RATE_S, TRAVEL_NOISE_MPS = 0.004, math.radians(0.12), 0.004, 0.08
ANY_PLANE = np.array((2.0, 0.2, 0.2))  # so wide that the fit says nothing of the plane but what the pictures do
LEAST_NOISE = 0.0004  # rad
ROUGH_M, BEND_PER_M = 0.05, 0.002  # how far the ground may be from its plane: anywhere, and with distance squared
BANKS, WAY_M = 0.4, 2.5  # among hills a road is cut into the slope, so only the ground near its line is of it
LEAST_GRAZE = 0.1  # the sine of the shallowest angle at which the ground is ranged
WIDTHS = (6.0, 3.0, 1.5, 1.5)  # of the loss, in standard deviations, from one round of the fit to the next
ABOVE_WIDTH = 0.5  # of that, for a corner above the ground, as many truly are
FEWEST_CORNERS, FEWEST_ON_GROUND = 6, 2.0
FEWEST_AGREEING = 0.4  # of the corners, by their weight
IN_A_HOVER_M = np.array((1e-4, 2e-4, 3e-4))  # with no travel at all there would be no line, and then any will do


@dataclass(frozen=True)
class _Residuals:
    """Angles, with the rows that would explain them from the unknowns, and their noise."""

    angles: Array
    rows: Array
    noise: Array


def _dot(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(-1))


def _rows(before: Rays, after: Rays, second: Array, by_first: Array, by_second: Array, by_travel: Array) -> Array:
    """From how an angle grows with the first direction, the second, and the travel.

    `second` has no noise of matching in it, which would go with that in the angle and so bias the focal length.
    """
    earlier, later = _dot(before.changes(before.directions), by_first), _dot(after.changes(second), by_second)
    own = earlier[None, STAMP], later[None, STAMP], later[MOUNT], by_travel.T, np.zeros((3, len(second)))
    return np.asarray(-np.concatenate((earlier + later, *own)).T)


def _across_and_along(before: Rays, after: Rays, ground: Ground, noise: Array) -> tuple[_Residuals, _Residuals]:
    first, second, travel = before.directions, after.directions, after.origin - before.origin + IN_A_HOVER_M
    plane, normals = ground.plane, cross(travel, first)
    size = length(normals)
    normals /= size
    strays = _dot(second, normals)
    clean = second - strays[:, None] * normals
    across = _rows(before, after, clean, cross(clean, travel) / size, normals, cross(first, clean) / size)

    graze, height_m = first @ plane.normal, max(plane.height_m(before.origin), 0.1)
    sees_ground, graze = graze > LEAST_GRAZE, np.maximum(graze, LEAST_GRAZE)[:, None]
    reach_m = height_m / graze
    seen = first * reach_m - travel
    range_m = length(seen)
    expected = seen / range_m
    outwards = cross(normals, expected)
    tangents = outwards / range_m
    per_metre = _dot(tangents, first)[:, None] / graze  # of ground that is lower than the plane
    along = _rows(before, after, expected, reach_m * (per_metre * plane.normal - tangents), outwards, tangents)
    offsets = (before.origin + first * reach_m)[:, :2] - plane.place
    along[:, PLANE] = per_metre * np.column_stack((np.ones(len(first)), offsets))
    north, east = (way := plane.place - before.origin[:2]) / length(way)
    banks_m = BANKS * ground.hilliness * np.maximum(abs(offsets @ (-east, north)) - WAY_M, 0)
    rough = per_metre[:, 0] * (ROUGH_M + BEND_PER_M * _dot(offsets, offsets) + banks_m)
    along_noise = np.where(sees_ground, np.hypot(noise, rough), np.inf)
    return _Residuals(strays, across, noise), _Residuals(_dot(second, outwards), along, along_noise)


def learn_from(flow: Flow, stamp_s: float, focal_px: float, calibration: Calibration, ground: Ground) -> None:
    """A loss that is narrowed round by round leaves out corners that move, are ill matched or stand off the ground."""
    if len(flow.corners) < FEWEST_CORNERS:
        return
    corners = np.array(flow.corners)
    before, after = calibration.rays(flow.since_s, corners[:, :2]), calibration.rays(stamp_s, corners[:, 2:4])
    across, along = _across_and_along(before, after, ground, np.hypot(corners[:, 4] / focal_px, LEAST_NOISE))
    shake = math.hypot(SHAKE_RAD, SHAKE_PER_RATE_S * math.hypot(*after.turn_rate))
    own = (*[STAMP_JITTER_S] * 2, *[shake] * 3, *[TRAVEL_NOISE_MPS * (stamp_s - flow.since_s)] * 3, *ANY_PLANE)
    prior = np.diag(np.concatenate((np.zeros(SIZE), np.array(own) ** -2.0)))
    prior[:SIZE, :SIZE] = np.linalg.inv(calibration.covariance)
    guiding = prior.copy()  # what is known of the ground helps to pick its corners, and is then left out again
    guiding[PLANE, PLANE] = np.linalg.inv(ground.plane_covariance)

    noise = np.concatenate((across.noise, along.noise))
    rows = np.concatenate((across.rows, along.rows)) / noise[:, None]
    residuals = np.concatenate((across.angles, along.angles)) / noise
    count, upwards = len(corners), -np.sign(along.rows[:, PLANE.start])
    weights, scale = np.repeat((1.0, 0.0), count) / (1 + (residuals / (2 * WIDTHS[0])) ** 2), 1.0
    for width in WIDTHS:
        covariance = np.linalg.inv(guiding + rows.T * weights @ rows / scale**2)
        left = residuals - rows @ (covariance @ (rows.T * weights @ residuals)) / scale**2
        scale = max(1.0, 1.5 * float(np.sort(abs(left[:count]))[count // 2]))  # a shaken rolling shutter bends pictures
        still = 1 / (1 + (left[:count] / (width * scale)) ** 2)
        unsure = _dot(rows[count:] @ covariance, rows[count:])
        narrowed = np.where(left[count:] * upwards > 0, ABOVE_WIDTH, 1.0) ** 2
        grounded = np.exp(-(left[count:] ** 2) / (2 * narrowed * ((width * scale) ** 2 + unsure)))
        weights = np.concatenate((still, still * grounded))
    if still.mean() < FEWEST_AGREEING:
        return
    weighted = rows.T * weights / scale**2
    covariance = np.linalg.inv(prior + weighted @ rows)
    change = covariance @ (weighted @ residuals)
    calibration.revise(change[:SIZE], covariance[:SIZE, :SIZE])
    on_ground = weights[count:] @ np.isfinite(along.noise)
    travelled = covariance[PLANE.start, PLANE.start] < ANY_PLANE[0] ** 2 / 4
    if on_ground >= FEWEST_ON_GROUND and travelled:
        ground.add_plane(change[PLANE], covariance[PLANE, PLANE], on_ground)
