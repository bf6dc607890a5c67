import gzip

import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.identify.fitting import DEFAULT, FITTED, identify
from testbed.identify.ulog import read_log
from testbed.identify.vehicle import parameters_of
from testbed.scenario.loading import load_scenario
from testbed.scenario.rig import rigged

HEXA = {"rotors": "hexa_x", "arm_m": 0.4, "mass_kg": 4, "inertia_kgm2": (0.11, 0.15, 0.3)}
HEXA |= {"thrust_to_weight": 2.4, "motor_lag_ms": 60, "drag_per_s": 0.3, "flapping_nm_per_mps": 0.06}


@pytest.fixture(scope="module")
def hexa(logs):
    wind, gains = {"speed_mps": 4, "from_deg": 100}, {"MPC_XY_VEL_P_ACC": 2.5}
    return logs.flown(20, airframe=HEXA, world={"wind": wind}, autopilot={"parameters": gains})


@pytest.fixture
def fit_of(tmp_path):
    def fit(data, **options):
        (tmp_path / "log.ulg").write_bytes(data)
        return identify(read_log(tmp_path / "log.ulg"), **options)

    return fit


def test_the_command_writes_a_scenario_to_extend_and_a_page(logs, hexa, command, tmp_path):
    (tmp_path / "<b>.ulg.gz").write_bytes(gzip.compress(logs.ulog(*hexa), 1))
    arguments = "identify", "<b>.ulg.gz", "--out", "drone.yaml", "--mass-kg", 4, "--extends", "night_chase"
    status, said, _ = command(*arguments)
    assert status == 0 and "Not determined:\n  The size that collides" in said and "cut short" in said
    (tmp_path / "mine.yaml").write_text("extends: drone.yaml\nseed: 5\n")
    scenario = rigged(load_scenario(tmp_path / "mine.yaml"))
    assert (len(scenario.airframe.places), scenario.world.light) == (6, "night")
    assert scenario.autopilot.parameters["MPC_XY_VEL_P_ACC"] == 2.5
    for name, within in (
        ("thrust_to_weight", 0.01),
        ("drag_per_s", 0.05),
        ("motor_lag_ms", 0.2),
        ("inertia_kgm2", 0.1),
        ("flapping_nm_per_mps", 0.1),
    ):
        assert getattr(scenario.airframe, name) == pytest.approx(HEXA[name], rel=within), name
    page = (tmp_path / "drone.html").read_text()
    assert page.count("<polyline") == 24 and "&lt;b&gt;.<wbr>ulg" in page
    assert command(*arguments)[0] == 2


def test_the_vehicle_of_a_scenario_that_is_extended_does_not_show_through(logs, hexa, command, tmp_path):
    topics = {name: topic for name, topic in logs.TODAY.items() if "_rates_" not in name}  # so no lag is found
    (tmp_path / "log.ulg").write_bytes(logs.ulog(*hexa, topics))
    other = "rotors: octo_x, arm_m: 0.6, mass_kg: 9, flapping_nm_per_mps: 0.3, motor_lag_ms: 150, size_m: [1, 1, 1]"
    (tmp_path / "base.yaml").write_text(f"airframe: {{{other}}}\nautopilot: {{parameters: {{COM_OBL_RC_ACT: 3}}}}\n")
    assert command("identify", "log.ulg", "--out", "alone.yaml")[0] == 0
    assert command("identify", "log.ulg", "--out", "over.yaml", "--extends", "base.yaml")[0] == 0
    alone, over = (load_scenario(tmp_path / name) for name in ("alone.yaml", "over.yaml"))
    assert over.airframe.model_dump() == alone.airframe.model_dump() | {"size_m": (1, 1, 1)}
    assert over.autopilot.parameters == alone.autopilot.parameters | {"COM_OBL_RC_ACT": 3}


@pytest.mark.parametrize(("flag", "aided"), [("v_xy_valid", 1), ("dead_reckoning", 0)])
def test_a_velocity_that_is_only_reckoned_is_left_out(logs, hexa, fit_of, flag, aided):
    rate_hz, fields = logs.TODAY["vehicle_local_position"]
    topics = logs.TODAY | {"vehicle_local_position": (rate_hz, fields | {flag: ("flag", 0)})}

    def without_gps(steps):
        quantities = hexa[1] | {"flag": np.full_like(hexa[1]["down"], aided), "velocity": hexa[1]["velocity"].copy()}
        quantities["flag"][steps], quantities["velocity"][steps, :2] = 1 - aided, quantities["velocity"][steps, :2] / 4
        return fit_of(logs.ulog(hexa[0], quantities, topics))

    fit = without_gps(slice(-1250, None))
    assert fit.airframe["drag_per_s"] == pytest.approx(0.3, rel=0.1) and "no valid velocity" in fit.remarks[1]
    with pytest.raises(BadInputError, match="as without GPS"):
        without_gps(slice(None))


@pytest.mark.parametrize("load", [1.0, 1.4])
def test_flights_with_different_loads_are_not_blended(logs, hexa, fit_of, load):
    second = {name: values[:-1250] * (load if name == "thrust" else 1) for name, values in hexa[1].items()}
    second["landed"][:250] = 1
    fit = fit_of(logs.ulog(hexa[0], {name: np.vstack((hexa[1][name], second[name])) for name in second}))
    assert fit.airframe["thrust_to_weight"] == pytest.approx(2.4, rel=0.01)
    assert "2 flights" in fit.remarks[1] and any("left out" in each for each in fit.remarks) == (load > 1)


def test_settings_that_the_model_lacks_are_named():
    logged = {"MC_YAW_TQ_CUTOFF": 0.5, "MPC_VEL_LP": 3, "MC_RR_INT_LIM": 0.05, "MC_PR_INT_LIM": float(np.float32(0.3))}
    (remark,) = parameters_of(logged, 0.5)[1]
    assert [name in remark for name in logged] == [True, True, True, False]


def test_what_is_kept_back_is_not_fitted_and_is_flown_better_than_by_default(logs, hexa, fit_of):
    fit = fit_of(logs.ulog(*hexa))
    assert fit.velocity.errors[FITTED] < fit.velocity.errors[DEFAULT] / 2
    assert fit.air.wind_mps[:2] == pytest.approx((0.69, -3.94), abs=0.3)
    first, last = (round(250 * each) for each in fit.kept_back_s)
    spoilt = {name: values.copy() for name, values in hexa[1].items()}
    for name in ("thrust", "wanted_rates", "wanted"):
        spoilt[name][first + 50 : last - 50] *= 1.5
    other = fit_of(logs.ulog(hexa[0], spoilt))
    assert other.airframe == fit.airframe and other.velocity.errors[FITTED] > 0.5


def test_an_earlier_px4_with_its_own_topics_gains_and_mixers(logs, hexa, fit_of):
    parameters = {name: value for name, value in hexa[0].items() if not name.startswith("CA_")} | {
        "SYS_AUTOSTART": 6001
    }
    parameters["MPC_XY_VEL_P"] = parameters.pop("MPC_XY_VEL_P_ACC") / 9.80665 / 2.4
    parameters |= {"MC_ROLLRATE_P": 0.3, "MC_ROLLRATE_I": 0.4, "MC_ROLLRATE_D": 0.006, "MC_ROLLRATE_K": 0.5}
    fit = fit_of(logs.ulog(parameters, hexa[1], logs.EARLIER), mass_kg=4, arm_m=0.4)
    assert (fit.airframe["rotors"], fit.parameters["MC_ROLLRATE_P"]) == ("hexa_x", 0.15)
    assert fit.parameters["MPC_XY_VEL_P_ACC"] == pytest.approx(2.5, rel=0.02)
    for name, within in (
        ("thrust_to_weight", 0.01),
        ("drag_per_s", 0.05),
        ("motor_lag_ms", 0.3),
        ("inertia_kgm2", 0.2),
    ):
        assert fit.airframe[name] == pytest.approx(HEXA[name], rel=within), name


def test_a_hover_tells_only_the_thrust(logs, command, tmp_path):
    gusty = {"wind": {"speed_mps": 3, "gust_mps": 1}}
    (tmp_path / "log.ulg").write_bytes(logs.ulog(*logs.flown(12, 0.0, airframe={"thrust_to_weight": 3}, world=gusty)))
    said = command("identify", "log.ulg", "--out", "drone.yaml")[1]
    assert all(f"{what}: not determined" in said for what in ("Drag", "Motor lag", "Inertia in yaw"))
    airframe = load_scenario(tmp_path / "drone.yaml").airframe
    assert airframe.thrust_to_weight == pytest.approx(3, rel=0.01)
    assert not {"drag_per_s", "motor_lag_ms"} & airframe.model_fields_set


def test_a_log_that_is_cut_has_holes_or_lacks_setpoints_is_fitted_as_far_as_it_goes(logs, hexa, fit_of):
    quantities = {name: values.copy() for name, values in hexa[1].items()}
    for values in quantities.values():
        values[3000:3400] = np.nan
    topics = {name: topic for name, topic in logs.TODAY.items() if "_rates_" not in name and "position_s" not in name}
    fit = fit_of(logs.ulog(hexa[0], quantities, topics)[:-3001])
    assert "cut short" in fit.remarks[0] and fit.velocity is fit.rates is fit.response.motor_lag_ms is None
    assert (fit.airframe["thrust_to_weight"], fit.airframe["drag_per_s"]) == pytest.approx((2.4, 0.3), rel=0.05)


def test_damage_is_passed_over_and_said(logs, hexa, fit_of):
    data = logs.ulog(*hexa)
    fit = fit_of(data[:90_000] + bytes(3000) + data[93_000:])
    assert "damaged" in fit.remarks[0] and fit.airframe["thrust_to_weight"] == pytest.approx(2.4, rel=0.01)


def test_gains_that_change_in_flight_are_not_mixed(logs, hexa, fit_of):
    fit = fit_of(logs.ulog(hexa[0] | {"MC_ROLLRATE_P": 0.4}, hexa[1], changes=[(9, "MC_ROLLRATE_P", 0.15)]))
    assert fit.parameters["MC_ROLLRATE_P"] == 0.15 and any("changed in flight" in each for each in fit.remarks)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ulog, p, q: b"", "is empty"),
        (lambda ulog, p, q: b"\xa3\x95\x80" + bytes(99), "ArduPilot"),
        (lambda ulog, p, q: ulog(p, q)[:12], "cut short"),
        (lambda ulog, p, q: ulog(p, q)[:700], "cut short"),
        (lambda ulog, p, q: ulog(p, q)[:20_001], "cut short, and holds"),
        (lambda ulog, p, q: gzip.compress(ulog(p, q), 1)[:3000], "cut short"),
        (lambda ulog, p, q: ulog(p | {"MAV_TYPE": 1}, q), "an aeroplane"),
        (lambda ulog, p, q: ulog(p | {"MAV_TYPE": 22}, q), "VTOL"),
        (lambda ulog, p, q: ulog(p | {"CA_ROTOR_COUNT": 12}, q), "12 rotors"),
        (lambda ulog, p, q: ulog(p, q | {"landed": q["landed"] * 0 + 1}), "never left the ground"),
        (lambda ulog, p, q: ulog(p, q | {"down": q["down"] * 0, "velocity": q["velocity"] * 0}), "never left the"),
        (lambda ulog, p, q: ulog(p, q | {"velocity": q["velocity"] * np.nan}), "no vehicle_local_position"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_told_why(logs, hexa, command, tmp_path, spoil, message):
    (tmp_path / "log.ulg").write_bytes(spoil(logs.ulog, *hexa))
    status, _, complaint = command("identify", "log.ulg", "--out", "drone.yaml")
    assert status == 2 and message in complaint and not list(tmp_path.glob("drone.*"))


def test_px4s_own_logs(shared_data):
    simulated, real = (identify(read_log(shared_data / "logs" / name)) for name in ("sitl.ulg.xz", "real-quad.ulg"))
    for name, true, within in (("thrust_to_weight", 2.6, 0.05), ("drag_per_s", 0.28, 0.2), ("motor_lag_ms", 50, 0.5)):
        assert simulated.airframe[name] == pytest.approx(true, rel=within)
    assert simulated.parameters["MPC_XY_VEL_P_ACC"] == 2.2
    assert "flapping_nm_per_mps" not in simulated.airframe
    assert real.velocity.errors[FITTED] < real.velocity.errors[DEFAULT]
