"""A fit in words, as a scenario file and as a page."""

from pathlib import Path
from typing import Any

from testbed.identify.fitting import DEFAULT, FITTED, OWN_GAINS, Fit, Overlay
from testbed.identify.forces import Estimate, compass
from testbed.identify.ulog import Log
from testbed.identify.vehicle import NOT_TAKEN
from testbed.reports.charts import PALETTE, trace_chart
from testbed.reports.pages import render
from testbed.scenario.airframe import AirframeSettings, arm_of
from testbed.scenario.writing import commented, superseding

AXES = ("roll", "pitch", "yaw")
LOGGED = "#8b97a5b0"
COLOURS = {DEFAULT: PALETTE[0], OWN_GAINS: PALETTE[3], FITTED: PALETTE[1]}


def summary(log: Log, fit: Fit) -> str:
    kept_back = (
        "{:.1f} to {:.1f} s were kept back".format(*fit.kept_back_s) if fit.kept_back_s else "none was kept back"
    )
    return f"PX4 {log.version}, {log.duration_s:.0f} s. {fit.fitted_s:.0f} s were fitted on, and {kept_back}."


def found(fit: Fit) -> list[tuple[str, str]]:
    def shown(estimate: Estimate | None, spelling: str, unit: str = "", missing: str = "not determined") -> str:
        return f"{estimate.value:{spelling}} ± {estimate.sigma:{spelling}}{unit}" if estimate else missing

    speed_mps, from_deg = compass(fit.air.wind_mps)
    inertias = zip(AXES, fit.response.inertia_kgm2, strict=True)
    wind = f"{speed_mps:.1f} ± {fit.air.wind_sigma_mps:.1f} m/s from {from_deg:.0f}°"
    return [
        ("Thrust over weight", shown(fit.thrust_to_weight, ".2f")),
        ("Drag", shown(fit.air.drag_per_s, ".3f", " /s")),
        ("Motor lag", shown(fit.response.motor_lag_ms, ".0f", " ms")),
        *((f"Inertia in {axis}", shown(estimate, ".4f", " kg m²")) for axis, estimate in inertias),
        ("Flapping", shown(fit.response.flapping_nm_per_mps, ".4f", " N m s/m", "none found")),
        ("That day's wind, which is not stored", wind if fit.air.drag_per_s else "not determined"),
    ]


def undetermined(log: Log, fit: Fit) -> list[str]:
    airframe, default = AirframeSettings(**fit.airframe), AirframeSettings()
    size = " x ".join(f"{2 * half_m:.2f}" for half_m in airframe.half_size_m)
    lines = [
        f"The size that collides. Measure it and set airframe.size_m, without which it is guessed to be {size} m.",
        f"The mass and the arms, taken as {airframe.mass_kg:g} kg and {arm_of(airframe.places):.2f} m. The inertia is "
        "fitted to go with those, so change them only through --mass-kg and --arm-m.",
        "Thrust outside {:.0%} to {:.0%} of throttle. It is taken to be proportional.".format(*fit.throttle),
    ]
    if not fit.air.drag_per_s:
        lines.append(
            f"The drag, which stays at about {default.drag_per_s:g} /s: the speed changed too little beside the gusts. "
            "Fly to and fro at 5 m/s or more."
        )
    if log.wanted_rates:
        rate_hz = min(log.wanted_rates.rate_hz, log.rates.rate_hz)
        why = f"the vehicle turned too gently, or too much by itself, for a log of {rate_hz:.0f} Hz"
    else:
        why = "the log has no vehicle_rates_setpoint"
    if not fit.response.motor_lag_ms:
        lines.append(
            f"The motor lag, which stays at {default.motor_lag_ms:g} ms: {why}. Make sharp stick inputs, with "
            "SDLOG_PROFILE's high rate."
        )
    if axes := [axis for axis, estimate in zip(AXES, fit.response.inertia_kgm2, strict=True) if not estimate]:
        lines.append(f"The inertia in {' and '.join(axes)}, which is guessed from the gains and other axes: {why}.")
    if not fit.velocity:
        lines.append("How well the model follows a velocity, as PX4 was given none for long. Fly in position mode.")
    return lines


def velocity_errors(fit: Fit) -> list[tuple[str, str]]:
    return [(name, f"{error:.2f} m/s") for name, error in fit.velocity.errors.items()] if fit.velocity else []


def scenario_text(path: Path, log: Log, fit: Fit, out: Path, base: dict[str, str]) -> str:
    """Of the vehicle in `base`, only what no log tells shows through."""
    comments = [
        f"Made by `testbed identify` from {path.name}. {summary(log, fit)}",
        *(f"{title}: {text}" for title, text in found(fit)),
        *fit.remarks,
        *(f"Not determined: {line[0].lower()}{line[1:]}" for line in undetermined(log, fit)),
    ]
    own = {"airframe": fit.airframe, "autopilot": {"parameters": fit.parameters}}
    untold = ["airframe.size_m", *(f"autopilot.parameters.{name}" for name in NOT_TAKEN)]
    return commented(superseding(base, out, own, ("airframe", "autopilot.parameters"), untold), comments)


def page(path: Path, log: Log, fit: Fit, scenario: str) -> str:
    given = "Each model starts from the logged state up to 10 s earlier, and is then given only PX4's logged"
    checks = [
        _check("Velocity", "m/s", ("North", "East", "Down"), fit.velocity, f"{given} velocity setpoints and heading."),
        _check(
            "Body rates",
            "°/s",
            ("Roll", "Pitch", "Yaw"),
            fit.rates,
            f"{given} rate and thrust setpoints, and the air that it met.",
        ),
    ]
    return render(
        "airframe.html",
        name=path.name,
        summary=summary(log, fit),
        found=found(fit),
        remarks=fit.remarks,
        undetermined=undetermined(log, fit),
        checks=[check for check in checks if check],
        scenario="".join(line for line in scenario.splitlines(keepends=True) if not line.startswith("#")),
    )


def _check(title: str, unit: str, axes: tuple[str, ...], overlay: Overlay | None, note: str) -> dict[str, Any] | None:
    if not overlay:
        return None
    charts = [
        trace_chart(
            f"{axis}, {unit}",
            overlay.t_s,
            {"Logged": (overlay.logged[:, column], LOGGED, 5)}
            | {name: (overlay.flown[name][:, column], colour, 1.4) for name, colour in COLOURS.items()},
        )
        for column, axis in enumerate(axes)
    ]
    rows = [(name, COLOURS[name], f"{error:.2f} {unit}") for name, error in overlay.errors.items()]
    note += " All fly in the steady wind that was fitted."
    return {"title": title, "rows": [("Logged", LOGGED, ""), *rows], "charts": charts, "note": note}
