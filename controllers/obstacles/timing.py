"""By how much a depth camera's time stamps are late against the attitude, found by laying one frame over another.

At a turn of 2 rad/s, 30 ms put a tree that is 6 m away 0.36 m to one side.
"""

import math
from collections.abc import Callable

import numpy as np

from testbed.controllers.types import DepthCamera, DepthFrame
from testbed.core.geometry import Array, Pose, multiply, to_matrix

TRIED_S = np.linspace(-0.09, 0.09, 13)
APART_S, STEP_S = 0.19, 0.02  # between the two frames, and either side of each stamp
SAMPLES, NEAR_SHARE = (12, 16), 0.7  # rows and columns of pixels, and the share of the range within which they count
LEAST_TURN_RAD = 0.012  # by which the frames must part over those steps, for the pair to tell anything
MEMORY, PRIOR = 0.97, 5.0 * (TRIED_S / 0.03) ** 2  # in pixels that do not fit


class DepthClock:
    def __init__(self, camera: DepthCamera) -> None:
        self._camera, self._misfits, self.late_s, lens = camera, np.zeros(len(TRIED_S)), 0.0, camera.lens
        rows, columns = (
            ((np.arange(count) + 0.5) * size / count).astype(int)
            for count, size in zip(SAMPLES, (lens.height, lens.width), strict=True)
        )
        self._pixels = np.ix_(rows, columns)
        self._rays = lens.ray(np.stack(np.meshgrid(columns, rows), -1) + 0.5).reshape(-1, 3)
        self._earlier: tuple[float, Array, list[tuple[Array, Array]]] | None = None

    def add(self, frame: DepthFrame, body_at: Callable[[float], Pose]) -> None:
        """`frame` has its own stamp."""
        if (earlier := self._earlier) and frame.t_s - earlier[0] < APART_S:
            return
        camera, depths = self._camera, frame.metres[self._pixels].ravel()
        bodies = (body_at(frame.t_s - late_s) for late_s in (-STEP_S, STEP_S))
        poses = [(body.position, to_matrix(multiply(body.attitude, camera.mount))) for body in bodies]
        near = (depths > 0) & (depths < NEAR_SHARE * camera.range_m)
        self._earlier = frame.t_s, self._rays[near] * depths[near, None], poses
        if not earlier or frame.t_s - earlier[0] > 3 * APART_S:
            return
        moves = [
            (was.T @ axes, (origin - now) @ axes) for (origin, was), (now, axes) in zip(earlier[2], poses, strict=True)
        ]
        if abs(moves[1][0] - moves[0][0]).max() > LEAST_TURN_RAD:
            early, late = (earlier[1] @ turn + shift for turn, shift in moves)
            self._compare(early + (late - early) * (TRIED_S[:, None, None] / STEP_S + 1) / 2, frame)

    def _compare(self, local: Array, frame: DepthFrame) -> None:
        """`local` has the earlier frame's points as this one should see them, for each lateness that is tried."""
        lens = self._camera.lens
        pixels = lens.project(local)
        inside = lens.contains(pixels).all(0)
        columns, rows = np.minimum(pixels[:, inside], (lens.width - 1, lens.height - 1)).astype(int).transpose(2, 0, 1)
        noise = 3 * self._camera.noise_m / 100 + 0.002  # of the nearness
        errors = (1 / local[:, inside, 0] - 1 / np.maximum(frame.metres[rows, columns], 1e-3)) / noise
        self._misfits = MEMORY * self._misfits + np.fmin(errors * errors, 1).sum(1)
        costs = self._misfits + PRIOR
        best = min(max(int(costs.argmin()), 1), len(costs) - 2)
        before, at, after = costs[best - 1 : best + 2].tolist()
        shift = (before - after) / (2 * max(before + after - 2 * at, 1e-9))
        self.late_s = float(TRIED_S[best] + math.copysign(min(abs(shift), 1), shift) * (TRIED_S[1] - TRIED_S[0]))
