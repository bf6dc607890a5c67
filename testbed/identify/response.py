"""The inertia, lag and flapping with which the model's rate loop answers a log's setpoints as the vehicle's did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from testbed.core.geometry import Array
from testbed.flight.rotors import RATES, STEP_S
from testbed.identify.forces import Estimate
from testbed.identify.model import EVERY, Vehicle, fly, full_torques, rate_setpoints, step_times
from testbed.identify.ulog import Log
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.parameters import DEFAULTS

AXES = ("ROLL", "PITCH", "YAW")
WINDOW_S, SETTLING_S = 2.5, 0.3  # the start of a window is not compared, as the motors' state there is unknown
WINDOWS_AN_AXIS, FEWEST_WINDOWS = 20, 4
# The unknowns: the logarithms of the three inertias and of the lag, over the usual ones; and the flapping, over the
# usual inertia in roll.
LAG, FLAPPING, SIZE = 3, 4, 5
REACH = np.append(np.log((12, 12, 12, 6)), 10)
TRIED = np.log(2) * np.array([(size, size, size, lag, 0) for size in range(-3, 4) for lag in (-1, 0, 1.3)])
NUDGE, WEAK_PULL = 0.02, 0.01
LEAST_RATE = 0.03  # rad/s RMS. An axis that was asked for less was not stirred
MOST_LEFT, MOST_SIGMA = 0.6, 0.3  # the share of an axis's rate that the model misses, and a relative error
LAG_NEEDS_HZ = 15.0
LEAST_FLAPPING = 0.1


class Response(NamedTuple):
    inertia_kgm2: list[Estimate | None]  # None where the log does not tell
    motor_lag_ms: Estimate | None
    flapping_nm_per_mps: Estimate | None  # None also where there is none to speak of


def usual_inertia(airframe: AirframeSettings, parameters: dict[str, float]) -> Array:
    """With which the vehicle's rate loops would be as quick as the default airframe's are with PX4's default gains."""

    def stiffness(each: AirframeSettings, gains: dict[str, float]) -> Array:
        return np.asarray(full_torques(each) * [max(gains[f"MC_{axis}RATE_P"], 0.01) for axis in AXES])

    default = AirframeSettings()
    return np.asarray(stiffness(airframe, DEFAULTS | parameters) / stiffness(default, DEFAULTS) * default.inertia_kgm2)


def fit_response(log: Log, vehicle: Vehicle, starts_s: Array, wind_mps: Array) -> Response:
    """`vehicle` has the usual inertia and lag, and `starts_s` are those of all the windows that may be used."""
    if not log.wanted_rates or len(starts_s) < FEWEST_WINDOWS:
        return Response([None] * 3, None, None)
    airframe, parameters = vehicle
    stirred = log.wanted_rates.at(step_times(starts_s, WINDOW_S)[::EVERY]).std(axis=0)
    starts_s = starts_s[np.unique(np.argsort(-stirred, axis=0)[:WINDOWS_AN_AXIS])]
    t_s, compared = step_times(starts_s, WINDOW_S), slice(round(SETTLING_S / STEP_S / EVERY), None)
    setpoints, logged = rate_setpoints(log, t_s), log.rates.at(t_s[::EVERY])[compared]
    usual = np.array((*airframe.inertia_kgm2, airframe.motor_lag_ms))

    # What a rate loop's integrator held at a window's start is unknown. The fading rate that it adds is taken out.
    gains, since_s = DEFAULTS | parameters, (t_s[::EVERY, 0] - t_s[0, 0])[compared]
    fading = [np.exp(-since_s * gains[f"MC_{axis}RATE_I"] / max(gains[f"MC_{axis}RATE_P"], 0.01)) for axis in AXES]
    unknown = np.array(fading).T[:, None] / np.linalg.norm(fading, axis=1)

    def settings(x: Array) -> list[float]:
        return [*(usual * np.exp(x[:FLAPPING])).tolist(), float(x[FLAPPING] * usual[0])]

    def misses(candidates: Sequence[Array]) -> Array:
        """Shape (candidates, steps, windows, axes)."""
        changes = (
            {"inertia_kgm2": each[:LAG], "motor_lag_ms": each[LAG], "flapping_nm_per_mps": each[FLAPPING]}
            for each in map(settings, candidates)
        )
        vehicles = [(airframe.model_copy(update=change), parameters) for change in changes]
        flown = fly(vehicles, log, starts_s, setpoints, wind_mps)
        missed = np.nan_to_num(flown[:, compared, :, RATES:] - logged, nan=10).clip(-10, 10)
        return np.asarray(missed - unknown * (missed * unknown).sum(axis=1, keepdims=True))

    # Roll and pitch choose the lag to start from, and each axis its own inertia.
    left = np.sqrt((misses(list(TRIED)) ** 2).mean(axis=(1, 2))).reshape(-1, 3, 3)
    lag = left.min(axis=0)[:, :2].sum(axis=1).argmin()
    start = np.append(TRIED[::3, 0][left[:, lag].argmin(axis=0)], TRIED[lag, LAG:])
    scale = left[:, lag].min(axis=0) + 0.003
    moved = np.sqrt(logged.var(axis=0).mean(axis=0))

    def solve(free: Sequence[int]) -> tuple[Array, Array]:
        """With the standard deviations, which are infinite for what the log does not tell."""
        unit = np.eye(SIZE)[list(free)]

        def residuals(x: Array) -> Array:
            return np.append(misses([x @ unit])[0] / scale, WEAK_PULL * x)

        def slopes(x: Array) -> Array:
            at, *nudged = misses([x @ unit, *(x @ unit + NUDGE * unit)]) / scale
            return np.vstack((((nudged - at) / NUDGE).reshape(len(x), -1).T, WEAK_PULL * np.eye(len(x))))

        bounds = -unit @ REACH, unit @ REACH
        fit = least_squares(residuals, unit @ start, slopes, bounds, loss="soft_l1", f_scale=2, xtol=2e-3, max_nfev=20)
        shape, found = (*logged.shape, len(free)), fit.x @ unit
        missed = fit.fun[: logged.size].reshape(logged.shape)
        # The errors within a window go together, so the windows are what is counted.
        pulls = (slopes(fit.x)[: logged.size].reshape(shape) * missed[..., None]).sum(axis=(0, 2))
        spread = np.linalg.inv(fit.jac.T @ fit.jac) @ pulls.T
        sigmas = np.sqrt((spread**2).sum(axis=1) * len(pulls) / (len(pulls) - 1)) @ unit
        explained = (moved > LEAST_RATE) & (np.sqrt((missed**2).mean(axis=(0, 1))) * scale < MOST_LEFT * moved)
        told = np.append(explained, [explained[:2].any()] * 2) & (np.abs(found) < 0.95 * REACH) & unit.any(axis=0)
        most = np.append(
            [MOST_SIGMA] * FLAPPING, MOST_SIGMA * abs(found[FLAPPING]) * (abs(found[FLAPPING]) > LEAST_FLAPPING)
        )
        return found, np.where(told & (sigmas < most), sigmas, np.inf)

    # Where the lag or the flapping is not told, the rest is fitted again without it.
    free = [0, 1, 2, FLAPPING] + [LAG] * (min(log.rates.rate_hz, log.wanted_rates.rate_hz) >= LAG_NEEDS_HZ)
    found, sigmas = solve(free)
    while untold := [each for each in free[LAG:] if np.isinf(sigmas[each])]:
        free.remove(untold[-1])
        found, sigmas = solve(free)
    values = settings(found)
    spreads = (sigmas * (*values[:FLAPPING], usual[0])).tolist()
    estimates = [
        Estimate(value, sigma) if sigma < np.inf else None for value, sigma in zip(values, spreads, strict=True)
    ]
    return Response(estimates[:LAG], estimates[LAG], estimates[FLAPPING])
