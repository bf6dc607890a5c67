"""From a log to a vehicle, and that vehicle's flight over the part of the log that was kept back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.flight.rotors import ATTITUDE, RATES, VELOCITY
from testbed.identify import model
from testbed.identify.forces import Air, Estimate, binned, fit_air, fit_thrust
from testbed.identify.response import WINDOW_S, Response, fit_response, usual_inertia
from testbed.identify.stretches import TICK_S, Stretches, divide
from testbed.identify.ulog import Log
from testbed.identify.vehicle import filter_delay_ms, parameters_of, rotors_of
from testbed.scenario.airframe import INERTIA_KGM2, THRUST_TO_WEIGHT, AirframeSettings

FITTED, OWN_GAINS, DEFAULT = "Fitted", "Default airframe, the log's parameters", "Default airframe and parameters"


@dataclass(frozen=True)
class Overlay:
    """Three axes of one quantity, as logged and as each vehicle flew them."""

    t_s: Array
    logged: Array
    flown: dict[str, Array]

    @property
    def errors(self) -> dict[str, float]:
        """The root of the mean squared length of the difference."""
        return {name: float(np.sqrt(((each - self.logged) ** 2).sum(1).mean())) for name, each in self.flown.items()}


@dataclass(frozen=True)
class Fit:
    airframe: dict[str, Any]  # the settings to store. What is not determined is left to its default, or to the rig
    parameters: dict[str, float]
    thrust_to_weight: Estimate
    throttle: tuple[float, float]  # between which it mostly flew
    air: Air
    response: Response
    fitted_s: float
    kept_back_s: tuple[float, float] | None
    velocity: Overlay | None
    rates: Overlay | None
    remarks: list[str]


def identify(log: Log, mass_kg: float | None = None, arm_m: float | None = None) -> Fit:
    stretches = divide(log)
    settings, rotor_remarks = rotors_of(stretches.parameters, arm_m)
    settings |= {"mass_kg": mass_kg} if mass_kg else {}
    bins = binned(log.velocity, log.attitude, stretches.is_fitted)
    air = fit_air(bins, AirframeSettings().drag_per_s)
    settings |= {"drag_per_s": round(air.drag_per_s.value, 3)} if air.drag_per_s else {}

    asked = log.motors or log.thrust
    throttle = np.mean([asked.at(bins.t_s + shift_s)[:, 0] for shift_s in np.linspace(-0.1, 0.1, 5)], axis=0)
    if not throttle.mean() > 0.02:
        raise BadInputError("The log's throttle is shut throughout, so the vehicle did not fly by itself.")
    thrust = fit_thrust(bins, throttle, AirframeSettings(**settings).drag_per_s, air.wind_mps)
    if not THRUST_TO_WEIGHT[0] <= thrust.value <= THRUST_TO_WEIGHT[1]:
        raise BadInputError(
            f"The log gives a thrust of {thrust.value:.2f} times the weight, and an airframe has from "
            f"{THRUST_TO_WEIGHT[0]:g} to {THRUST_TO_WEIGHT[1]:g}. Was the vehicle tethered, carried or overloaded?"
        )
    settings["thrust_to_weight"] = round(thrust.value, 3)
    parameters, gain_remarks = parameters_of(stretches.parameters, 1 / thrust.value)

    usual = usual_inertia(AirframeSettings(**settings), parameters)
    starts_s = stretches.window_starts(WINDOW_S, log.rates, log.wanted_rates)
    vehicle = AirframeSettings(**settings, inertia_kgm2=_stored(usual)), parameters
    response = fit_response(log, vehicle, starts_s, air.wind_mps)
    settings["inertia_kgm2"] = _stored(_filled(response.inertia_kgm2, usual))
    if flapping := response.flapping_nm_per_mps:
        settings["flapping_nm_per_mps"] = float(f"{flapping.value:.3g}")
    if lag := response.motor_lag_ms:
        settings["motor_lag_ms"] = round(max(lag.value - filter_delay_ms(stretches.parameters), lag.value / 4), 1)
        response = response._replace(motor_lag_ms=lag._replace(value=settings["motor_lag_ms"]))

    velocity, rates = _check(log, stretches, (AirframeSettings(**settings), parameters), air.wind_mps)
    low, high = np.percentile(throttle, (2, 98)).tolist()
    return Fit(
        airframe=settings,
        parameters=parameters,
        thrust_to_weight=thrust,
        throttle=(low, high),
        air=air,
        response=response,
        fitted_s=float(stretches.fitted.sum() * TICK_S),
        kept_back_s=stretches.kept_back_s,
        velocity=velocity,
        rates=rates,
        remarks=[*stretches.remarks, *rotor_remarks, *gain_remarks],
    )


def _filled(found: list[Estimate | None], usual: Array) -> Array:
    """Roll and pitch stand in for each other."""
    ratios = [each and each.value / value for each, value in zip(found, usual.tolist(), strict=True)]
    return usual * (ratios[0] or ratios[1] or 1, ratios[1] or ratios[0] or 1, ratios[2] or 1)


def _stored(inertia_kgm2: Array) -> tuple[float, ...]:
    return tuple(float(f"{each:.3g}") for each in inertia_kgm2.clip(*INERTIA_KGM2))


def _check(
    log: Log, stretches: Stretches, fitted: model.Vehicle, wind_mps: Array
) -> tuple[Overlay | None, Overlay | None]:
    """One unbroken flight by the logged velocity setpoints, and one by the rate setpoints. All get the same wind."""
    if not stretches.kept_back_s:
        return None, None
    first_s, last_s = stretches.kept_back_s
    start_s, default = np.array([first_s - stretches.lead_in_s]), AirframeSettings()
    t_s = model.step_times(start_s, last_s - start_s[0])
    compared = t_s[:: model.EVERY, 0] >= first_s
    kept_s, own = t_s[:: model.EVERY, 0][compared], fitted[1] | {"MPC_THR_HOVER": 1 / default.thrust_to_weight}
    vehicles = {FITTED: fitted, OWN_GAINS: (default, own), DEFAULT: (default, {})}

    def flown(setpoints: Array, columns: slice) -> dict[str, Array]:
        states = {name: model.fly([each], log, start_s, setpoints, wind_mps) for name, each in vehicles.items()}
        return {name: each[0, compared, 0, columns] for name, each in states.items()}

    velocity = rates = None
    if stretches.by_velocity:
        by_velocity = flown(model.velocity_setpoints(log, t_s), slice(VELOCITY, ATTITUDE))
        velocity = Overlay(kept_s, log.velocity.at(kept_s), by_velocity)
    if log.wanted_rates and (log.rates.covers(kept_s) & log.wanted_rates.covers(kept_s)).mean() > 0.9:
        by_rates = flown(model.rate_setpoints(log, t_s), slice(RATES, None))
        rates = Overlay(kept_s, np.degrees(log.rates.at(kept_s)), {k: np.degrees(v) for k, v in by_rates.items()})
    return velocity, rates
