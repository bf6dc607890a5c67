"""A short memory of the space around the drone, from depth frames. It holds a fixed number of points and views."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.obstacles.cells import Cells
from testbed.controllers.obstacles.space import FAR_M, Cloud, Mask, Singles, Space, Views
from testbed.controllers.obstacles.timing import DepthClock
from testbed.controllers.types import DepthCamera, DepthFrame, Mission, TargetEstimate
from testbed.core.geometry import Array, Pose, multiply, to_euler, to_matrix

MOST_POINTS, MOST_DENSE, KEPT_S = 2900, 2300, 30.0
SPARSE_GRAINS, SPARSE_WITHIN_M = np.array(((2,), (2,), (3,)), np.float32), 2.5  # the rest are near the drone's height
FLATTER, AGES_S = np.array((1, 1, 6), np.float32), 4.0  # those that are far, far below or old make room first
GRAINS = 3.0  # in the distance that is kept from things
GRID = np.array(((128,), (128,), (64,)), np.int32)  # of grains, which wraps round. It keeps one point in each
# Stereo loses most of a wire in each frame, so a point is forgotten only after it has been missed this often.
LIVES = 5
SAME_M, SAME_NOISES = 0.15, 3.0  # a reading that is this near to a point is of the same surface
VIEWS, VIEW_EVERY_M, VIEW_EVERY_RAD, VIEW_EVERY_S = 20, 2.5, 0.45, 3.0
TRUSTED = 0.9  # of the reach. No reading there means that it is free
EXPECTED, FEWEST_CELLS = (
    0.85,
    10,
)  # so many cells that should read something, within that share of the reach, and do not
REACH_FALLS_MPS, DISTRUSTED_S = 20.0, 3.0  # the second is how long empty frames are not believed after a black one
SURELY = 0.7  # of the farthest reading. A column is dead if it reads nothing, though the ground is nearer than that
PATH_POINTS, BESIDE = 160, 2.0  # the second is in distances kept
SURELY_AHEAD_M = 0.3  # of where a frame was taken, which a hover's wandering is not
TARGET_SEEN_S, TARGET_VACATES_S = 0.4, 0.5


def _extended(path: Array, place: Array, step_m: float) -> Array:
    """In whole steps, straight towards that place."""
    gap_m = math.dist(path[-1], place)
    if gap_m < step_m:
        return path
    steps = np.arange(1, min(int(gap_m / step_m), PATH_POINTS) + 1)[:, None] * step_m / gap_m
    return np.concatenate((path, path[-1] + steps * (place - path[-1])))[-PATH_POINTS:]


def _least(ranks: Singles, count: int) -> Mask:
    return ranks < (np.partition(ranks, count)[count] if len(ranks) > count else np.inf)


class Mapper:
    def __init__(self, mission: Mission, camera: DepthCamera) -> None:
        self._mission, self._camera, self._cells = mission, camera, Cells(camera.lens)
        self._grain_m, (rows, columns) = mission.keeps_m / GRAINS, self._cells.shape
        self._owners = np.zeros(GRID.prod(), np.int16)
        self._memory = np.empty((5, 0), np.float32)  # a column for each point: its place, its lives and its age
        self._older = Views(np.zeros((VIEWS, 3, 4), np.float32), np.zeros((VIEWS, rows + 2, columns + 2), np.float32))
        self._viewed_s = np.full(VIEWS, -math.inf)
        self._viewpoint: tuple[Array, Array] | None = None
        self._last: DepthFrame | None = None
        self._reach_m, self._black_s = camera.range_m, -math.inf
        lowest = min(camera.lens.half_view[1] - to_euler(camera.mount)[1], math.pi / 2)
        self._level_sink = EXPECTED**2 * math.sin(lowest) / math.cos(camera.lens.half_view[1])  # for a metre of depth
        self.space: Space | None = None
        self.clock = DepthClock(camera)

    def shift(self, step: Array) -> None:
        """The autopilot has moved its estimate of the position by that much at once."""
        if not (space := self.space):
            return
        self._memory = self._memory + np.array((*step, 0, 0), np.float32)[:, None]
        self._older, self._viewpoint = _shifted(self._older, step), None
        moved = {name: getattr(space, name) + step for name in ("origin", "flown", "trail")}
        self.space = replace(space, points=self._memory[:3].T, views=_shifted(space.views, step), **moved)

    def add(self, frame: DepthFrame, body: Pose, height_m: float, target: TargetEstimate | None) -> None:
        """`height_m` is above the ground. A frame that is black or frozen adds nothing, so the space grows old."""
        last, self._last, (depths, rays) = self._last, frame, self._cells.nearest(frame.metres)
        read = depths < FAR_M
        if read.any() and last and np.array_equal(last.metres.view(np.int32), frame.metres.view(np.int32)):
            return
        axes, origin = to_matrix(multiply(body.attitude, self._camera.mount)), body.position
        rays, projection = axes.astype(np.float32) @ rays, np.empty((1, 3, 4), np.float32)
        projection[0, :, :3] = turn = self._cells.projection @ axes.T
        projection[0, :, 3] = -turn @ origin
        groundless = int(np.count_nonzero(~read & (rays[2] > height_m / (EXPECTED * self._reach_m)))) >= FEWEST_CELLS
        reads = np.count_nonzero(read) >= FEWEST_CELLS  # a covered lens still gives a few specks
        # Braking lifts the camera off the ground that would show it to be black, so level flight is asked about too.
        if not reads and (groundless or height_m < self._level_sink * self._reach_m or self._should_show(projection)):
            self._black_s = frame.t_s
        if not reads and frame.t_s < self._black_s + DISTRUSTED_S:
            return
        passed_s = frame.t_s - self.space.t_s if self.space else math.inf
        self._learn_reach(farthest_m := float((depths * read).max()), groundless, passed_s)

        depths[self._dead(read, rays[2] * SURELY * farthest_m > height_m)] = 0
        found, free_m = rays * depths, np.minimum(depths, TRUSTED * self._reach_m)
        if target and target.unseen_s < TARGET_SEEN_S:
            its = self._on_target(found, target.position - origin)
            free_m[its] += TARGET_VACATES_S * max(float(target.velocity @ axes[:, 0]), 0.0)
            depths[its], read[its] = 0, False
        place = origin.astype(np.float32)[:, None]
        self._remember(found.compress(read, 1) + place, self._view(projection, depths), place, min(passed_s, KEPT_S))
        views = self._views(self._view(projection, free_m), frame.t_s, origin, axes[:, 0])
        self.space = self._space(frame.t_s, origin, axes[:, 0], views, target)

    def _view(self, projection: Singles, depths: Singles) -> Views:
        rimmed = np.zeros((1, *self._older.free_m.shape[1:]), np.float32)
        rimmed[0, 1:-1, 1:-1] = depths.reshape(self._cells.shape)
        return Views(projection, rimmed)

    def _dead(self, read: Mask, grounded: Mask) -> Mask:
        """The cells of a side that is covered or dazzled. They show nothing to be free, and erase nothing."""
        shape = self._cells.shape
        return np.tile(grounded.reshape(shape).any(0) & ~read.reshape(shape).any(0), shape[0])

    def _should_show(self, projection: Singles) -> bool:
        """Whether remembered things are in view. A black frame is otherwise just like open air."""
        within = self._view(projection, np.full(self._cells.shape, EXPECTED * self._reach_m, np.float32))
        return int(within.show_free(self._memory[:3].T.astype(float)).sum()) >= FEWEST_CELLS

    def _learn_reach(self, farthest_m: float, falls_short: bool, passed_s: float) -> None:
        """In the dark it reads less far than its data sheet says, which shows where the ground should be."""
        least_m = self._reach_m - REACH_FALLS_MPS * passed_s if falls_short else self._reach_m
        self._reach_m = min(max(farthest_m, least_m), self._camera.range_m)

    def _on_target(self, found: Singles, target: Array) -> NDArray[np.intp]:
        """Both are from the camera."""
        size_m, range_m = self._mission.target_size_m, math.hypot(*target) + 1e-9
        away = found - target.astype(np.float32)[:, None]
        along_m = (target / range_m).astype(np.float32) @ away
        near = (abs(along_m) < size_m + 0.1 * range_m) & (away[2] > -0.7 * self._mission.target_height_m - 0.1)
        return np.flatnonzero(near & ((away * away).sum(0) - along_m * along_m < (0.7 * size_m + 0.02 * range_m) ** 2))

    def _remember(self, found: Singles, view: Views, origin: Singles, passed_s: float) -> None:
        """A surface that is seen again replaces its older points, which were read from further away."""
        camera, count = self._camera, self._memory.shape[1]
        (depths,), (cells,) = view.read(self._memory[:3].T)
        beyond_m, slack_m = view.free_m.take(cells) - depths, SAME_M + SAME_NOISES * camera.noise_m / 100 * depths**2
        judged = (depths > 2 * camera.min_range_m) & (depths < self._reach_m) & (beyond_m > -slack_m)
        memory = np.empty((5, count + found.shape[1]), np.float32)
        memory[:, :count], memory[:3, count:], memory[3:, count:] = self._memory, found, ((LIVES,), (0,))
        memory[3, :count] -= judged + (judged & (beyond_m < slack_m)) * np.float32(LIVES)
        memory[4, :count] += passed_s
        if self.space and len(old := np.flatnonzero(memory[4] >= KEPT_S)):
            # The way that was flown stays free however old it is, so what stands beside it must stay too.
            apart_m = Cloud(self.space.flown, self.space.origin).distances(memory[:3, old].T.astype(float))
            memory[4, old[apart_m < BESIDE * self._mission.keeps_m]] = KEPT_S / 2

        kept = self._one_in_each(memory, np.flatnonzero((memory[3] > 0) & (memory[4] < KEPT_S)), self._grain_m)
        if len(kept) > MOST_DENSE:
            away = memory[:3] - origin
            distances2 = FLATTER @ (away * away)
            dense = _least((distances2 * (AGES_S + memory[4])).take(kept), MOST_DENSE)
            # Old views still show the space beside these to be free, so they are thinned out and not forgotten.
            sparse = kept[~dense & (abs(away[2]).take(kept) < SPARSE_WITHIN_M)]
            sparse = self._one_in_each(memory, sparse, SPARSE_GRAINS * self._grain_m)
            kept = np.concatenate((sparse[_least(distances2.take(sparse), MOST_POINTS - MOST_DENSE)], kept[dense]))
        self._memory = memory.take(kept, 1)

    def _one_in_each(self, memory: Singles, columns: NDArray[np.intp], cell_m: float | Singles) -> NDArray[np.intp]:
        """Of those columns, the last in each cell."""
        north, east, down = np.floor(memory[:3].take(columns, 1) * (1 / cell_m)).astype(np.int32) & (GRID - 1)
        slots = ((north * GRID[1] + east) * GRID[2] + down).astype(np.intp)
        self._owners[slots] = columns
        return columns[self._owners.take(slots) == columns]

    def _views(self, newest: Views, t_s: float, origin: Array, ahead: Array) -> Views:
        """The newest, with older ones from other places. It takes the place of the oldest if it is unlike the last."""
        older, last = self._older, self._viewpoint
        older.free_m[self._viewed_s < t_s - KEPT_S] = 0
        views = Views(*map(np.concatenate, ((newest.projections, older.projections), (newest.free_m, older.free_m))))
        alike = last and math.dist(last[0], origin) < VIEW_EVERY_M and last[1] @ ahead > math.cos(VIEW_EVERY_RAD)
        if not alike or t_s > self._viewed_s.max() + VIEW_EVERY_S:
            slot, self._viewpoint = int(self._viewed_s.argmin()), (origin, ahead)
            older.projections[slot], older.free_m[slot], self._viewed_s[slot] = newest.projections, newest.free_m, t_s
        return views

    def _space(self, t_s: float, origin: Array, ahead: Array, views: Views, target: TargetEstimate | None) -> Space:
        mission, last = self._mission, self.space
        flown, trail = (last.flown, last.trail) if last else (origin[None], origin[None])
        if target and target.unseen_s < TARGET_SEEN_S:
            trail = _extended(trail, target.position, mission.distance_m / 10)
        # Backing or sidling blindly shows nothing to be free, or each step would excuse the next.
        looked = last and (
            last.faces(origin - flown[-1:])[0] or views.show_free(origin - SURELY_AHEAD_M * ahead[None])[0]
        )
        return Space(
            t_s=t_s,
            origin=origin,
            points=self._memory[:3].T,
            grain_m=self._grain_m,
            views=views,
            reach_m=TRUSTED * self._reach_m,
            flown=_extended(flown, origin if looked else np.append(flown[-1, :2], origin[2]), mission.keeps_m / 2),
            trail=trail,
            trail_width_m=mission.target_height_m / 2,
            flown_width_m=0.6 * mission.keeps_m,
            target_reach_m=0.6 * mission.target_size_m,
        )


def _shifted(views: Views, step: Array) -> Views:
    projections = views.projections.copy()
    projections[:, :, 3] -= projections[:, :, :3] @ step
    return Views(projections, views.free_m.copy())
