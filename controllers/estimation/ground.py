"""The ground around the target, and the target's size, each of which tells its range and so the other.

Two Kalman filters run side by side. One takes the ground to be level, at a height that only drifts with the
autopilot's. The other lets it slope and bend. Each counts for as much as it has explained the measurements.
"""

import math

import numpy as np

from testbed.controllers.types import Plane
from testbed.core.geometry import Array

# The state: the plane's down and its two slopes, and the logarithms of the target's length, width and height.
PLANE, SLOPE, SHAPE = slice(0, 3), slice(1, 3), slice(3, 6)
LEVEL, HILLY = 0, 1
HOME_NOISE_M, DRIFT_M = 0.2, 0.1  # of the autopilot's height: at the start, and in a root second
LEVEL_SLOPE, USUAL_SLOPE, STEEPEST = 0.004, 0.08, 0.4
BENDING = 1e-3  # the variance that a slope gains over a metre, times the size of what travels on it
EVENS_OUT_M = 150.0
HILLY_AT_FIRST, SWITCHES_PER_M = 0.25, np.array((0.001, 0.008))
AMONG_HILLS_PER_M, HILLS_LAST_M = 0.08, 150.0  # where the ground has sloped, a level stretch soon ends
SCALE_NOISE, SHAPE_NOISE, SHAPE_WANDER = 0.25, np.array((0.45, 0.2, 0.15)), 0.012
TAILS, TAILS_PEAK = 4.0, 0.375  # Student's t for every error: its degrees of freedom, and its density at 0
FIT_NOISE_M, FIT_SLOPE_NOISE = 0.15, 0.012  # that last from one pair of pictures to the next
SCATTER_LEARNING, USUAL_DIFFERENCE, MOST_SCATTER = 0.1, 0.38, 3.0
NEAR_M = 6.0
RAISED_M = 1.5  # the usual height of what stands on the ground
MOST_RAISED, RAISED_CORNERS, SLOPE_CORNERS = 0.95, 12.0, 12.0


class Ground:
    def __init__(self, home: tuple[float, float], shape_m: Array, size_m: float) -> None:
        self._place, self._bending = np.array(home, float), BENDING / size_m
        self._means = np.tile(np.concatenate((np.zeros(3), np.log(shape_m))), (2, 1))
        self._covariances = np.array(
            [np.diag(np.array((HOME_NOISE_M, slope, slope, *SHAPE_NOISE)) ** 2) for slope in (LEVEL_SLOPE, USUAL_SLOPE)]
        )
        self._covariances[:, SHAPE, SHAPE] += SCALE_NOISE**2
        self.shares = np.array((1 - HILLY_AT_FIRST, HILLY_AT_FIRST))
        self.corrected_m = 0.0  # the sum of all that measurements have added to the plane's down
        self.hilliness = 0.0  # from 0 to 1: how surely the ground has sloped of late
        self._last_fit, self._differs = (0.0, 1.0), USUAL_DIFFERENCE
        self._t_s: float | None = None
        self._blend()

    def _blend(self) -> None:
        self._mean = self.shares @ self._means
        down, north, east = self._mean[PLANE].tolist()
        self.plane, self.shape_m = Plane(self._place, down, (north, east)), np.exp(self._mean[SHAPE])

    def _blended_covariance(self, shares: Array) -> Array:
        apart = self._means - shares @ self._means
        return np.asarray((shares[:, None, None] * self._covariances).sum(0) + apart.T * shares @ apart)

    @property
    def plane_covariance(self) -> Array:
        """No smaller than if the ground were as likely hilly as not, so that the foot of a hill is noticed."""
        return self._blended_covariance(np.array((0.5, 0.5)))[PLANE, PLANE]

    @property
    def sigma_m(self) -> float:
        return math.sqrt(self.shares @ (self._covariances[:, 0, 0] + (self._means[:, 0] - self._mean[0]) ** 2))

    def shift(self, step: Array) -> None:
        self._place = self._place + step[:2]
        self._means[:, 0] += step[2]
        self._blend()

    def move_to(self, place: Array, t_s: float) -> None:
        """Where the target has got to."""
        step, passed_s = place - self._place, max(t_s - (t_s if self._t_s is None else self._t_s), 0.0)
        self._place, self._t_s, way_m = place, t_s, math.hypot(*step)
        sloping = self.shares[HILLY] ** 4 * min((math.hypot(*self.plane.slope) / USUAL_SLOPE) ** 2, 1.0)
        self.hilliness = max(sloping, self.hilliness * math.exp(-way_m / HILLS_LAST_M))
        leaving = np.minimum(np.add(SWITCHES_PER_M, (self.hilliness * AMONG_HILLS_PER_M, 0)) * way_m, 0.5)
        flows = self.shares * np.array(((1 - leaving[0], leaving[1]), (leaving[0], 1 - leaving[1])))
        self.shares = flows.sum(1)
        sources = flows / self.shares[:, None]
        covariances = np.array([self._blended_covariance(each) for each in sources])

        moves, noise = np.tile(np.eye(6), (2, 1, 1)), np.zeros((2, 6, 6))
        moves[:, 0, SLOPE] = step
        moves[LEVEL, SLOPE, SLOPE] = 0
        moves[HILLY, SLOPE, SLOPE] *= math.exp(-way_m / EVENS_OUT_M)
        bent = self._bending * min(way_m, EVENS_OUT_M / 2)
        noise[:] = np.diag(np.array((DRIFT_M, 0, 0, *[SHAPE_WANDER] * 3)) ** 2 * passed_s)
        noise[LEVEL, SLOPE, SLOPE], noise[HILLY, SLOPE, SLOPE] = LEVEL_SLOPE**2 * np.eye(2), bent * np.eye(2)
        noise[HILLY, 0, 0] += bent * way_m**2 / 3
        noise[HILLY, 0, SLOPE] = noise[HILLY, SLOPE, 0] = bent * step / 2
        self._means = (moves @ (sources @ self._means)[..., None])[..., 0]
        self._covariances = moves @ covariances @ moves.transpose(0, 2, 1) + noise
        self._blend()

    def measure(self, row: Array, surprise: float, noise: float | Array, evidence: float, raised: float = 0.0) -> None:
        """`row` times the state is `surprise` more than was thought. The noise may differ between the two filters.

        Errors that last over several measurements make each worth only a share, `evidence`, in judging the filters.
        `raised` is the chance that a height is not of the ground, but of something that stands on it.
        """
        shared = self._covariances @ row
        left, prior = surprise + (self._mean - self._means) @ row, shared @ row
        spread = prior + noise * noise
        tail = 1 + left * left / (TAILS * spread)
        likely = (1 - raised) * TAILS_PEAK / np.sqrt(spread * tail ** (TAILS + 1)) + 1e-30
        gains = shared / (prior + noise * noise * tail * tail)[:, None]
        if raised:
            above = (1 - np.tanh(0.85 * left / np.sqrt(spread))) / 2
            either = likely + raised * above * np.exp(np.minimum(left, 0) / RAISED_M) / RAISED_M
            gains, likely = gains * (likely / either)[:, None], either
        self._means = self._means + gains * left[:, None]
        self._means[:, SLOPE] = np.clip(self._means[:, SLOPE], -STEEPEST, STEEPEST)
        self._covariances = self._covariances - gains[:, :, None] * shared[:, None]
        self._reweigh(self.shares * (likely / likely.max()) ** evidence + 1e-9)

    def _reweigh(self, shares: Array) -> None:
        self.shares, before_m = shares / shares.sum(), self.plane.down_m
        self._blend()
        self.corrected_m += self.plane.down_m - before_m

    def add_plane(self, change: Array, covariance: Array, corners: float) -> None:
        """A fit to that many corners, as a change to the present plane. A few of them may all be on a parked car."""
        slopes, before = covariance[SLOPE, SLOPE], self.plane
        offset = -np.linalg.solve(slopes, covariance[SLOPE, 0])  # where the height is best known, whatever the slope
        down_m = before.down_m + change[0] + offset @ (before.slope + change[SLOPE])
        noise_m = math.sqrt(covariance[0, 0] + offset @ covariance[SLOPE, 0] + FIT_NOISE_M**2)
        point = np.append(before.place + offset, down_m)
        scatter = self._scatter(before.height_m(point), noise_m)
        self.add_point(point, scatter * noise_m, MOST_RAISED * math.exp(-corners / RAISED_CORNERS))
        variances, ways = np.linalg.eigh(slopes)
        for variance, way in zip(variances, ways.T, strict=True):
            if corners > SLOPE_CORNERS and variance < USUAL_SLOPE**2:
                surprise = way @ (before.slope + change[SLOPE] - self.plane.slope)
                noise = scatter * math.sqrt(2 * variance + FIT_SLOPE_NOISE**2)
                self.measure(np.array((0, *way, 0, 0, 0)), surprise, noise, 0.4)

    def _scatter(self, height_m: float, noise_m: float) -> float:
        """How many times noisier the fits are than they claim, judged by how each differs from the last."""
        (last_m, last_noise_m), self._last_fit = self._last_fit, (height_m, noise_m)
        differs = min(abs(height_m - last_m) / math.hypot(noise_m, last_noise_m), MOST_SCATTER)
        self._differs += SCATTER_LEARNING * (differs - self._differs)
        return max(self._differs / USUAL_DIFFERENCE, 1.0)

    def add_point(self, point: Array, noise_m: float, raised: float) -> None:
        """One that is far from the target says little of whether the ground is level there, and says it many times."""
        offset = point[:2] - self._place
        away_m = math.hypot(*offset)
        noise = np.hypot(noise_m, (LEVEL_SLOPE * away_m, math.sqrt(self._bending * away_m**3)))
        row, surprise_m, shares = np.array((1, *offset, 0, 0, 0)), -self.plane.height_m(point), self.shares
        self.measure(row, surprise_m, noise, 0.5, raised)
        if self.shares[LEVEL] > shares[LEVEL]:
            self._reweigh(shares + (self.shares - shares) / (1 + (away_m / NEAR_M) ** 2))
